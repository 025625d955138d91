package queue

import "github.com/genverbs/verbs"

// failures is kept by the path of failed completions alone.
type failures struct {
	count uint64
	last  verbs.WC // that was not a flush
}

func (f *failures) add(wc *verbs.WC) {
	if f.count++; wc.Status != verbs.IBV_WC_WR_FLUSH_ERR {
		f.last = *wc
	}
}

// Stats describes a work queue.
type Stats struct {
	Posted, Ended, Failed, Dropped uint64
	// LastFailure is the latest that was not a flush.
	LastFailure verbs.WC
	Exposed     bool
}

// Stats takes both locks, since a post publishes requests that the device may yet refuse.
func (w *Work) Stats() Stats {
	w.Lock()
	defer w.Unlock()
	w.poller.Lock()
	defer w.poller.Unlock()
	return Stats{
		Posted: w.tail.Load(), Ended: w.head.Load(), Failed: w.failures.count, Dropped: w.dropped,
		LastFailure: w.failures.last, Exposed: w.exposed,
	}
}

// CountDropped moves a request that has succeeded to those that were dropped.
func (w *Work) CountDropped() {
	w.poller.Lock()
	defer w.poller.Unlock()
	w.dropped++
}

// Outstanding describes a request that has not ended.
type Outstanding struct {
	ID uint64
	// Sink is nil if it goes to the CQ's takers.
	Sink *Sink
	// Due means that the device owes a completion for it.
	Due bool
}

// List returns the outstanding requests, the oldest first, and the attached sinks.
func (w *Work) List() (requests []Outstanding, attached []*Sink) {
	w.poller.Lock()
	defer w.poller.Unlock()
	for position := range w.all {
		e := w.at(position)
		requests = append(requests, Outstanding{e.ID, w.sinkAt(position), !e.has(Unsignaled)})
	}
	for sink := range w.attached {
		attached = append(attached, sink)
	}
	return requests, attached
}

// CQStats describes a CQ.
type CQStats struct {
	Polls, Completions, Failed uint64
	Buffered                   int
	LastFailure                verbs.WC
	// Failure is what failed the CQ, unless it has been closed.
	Failure error
}

// Stats returns the CQ's counters.
func (cq *CQ) Stats() CQStats {
	cq.Lock()
	defer cq.Unlock()
	s := CQStats{Polls: cq.polls, Completions: cq.completions, Failed: cq.failures.count, Buffered: cq.backlog.len(), LastFailure: cq.failures.last}
	if !cq.closed {
		s.Failure = cq.failure
	}
	return s
}
