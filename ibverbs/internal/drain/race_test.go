package drain

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// liveCQ is an edge-triggered CQ for real goroutines.
type liveCQ struct {
	mu           sync.Mutex
	ready, acked int
	armed        bool
	queue        *Queue[int]
}

func (c *liveCQ) Arm(bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed = true
	return nil
}

func (c *liveCQ) Ack(events uint32) { c.acked += int(events) }

func (c *liveCQ) complete() (fired bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ready++
	fired, c.armed = c.armed, false
	return fired
}

func (c *liveCQ) take() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.ready > 0
	c.ready = max(c.ready-1, 0)
	return found
}

// liveSource holds events for real goroutines.
type liveSource struct {
	events chan *Queue[int]
	rung   chan struct{}
}

func (s *liveSource) Wait(ctx context.Context) (bool, error) {
	if !s.Pending() {
		select {
		case <-s.rung:
		case <-ctx.Done():
		}
	}
	return s.Pending(), nil
}

func (s *liveSource) Interrupt() {
	select {
	case s.rung <- struct{}{}:
	default:
	}
}

func (s *liveSource) Pending() bool { return len(s.events) > 0 }

func (s *liveSource) Read() (*Queue[int], error) {
	if !s.Pending() {
		return nil, nil
	}
	return <-s.events, nil
}

// TestRealGoroutines lets the race detector check that nothing is shared outside
// the lock, which the model assumes and its coroutines hide from the detector.
func TestRealGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const bursts, burst = 500, 6
		c, cqs := NewChannel[int](runtime.Gosched), make([]liveCQ, 3)
		source := &liveSource{make(chan *Queue[int], bursts*burst), make(chan struct{}, 1)}
		c.Listen(source)
		var taken atomic.Int64
		var waiters sync.WaitGroup
		loop := func(wait func(Poll[int]) error) {
			waiters.Go(func() {
				for {
					if err := wait(func(i int) (bool, error) { return cqs[i].take(), nil }); errors.Is(err, errClosed) {
						return
					}
					taken.Add(1)
				}
			})
		}
		for i := range cqs {
			q := join(c, i, &cqs[i])
			cqs[i].queue = q
			if i > 0 {
				loop(func(poll Poll[int]) error { return q.Wait(t.Context(), 0, poll) })
			}
			loop(func(poll Poll[int]) error { return c.Wait(t.Context(), 0, poll) })
		}
		events := make([]int, len(cqs))
		for n := range bursts * burst {
			if i := n * n % 7 % len(cqs); cqs[i].complete() {
				events[i]++
				source.events <- cqs[i].queue
				source.Interrupt()
			}
			if (n+1)%burst == 0 {
				synctest.Wait()
				if !assert.EqualValues(t, n+1, taken.Load()) {
					break
				}
			}
		}
		c.Fail(errClosed)
		for i := range cqs {
			require.NoError(t, cqs[i].queue.Detach(func() error { return nil }))
			cqs[i].queue.Remove()
			assert.Equal(t, events[i], cqs[i].acked)
		}
		waiters.Wait()
	})
}
