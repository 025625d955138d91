package drain

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Topic is something that some completions of a queue bring about, such as the
// end of one request. Whoever polls such a completion signals the topic, which
// wakes those who await it and nobody else. A lock of the caller's guards it,
// along with the state that it stands for.
type Topic struct {
	alarms []*alarm
}

// Signal wakes the topic's awaiters. The topic's lock is held.
func (t *Topic) Signal() {
	for _, a := range t.alarms {
		a.signal()
	}
}

// Awaiters returns how many calls await the topic. The topic's lock is held.
func (t *Topic) Awaiters() int { return len(t.alarms) }

func (t *Topic) subscribe(lock sync.Locker, a *alarm) {
	lock.Lock()
	defer lock.Unlock()
	t.alarms = append(t.alarms, a)
}

func (t *Topic) unsubscribe(lock sync.Locker, a *alarm) {
	lock.Lock()
	defer lock.Unlock()
	i := slices.Index(t.alarms, a)
	t.alarms = slices.Delete(t.alarms, i, i+1)
}

// Await blocks until poll reports that a topic has come about, or fails. poll
// empties the queue and signals the topics of all that it takes.
//
// An event wakes only the queue's first awaiter, which spins and arms for all.
// The others sleep until their topic is signalled or they become the first.
func (q *Queue[T]) Await(ctx context.Context, spin time.Duration, topic *Topic, lock sync.Locker, poll Poll[T]) error {
	w := q.channel.enlist(&q.awaiters)
	defer q.leave(w)
	topic.subscribe(lock, w.alarm)
	defer topic.unsubscribe(lock, w.alarm)
	for {
		if found, err := q.pollAwaited(ctx, spin, w, poll); found || err != nil {
			return err
		}
		if err := q.channel.sleep(ctx, w); err != nil {
			return err
		}
	}
}

func (q *Queue[T]) pollAwaited(ctx context.Context, spin time.Duration, w *waiter[T], poll Poll[T]) (bool, error) {
	if !q.isFirst(w) {
		return poll(q.owner)
	}
	if found, err := q.channel.spin(ctx, spin, func() (bool, error) { return poll(q.owner) }); found || err != nil {
		return found, err
	}
	return q.pollArmed(w, armedAll, poll)
}

func (q *Queue[T]) isFirst(w *waiter[T]) bool {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	w.follows = w.index != 0
	return !w.follows
}

// leave passes the first awaiter's work on.
func (q *Queue[T]) leave(w *waiter[T]) {
	q.channel.mu.Lock()
	defer q.channel.mu.Unlock()
	first := w.index == 0
	if q.channel.recycle(&q.awaiters, w); first {
		q.wakeFirstAwaiter()
	}
}

// wakeFirstAwaiter is called with the channel's lock held.
func (q *Queue[T]) wakeFirstAwaiter() {
	if len(q.awaiters) > 0 {
		q.awaiters[0].signal()
	}
}
