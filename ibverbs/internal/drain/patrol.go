package drain

import "time"

// PatrolPeriod is the time between the calls that [Queue.Patrol] asks for.
const PatrolPeriod = 50 * time.Millisecond

// patrol is a channel's one timer. It lapses when nobody waits.
type patrol[T any] struct {
	looks   map[*Queue[T]]func()
	running bool
}

// Patrol calls look, with no lock held, every [PatrolPeriod] while a Wait on the
// queue or on its channel is parked. It is for work that raises no event, which
// look announces with [Queue.Wake]. One call may still follow [Queue.Detach].
func (q *Queue[T]) Patrol(look func()) {
	c := q.channel
	c.mu.Lock()
	defer c.mu.Unlock()
	if q.detached {
		return
	}
	if c.patrol.looks == nil {
		c.patrol.looks = map[*Queue[T]]func(){}
	}
	if c.patrol.looks[q] = look; q.hasWaiters() {
		c.startPatrol()
	}
}

// startPatrol is called with the channel's lock held.
func (c *Channel[T]) startPatrol() {
	if len(c.patrol.looks) > 0 && !c.patrol.running {
		c.patrol.running = true
		time.AfterFunc(PatrolPeriod, c.runPatrol)
	}
}

func (c *Channel[T]) runPatrol() {
	var due []func()
	c.mu.Lock()
	for q, look := range c.patrol.looks {
		if q.hasWaiters() {
			due = append(due, look)
		}
	}
	if c.patrol.running = false; len(due) > 0 {
		c.startPatrol()
	}
	c.mu.Unlock()
	for _, look := range due {
		look()
	}
}

func (q *Queue[T]) hasWaiters() bool { return len(q.waiters)+len(q.channel.waiters) > 0 }
