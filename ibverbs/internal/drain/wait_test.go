package drain

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests cover what the model leaves out: spinning, fairness, errors from
// the device and the counters.

// recorder is a Device that only notes its calls.
type recorder struct {
	armErr error
	arms   []bool
	acks   []uint32
}

func (r *recorder) Arm(solicitedOnly bool) error {
	r.arms = append(r.arms, solicitedOnly)
	return r.armErr
}

func (r *recorder) Ack(events uint32) { r.acks = append(r.acks, events) }

func join(c *Channel[int], owner int, device Device) (q *Queue[int]) {
	c.Add(owner, device, false, func(added *Queue[int]) { q = added })
	return q
}

// announce is an event for q, which someone else has read.
func announce(q *Queue[int]) {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	q.notified()
}

func empty(int) (bool, error) { return false, nil }

// findOnPoll finds work on the nth poll.
func findOnPoll(n int) Poll[int] {
	return func(int) (bool, error) {
		n--
		return n == 0, nil
	}
}

func TestBusyWaitNeverArms(t *testing.T) {
	device, c := new(recorder), NewChannel[int](runtime.Gosched)
	q := join(c, 0, device)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, wait := range []func(context.Context, Poll[int]) error{
		func(ctx context.Context, poll Poll[int]) error { return q.Wait(ctx, Forever, poll) },
		func(ctx context.Context, poll Poll[int]) error { return c.Wait(ctx, Forever, poll) },
	} {
		assert.NoError(t, wait(t.Context(), findOnPoll(10*spinStride)))
		assert.NoError(t, wait(cancelled, findOnPoll(1)), "work comes before the context")
		assert.ErrorIs(t, wait(cancelled, empty), context.Canceled)
	}
	c.Fail(errFailed)
	c.Fail(errClosed)
	assert.NoError(t, q.Wait(t.Context(), Forever, findOnPoll(1)), "work comes before the failure")
	assert.ErrorIs(t, q.Wait(t.Context(), Forever, empty), errFailed)
	assert.ErrorIs(t, c.Wait(t.Context(), Forever, empty), errFailed)
	assert.Empty(t, device.arms)
}

func TestAdaptiveWaitArmsAfterSpinning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const spin = time.Second
		device, start := new(recorder), time.Now()
		q := join(NewChannel[int](runtime.Gosched), 0, device)
		require.NoError(t, q.Wait(t.Context(), spin, func(int) (bool, error) {
			time.Sleep(time.Millisecond) // on synctest's clock
			return len(device.arms) > 0, nil
		}))
		assert.InDelta(t, spin, time.Since(start), float64(2*spinStride*time.Millisecond))
		assert.Equal(t, Stats{Arms: 1, FoundAfterArm: 1}, q.Stats())
	})
}

func TestFailedArmIsReportedAndTriedAgain(t *testing.T) {
	device := &recorder{armErr: errFailed}
	q := join(NewChannel[int](runtime.Gosched), 0, device)
	require.ErrorIs(t, q.Wait(t.Context(), 0, empty), errFailed)
	device.armErr = nil
	require.NoError(t, q.Wait(t.Context(), 0, findOnPoll(2)))
	assert.Len(t, device.arms, 2)
}

func TestSolicitedQueueIsArmedAsWidelyAsAsked(t *testing.T) {
	device := new(recorder)
	var q *Queue[int]
	NewChannel[int](runtime.Gosched).Add(0, device, true, func(added *Queue[int]) { q = added })
	for _, everything := range []bool{false, false, true, false, true} {
		if everything {
			require.NoError(t, q.Await(t.Context(), 0, new(Topic), new(sync.Mutex), findOnPoll(2)))
		} else {
			require.NoError(t, q.Wait(t.Context(), 0, findOnPoll(2)))
		}
	}
	assert.Equal(t, []bool{true, false}, device.arms)
}

func TestAcknowledgements(t *testing.T) {
	device := new(recorder)
	q := join(NewChannel[int](runtime.Gosched), 0, device)
	for range ackBatch + 3 {
		announce(q)
	}
	assert.Equal(t, []uint32{ackBatch}, device.acks)
	require.ErrorIs(t, q.Detach(func() error {
		assert.Equal(t, []uint32{ackBatch, 3}, device.acks)
		return errFailed
	}), errFailed)
	announce(q) // the CQ has outlived Detach, as an adopted one does
	assert.Equal(t, []uint32{ackBatch, 3, 1}, device.acks)
}

func TestEmptyWakeupsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewChannel[int](runtime.Gosched)
		q := join(c, 0, new(recorder))
		var ready atomic.Bool
		done := make(chan error)
		go func() { done <- q.Wait(t.Context(), 0, func(int) (bool, error) { return ready.Load(), nil }) }()
		synctest.Wait()
		assert.Equal(t, Stats{Arms: 1}, q.Stats())
		announce(q)
		synctest.Wait()
		assert.Equal(t, Stats{Arms: 2, Events: 1, EmptyWakeups: 1}, q.Stats())
		ready.Store(true)
		announce(q)
		require.NoError(t, <-done)
		assert.Equal(t, Stats{Arms: 2, Events: 2, EmptyWakeups: 1}, q.Stats())
	})
}

