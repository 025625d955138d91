//go:build linux

package fakeverbs

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

// fixture is a device with one CQ on a non-blocking channel.
type fixture struct {
	*Device
	context *verbs.Context
	channel *verbs.CompChannel
	cq      *verbs.CQ
}

func newFixture(t *testing.T, config Config) fixture {
	t.Helper()
	f := fixture{Device: New(t, config)}
	list, err := verbs.GetDeviceList()
	require.NoError(t, err)
	require.Len(t, list, 1)
	f.context, err = verbs.OpenDevice(list[0])
	require.NoError(t, err)
	require.NoError(t, verbs.FreeDeviceList(list))
	t.Cleanup(func() { assert.NoError(t, verbs.CloseDevice(f.context)) })

	f.channel, err = verbs.CreateCompChannel(f.context)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, verbs.DestroyCompChannel(f.channel)) })
	require.NoError(t, syscall.SetNonblock(int(f.channel.FD), true))

	f.cq, err = verbs.CreateCQ(f.context, 4, 0, f.channel, 0)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, verbs.DestroyCQ(f.cq)) })
	return f
}

// drain counts the events and then the completions that are waiting.
func (f fixture) drain(t *testing.T) (events, completions int) {
	t.Helper()
	for {
		cq, _, err := verbs.GetCQEvent(f.channel)
		if err != nil {
			require.ErrorIs(t, err, syscall.EAGAIN)
			break
		}
		require.NoError(t, verbs.AckCQEvents(cq, 1))
		events++
	}
	completions, err := verbs.PollCQ(f.cq, make([]verbs.WC, 8))
	require.NoError(t, err)
	return events, completions
}
