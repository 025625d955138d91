package drain

import "context"

// Source is where a channel's events come from. No goroutine stands by it: one
// of the sleeping waiters, the reader, parks on it and reads for all.
type Source[T any] interface {
	// Wait blocks until an event is pending, ctx is done or Interrupt is called,
	// and reports whether to read. It may return early. One call runs at a time.
	Wait(ctx context.Context) (bool, error)
	// Interrupt ends the Wait in progress, or else the next. It never blocks.
	Interrupt()

	// These never block, and are called with the channel's lock held until it fails.

	// Pending reports whether to read.
	Pending() bool
	// Read takes one event. It returns no queue if there was none, or if it has
	// acknowledged the event itself.
	Read() (*Queue[T], error)
}

// Listen gives the channel its source, before any wait. An error from the
// source fails the channel. Without a source a wait can only spin.
func (c *Channel[T]) Listen(source Source[T]) {
	c.source, c.vacancy = source, make(chan struct{}, 1)
	c.vacancy <- struct{}{}
}

// sleep blocks until w has a wake-up. Unless it follows another waiter, it reads
// the events whenever nobody else does.
func (c *Channel[T]) sleep(ctx context.Context, w *waiter[T]) error {
	if w.failure != nil {
		return w.failure
	}
	var vacancy chan struct{}
	if !w.follows {
		vacancy = c.vacancy
	}
	select {
	case <-w.token:
	case <-ctx.Done():
		return ctx.Err()
	case <-vacancy:
		err := c.readUntilWoken(ctx, w)
		vacancy <- struct{}{} // to the longest sleeper, if there is one
		if err != nil {
			return err
		}
	}
	w.woken = true
	return nil
}

func (c *Channel[T]) readUntilWoken(ctx context.Context, w *waiter[T]) error {
	for {
		// A signal sends the token and then looks at reading, so one of the two sees the other.
		w.reading.Store(true)
		if w.take() {
			w.reading.Store(false)
			return nil
		}
		pending, err := c.source.Wait(ctx)
		w.reading.Store(false)
		if pending || err != nil {
			c.read(err)
		}
		if err := ctx.Err(); err != nil && len(w.token) == 0 {
			return err
		}
	}
}

// read reads one event, unless the source gave err.
func (c *Channel[T]) read(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.fail(err)
	}
	c.dispatch()
}

// The rest is called with the channel's lock held.

// dispatch reads one event and wakes those who wait for its queue.
func (c *Channel[T]) dispatch() {
	if c.failure != nil {
		return
	}
	switch q, err := c.source.Read(); {
	case err != nil:
		c.fail(err)
	case q != nil:
		q.notified()
	}
}

// catchUp reads the events that have come while nobody slept.
func (c *Channel[T]) catchUp() {
	// A queue has one event for each arming, but others may come as fast as they are read.
	for n := 2 * len(c.members); n > 0 && c.source != nil && c.failure == nil && c.source.Pending(); n-- {
		c.dispatch()
	}
}
