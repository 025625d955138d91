package queue

import (
	"slices"
	"sync/atomic"

	"github.com/genverbs/verbs"
)

// Owner is a QP as its queues see it. Failed is called with a CQ's lock held,
// and the others with a work queue's.
type Owner interface {
	// Admit returns why the QP takes no request, or whether new ones are to be
	// flushed from the ledger, because it has failed. ours means that they are not the user's plain ones.
	Admit(send, ours bool) (local bool, err error)
	// Posted follows a post that the device took, under [Rules.ReportsPosts] and on an exposed QP.
	Posted()
	// Refused hears of a post that the device did not simply accept, and reports
	// whether the QP had failed. queued means that it took every request all the same.
	Refused(err error, full, queued bool) (failed bool)
	// Failed hears of a failed completion. recorded means that the ledger had
	// its request, so that it is not from before a reset.
	Failed(wc *verbs.WC, recorded bool)
}

// Pair is the two queues of a QP.
type Pair struct {
	Send *Send
	Recv *Recv
	// Shared is its SRQ, or nil.
	Shared *Shared

	owner   Owner
	cqs     []*CQ // in the order of their locks
	exposed atomic.Bool

	// The rest changes with all the locks held.
	qpn       uint32
	drops     int
	dropCause error
	// unreported has the flushes that followed a CQ's failure, which itself ends their requests.
	unreported [2][]verbs.WC
}

// Init joins the queues to their CQs, which have given them room.
func (p *Pair) Init(owner Owner, send, recv Rules, sendRoom, recvRoom *Reservation) {
	p.owner = owner
	for i, w := range p.queues() {
		w.pair, w.room = p, [...]*Reservation{sendRoom, recvRoom}[i]
		w.cq = w.room.cq
		if w.init([...]Rules{send, recv}[i], &w.cq.Mutex); !w.unordered() {
			w.inOrderOn = w.cq
		}
	}
	p.Send.Depth = send.Depth
	p.cqs = slices.Compact([]*CQ{sendRoom.cq, recvRoom.cq})
	slices.SortFunc(p.cqs, func(a, b *CQ) int { return int(a.serial - b.serial) })
	register(&p.Send.Work, &p.Recv.Work)
}

func (p *Pair) queues() [2]*Work { return [2]*Work{&p.Send.Work, &p.Recv.Work} }

// Locked runs f while nothing else uses the QP or its CQs.
func (p *Pair) Locked(f func()) {
	for _, w := range p.queues() {
		w.Lock()
		defer w.Unlock()
	}
	for _, cq := range p.cqs {
		cq.Lock()
		defer cq.Unlock()
	}
	f()
}

// Wake wakes those who wait on the CQs, for a change that no event will announce. No CQ's lock is held.
func (p *Pair) Wake() {
	for _, cq := range p.cqs {
		cq.wake()
	}
}

// Poll buffers the completions of the CQs. No CQ's lock is held.
func (p *Pair) Poll() {
	for _, cq := range p.cqs {
		cq.Lock()
		cq.BufferAll()
		cq.Unlock()
	}
}

// Exposed reports whether a raw handle is in use.
func (p *Pair) Exposed() bool { return p.exposed.Load() }

// Expose exposes the QP and every queue that is linked to it, since providers
// take one queue's lock while they hold another's. Calls of it do not overlap.
func (p *Pair) Expose() {
	if p.exposed.Swap(true) {
		return
	}
	for _, w := range p.queues() {
		w.expose()
		w.cq.Expose()
	}
	if p.Shared != nil {
		p.Shared.Expose()
	}
}

// Drops returns how often Drop has been called, and its latest cause. One of the CQs' locks is held.
func (p *Pair) Drops() (int, error) { return p.drops, p.dropCause }

// The rest is called within Locked.

// Join has the CQs route the completions of a number to the QP. It returns the
// failure of either, and whether the QP is linked to an exposed queue.
func (p *Pair) Join(qpn uint32) (exposed bool, err error) {
	p.qpn = qpn
	for _, cq := range p.cqs {
		cq.linked[p] = struct{}{}
		if cq.pairs[qpn], exposed = p, exposed || cq.exposed; cq.abandoned != nil {
			err = cq.abandoned
		}
	}
	if p.Shared != nil {
		exposed = p.Shared.join(p) || exposed
	}
	return exposed, err
}

