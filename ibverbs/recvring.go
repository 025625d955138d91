package ibverbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/hostmem"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// RecvRing keeps a set of buffers posted as receives. Their completions come
// only through the ring, which polls the CQ itself.
type RecvRing struct {
	sink  queue.Sink
	queue *recvQueue
	cq    *CQ
	// One of these is nil.
	qp     *QP
	shared *queue.Shared
	// longest is the most bytes in Message.Data, which a UD QP's buffers exceed.
	count, size, longest int

	// slots grows with the queue's lock and the CQ's both held.
	slots []ringSlot
	// active counts the buffers that are posted, have a message, or are the user's.
	// The others are idle. Both change with the queue's lock held.
	active atomic.Int32
	idle   []uint64
	batch  []Recv

	// The CQ's lock guards these. stalledAt is one more than the receives that
	// were wanted when posting more failed, until the next message.
	stalledAt int
	exhausted bool

	refilling sync.Mutex
	mr        *MR
	node      node
}

type ringSlot struct {
	recv Recv // with the slot for its ID
	data []byte
	// ticket counts the releases, and so tells one message in the buffer from the next.
	ticket uint64
}

// Message is a received message. Its buffer is the caller's until Release, even if the ring is closed.
type Message struct {
	Completion
	// Data is empty for the immediate value of a write. In a UD datagram, the
	// first [GRHSize] bytes are for the routing header: see [Message.Payload].
	Data []byte

	ring   *RecvRing
	ticket uint64
}

// Payload returns Data without a UD datagram's routing header.
func (m Message) Payload() []byte {
	if m.ring == nil {
		return m.Data
	}
	qp := m.ring.qp
	if qp == nil {
		qp = m.QP()
	}
	// The QP of an SRQ may have closed. Its type is then known unless the SRQ has served both kinds.
	q := m.ring.queue
	if qp != nil && qp.transport.header == 0 || qp == nil && (!q.servedUD.Load() || q.servedOthers.Load() && !m.HasGRH()) {
		return m.Data
	}
	return m.Data[min(GRHSize, len(m.Data)):]
}

// Source returns the address that a UD datagram came from. It is the zero Addr
// if there is no routing header, as within an InfiniBand subnet: see [Completion.SourceLID].
func (m Message) Source() netip.Addr {
	if !m.HasGRH() || len(m.Data)-len(m.Payload()) < GRHSize {
		return netip.Addr{}
	}
	header, _ := address.ParseHeader((*[GRHSize]byte)(m.Data))
	return header.From
}

// CreateRecvRing allocates count buffers for messages of size bytes, and posts
// them. The ring ends when the QP fails, and closes with it. After an error nothing is posted.
func (qp *QP) CreateRecvRing(count, size int) (*RecvRing, error) {
	r, err := use(qp, func() (*RecvRing, error) {
		if qp.srq != nil {
			return nil, invalid("the QP takes its receives from an SRQ, so create the ring there")
		}
		r := &RecvRing{queue: &qp.recv, cq: qp.RecvCQ(), qp: qp, count: count, size: size, longest: size}
		if header := qp.transport.header; header > 0 && size > 0 { // one that does not fit would fail the QP
			r.longest = max(header+size, size)
			r.size = max(r.longest, header+qp.MaxMessage())
		}
		return r.start(int(qp.Cap().MaxRecvWR), qp.pd, qp)
	})
	return r, during("create receive ring", err)
}

// CreateRecvRing allocates count buffers of size bytes and posts them. Every QP
// of the SRQ must have cq as its RecvCQ from then on. The ring outlives those
// QPs, and closes with the SRQ or the CQ. It allocates more buffers in place of
// those that QPs may have taken with them, up to twice the SRQ's depth in all.
func (s *SRQ) CreateRecvRing(cq *CQ, count, size int) (*RecvRing, error) {
	r, err := use(s, func() (r *RecvRing, err error) {
		if err := s.node.device.owns("CQ", cq); err != nil {
			return nil, err
		}
		err = s.bindTo(cq, func() error {
			r = &RecvRing{queue: &s.recv, cq: cq, shared: &s.shared, count: count, size: size, longest: size}
			r, err = r.start(s.depth, s.recv.pd, s, cq)
			return err
		})
		return r, err
	})
	return r, during("create receive ring", err)
}

