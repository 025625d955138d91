package queue

import (
	"errors"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
	"github.com/genverbs/verbs/ibverbs/internal/queuelock"
)

// Rules say how a work queue's device behaves.
type Rules struct {
	// Depth is how many requests the queue takes, and SGEs how many buffers each can have.
	Depth, SGEs int
	// Unordered: requests complete in any order.
	Unordered bool
	// ReportsPosts: the owner must hear of each post.
	ReportsPosts bool
	// SignalsAll: every send has a completion. With RefusesUnsignaled it must ask for one.
	SignalsAll, RefusesUnsignaled bool
	// OvertakesReads: a request may complete before an older one that has [Read].
	OvertakesReads bool
	// DropsUnsignaledFlushes: an unsignalled send is flushed without a completion.
	DropsUnsignaledFlushes bool
	// QueuesWithoutBadWR: a post of sends that fails and blames no request has queued them all.
	QueuesWithoutBadWR bool
}

// Work is what send and receive queues have in common.
type Work struct {
	// Mutex is the poster's. It is held across every post, and guards the first group.
	queuelock.Mutex
	// fastLimit is limit, or 0 if no request may take the fast post.
	fastLimit, limit uint64
	Stack
	// refusal is what a post returns, or nil while the queue is open.
	refusal error
	// pollsForRoom means that some entries end without a taker.
	pollsForRoom bool
	exposed      bool // changed with the poller's lock held too

	rules  Rules
	stamp  verbs.WCFlags
	pair   *Pair   // nil in an SRQ, like cq and room
	shared *Shared // nil in a QP
	cq     *CQ
	room   *Reservation
	// poller is the CQ's lock, or an SRQ's own. It guards the rest.
	poller *queuelock.Mutex

	ledger
	// untaken counts the completions in a backlog, each of which keeps its request's place.
	untaken counter
	// inOrderOn is cq, if a run of successes there needs nothing but its entries.
	inOrderOn *CQ
	// Progress is signalled by any request's end.
	Progress Signal
	failures failures
	dropped  uint64
	// failed means that a request has, since the last reset.
	failed bool
	early  FIFO[early]
	// inherited has the IDs, by token, of the requests that were outstanding when the queue was exposed.
	inherited map[uint64]uint64
	// attached sinks hear of a drop even if they have nothing outstanding.
	attached map[*Sink]struct{}
}

// Requests is the ledger's part of a chain.
type Requests struct {
	Entries []Entry
	// Uses has [Rules.SGEs] for each entry, if any has [HasUses].
	Uses []Use
	// Flags has those of all the entries.
	Flags Flags
}

func (w *Work) init(rules Rules, poller *queuelock.Mutex) {
	rules.SGEs = max(rules.SGEs, 1)
	w.rules, w.poller = rules, poller
	w.ledger.init(rules.Depth, rules.SGEs, rules.Unordered)
	w.setLimit(rules.Depth)
}

func (w *Work) setLimit(limit int) {
	if w.limit, w.fastLimit = uint64(limit), 0; !w.rules.Unordered && !w.rules.ReportsPosts && !w.exposed && w.refusal == nil {
		w.fastLimit = w.limit
	}
}

// Limit returns how many requests can be outstanding.
func (w *Work) Limit() int { return int(w.limit) }

// IsShared reports whether the queue is an SRQ.
func (w *Work) IsShared() bool { return w.shared != nil }

// SGEs returns [Rules.SGEs].
func (w *Work) SGEs() int { return w.rules.SGEs }

// Refuse makes all later posts fail.
func (w *Work) Refuse(cause error) {
	w.Lock()
	defer w.Unlock()
	w.refuse(cause)
}

// AwaitPost returns once a post that is in progress has.
func (w *Work) AwaitPost() {
	w.Lock()
	defer w.Unlock()
}

// Lends reports whether the queue has ever had a buffer that is not known by its key alone.
func (w *Work) Lends() bool {
	w.Lock()
	defer w.Unlock()
	return w.uses != nil
}

// Attach has a sink dropped with the queue's requests, until Detach.
func (w *Work) Attach(s *Sink) {
	w.poller.Lock()
	defer w.poller.Unlock()
	if w.attached == nil {
		w.attached = map[*Sink]struct{}{}
	}
	w.attached[s] = struct{}{}
}

// Detach undoes Attach.
func (w *Work) Detach(s *Sink) {
	w.poller.Lock()
	defer w.poller.Unlock()
	delete(w.attached, s)
}

// expose reports false if the queue was exposed already.
func (w *Work) expose() bool {
	w.Lock()
	defer w.Unlock()
	if w.exposed {
		return false
	}
	w.poller.Lock()
	defer w.poller.Unlock()
	if w.exposed, w.fastLimit, w.inherited = true, 0, map[uint64]uint64{}; w.shared == nil {
		w.inOrderOn = nil // an SRQ's is nil already, and is read without its lock
	}
	if w.FreeStack(); w.count(local) > 0 { // the QP has failed, and those must end in their turn
		return true
	}
	for position := range w.all {
		if e := w.at(position); !e.has(claimed | local | hidden | Internal) {
			w.inherited[w.token(position)] = e.ID
			if e.Flags |= void; w.unordered() {
				w.flush(w.cq, position)
			}
		}
	}
	w.tidy()
	return true
}

// The rest is called with the poster's lock held.

// Refusal returns why the queue is closed to posts, or nil.
func (w *Work) Refusal() error { return w.refusal }

