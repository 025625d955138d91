package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

var errTimeUp = errors.New("the time is up")

// mark is how many messages had passed by some time.
type mark struct {
	count int
	at    time.Duration
}

// stopwatch times one size. With -D it ends the run, and like perftest it leaves
// out the first and the last quarter, in whole seconds.
type stopwatch struct {
	start time.Time
	// due is the number of marks that tally should have made, so that it need not read the clock.
	due    atomic.Int32
	marks  []mark
	timers []*time.Timer
	cancel context.CancelCauseFunc
}

// startStopwatch returns the context of the run.
func startStopwatch(ctx context.Context, duration time.Duration) (context.Context, *stopwatch) {
	w := &stopwatch{start: time.Now()}
	ctx, w.cancel = context.WithCancelCause(ctx)
	margin := (duration / 4).Truncate(time.Second)
	if margin == 0 {
		w.marks = []mark{{}}
	} else {
		w.timers = append(w.timers, time.AfterFunc(margin, func() { w.due.Add(1) }), time.AfterFunc(duration-margin, func() { w.due.Add(1) }))
	}
	if duration > 0 {
		w.timers = append(w.timers, time.AfterFunc(duration, func() { w.cancel(errTimeUp) }))
	}
	return ctx, w
}

func (w *stopwatch) now() time.Duration { return time.Since(w.start) }

// tally is told how many messages have passed.
func (w *stopwatch) tally(count int) {
	if int(w.due.Load()) > len(w.marks) {
		w.marks = append(w.marks, mark{count, w.now()})
	}
}

// stop returns the messages and the time that count, and the run's error unless that is the end of its time.
func (w *stopwatch) stop(ctx context.Context, count int, err error) (mark, error) {
	w.marks = append(w.marks, mark{count, w.now()})
	if errors.Is(err, context.Canceled) && context.Cause(ctx) == errTimeUp {
		err = nil
	}
	for _, t := range w.timers {
		t.Stop()
	}
	w.cancel(nil)
	if len(w.marks) < 2 || w.marks[1].count == w.marks[0].count {
		if err == nil {
			err = errors.New("no message completed in the time that is measured: raise -D")
		}
		return mark{}, err
	}
	return mark{w.marks[1].count - w.marks[0].count, max(w.marks[1].at-w.marks[0].at, 1)}, err
}
