//go:build linux && !nordma

package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// stage is a held device with one request posted that a wait is about to need.
type stage struct {
	*rig.Rig
	fake     *fakeverbs.Fake
	channel  *ibverbs.Channel
	cq       *ibverbs.CQ
	deviceCQ emulated.CQ
	release  func()
	// wait returns once the device has run the request.
	wait func() error
}

// eachWait runs a subtest for every way to wait.
func eachWait(t *testing.T, mode ibverbs.Mode, test func(*testing.T, *stage)) {
	for name, prepare := range rig.Waits {
		t.Run(name, func(t *testing.T) {
			s := new(stage)
			s.fake, s.Rig = plug(t, fakeverbs.Config{})
			s.channel = s.Channel(ibverbs.ChannelConfig{Mode: mode})
			s.cq = s.CQ(ibverbs.CQConfig{Channel: s.channel, Mode: mode})
			s.deviceCQ = emulated.NewestCQ(t)
			connection := s.Stage(s.channel, s.cq)
			s.release = emulated.Hold(t)
			s.wait = prepare(connection)
			test(t, s)
		})
	}
}

// sleep starts the wait, and returns once it has armed the CQ and blocked.
func (s *stage) sleep() *rig.Call {
	s.T.Helper()
	call := rig.Go(s.T, s.wait)
	call.Parked()
	require.True(s.T, s.armed())
	return call
}

func (s *stage) armed() bool { return s.deviceCQ.State().Armed == 1 }
