package queue

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/drain"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
	"github.com/genverbs/verbs/ibverbs/internal/pollex"
	"github.com/genverbs/verbs/ibverbs/internal/queuelock"
)

// batchSize is how many completions are polled at once on nobody's behalf.
const batchSize = 32

// CQRules say how a CQ's device behaves.
type CQRules struct {
	// MaxSize is the most entries in a device's CQ, or 0 if that is unknown.
	MaxSize int
	// Resizes: a device's CQ can grow. Half: only half of its entries can be in use.
	Resizes, Half bool
	// MislabelsInvalidation: an invalidated key has the bit of IBV_WC_IP_CSUM_OK.
	MislabelsInvalidation bool
	// FailsOnStale: a poll takes a destroyed QP's completion, and fails.
	FailsOnStale bool
}

// CQ is a completion queue: one or more of the device's, and a backlog.
type CQ struct {
	// Mutex is the poller's. It is held across every call on the device's CQs,
	// and guards the CQ, the poller's side of its ledgers, and their sinks.
	queuelock.Mutex
	// plain means that a poll is one call of the device, and nothing comes before what that gives.
	plain bool
	Stack
	first              part
	polls, completions uint64
	// recent is the ordered queue that the last plain success came from, or nil. The next most likely does too.
	recent *Work

	rules  CQRules
	serial int64
	wake   func()
	room
	// linked has its QPs until they close, and pairs those of them that have a number.
	linked  map[*Pair]struct{}
	pairs   map[uint32]*Pair
	backlog backlog
	// abandoned is set while the CQ fails and after. failure is set once its
	// QPs have stopped, and is what a poll returns when it finds nothing.
	abandoned, failure error
	failures           failures
	// newFailure means that a failed completion was buffered since the last look.
	newFailure bool
	// gone means that the device's CQs are no longer ours to call.
	gone, closed, exposed bool

	scratch []verbs.WC
	flushed verbs.WC
	topics  []*topic // spare
}

var serials atomic.Int64

// ErrNoBuffer is the error of a poll with no room.
var ErrNoBuffer = errs.Invalid("the buffer for completions is empty")

var errNotMade = errs.Invalid("the CQ is nil, or was not made by this package")

// Poll moves completions that are ready into buf, and returns how many, or else the CQ's failure.
func (cq *CQ) Poll(buf []verbs.WC) (n int, err error) {
	if len(buf) == 0 {
		return 0, ErrNoBuffer
	}
	if cq == nil {
		return 0, errNotMade
	}
	cq.Lock()
	switch p := &cq.first; { // this is part.poll, less a call
	case !cq.plain:
		n, err = cq.pollAny(buf)
		cq.Unlock()
		return n, err
	case p.Completions != nil:
		n, err = p.Completions.Poll(buf)
	case p.extended != nil:
		n, err = p.extended.Poll(cq.Direct, buf)
	default:
		n, err = verbs.PollCQDirect(cq.Direct, p.Raw, buf)
	}
	if cq.polls++; n == 0 {
		cq.Unlock()
		return 0, err
	}
	cq.completions += uint64(n)
	// A lone completion is run and advance, less their calls.
	if wc, w := &buf[0], cq.recent; n == 1 && w != nil && wc.Status == verbs.IBV_WC_SUCCESS && w.Progress.topic == nil {
		head := w.head.Load()
		if e := w.at(head); wc.WRID == w.token(head) && head < w.tail.Load() && e.Flags == 0 {
			wc.WRID, wc.WCFlags = e.ID, wc.WCFlags&FlagsMask|w.stamp
			w.head.Store(head + 1)
			cq.Unlock()
			return 1, nil
		}
	}
	if n = cq.routeInto(buf, n); n == 0 {
		n, err = cq.pollAny(buf)
	}
	cq.Unlock()
	return n, err
}

// TakeOne is Poll for one completion. It polls a batch, and leaves the rest where every taker sees it.
func (cq *CQ) TakeOne(one []verbs.WC) (found bool, err error) {
	cq.Lock()
	b := &cq.backlog
	if b.len() == 0 {
		_, err = cq.BufferBatch()
	}
	if b.holes > 0 || b.items.Len() == 0 || b.items.First().shared {
		found = b.take(one) > 0
	} else { // this is take, less its calls
		item := b.items.Pop()
		if one[0], found = item.wc, true; item.key != 0 {
			lookUp(item.key).freePlace()
		}
	}
	cq.Unlock()
	return found, err
}