func (w *Work) refuse(cause error) {
	if w.fastLimit = 0; w.refusal != errs.ErrClosed {
		w.refusal = cause
	}
	w.FreeStack()
}

// Next begins the fast post of one request. It returns the entry to fill in and
// publish, and its token, or nil if the request must take the general post.
func (w *Work) Next() (*Entry, uint64) {
	tail := w.tail.Load()
	if tail-w.head.Load()+w.untaken.Load() >= w.fastLimit {
		return nil, 0
	}
	return w.at(tail), w.token(tail)
}

// Claim gives the next entry to a sink, and returns the flag for it.
func (w *Work) Claim(sink *Sink) Flags { return w.claim(w.slot(w.tail.Load()), sink) }

// Vacant is Next for n requests. Their tokens follow each other.
func (w *Work) Vacant(n int) ([]Entry, uint64) {
	tail := w.tail.Load()
	entries := w.entries[int(tail)&(len(w.entries)-1):]
	if tail-w.head.Load()+w.untaken.Load()+uint64(n) > w.fastLimit || n > len(entries) {
		return nil, 0
	}
	return entries[:n], w.tag | uint64(uint32(tail))
}

// claimAll gives n vacant entries to a sink, but for their flags.
func (w *Work) claimAll(n int, sink *Sink) {
	if w.sinks == nil {
		w.sinks = make([]*Sink, len(w.entries))
	}
	sinks := w.sinks[w.slot(w.tail.Load()):][:n]
	for i := range sinks {
		if sinks[i] != sink { // which saves the write barrier
			sinks[i] = sink
		}
	}
	sink.posted.Store(sink.posted.Load() + uint64(n))
}

// Lend gives the i'th next entry its one buffer, and returns the flag for it.
func (w *Work) Lend(i int, use Use) Flags {
	w.use(w.slot(w.tail.Load()+uint64(i)), use)
	return HasUses
}

// Room returns how many requests fit, and polls if that is fewer than want. A
// sink's requests add nothing to a backlog, so they do not wait for its takers.
func (w *Work) Room(want int, forSink bool) int {
	free := func() int {
		n := int(w.limit) - w.Len()
		if !forSink {
			n -= int(w.untaken.Load())
		}
		return max(n, 0)
	}
	if n := free(); n >= want {
		return n
	}
	// Without this lock, a request that is moving from the ledger to a backlog counts twice.
	w.poller.Lock()
	defer w.poller.Unlock()
	// The user may be about to poll an exposed CQ raw.
	if free() < want && w.cq != nil && (forSink || !w.exposed && (w.pollsForRoom || w.sinks != nil)) {
		w.cq.BufferAll()
	}
	return free()
}

// route is how one post goes.
type route struct {
	// recorded requests enter the ledger, and local ones go no further.
	recorded, local bool
	// forced requests go to the device whatever the QP's state.
	forced bool
}

func (w *Work) admit(send bool, r *Requests, sink *Sink) (route, error) {
	if w.refusal != nil || w.pair == nil {
		return route{recorded: sink != nil || !w.exposed}, w.refusal
	}
	ours := sink != nil || r.Flags&Internal != 0
	local, err := w.pair.owner.Admit(send, ours)
	return route{recorded: ours || local || !w.exposed, local: local}, err
}

// beginStaging and endStaging bracket the calls of stage.
func (w *Work) beginStaging() {
	if w.unordered() {
		w.poller.Lock()
	}
}

func (w *Work) endStaging(n int, r route) {
	if r.recorded {
		w.Publish(n)
	}
	if w.unordered() {
		w.poller.Unlock()
	}
}

// settle follows a post of n staged requests, of which the device took so many.
// Those that it refused because the QP has failed are flushed instead.
func (w *Work) settle(n, accepted int, r route, err error) (int, error) {
	if accepted == n && err == nil {
		if w.pair != nil && (w.rules.ReportsPosts || w.exposed) {
			w.pair.owner.Posted()
		}
		return n, nil
	}
	full := err == nil || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.ENOSPC)
	if w.pair != nil && r.recorded && !r.forced && w.pair.owner.Refused(err, full, accepted == n) {
		w.keepLocal(n - accepted)
		return n, nil
	}
	if r.recorded {
		w.poller.Lock()
		if sink := w.retract(n - accepted); sink != nil && w.shared == nil { // an SRQ's lock does not guard its waiters
			sink.Wake()
		}
		w.poller.Unlock()
	}
	if accepted > 0 && w.pair != nil && w.rules.ReportsPosts {
		w.pair.owner.Posted()
	}
	if full {
		err = errs.ErrQueueFull
	}
	return accepted, err
}

// keepLocal has the newest n requests flushed from the ledger, in their turn.
func (w *Work) keepLocal(n int) {
	w.cq.Lock()
	for position := range w.newest(n) {
		w.at(position).Flags |= local
	}
	w.tidy()
	w.cq.Unlock()
	w.cq.wake()
}

// acceptedOf returns how many requests of a chain a provider took. siw may
// report nothing but the request at which it stopped.
func acceptedOf[WR verbs.SendWR | verbs.RecvWR](wrs []WR, bad *WR, err error) int {
	if bad == nil && err == nil {
		return len(wrs)
	}
	for i := range wrs {
		if &wrs[i] == bad {
			return i
		}
	}
	return 0
}

// shortOf is the error of a post that got n requests accepted.
func shortOf(want, n int, err error) error {
	if err == nil && n < want {
		return errs.ErrQueueFull
	}
	return err
}
