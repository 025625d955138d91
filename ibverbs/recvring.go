package ibverbs

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/genverbs/verbs"
)

// RecvRing keeps a set of buffers posted as receives. Their completions come
// only through the ring, which polls the CQ itself.
type RecvRing struct {
	node  node
	queue *recvQueue
	slab  slab

	// Guarded by the CQ's lock.
	tracker tracker
	arrived fifo[Completion] // with slots for IDs
	// tickets has the number of the message in each slot, or 0 if the user has none there.
	tickets  []uint64
	messages uint64
	failure  error
}

// Message is a received message. Its buffer is the caller's until Release.
type Message struct {
	Completion
	// Data is empty for the immediate value of a write. In a datagram, the
	// first [GRHSize] bytes are for the routing header.
	Data []byte

	ring   *RecvRing
	ticket uint64
}

// CreateRecvRing allocates count buffers of size bytes and posts them. The ring
// ends when the QP fails, and closes with it.
func (qp *QP) CreateRecvRing(count, size int) (*RecvRing, error) {
	r, err := useAlone(&qp.node, func() (*RecvRing, error) {
		if qp.srq != nil {
			return nil, invalid("the QP takes its receives from an SRQ, so create the ring there")
		}
		return newRecvRing(&qp.recv, qp.recvCQ, count, size, &qp.node)
	})
	return r, during("create receive ring", err)
}

// CreateRecvRing allocates count buffers of size bytes and posts them. Every QP
// of the SRQ must have cq as its RecvCQ from then on. The ring outlives those
// QPs, and closes with the SRQ or the CQ.
func (s *SRQ) CreateRecvRing(cq *CQ, count, size int) (*RecvRing, error) {
	r, err := useAlone(&s.node, func() (*RecvRing, error) {
		if cq == nil || cq.node.device != s.node.device {
			return nil, invalid("the CQ is not of the SRQ's device")
		}
		if err := cq.node.usable(); err != nil {
			return nil, err
		}
		elsewhere := s.ringCQ != nil && s.ringCQ != cq
		for qp := range s.qps {
			elsewhere = elsewhere || qp.recvCQ != cq
		}
		if elsewhere {
			return nil, invalid("some of the SRQ's receives complete in another CQ")
		}
		r, err := newRecvRing(&s.recv, cq, count, size, &s.node, &cq.node)
		if err == nil {
			s.ringCQ = cq
		}
		return r, err
	})
	return r, during("create receive ring", err)
}

func newRecvRing(q *recvQueue, cq *CQ, count, size int, parents ...*node) (*RecvRing, error) {
	if err := inRange("the count", count, min(q.depth, slotMask)); err != nil {
		return nil, err
	}
	slab, err := q.pd.allocSlab(count, size, LocalWrite)
	if err != nil {
		return nil, err
	}
	r := &RecvRing{queue: q, slab: slab, tickets: make([]uint64, count)}
	r.tracker.userID = func(slot uint32) uint64 { return uint64(slot) }
	r.tracker.complete = func(c Completion, slot uint32) {
		c.id = uint64(slot)
		r.arrived.push(c)
	}
	cq.track(&r.tracker, q.qp)
	r.node.release = r.release
	r.node.link(rankHelper, nil, append(slices.Clone(parents), &slab.mr.node)...)

	recvs := make([]Recv, count)
	for i := range recvs {
		recvs[i] = r.recv(uint64(i))
	}
	if _, err := q.post(recvs, &r.tracker); err != nil {
		return nil, errors.Join(err, r.node.closeLocked())
	}
	return r, nil
}

func (r *RecvRing) recv(slot uint64) Recv { return Recv{ID: slot, Buffer: r.slab.buffer(int(slot))} }

func (r *RecvRing) repost(slot uint64) error {
	_, err := r.queue.post([]Recv{r.recv(slot)}, &r.tracker)
	return err
}

// Next waits for a message. A failed receive gives a [*CompletionError]: on a
// QP for good, and on an SRQ once, since it concerns one connection.
func (r *RecvRing) Next(ctx context.Context) (Message, error) {
	for {
		var m Message
		var failure error
		if err := r.tracker.await(ctx, func() bool { return r.take(&m, &failure) }); err != nil {
			return Message{}, err
		}
		if failure == nil {
			return m, nil
		}
		if r.queue.qp != nil || failure == ErrClosed {
			return Message{}, failure
		}
		if err := r.repost(m.id); err != nil {
			return Message{}, err
		}
		if m.status != verbs.IBV_WC_WR_FLUSH_ERR {
			return Message{}, failure
		}
	}
}

// take is called with the CQ's lock held.
func (r *RecvRing) take(m *Message, failure *error) bool {
	if *failure = r.failure; r.failure != nil {
		return true
	}
	if r.arrived.len() == 0 {
		return false
	}
	m.Completion = r.arrived.pop()
	if *failure = r.tracker.failure(m.Completion); *failure != nil {
		if r.queue.qp != nil {
			r.failure = *failure
		}
		return true
	}
	r.messages++
	m.ring, m.ticket, r.tickets[m.id] = r, r.messages, r.messages
	if m.opcode == verbs.IBV_WC_RECV {
		m.Data = r.slab.buffer(int(m.id)).Slice(0, m.Len()).Bytes()
	}
	return true
}

// Release posts the message's buffer again. If that fails, it may be retried.
func (m Message) Release() error {
	r := m.ring
	if r == nil {
		return errReleased
	}
	if err := r.swapTicket(m.id, m.ticket, 0); err != nil {
		return err
	}
	err := r.repost(m.id)
	if err != nil {
		_ = r.swapTicket(m.id, 0, m.ticket) // fails only if the ring has ended
	}
	return err
}

var errReleased = invalid("the message was already released")

func (r *RecvRing) swapTicket(slot, from, to uint64) error {
	r.tracker.cq.mu.Lock()
	defer r.tracker.cq.mu.Unlock()
	if r.tracker.abandoned != nil { // nobody would hear of the receive
		return r.tracker.abandoned
	}
	if r.tickets[slot] != from {
		return errReleased
	}
	r.tickets[slot] = to
	return nil
}

// Messages yields each message, and releases it after the loop's body. Unless
// the loop is left early, the sequence ends with one error from Next or Release.
func (r *RecvRing) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		var held Message
		defer func() { _ = held.Release() }() // the loop has ended, and cannot be told
		err := ctx.Err()
		for ; err == nil; err = cmp.Or(err, ctx.Err()) {
			if held, err = r.Next(ctx); err != nil {
				break
			}
			if !yield(held, nil) {
				return
			}
			// Once the queue has ended, Next says so after the last message.
			if err = held.Release(); err == errReleased || errors.Is(err, ErrClosed) || errors.Is(err, ErrDeviceFailed) {
				err = nil
			}
		}
		yield(Message{}, err)
	}
}

// Close frees the ring's memory. Its receives stay posted, and a message for
// one fails its QP, so close a ring when its queue has no more use.
func (r *RecvRing) Close() error { return r.node.close() }

func (r *RecvRing) release() {
	cq := r.tracker.cq
	cq.mu.Lock()
	r.failure = ErrClosed
	cq.mu.Unlock()
	r.tracker.abandon(ErrClosed)
	_ = r.slab.mr.node.closeLocked() // if it fails, closing the PD tries again and says so
}