// PollUntil polls until ready reports true or fails, or the device is empty. ready is called with the lock held.
func (cq *CQ) PollUntil(ctx context.Context, ready func() (bool, error)) (bool, error) {
	for {
		cq.Lock()
		var n int
		done, err := ready()
		if !done && err == nil {
			if n, err = cq.BufferBatch(); n > 0 {
				done, err = ready()
			}
		}
		cq.Unlock()
		if done || err != nil || n == 0 {
			return done, err
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
	}
}

// Subscribe returns the topic on which to await a signal, until Unsubscribe.
func (cq *CQ) Subscribe(s *Signal) *drain.Topic {
	cq.Lock()
	defer cq.Unlock()
	if last := len(cq.topics) - 1; s.topic == nil && last >= 0 {
		s.topic, cq.topics = cq.topics[last], cq.topics[:last]
	} else if s.topic == nil {
		s.topic = new(topic)
	}
	s.topic.users++
	return &s.topic.Topic
}

// Unsubscribe undoes Subscribe.
func (cq *CQ) Unsubscribe(s *Signal) {
	cq.Lock()
	defer cq.Unlock()
	if s.topic.users--; s.topic.users == 0 {
		s.topic, cq.topics = nil, append(cq.topics, s.topic)
	}
}

// LookForFailures polls in place of a waiter that the device would leave asleep, and wakes it if a request has failed.
func (cq *CQ) LookForFailures() {
	cq.Lock()
	cq.BufferAll()
	found := cq.newFailure
	cq.newFailure = false
	cq.Unlock()
	if found {
		cq.wake()
	}
}

// Abandon begins the CQ's failure. Its queues refuse posts, since nobody would
// hear of them, and the QPs that it returns must be stopped before Fail.
func (cq *CQ) Abandon(cause error) (owners []Owner) {
	var pairs []*Pair
	cq.Lock()
	if cq.abandoned == nil {
		cq.BufferAll()
		cq.abandoned, cq.plain, pairs = cause, false, slices.Collect(maps.Keys(cq.linked))
	}
	cq.Unlock()
	for _, p := range pairs {
		for _, w := range p.queues() {
			if w.cq == cq {
				w.Refuse(cause)
			}
		}
		owners = append(owners, p.owner)
	}
	return owners
}

// Abandoned returns the cause that Abandon was given, or nil.
func (cq *CQ) Abandoned() error {
	cq.Lock()
	defer cq.Unlock()
	return cq.abandoned
}

// Fail ends the waits on the CQ, once they have taken what had completed.
func (cq *CQ) Fail(cause error) {
	cq.Lock()
	if cq.failure == nil {
		cq.failure = cause
	}
	cq.Unlock()
	cq.wake()
}

// Expose is [Pair.Expose] for the CQ.
func (cq *CQ) Expose() {
	var pairs []*Pair
	cq.Lock()
	if !cq.exposed {
		cq.exposed, pairs = true, slices.Collect(maps.Keys(cq.linked))
	}
	cq.ExpectDatagrams()
	for _, p := range cq.parts {
		if p.extended != nil {
			p.extended.Use(pollex.BracketOf(p.Ex)) // with the provider's lock
		}
	}
	cq.FreeStack()
	cq.Unlock()
	for _, p := range pairs {
		p.Expose()
	}
}

// The rest is called with the lock held.

// Release stops the calls on the device's CQs. With a cause, what they hold stays for the takers.
func (cq *CQ) Release(cause error) {
	if cause == errs.ErrClosed {
		for cq.backlog.items.Len() > 0 {
			cq.backlog.take(make([]verbs.WC, batchSize))
		}
		cq.backlog, cq.closed = backlog{}, true
	} else {
		cq.BufferAll()
	}
	cq.failure, cq.gone, cq.plain = cause, true, false
	cq.FreeStack()
}

func (cq *CQ) pollAny(buf []verbs.WC) (int, error) {
	if cq.wake == nil {
		return 0, errNotMade
	}
	if n := cq.backlog.take(buf); n > 0 {
		return n, nil
	}
	cq.plain = len(cq.parts) == 1 && !cq.rules.MislabelsInvalidation && cq.abandoned == nil && !cq.gone
	for {
		n, err := cq.fetch(buf)
		if n == 0 {
			return 0, err
		}
		if n = cq.routeInto(buf, n); n > 0 {
			return n, nil
		}
	}
}

// fetch polls the device's CQs in turn. It returns completions or an error, never both.
func (cq *CQ) fetch(buf []verbs.WC) (n int, err error) {
	if cq.gone {
		return 0, cq.failure
	}
	for left := len(cq.parts); left > 0 && n == 0 && err == nil; left-- {
		if cq.turn++; cq.turn >= len(cq.parts) {
			cq.turn = 0
		}
		n, err = cq.parts[cq.turn].poll(cq.Direct, buf)
		if cq.polls++; cq.abandoned != nil {
			err = nil
		}
	}
	if n == 0 && cq.abandoned != nil {
		return 0, cq.failure
	}
	cq.completions += uint64(n)
	for i := 0; cq.rules.MislabelsInvalidation && i < n; i++ {
		if wc := &buf[i]; wc.WCFlags&verbs.IBV_WC_IP_CSUM_OK != 0 {
			wc.WCFlags = wc.WCFlags&^verbs.IBV_WC_IP_CSUM_OK | verbs.IBV_WC_WITH_INV
		}
	}
	if n > 0 {
		err = nil
	}
	return n, err
}

// BufferBatch polls the device on nobody's behalf, and returns how many completions it took.
func (cq *CQ) BufferBatch() (int, error) {
	if cq.scratch == nil {
		cq.scratch = make([]verbs.WC, batchSize)
	}
	n, err := cq.fetch(cq.scratch)
	cq.route(cq.scratch[:n])
	return n, err
}

// BufferAll empties the device's CQs. Their own pollers meet any error.
func (cq *CQ) BufferAll() {
	for taken, most := 0, len(cq.parts)*cq.Size(); taken <= most; {
		n, err := cq.BufferBatch()
		if n == 0 && (err == nil || !cq.rules.FailsOnStale || cq.failure != nil) {
			return
		}
		taken += max(n, 1)
	}
}

// routeInto routes buf[:n], and fills buf with what that leaves for the CQ's
// takers. Plain successes, the bulk of all traffic, stay where they are.
func (cq *CQ) routeInto(buf []verbs.WC, n int) (kept int) {
	for kept < n {
		w := queueOf(buf[kept].WRID)
		if w == nil || w.inOrderOn != cq {
			break
		}
		run := w.run(buf[kept:n], 0)
		if run == 0 {
			break
		}
		w.advance(run)
		cq.recent, kept = w, kept+run
	}
	if kept < n {
		cq.route(buf[kept:n])
		kept += cq.backlog.take(buf[kept:])
	}
	return kept
}

// route ends each completion's request, for its sink or into the backlog.
func (cq *CQ) route(batch []verbs.WC) {
	for len(batch) > 0 {
		w, n := queueOf(batch[0].WRID), 0
		if w != nil && w.inOrderOn == cq {
			if n = w.retireClaimed(batch); n == 0 {
				if n = w.run(batch, 0); n > 0 && !cq.closed {
					cq.backlog.add(batch[:n], w)
					cq.plain = false
				}
				w.advance(n)
			}
		}
		if n == 0 {
			cq.match(&batch[0], w)
			n = 1
		}
		batch = batch[n:]
	}
}

// match is route for any completion. w is the queue that its ID names, or nil.
func (cq *CQ) match(wc *verbs.WC, w *Work) {
	if w != nil && w.shared == nil && (w.cq != cq || cq.exposed && w.pair.qpn != wc.QPNum) {
		w = nil
	}
	switch {
	case w == nil && isToken(wc.WRID) && !cq.exposed: // its queue has been closed
		return
	case w == nil:
	case w.shared != nil && w.shared.complete(cq, cq.pairs[wc.QPNum], wc):
		return
	default:
		if w.shared == nil {
			if position, ok := w.find(wc.WRID); ok && !w.at(position).has(void) {
				w.complete(cq, position, wc)
				return
			}
		}
		if !w.inherit(wc) { // its request has ended already
			return
		}
	}
	// The ledger never had it, or has given it up.
	p := cq.pairs[wc.QPNum]
	if wc.WCFlags &= FlagsMask; p != nil {
		wc.WCFlags |= p.Send.stamp
	}
	if wc.Status != verbs.IBV_WC_SUCCESS {
		if cq.failures.add(wc); p != nil {
			p.owner.Failed(wc, false)
		}
	}
	cq.deliver(wc, nil, p)
}

// inherit gives its ID to the completion of a request that was posted before the queue was exposed.
func (w *Work) inherit(wc *verbs.WC) bool {
	if w.shared != nil {
		w.poller.Lock()
		defer w.poller.Unlock()
	}
	id, ok := w.inherited[wc.WRID]
	delete(w.inherited, wc.WRID)
	wc.WRID = id
	return ok
}

// deliver leaves a completion for the CQ's takers. One from the device needs no
// wake-up: a parked waiter had the CQ armed before it arrived. w and p may be nil.
func (cq *CQ) deliver(wc *verbs.WC, w *Work, p *Pair) {
	switch {
	case cq.closed:
	case cq.abandoned != nil && wc.Status == verbs.IBV_WC_WR_FLUSH_ERR:
		if p != nil {
			list := &p.unreported[slices.Index(p.cqs, cq)]
			*list = append(*list, *wc)
		}
	default:
		cq.backlog.add([]verbs.WC{*wc}, w)
		cq.plain, cq.newFailure = false, cq.newFailure || wc.Status != verbs.IBV_WC_SUCCESS
	}
}
