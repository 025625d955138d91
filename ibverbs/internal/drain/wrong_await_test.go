package drain

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// awaitMistake is one way in which a copy of Queue.Await differs from it.
type awaitMistake struct {
	keepsFirst, armsAsWaiters, othersDoNotLook, firstDoesNotRead bool
}

func (m awaitMistake) await(q *Queue[int], ctx context.Context, _ time.Duration, topic *Topic, lock sync.Locker, poll Poll[int]) error { //nolint:revive // the order of a method expression
	w := q.channel.enlist(&q.awaiters)
	if m.keepsFirst {
		defer q.channel.delist(&q.awaiters, w)
	} else {
		defer q.leave(w)
	}
	topic.subscribe(lock, w.alarm)
	defer topic.unsubscribe(lock, w.alarm)
	level := armedAll
	if m.armsAsWaiters {
		level = q.level
	}
	for {
		var found bool
		var err error
		if q.isFirst(w) {
			found, err = q.pollArmed(w, level, poll)
		} else if !m.othersDoNotLook {
			found, err = poll(q.owner)
		}
		if found || err != nil {
			return err
		}
		w.follows = w.follows || m.firstDoesNotRead
		if err := q.channel.sleep(ctx, w); err != nil {
			return err
		}
	}
}

func TestWrongAwaits(t *testing.T) {
	for name, c := range map[string]struct {
		mistake     awaitMistake
		unsignalled bool
		want        fault
	}{
		"the right one": {},
		"the first leaves without waking another": {mistake: awaitMistake{keepsFirst: true}, want: stuck},
		"it arms solicited-only":                  {mistake: awaitMistake{armsAsWaiters: true}, want: lost},
		"the others sleep without looking":        {mistake: awaitMistake{othersDoNotLook: true}, want: lost},
		"the first does not read events":          {mistake: awaitMistake{firstDoesNotRead: true}, want: lost},
		"a poller signals no topic":               {unsignalled: true, want: lost},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := explorer{}.explore(scenario{
				trigger: edge, queues: 1, waiters: []waiterSpec{forRequest(1), forRequest(0)}, completions: 2,
				solicitedOnly: c.mistake.armsAsWaiters, await: c.mistake.await, unsignalled: c.unsignalled,
			})
			require.Equal(t, c.want, r.fault, r.String())
		})
	}
}
