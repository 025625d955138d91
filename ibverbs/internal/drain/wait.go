package drain

import (
	"context"
	"math"
	"runtime"
	"sync/atomic"
	"time"
)

// Poll looks for work in one queue without blocking. It may report false only
// if it left the queue empty. It is called with no lock held, and never again
// in the same wait once it has reported true or failed.
type Poll[T any] func(T) (bool, error)

// Forever is the time to spin for a wait that must never arm.
const Forever time.Duration = math.MaxInt64

// spinStride is how many polls pass between looks at the clock and the context.
const spinStride = 64

// yieldStrides is how many strides may pass without the network being polled.
const yieldStrides = 4

// briefSpin is the longest spin that needs no yield, which takes a descriptor.
const briefSpin = 25 * time.Microsecond

// longestNap is how late, on a testing/synctest clock, an endless spin may see a completion.
const longestNap = 10 * time.Millisecond

// spinning counts the goroutines that spin, on any channel.
var spinning atomic.Int32

// Wait blocks until poll finds work in q or fails, after spinning for the
// given time.
func (q *Queue[T]) Wait(ctx context.Context, spin time.Duration, poll Poll[T]) error {
	c := q.channel
	if found, err := c.spin(ctx, spin, func() (bool, error) { return poll(q.owner) }); found || err != nil {
		return err
	}
	w := c.enlist(&q.waiters)
	defer c.delist(&q.waiters, w)
	for {
		if found, err := q.pollArmed(w, q.level, poll); found || err != nil {
			return err
		}
		if err := c.sleep(ctx, w); err != nil {
			return err
		}
	}
}

// Wait blocks until poll finds work in some member or fails, after spinning
// for the given time.
func (c *Channel[T]) Wait(ctx context.Context, spin time.Duration, poll Poll[T]) error {
	// Every member gets a turn in so many calls, even if a busy neighbour
	// keeps its event from being read.
	if q := c.turn(); q != nil {
		if found, err := poll(q.owner); found || err != nil {
			return err
		}
	}
	if found, err := c.spin(ctx, spin, func() (bool, error) { return c.Poll(poll) }); found || err != nil {
		return err
	}
	w := c.enlist(&c.waiters)
	defer c.delist(&c.waiters, w)
	for {
		for c.nextUnsettled(w) {
			if found, err := w.queue.pollArmed(w, w.queue.level, poll); found || err != nil {
				return err
			}
			// Traffic for others can keep some member unsettled for ever.
			if woken := w.queue.settle(w); woken && ctx.Err() != nil {
				return ctx.Err()
			}
		}
		if err := c.sleep(ctx, w); err != nil {
			return err
		}
	}
}

// pollArmed finds work, or leaves the queue armed and empty. The second poll
// catches a completion that landed before the arming and so raises no event.
func (q *Queue[T]) pollArmed(w *waiter[T], level arming, poll Poll[T]) (bool, error) {
	if found, err := poll(q.owner); found || err != nil {
		return found, err
	}
	if err := q.arm(w, level); err != nil {
		return false, err
	}
	found, err := poll(q.owner)
	if found {
		q.foundAfterArm.Add(1)
	}
	return found, err
}

func (c *Channel[T]) spin(ctx context.Context, limit time.Duration, poll func() (bool, error)) (bool, error) {
	if limit <= 0 {
		return false, nil
	}
	spinning.Add(1)
	defer spinning.Add(-1)
	// The clock of a testing/synctest bubble has no monotonic reading, and stands
	// still while a goroutine runs. There a spin ends unless time has passed, and an endless one naps.
	start := time.Now()
	inBubble := start == start.Round(0) //nolint:staticcheck,revive // Equal ignores that reading
	for strides := 1; time.Since(start) < limit; strides++ {
		failure := c.err()
		for range spinStride {
			if found, err := poll(); found || err != nil {
				return found, err
			}
		}
		if failure != nil {
			return false, failure
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
		switch {
		case inBubble && limit != Forever && time.Since(start) == 0:
			return false, nil
		case inBubble && limit == Forever:
			c.nap(ctx, min(time.Microsecond+time.Since(start)/8, longestNap))
		case limit > briefSpin && strides%yieldStrides == 0 && int(spinning.Load()) >= runtime.GOMAXPROCS(0):
			c.yield() // the runtime polls the network only on a processor with nothing to run
		default:
			runtime.Gosched()
		}
	}
	return false, nil
}

// nap lets a bubble's clock advance. It ends early for anything but a completion.
func (c *Channel[T]) nap(ctx context.Context, length time.Duration) {
	w := c.enlist(&c.waiters)
	defer c.delist(&c.waiters, w)
	select {
	case <-w.token:
	case <-ctx.Done():
	case <-time.After(length):
	}
}
