package pollfd

import (
	"context"
	"sync"
)

// contexts calls onDone when the context of a wait ends. Asking for that
// allocates, so the request stands for a context that comes again. It does not
// for one that serves a single wait, whose end would start a goroutine for nothing.
type contexts struct {
	onDone func()

	mu     sync.Mutex
	recent [4]watched
	next   int
	closed bool
}

type watched struct {
	done <-chan struct{}
	stop func() bool // nil until it comes again
}

// watch returns what to call after the wait, or nil.
func (c *contexts) watch(ctx context.Context) (stop func() bool) {
	done := ctx.Done()
	if done == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.recent {
		if w := &c.recent[i]; w.done == done && !c.closed {
			if w.stop == nil {
				w.stop = context.AfterFunc(ctx, c.onDone)
			}
			return nil
		}
	}
	c.recent[c.next].forget()
	c.recent[c.next].done = done
	c.next = (c.next + 1) % len(c.recent)
	return context.AfterFunc(ctx, c.onDone)
}

func (c *contexts) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for i := range c.recent {
		c.recent[i].forget()
	}
}

func (w *watched) forget() {
	if w.stop != nil {
		w.stop()
	}
	*w = watched{}
}