// Leave frees the QP's number for another, once the device's QP is gone.
func (p *Pair) Leave() {
	for _, cq := range p.cqs {
		if cq.pairs[p.qpn] == p {
			delete(cq.pairs, p.qpn)
		}
	}
}

// Fit makes each queue as deep as its CQ has room for. A device may have made it deeper than was asked.
func (p *Pair) Fit() {
	for _, w := range p.queues() {
		if w.rules.Depth > 0 {
			w.setLimit(w.room.extend(w.rules.Depth))
		}
	}
	p.Send.Depth = p.Send.Limit()
}

// BufferAll empties the CQs, before a verb that may drop what they hold.
func (p *Pair) BufferAll() {
	for _, cq := range p.cqs {
		cq.BufferAll()
	}
}

// Signal wakes the sinks that are attached, and those who wait for progress.
func (p *Pair) Signal() {
	for _, w := range p.queues() {
		w.Progress.Wake()
		for sink := range w.attached {
			sink.Wake()
		}
	}
}

// Outstanding reports whether the device may have any of the QP's requests.
func (p *Pair) Outstanding() bool {
	p.Send.tidy()
	p.Recv.tidy()
	return p.Send.Len()+p.Recv.Len() > 0
}

// Due reports whether the device owes a completion for any of them.
func (p *Pair) Due() bool { return p.Send.Due() || p.Recv.Due() }

// Due reports whether the device owes the queue a completion. The poller's lock is held.
func (w *Work) Due() bool {
	if w.unordered() { // each request has a completion, and one that is not the device's ends at once
		return w.Len() > 0
	}
	for position := range w.all {
		if !w.at(position).has(Unsignaled | local | void) {
			return true
		}
	}
	return false
}

// Flush ends every request. The device is finished with them.
func (p *Pair) Flush() {
	for _, w := range p.queues() {
		for position := range w.all {
			w.flush(w.cq, position)
		}
	}
	p.Signal()
}

// Drop forgets every request, and tells the sinks why. The device is finished with them.
func (p *Pair) Drop(cause error) {
	for _, w := range p.queues() {
		w.drop(cause)
	}
	p.Send.Run = 0
	p.drops, p.dropCause = p.drops+1, cause
}

func (w *Work) drop(cause error) {
	for position := range w.all {
		if w.dropped++; w.sinkAt(position) != nil {
			w.sinkAt(position).Drop(cause)
		}
		w.remove(position)
	}
	for sink := range w.attached {
		sink.Drop(cause)
	}
	clear(w.attached)
	clear(w.sinks)
	clear(w.inherited)
	w.failed = false
	w.Progress.Wake()
}

// Refuse makes all later posts fail.
func (p *Pair) Refuse(cause error) {
	for _, w := range p.queues() {
		w.refuse(cause)
	}
}

// Close gives back the QP's room and its keys. Its completions stay in the CQs.
func (p *Pair) Close() {
	p.Leave()
	for _, w := range p.queues() {
		w.room.release()
		w.cq.recent = nil
		delete(w.cq.linked, p)
	}
	if p.Shared != nil {
		p.Shared.unlink(p)
	}
	unregister(&p.Send.Work, &p.Recv.Work)
}

// Take returns the QP's completions that nobody has taken. If a CQ has failed,
// or ended is set, it leaves those, and returns the requests which that error ended.
func (p *Pair) Take(ended error) (wcs []verbs.WC, _ error) {
	for i, cq := range p.cqs {
		if cq.BufferAll(); ended == nil && !cq.closed {
			ended = cq.failure
		}
		wcs, p.unreported[i] = append(wcs, p.unreported[i]...), nil
	}
	for _, cq := range p.cqs {
		if ended == nil {
			wcs = cq.backlog.extract(wcs, uint32(p.Send.stamp>>stampShift))
		}
	}
	return wcs, ended
}