func TestBusyMembersTakeTurns(t *testing.T) {
	const members, idle = 4, 1
	for name, take := range map[string]func(*Channel[int], Poll[int]) error{
		"Wait": func(c *Channel[int], poll Poll[int]) error { return c.Wait(t.Context(), 0, poll) },
		"Poll": func(c *Channel[int], poll Poll[int]) error {
			_, err := c.Poll(poll)
			return err
		},
	} {
		c := NewChannel[int](runtime.Gosched)
		for i := range members {
			join(c, i, new(recorder))
		}
		for range 5 {
			served := map[int]bool{}
			for range members {
				require.NoError(t, take(c, func(i int) (bool, error) {
					served[i] = served[i] || i != idle
					return i != idle, nil
				}))
			}
			assert.True(t, served[0] && served[2] && served[3], "%s served %v", name, served)
		}
	}
}

// A channel's other takers can keep its members in need of another look for
// ever, and a waiter that finds nothing then never gets as far as sleeping.
func TestChannelWaitObeysContextAmidOthersTraffic(t *testing.T) {
	c := NewChannel[int](runtime.Gosched)
	queues := []*Queue[int]{join(c, 0, new(recorder)), join(c, 1, new(recorder))}
	ctx, cancel := context.WithCancel(t.Context())
	polls := 0
	err := c.Wait(ctx, 0, func(i int) (bool, error) {
		announce(queues[1-i])
		if polls++; polls == 10 {
			cancel()
		}
		return polls == 1000, nil
	})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestCancelledChannelWaitStillFindsWork(t *testing.T) {
	c := NewChannel[int](runtime.Gosched)
	for i := range 4 {
		join(c, i, new(recorder))
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.NoError(t, c.Wait(ctx, 0, func(i int) (bool, error) { return i == 3, nil }))
}

func TestBusyWaitLetsABubblesClockAdvance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device, c, start := new(recorder), NewChannel[int](runtime.Gosched), time.Now()
		q := join(c, 0, device)
		require.NoError(t, q.Wait(t.Context(), Forever, func(int) (bool, error) { return time.Since(start) >= time.Second, nil }))
		assert.LessOrEqual(t, time.Since(start), time.Second+longestNap)

		start = time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, q.Await(ctx, Forever, new(Topic), new(sync.Mutex), empty), context.DeadlineExceeded)
		time.AfterFunc(time.Second, func() { c.Fail(errClosed) })
		require.ErrorIs(t, c.Wait(t.Context(), Forever, empty), errClosed)
		assert.Equal(t, time.Minute+time.Second, time.Since(start), "neither is noticed late")
		assert.Empty(t, device.arms)
	})
}

func TestPatrolRunsOnlyWhileAWaiterIsParked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewChannel[int](runtime.Gosched)
		q := join(c, 0, new(recorder))
		var looks atomic.Int32
		q.Patrol(func() { looks.Add(1) })
		for _, wait := range []func(context.Context, time.Duration, Poll[int]) error{q.Wait, c.Wait, q.Wait} {
			ctx, cancel := context.WithTimeout(t.Context(), 3*PatrolPeriod+PatrolPeriod/2)
			require.ErrorIs(t, wait(ctx, 0, empty), context.DeadlineExceeded)
			cancel()
			time.Sleep(time.Second)
			assert.EqualValues(t, 3, looks.Swap(0))
			c.mu.Lock()
			assert.False(t, c.patrol.running)
			c.mu.Unlock()
		}
	})
}

// backlog is a source whose events are all there, for a channel on which nobody sleeps.
type backlog struct {
	Source[int]
	events []*Queue[int]
}

func (b *backlog) Pending() bool { return len(b.events) > 0 }

func (b *backlog) Read() (q *Queue[int], _ error) {
	q, b.events = b.events[0], b.events[1:]
	return q, nil
}

func TestBusyMemberDoesNotHideAnothersEvent(t *testing.T) {
	const members, busy, rare = 1000, 0, 900
	c, source := NewChannel[int](runtime.Gosched), new(backlog)
	var queues []*Queue[int]
	for i := range members {
		queues = append(queues, join(c, i, new(recorder)))
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, c.Wait(cancelled, 0, empty), context.Canceled) // which arms them all
	c.Listen(source)
	queues[busy].Wake()
	source.events = queues[rare:][:1]
	served := false
	for range catchUpLooks + 2 {
		require.NoError(t, c.Wait(t.Context(), 0, func(i int) (bool, error) {
			served = served || i == rare
			return i == busy || i == rare, nil
		}))
	}
	assert.True(t, served)
}
