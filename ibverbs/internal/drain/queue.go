package drain

import (
	"slices"
	"sync/atomic"
)

// ackBatch is how many events are acknowledged at once, since each
// acknowledgement takes a mutex in the library.
const ackBatch = 64

// Device is the notification side of one completion queue. Its methods are
// called with the channel's lock held.
type Device interface {
	// Arm asks for one event when the next completion arrives.
	Arm(solicitedOnly bool) error
	// Ack acknowledges events that were read.
	Ack(events uint32)
}

// Stats counts a queue's notifications.
type Stats struct {
	Arms, Events, Acked, EmptyWakeups, FoundAfterArm uint64
}

// arming is what a queue was asked to announce. Each level covers those below.
type arming uint8

const (
	unarmed arming = iota
	armedSolicited
	armedAll
)

// Queue is the notification state of one completion queue.
type Queue[T any] struct {
	channel *Channel[T]
	owner   T
	device  Device
	level   arming // what a wait arms it for

	// armed means that the device is armed or its event is on the way.
	armed arming
	// changes counts the reasons to look at the queue again.
	changes    uint64
	listed     bool // in channel.unsettled
	prev, next *Queue[T]
	waiters    []*waiter[T]
	// awaiters wait for topics. The first polls for all of them.
	awaiters []*waiter[T]
	detached bool
	removed  bool

	stats         Stats
	foundAfterArm atomic.Uint64
}

// Wake wakes the queue's waiters for a change that no event will announce.
func (q *Queue[T]) Wake() {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	q.wakeWaiters()
}

// Rearm forgets that the queue is armed, and makes its waiters arm and poll
// again. It is for a Device that has gained a part which is not armed yet.
func (q *Queue[T]) Rearm() {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	q.armed = unarmed
	q.wakeWaiters()
}

// Detach settles the acknowledgements and calls destroy while no event can be
// read. The queue is never armed again, so from now on polling it must fail
// when it has no work.
func (q *Queue[T]) Detach(destroy func() error) error {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	q.catchUp()
	q.detached = true
	delete(q.channel.patrol.looks, q)
	q.acknowledge()
	q.wakeWaiters()
	return destroy()
}

// Remove takes a detached queue out of its channel. It may still be polled for
// a while, since the members are copied only once half of them have gone.
func (q *Queue[T]) Remove() {
	c := q.channel
	c.mu.Lock()
	defer c.mu.Unlock()
	q.removed = true
	if c.removed++; 2*c.removed >= len(c.members) {
		c.members, c.removed = slices.DeleteFunc(slices.Clone(c.members), func(q *Queue[T]) bool { return q.removed }), 0
	}
	q.unlist()
}

// Waiters returns how many calls are past their spin in a wait for the queue,
// and in one for its channel.
func (q *Queue[T]) Waiters() (own, channel int) {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	return len(q.waiters), len(q.channel.waiters)
}

// Stats returns the counters.
func (q *Queue[T]) Stats() Stats {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	q.catchUp()
	stats := q.stats
	stats.FoundAfterArm = q.foundAfterArm.Load()
	return stats
}

// arm makes sure that an event will follow the next completion, and notes in w
// what the caller needs once it has polled again.
func (q *Queue[T]) arm(w *waiter[T], level arming) error {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	q.countEmptyWakeup(w)
	w.changes, w.failure = q.changes, q.channel.failure
	if q.armed >= level || q.detached || w.failure != nil {
		return nil
	}
	if err := q.device.Arm(level == armedSolicited); err != nil {
		return err
	}
	q.armed = level
	q.stats.Arms++
	return nil
}

// settle lets the channel's waiters pass over a queue that w found armed and
// empty, unless it has changed since. It reports whether w has a wake-up pending.
func (q *Queue[T]) settle(w *waiter[T]) bool {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	if q.changes == w.changes {
		q.unlist()
	}
	return len(w.token) > 0
}

// The rest is called with the channel's lock held.

// catchUp reads the queue's event, if one has come while nobody slept.
func (q *Queue[T]) catchUp() {
	if q.armed != unarmed {
		q.channel.catchUp()
	}
}

func (q *Queue[T]) countEmptyWakeup(w *waiter[T]) {
	if w.woken {
		w.woken = false
		q.stats.EmptyWakeups++
	}
}

func (q *Queue[T]) notified() {
	q.armed = unarmed
	q.stats.Events++
	if q.detached || q.stats.Events-q.stats.Acked >= ackBatch {
		q.acknowledge()
	}
	q.wakeWaiters()
}

func (q *Queue[T]) acknowledge() {
	if n := q.stats.Events - q.stats.Acked; n > 0 {
		q.device.Ack(uint32(n))
		q.stats.Acked += n
	}
}

// wakeWaiters wakes every waiter, not one: that one might take a single completion of
// several and never come back.
func (q *Queue[T]) wakeWaiters() {
	q.changes++
	if !q.listed && !q.removed {
		q.listed = true
		q.channel.unsettled.push(q)
	}
	wake(q.waiters)
	wake(q.channel.waiters)
	q.wakeFirstAwaiter()
}

func (q *Queue[T]) unlist() {
	if q.listed {
		q.listed = false
		q.channel.unsettled.remove(q)
	}
}
