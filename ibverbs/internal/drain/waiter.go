package drain

import "context"

// waiter is one blocked call. It holds all that the call remembers between steps.
type waiter[T any] struct {
	// token keeps a wake-up that comes before the sleep.
	token chan struct{}
	woken bool
	index int // in its list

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
		w = &waiter[T]{token: make(chan struct{}, 1)}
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
	select {
	case <-w.token:
	default:
	}
	*w = waiter[T]{token: w.token}
	c.spare = append(c.spare, w)
}

func (w *waiter[T]) sleep(ctx context.Context) error {
	if w.failure != nil {
		return w.failure
	}
	select {
	case <-w.token:
		w.woken = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func wake[T any](waiters []*waiter[T]) {
	for _, w := range waiters {
		signal(w.token)
	}
}

func signal(token chan struct{}) {
	select {
	case token <- struct{}{}:
	default:
	}
}
