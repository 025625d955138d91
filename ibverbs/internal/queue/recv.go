package queue

import (
	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// Recv is the receive queue of a QP, or an SRQ. Its methods are called with its lock held.
type Recv struct {
	// Raw or SRQ takes the posts, unless Driver is set.
	Raw    *verbs.QP
	SRQ    *verbs.SRQ
	Driver driver.Recvs
	Work
}

// RecvList is a chain of receives. The IDs of its WRs are set by each post.
type RecvList struct {
	WRs []verbs.RecvWR
	Requests
}

// Post is [Send.Post] for receives.
func (q *Recv) Post(l *RecvList, sink *Sink) (int, error) {
	r, err := q.admit(false, &l.Requests, sink)
	if err != nil {
		return 0, err
	}
	n, err := q.submit(l, sink, r)
	return n, shortOf(len(l.WRs), n, err)
}

// PostLast is [Send.PostLast] for a receive.
func (q *Recv) PostLast(l *RecvList) bool {
	n, _ := q.submit(l, nil, route{recorded: true, forced: true})
	return n > 0
}

func (q *Recv) submit(l *RecvList, sink *Sink, r route) (int, error) {
	n := min(len(l.WRs), q.Room(len(l.WRs), sink != nil || l.Flags&Internal != 0))
	if n == 0 {
		return 0, nil
	}
	wrs, entries := l.WRs[:n], l.Entries[:n]
	q.beginStaging()
	switch {
	case l.Flags == 0 && q.fastLimit != 0:
		q.stagePlain(wrs, entries, sink)
	case r.recorded:
		for i := range wrs {
			wrs[i].WRID = q.stage(i, entries[i], &l.Requests, sink)
		}
	default:
		for i := range wrs {
			wrs[i].WRID = entries[i].ID
		}
	}
	if q.endStaging(n, r); r.local {
		q.keepLocal(n)
		return n, nil
	}
	last := &wrs[n-1]
	next := last.Next
	last.Next = nil
	bad, err := q.toDevice(&wrs[0])
	last.Next = next
	return q.settle(n, acceptedOf(wrs, bad, err), r, err)
}

// stagePlain is stage for requests with no flag, on an ordered queue.
func (q *Recv) stagePlain(wrs []verbs.RecvWR, entries []Entry, sink *Sink) {
	ring, tag, position := q.entries, q.tag, uint32(q.tail.Load())
	entries = entries[:len(wrs)]
	for i := range wrs {
		slot := int(position) & (len(ring) - 1)
		if wrs[i].WRID, ring[slot] = tag|uint64(position), entries[i]; sink != nil {
			ring[slot].Flags = q.claim(slot, sink)
		}
		position++
	}
}

func (q *Recv) toDevice(first *verbs.RecvWR) (*verbs.RecvWR, error) {
	switch {
	case q.Driver != nil:
		return q.Driver.PostRecv(first)
	case q.SRQ != nil:
		return verbs.PostSRQRecvDirect(q.Direct, q.SRQ, first)
	}
	return verbs.PostRecvDirect(q.Direct, q.Raw, first)
}

// PostVacant is [Send.PostVacant] for receives.
func (q *Recv) PostVacant(wrs []verbs.RecvWR, entries []Entry, sink *Sink) (*verbs.RecvWR, error) {
	if sink != nil {
		q.claimAll(len(entries), sink)
		for i := range entries {
			entries[i].Flags = claimed
		}
	}
	q.Publish(len(entries))
	return q.toDevice(&wrs[0])
}

// Answered follows a fast post that the device did not simply accept.
func (q *Recv) Answered(wrs []verbs.RecvWR, bad *verbs.RecvWR, err error) (int, error) {
	return q.settle(len(wrs), acceptedOf(wrs, bad, err), route{recorded: true}, err)
}