// start allocates and posts the buffers. The ring closes with their region, and that with its parents.
func (r *RecvRing) start(depth int, parents ...object) (*RecvRing, error) {
	return useAll(parents, func() (*RecvRing, error) {
		if err := cmp.Or(inRange("the count", r.count, depth), r.checkRoom(depth)); err != nil {
			return nil, err
		}
		r.sink.InitRing()
		var err error
		if r.mr, err = r.addSlots(r.count, parents[1:]...); err != nil {
			return nil, err
		}
		r.queue.Attach(&r.sink)
		r.node.link(lifetime.Spec{Rank: rankHelper, Release: func() { r.cq.closeSink(&r.queue.Work, &r.sink) }}, r.mr)
		// Receives cannot be taken back, so a ring that got some posted goes on, and posts the rest when it can.
		if n, err := r.postIdle(r.count); n == 0 {
			return nil, errors.Join(err, r.Close())
		}
		return r, nil
	})
}

func (r *RecvRing) checkRoom(depth int) error {
	q := r.queue
	q.Lock()
	defer q.Unlock()
	if free := q.Room(r.count, true) - (q.Limit() - depth); r.count > free {
		return fmt.Errorf("%w: it has room for %d more receives, not %d", ErrQueueFull, max(free, 0), r.count)
	}
	return q.Refusal()
}

// addSlots registers n idle buffers. They are whole pages of the Go heap, so a
// message and a posted receive keep theirs for as long as they need it.
func (r *RecvRing) addSlots(n int, parents ...object) (*MR, error) {
	slab, err := newSlab(n, r.size)
	if err != nil {
		return nil, err
	}
	page := os.Getpagesize()
	size := (n*slab.stride + page - 1) / page * page
	if size > 64<<20 { // the runtime would crash where the kernel refuses
		trial, err := hostmem.Map(size, hostmem.Ordinary)
		if err != nil {
			return nil, err
		}
		trial.Free()
	}
	memory := make([]byte, size+page)
	skip := int(-ffi.Address(unsafe.Pointer(&memory[0])) % uintptr(page))
	if slab.mr, err = r.queue.pd.register(memory[skip:][:size:size], LocalWrite, nil, parents...); err != nil {
		return nil, err
	}
	slab.mr.private = true
	r.queue.Lock()
	defer r.queue.Unlock()
	r.cq.core.Lock()
	defer r.cq.core.Unlock()
	for i := range n {
		recv := Recv{ID: uint64(len(r.slots)), Buffer: slab.buffer(i)}
		r.idle, r.slots = append(r.idle, recv.ID), append(r.slots, ringSlot{recv: recv, data: recv.Buffer.Bytes()})
	}
	return slab.mr, nil
}

// wanted returns how many buffers should be active. On an SRQ, one must be left whichever were lost.
func (r *RecvRing) wanted() int {
	if r.shared == nil {
		return r.count
	}
	return max(r.count, r.shared.Doubts()+1) + r.sink.Overtaken()
}

// postIdle posts idle buffers until so many are active, and returns how many it posted.
func (r *RecvRing) postIdle(wanted int) (int, error) {
	r.queue.Lock()
	defer r.queue.Unlock()
	r.batch = r.batch[:0]
	for _, slot := range r.idle[:max(min(wanted-int(r.active.Load()), len(r.idle)), 0)] {
		r.batch = append(r.batch, r.slots[slot].recv)
	}
	n, err := r.queue.post(r.batch, &r.sink)
	r.idle = r.idle[n:]
	r.active.Add(int32(n))
	return n, err
}

var errRingExhausted = fmt.Errorf("%w: QPs that failed in the middle of a message may have taken all the ring's buffers; "+
	"they come back once each idle QP of the SRQ has had a message or is closed", ErrQueueFull)

// refill posts the missing receives. If it cannot, the ring goes on with fewer.
func (r *RecvRing) refill() error {
	r.refilling.Lock()
	defer r.refilling.Unlock()
	wanted, most := r.wanted(), r.queue.Limit()
	if pd, n := r.queue.pd, min(wanted, most)-len(r.slots); n > 0 {
		_, _ = useAll([]object{pd, r}, func() (*MR, error) { return r.addSlots(n, r) })
	}
	_, _ = r.postIdle(wanted)
	r.queue.Lock() // a post in progress counts receives that may yet be refused
	defer r.queue.Unlock()
	r.cq.core.Lock()
	defer r.cq.core.Unlock()
	if int(r.active.Load()) < wanted {
		r.stalledAt = wanted + 1
	}
	r.cq.core.BufferAll()    // a buffer that has a message is not lost
	if r.wanted() > wanted { // another QP has gone, and the next refill decides
		return nil
	}
	was, posted := r.exhausted, r.sink.Outstanding()
	if r.exhausted = r.shared != nil && posted >= min(most, len(r.slots)) && posted <= r.shared.Doubts()+r.sink.Overtaken(); r.exhausted && !was {
		return errRingExhausted
	}
	return nil
}

