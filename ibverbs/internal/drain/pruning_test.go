package drain

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The explorer visits a state once, which is sound only if the key holds all
// that decides what happens next.

func TestKeyKnowsEveryField(t *testing.T) {
	// Left out of the key are mu, source, channel, owner, device and level, which
	// never change; yield, which only a spin calls; patrol, which has no queues;
	// looks, which stays below its limit; index, which the lists give; and woken
	// and the counters, which only Stats reads. The difference of Events and Acked is in it.
	for typ, want := range map[reflect.Type]string{
		reflect.TypeFor[Channel[int]]():    "mu members removed cursor unsettled waiters spare failure yield patrol source vacancy looks",
		reflect.TypeFor[Queue[int]]():      "channel owner device level armed changes listed prev next waiters awaiters detached removed stats foundAfterArm",
		reflect.TypeFor[roundRobin[int]](): "first",
		reflect.TypeFor[alarm]():           "token reading source",
		reflect.TypeFor[Topic]():           "alarms",
		reflect.TypeFor[waiter[int]]():     "alarm woken index follows queue changes failure",
	} {
		var names []string
		for field := range typ.Fields() {
			names = append(names, field.Name)
		}
		assert.Equal(t, want, strings.Join(names, " "), "%v has changed: bring world.key up to date", typ)
	}
}

func TestPruningSkipsNothing(t *testing.T) {
	for name, s := range map[string]scenario{
		"CQ":      {trigger: edge, queues: 1, waiters: []waiterSpec{onQueue(0, 1)}, completions: 2, cancels: 1},
		"channel": {trigger: level, queues: 2, waiters: []waiterSpec{onChannel(1)}, completions: 2},
	} {
		t.Run(name, func(t *testing.T) {
			pruned, all := explorer{}.explore(s), explorer{unpruned: true}.explore(s)
			require.Empty(t, all.fault, all.String())
			assert.Equal(t, all.states, pruned.states)
			assert.Equal(t, all.schedules, pruned.schedules)
			assert.Less(t, pruned.steps, all.steps)
			t.Log(all)
		})
	}
}

func TestEqualKeysHaveEqualSuccessors(t *testing.T) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := c.smaller()
			s.trigger, s.completions = edge, 1
			if testing.Short() {
				s.waiters, s.spurious = s.waiters[len(s.waiters)-1:], 0
			}
			r := explorer{audited: true}.explore(s)
			require.Empty(t, r.fault, r.String())
		})
	}
}

func TestAuditCatchesAPoorKey(t *testing.T) {
	withoutArming := func(w *world, k key) key {
		armed := w.cqs[0].armed
		w.cqs[0].armed = unarmed
		k = w.key(k)
		w.cqs[0].armed = armed
		return k
	}
	s := scenario{trigger: edge, queues: 1, waiters: []waiterSpec{onQueue(0, 1)}, completions: 1, spurious: 1}
	r := explorer{key: withoutArming, audited: true}.explore(s)
	assert.Equal(t, unsound, r.fault, r.String())
}
