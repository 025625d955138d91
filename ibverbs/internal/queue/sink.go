package queue

import (
	"math/bits"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/drain"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

// Signal is something that completions bring about. Its CQ's lock guards it.
type Signal struct {
	topic *topic // nil while nobody waits
}

type topic struct {
	drain.Topic
	users int
}

// Wake wakes those who wait for the signal.
func (s *Signal) Wake() {
	if s.topic != nil {
		s.topic.Signal()
	}
}

// Waiters returns how many calls wait for the signal.
func (s *Signal) Waiters() int {
	if s.topic == nil {
		return 0
	}
	return s.topic.Awaiters()
}

// Sink gets the ends of the requests that were posted with it, whoever polls
// them. Its CQ's lock guards it. The zero Sink counts them and keeps one result.
type Sink struct {
	posted, ended counter
	// result is the first failure, or else the latest completion.
	result verbs.WC
	Signal
	stream  *stream
	dropped *error
	// stopped is set by a failure in result, and by a drop.
	stopped atomic.Bool
	// internal counts its outstanding [Internal] requests, which only take up room.
	internal atomic.Int32
}

// stream is what a sink that outlives its requests needs besides.
type stream struct {
	// A window counts only its first so many successes. early has the others, on an unordered queue.
	window, failed bool
	early          []bool
	// A ring keeps each completion, and counts its receives that may be lost.
	arrived   FIFO[verbs.WC]
	overtaken atomic.Int32
}

// InitWindow makes a sink that has at most size requests of q outstanding.
func (s *Sink) InitWindow(q *Send, size int) {
	if s.stream = (&stream{window: true}); q.unordered() {
		s.stream.early = make([]bool, 1<<bits.Len(uint(size-1)))
	}
}

// InitRing makes a sink that keeps its completions for [Sink.Arrived].
func (s *Sink) InitRing() { s.stream = new(stream) }

// Posted returns how many requests were accepted. Like the next six, it needs no lock.
func (s *Sink) Posted() uint64 { return s.posted.Load() }

// Ended returns how many have ended. A window counts them in order, up to its first failure.
func (s *Sink) Ended() uint64 { return s.ended.Load() }

// Outstanding returns Posted less Ended.
func (s *Sink) Outstanding() int {
	ended := s.ended.Load()
	return int(s.posted.Load() - ended)
}

// Places returns how many places it has in its queue: Outstanding, and those of [Internal] requests.
func (s *Sink) Places() int { return s.Outstanding() + int(s.internal.Load()) }

// Stopped reports whether a request has failed or was dropped. Only a drop stops a ring.
func (s *Sink) Stopped() bool { return s.stopped.Load() }

// Result returns the first failure, or else the latest completion. It is fixed
// once the sink has stopped, and while nothing is outstanding.
func (s *Sink) Result() *verbs.WC { return &s.result }

// Overtaken returns how many of a ring's receives have left their SRQ, and may never complete.
func (s *Sink) Overtaken() int { return int(s.stream.overtaken.Load()) }

// Arrived returns a ring's completions.
func (s *Sink) Arrived() *FIFO[verbs.WC] { return &s.stream.arrived }

// Dropped returns why the sink's requests will never end, or nil.
func (s *Sink) Dropped() error {
	if s.dropped == nil {
		return nil
	}
	return *s.dropped
}

// Drop ends the waits that are not yet satisfied.
func (s *Sink) Drop(cause error) {
	if s.dropped == nil || cause == errs.ErrClosed {
		s.dropped = &cause
	}
	s.stopped.Store(true)
	s.Wake()
}

// end counts a request. ordinal matters only on an unordered queue.
func (s *Sink) end(wc *verbs.WC, ordinal uint64) {
	t, ended := s.stream, s.ended.Load()
	if t != nil && !t.window {
		s.arrive([]verbs.WC{*wc})
		return
	}
	if !s.stopped.Load() {
		if s.result = *wc; wc.Status != verbs.IBV_WC_SUCCESS {
			s.stopped.Store(true)
		}
	}
	switch {
	case t != nil && wc.Status != verbs.IBV_WC_SUCCESS:
		t.failed = true
	case t == nil || t.early == nil && !t.failed:
		ended++
	case t.early != nil:
		mask := uint64(len(t.early) - 1)
		for t.early[ordinal&mask] = true; t.early[ended&mask]; ended++ {
			t.early[ended&mask] = false
		}
	}
	s.ended.Store(ended)
	s.Wake()
}

// arrive is end for a ring.
func (s *Sink) arrive(wcs []verbs.WC) {
	s.stream.arrived.Append(wcs)
	s.ended.Store(s.ended.Load() + uint64(len(wcs)))
	s.Wake()
}

// pass counts n successes that have no completion.
func (s *Sink) pass(n int) {
	if s.stream == nil || !s.stream.failed {
		s.ended.Store(s.ended.Load() + uint64(n))
	}
	s.Wake()
}