// Next waits for a message. A failed receive gives a [*CompletionError]: on a
// QP for good, and on an SRQ once, since it concerns one connection. So does a
// QP of the SRQ that fails without a failed receive, and [Message.QP] then
// names it. A UD datagram that is longer than the ring's size is counted in
// [QueueStats.Dropped], and on SRD it gives an error once.
func (r *RecvRing) Next(ctx context.Context) (m Message, err error) {
	_, _, err = r.next(ctx, oneOf(&m))
	return m, err
}

// NextBatch is [RecvRing.Next] for as many messages as have arrived and fit in
// buf. It returns how many, or an error, which comes after the messages before it.
func (r *RecvRing) NextBatch(ctx context.Context, buf []Message) (n int, err error) {
	if len(buf) == 0 {
		return 0, invalid("the buffer for messages is empty")
	}
	n, _, err = r.next(ctx, buf)
	return n, err
}

// next also reports whether the ring goes on after its error, with which buf[0] has any failed completion.
func (r *RecvRing) next(ctx context.Context, buf []Message) (n int, goesOn bool, err error) {
	if r == nil || r.cq == nil || ctx == nil {
		return r.wait(ctx, buf)
	}
	core, arrived := &r.cq.core, r.sink.Arrived()
	if core.Lock(); !r.sink.Stopped() && int(r.active.Load()) >= r.wanted() {
		if arrived.Len() == 0 {
			_, err = core.BufferBatch()
		}
		n = r.take(buf)
	}
	if core.Unlock(); n > 0 || err != nil {
		return n, n > 0, err
	}
	return r.wait(ctx, buf)
}

// take moves good messages into buf. The CQ's lock is held.
func (r *RecvRing) take(buf []Message) (n int) {
	for arrived := r.sink.Arrived(); n < len(buf) && arrived.Len() > 0; n++ {
		c, m := asCompletion(arrived.First()), &buf[n]
		length := int(c.length)
		if c.opcode != verbs.IBV_WC_RECV {
			length = 0
		}
		if c.status != verbs.IBV_WC_SUCCESS || length > r.longest {
			break
		}
		slot := &r.slots[c.id]
		m.Completion, m.Data, m.ring, m.ticket = *c, slot.data[:length:length], r, slot.ticket
		arrived.Pop()
		r.stalledAt = 0
	}
	return n
}

// wait is next in any case.
func (r *RecvRing) wait(ctx context.Context, buf []Message) (n int, goesOn bool, err error) {
	if err := made(r); err != nil {
		return 0, false, err
	}
	for {
		var bad Message
		var refill, ended bool
		if err = r.cq.await(ctx, &r.sink.Signal, func() (bool, error) {
			dropped, wanted := r.sink.Dropped(), r.wanted()
			if dropped == ErrClosed {
				return false, dropped
			}
			if refill = dropped == nil && int(r.active.Load()) < wanted && r.stalledAt <= wanted; refill {
				return true, nil
			}
			if n = r.take(buf); n > 0 {
				return true, nil
			}
			if bad, ended = r.takeBad(); bad.ring != nil || ended {
				return true, nil
			}
			return false, dropped
		}); err != nil || n > 0 {
			return n, err == nil, err
		}
		switch {
		case refill:
			err = r.refill()
		case ended:
			return 0, false, explain(ctx, r.qp, &bad.Completion)
		default:
			err = r.discard(ctx, bad)
		}
		if err != nil {
			buf[0] = Message{Completion: bad.Completion}
			return 0, !r.sink.Stopped(), err
		}
	}
}

// takeBad returns what take stopped at, or that a QP's ring has ended. The CQ's lock is held.
func (r *RecvRing) takeBad() (bad Message, ended bool) {
	arrived := r.sink.Arrived()
	if arrived.Len() == 0 {
		// If the user holds all the buffers, no flush is coming.
		if ended = r.qp != nil && !r.sink.Stopped() && r.qp.state.Phase() >= qpstate.Failed && r.sink.Outstanding() == 0; ended {
			bad.status, bad.qpn = verbs.IBV_WC_WR_FLUSH_ERR, r.qp.QPN()
		}
		return bad, ended
	}
	bad.Completion = *asCompletion(arrived.First())
	// A datagram QP survives a failed receive, unless the next is flushed.
	if r.qp != nil && bad.status != verbs.IBV_WC_SUCCESS && (bad.status == verbs.IBV_WC_WR_FLUSH_ERR || !r.qp.takesDatagrams()) {
		return bad, true
	}
	if bad.ring = r; bad.id != queue.NoRequest {
		bad.ticket = r.slots[bad.id].ticket
	}
	arrived.Pop()
	return bad, false
}

