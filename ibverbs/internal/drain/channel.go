// Package drain is the one implementation of arm, re-poll, wait and
// acknowledge. It knows nothing of verbs, so that a test can run it against a
// model device through every interleaving.
//
// It keeps one invariant: a waiter sleeps only after it found a queue empty
// while the queue was armed, and any event read since it enlisted wakes it.
// While any waiter sleeps that relies on events, one of them reads the events.
package drain

import "sync"

// catchUpLooks is how many looks at members may pass without one at the source.
const catchUpLooks = 64

// Channel is a set of queues whose events come from one source. T identifies
// a queue to the caller.
type Channel[T any] struct {
	// mu guards the channel and its queues. It is held while arming and while
	// reading an event, because providers advance a queue's arm sequence in
	// both without a lock of their own.
	mu      sync.Locker
	members []*Queue[T]
	removed int // of the members
	cursor  int
	// unsettled holds the members that may have work which no event will announce.
	unsettled roundRobin[T]
	waiters   []*waiter[T]
	spare     []*waiter[T]
	failure   error
	yield     func()
	patrol    patrol[T]

	source Source[T]
	// vacancy holds a value while no waiter is the reader.
	vacancy chan struct{}
	looks   uint // at unsettled members
}

// NewChannel returns a channel with no queues. A spinning wait calls yield now
// and then, to let other goroutines and the network poller run.
func NewChannel[T any](yield func()) *Channel[T] {
	return &Channel[T]{mu: new(sync.Mutex), yield: yield}
}

// Add makes a queue a member. It calls added before any waiter can arm the
// queue, so that the reader of events can be told of it in time.
func (c *Channel[T]) Add(owner T, device Device, solicitedOnly bool, added func(*Queue[T])) {
	q := &Queue[T]{channel: c, owner: owner, device: device, level: armedAll}
	if solicitedOnly {
		q.level = armedSolicited
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	added(q)
	c.members = append(c.members, q)
	q.wakeWaiters()
}

// Fail makes every wait return err once it finds no work. The first failure stands.
func (c *Channel[T]) Fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fail(err)
}

func (c *Channel[T]) fail(err error) {
	if c.failure != nil {
		return
	}
	c.failure = err
	for _, q := range c.members {
		q.wakeWaiters()
	}
	wake(c.waiters)
}

// Poll offers each member to poll in turn, until it finds work or fails. With
// no work left on a failed channel it returns the failure.
func (c *Channel[T]) Poll(poll Poll[T]) (bool, error) {
	c.mu.Lock()
	// Other callers move the cursor too, so a lap keeps its own count. Remove
	// never changes the slice in place, which makes this a snapshot.
	members, start, failure := c.members, c.cursor, c.failure
	c.cursor++
	c.mu.Unlock()
	for i := range members {
		if found, err := poll(members[(start+i)%len(members)].owner); found || err != nil {
			if i > 0 {
				c.mu.Lock()
				c.cursor = start + i + 1
				c.mu.Unlock()
			}
			return found, err
		}
	}
	return false, failure
}

// turn returns each member in rotation, or nil if there is none.
func (c *Channel[T]) turn() *Queue[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.members) == 0 {
		return nil
	}
	at := c.cursor % len(c.members)
	c.cursor = at + 1
	return c.members[at]
}

// nextUnsettled points w at each unsettled member in rotation. It reports
// false if there is none.
func (c *Channel[T]) nextUnsettled(w *waiter[T]) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A busy member can keep every waiter from sleeping, and so from reading the others' events.
	if c.looks++; c.looks%catchUpLooks == 0 {
		c.catchUp()
	}
	w.queue, w.failure = c.unsettled.rotate(), c.failure
	return w.queue != nil
}

func (c *Channel[T]) err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}
