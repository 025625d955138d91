package drain

import "sync/atomic"

// alarm is how a waiter is woken, with or without the channel's lock.
type alarm struct {
	// token keeps a wake-up that comes before the sleep.
	token chan struct{}
	// reading means that the waiter may be parked on the source, and not on the token.
	reading atomic.Bool
	source  interface{ Interrupt() }
}

func (a *alarm) signal() {
	select {
	case a.token <- struct{}{}:
		if a.reading.Load() {
			a.source.Interrupt()
		}
	default:
	}
}

// take reports whether there was a wake-up, and uses it up.
func (a *alarm) take() bool {
	select {
	case <-a.token:
		return true
	default:
		return false
	}
}

// waiter is one blocked call. It holds all that the call remembers between steps.
type waiter[T any] struct {
	*alarm
	woken bool
	index int // in its list
	// follows marks an awaiter that leaves arming and events to the first.
	follows bool

	queue   *Queue[T] // the member that a wait on the channel is looking at
	changes uint64    // of the queue, when it was armed
	failure error     // of the channel, before the last poll
}

// enlist adds a waiter to a list that the channel's lock guards.
func (c *Channel[T]) enlist(list *[]*waiter[T]) *waiter[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	var w *waiter[T]
	if last := len(c.spare) - 1; last >= 0 {
		w, c.spare = c.spare[last], c.spare[:last]
	} else {
		w = &waiter[T]{alarm: &alarm{token: make(chan struct{}, 1), source: c.source}}
	}
	w.index, *list = len(*list), append(*list, w)
	c.startPatrol()
	return w
}

func (c *Channel[T]) delist(list *[]*waiter[T], w *waiter[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recycle(list, w)
}

// recycle puts the last of the list in w's place. The channel's lock is held.
func (c *Channel[T]) recycle(list *[]*waiter[T], w *waiter[T]) {
	last := (*list)[len(*list)-1]
	(*list)[w.index], last.index = last, w.index
	*list = (*list)[:len(*list)-1]
	w.take()
	*w = waiter[T]{alarm: w.alarm}
	c.spare = append(c.spare, w)
}

func wake[T any](waiters []*waiter[T]) {
	for _, w := range waiters {
		w.signal()
	}
}