// discard posts a buffer again that has nothing for the user, and returns any error to pass on.
func (r *RecvRing) discard(ctx context.Context, bad Message) error {
	if bad.id == queue.NoRequest {
		bad.id = 0
		return explain(ctx, bad.QP(), &bad.Completion)
	}
	if bad.status == verbs.IBV_WC_SUCCESS {
		r.queue.CountDropped()
	}
	if err := bad.Release(); err != nil || bad.status == verbs.IBV_WC_WR_FLUSH_ERR {
		return err
	}
	return bad.Err()
}

var errReleased = invalid("the message was already released")

// Release posts the message's buffer again. If that fails, it may be retried.
func (m Message) Release() (err error) {
	r := m.ring
	if r == nil {
		return errReleased
	}
	q := r.queue
	q.Lock()
	if slot := &r.slots[m.id]; slot.ticket == m.ticket && !r.sink.Stopped() && r.shared == nil {
		var n int
		slot.ticket++
		if n, err = q.post(oneOf(&slot.recv), &r.sink); n == 0 {
			slot.ticket--
		}
	} else {
		err = r.release(oneOf(&m))
	}
	q.Unlock()
	return err
}

// Release is [Message.Release] for several of the ring's messages, with one call
// of the device. If any is invalid, none is released.
func (r *RecvRing) Release(messages ...Message) error {
	if err := made(r); err != nil {
		return err
	}
	r.queue.Lock()
	defer r.queue.Unlock()
	return r.release(messages)
}

// release is called with the queue's lock held.
func (r *RecvRing) release(messages []Message) (err error) {
	if r.sink.Stopped() { // nobody would hear of the receives
		return r.cq.droppedBy(&r.sink)
	}
	batch, accepted := r.batch[:0], 0
	for i := range messages {
		m := &messages[i]
		if m.ring != r || r.slots[m.id].ticket != m.ticket {
			if err = errReleased; m.ring != r && m.ring != nil {
				err = invalid("the message is from another ring")
			}
			break
		}
		slot := &r.slots[m.id]
		slot.ticket++
		batch = append(batch, slot.recv)
	}
	if r.batch = batch; err == nil {
		// Those that were replaced are not needed.
		for ; len(batch) > 0 && int(r.active.Load()) > r.wanted(); batch = batch[1:] {
			r.retire(batch[0].ID)
		}
		accepted, err = r.queue.post(batch, &r.sink)
		// Replacements for receives that were not lost after all may have taken their places.
		if rest := batch[accepted:]; errors.Is(err, ErrQueueFull) && int(r.active.Load())-len(rest) >= r.count {
			for _, recv := range rest {
				r.retire(recv.ID)
			}
			return nil
		}
	}
	for i := range batch[accepted:] {
		r.slots[batch[accepted+i].ID].ticket--
	}
	return err
}

// retire makes an active buffer idle. The queue's lock is held.
func (r *RecvRing) retire(slot uint64) {
	r.idle = append(r.idle, slot)
	r.active.Add(-1)
}

// Messages yields each message, and releases it after the loop's body. An error
// that concerns one QP of an SRQ, or one datagram, is yielded and the sequence
// goes on. Unless the loop is left early, it ends with any other error.
func (r *RecvRing) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		var held Message
		defer func() { _ = held.Release() }() // the loop has ended, and cannot be told
		for {
			goesOn, err := false, contextErr(ctx)
			if err == nil {
				_, goesOn, err = r.next(ctx, oneOf(&held))
			}
			if !yield(held, err) || !goesOn {
				return
			}
			// Once the queue has ended, Next says so after the last message.
			if err = held.Release(); err != nil && err != errReleased && !r.sink.Stopped() && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrDeviceFailed) {
				yield(Message{}, err)
				return
			}
			held = Message{}
		}
	}
}

// Close deregisters the ring's memory. Its receives stay posted, and a message
// for one fails its QP, so close a ring when its queue has no more use.
func (r *RecvRing) Close() error {
	if err := made(r); err != nil {
		return err
	}
	return r.mr.Close()
}
