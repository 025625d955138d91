//go:build linux

package fakeverbs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

// A fake that announced too much would hide a lost wake-up.
func TestOnlyAnArmedCQRaisesEvents(t *testing.T) {
	failed := verbs.WC{Status: verbs.IBV_WC_WR_FLUSH_ERR}
	for name, c := range map[string]struct {
		level, solicitedOnly bool
		before, after        []verbs.WC
		events               int
	}{
		"two after arming":          {after: make([]verbs.WC, 2), events: 1},
		"one before arming":         {before: make([]verbs.WC, 1)},
		"one before a level arming": {level: true, before: make([]verbs.WC, 1), events: 1},
		"unsolicited":               {solicitedOnly: true, after: make([]verbs.WC, 1)},
		"a failure is solicited":    {solicitedOnly: true, after: []verbs.WC{{}, failed}, events: 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Config{LevelTriggered: c.level})
			f.NewestCQ().Complete(c.before...)
			require.NoError(t, verbs.ReqNotifyCQ(f.cq, c.solicitedOnly))
			f.NewestCQ().Complete(c.after...)
			events, completions := f.drain(t)
			assert.Equal(t, c.events, events)
			assert.Equal(t, len(c.before)+len(c.after), completions)
		})
	}
}

func TestMLX5IgnoresArmingWhileAnEventIsUnread(t *testing.T) {
	for provider, want := range map[Provider]Arming{MLX5: Unarmed, RXE: ArmedAny} {
		t.Run(provider.String(), func(t *testing.T) {
			f := newFixture(t, Config{Provider: provider})
			f.NewestCQ().SpuriousEvent()
			require.NoError(t, verbs.ReqNotifyCQ(f.cq, false))
			assert.Equal(t, want, f.NewestCQ().Stats().Armed)
		})
	}
}

func TestAFullCQOverruns(t *testing.T) {
	f := newFixture(t, Config{})
	f.NewestCQ().Complete(make([]verbs.WC, 8)...)
	_, completions := f.drain(t)
	assert.Equal(t, 4, completions)

	var event verbs.AsyncEvent
	require.NoError(t, verbs.GetAsyncEvent(f.context, &event))
	assert.Equal(t, verbs.IBV_EVENT_CQ_ERR, event.EventType)
	require.NoError(t, verbs.AckAsyncEvent(&event))
}
