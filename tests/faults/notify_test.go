//go:build linux && !nordma

package faults

import (
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/internal/rig"
)

func TestCompletionBetweenTheLastEmptyPollAndTheArming(t *testing.T) {
	for trigger, level := range map[string]bool{"edge": false, "level": true} {
		eachWait := func(t *testing.T, mode ibverbs.Mode, test func(*testing.T, *stage)) {
			if !level {
				emulated.EdgeTriggered(t)
			}
			eachWait(t, mode, test)
		}
		for _, moment := range []fakeverbs.Moment{fakeverbs.AfterEmptyPoll, fakeverbs.BeforeArm, fakeverbs.AfterArm} {
			t.Run(fmt.Sprintf("%s/first wait/%v", trigger, moment), func(t *testing.T) {
				eachWait(t, ibverbs.EventDriven, func(t *testing.T, s *stage) {
					s.fake.ReleaseAt(s.deviceCQ, moment)
					require.NoError(t, rig.Go(t, s.wait).Wait())
					if moment == fakeverbs.BeforeArm {
						assert.EqualValues(t, 1, s.cq.Stats().FoundAfterArm)
					}
				})
			})
		}
		for _, moment := range []fakeverbs.Moment{fakeverbs.AfterEvent, fakeverbs.AfterEmptyPoll, fakeverbs.BeforeArm, fakeverbs.AfterArm} {
			t.Run(fmt.Sprintf("%s/re-arming/%v", trigger, moment), func(t *testing.T) {
				eachWait(t, ibverbs.Adaptive, func(t *testing.T, s *stage) {
					sleeper := s.sleep()
					s.fake.ReleaseAt(s.deviceCQ, moment)
					s.deviceCQ.SpuriousEvent()
					require.NoError(t, sleeper.Wait())
				})
			})
		}
	}
}

func TestEventWithoutACompletionLeavesTheCQArmed(t *testing.T) {
	eachWait(t, ibverbs.EventDriven, func(t *testing.T, s *stage) {
		sleeper := s.sleep()
		const events = 70 // more than are acknowledged at once
		for range events {
			s.deviceCQ.SpuriousEvent()
			s.Soon("the arming", s.armed)
		}
		sleeper.Parked()
		assert.EqualValues(t, events, s.cq.Stats().Events)
		assert.Positive(t, s.cq.Stats().EmptyWakeups)
		assert.Positive(t, atomic.LoadUint32(&s.deviceCQ.State().Handle.CompEventsCompleted))
		s.release()
		assert.NoError(t, sleeper.Wait())
	})
}

func TestWaitGoesOnAfterEAGAINAndEINTR(t *testing.T) {
	eachWait(t, ibverbs.EventDriven, func(t *testing.T, s *stage) {
		sleeper := s.sleep()
		reads := emulated.Calls("ibv_get_cq_event")
		emulated.Wake()
		s.Eventually("the empty read", func() bool { return emulated.Calls("ibv_get_cq_event") > reads })
		sleeper.Parked()

		// These reads fail with the event still there, and no new edge will come.
		emulated.Refuse(t, emulated.Refusal{Verb: "ibv_get_cq_event", Errno: syscall.EINTR, Times: 3})
		s.release()
		assert.NoError(t, sleeper.Wait())
		assert.NoError(t, s.Device.Err())
	})
}

func TestProviderErrorsReachTheWaiterAndLoseNothing(t *testing.T) {
	for _, verb := range []fakeverbs.Verb{fakeverbs.PollCQ, fakeverbs.ReqNotifyCQ} {
		t.Run(verb.String(), func(t *testing.T) {
			eachWait(t, ibverbs.EventDriven, func(t *testing.T, s *stage) {
				s.fake.Fail(verb, syscall.EPROTO)
				assert.ErrorContains(t, rig.Go(t, s.wait).Wait(), verb.String())
				sleeper := s.sleep()
				s.release()
				assert.NoError(t, sleeper.Wait())
			})
		})
	}
}

func TestExtendedPollThatFailsHalfwayLosesNothing(t *testing.T) {
	fake, r := plug(t, fakeverbs.Config{})
	cq := r.CQ(ibverbs.CQConfig{Extended: true})
	r.Feed(cq).Deliver(1, 2, 3)
	fake.Fail(fakeverbs.StartPoll, syscall.EPROTO)
	fake.Fail(fakeverbs.NextPoll, syscall.EPROTO)

	var got []uint64
	buf := make([]ibverbs.Completion, 4)
	_, err := cq.Poll(buf)
	require.ErrorIs(t, err, syscall.EPROTO)
	for range 3 {
		if n, err := cq.Poll(buf); err == nil {
			got = append(got, rig.IDs(buf[:n])...)
		}
	}
	assert.Equal(t, rig.Count(3), got)
}

// libibverbs destroys a CQ only once as many events are acknowledged as were read.
func TestCloseWithAnEventUnread(t *testing.T) {
	_, r := plug(t, fakeverbs.Config{})
	channel := r.Channel(ibverbs.ChannelConfig{})
	objects := emulated.Objects()
	for range 200 {
		cq := r.CQ(ibverbs.CQConfig{Channel: channel})
		queue := emulated.NewestCQ(t)
		queue.SpuriousEvent()
		queue.Overrun()
		r.Close(cq)
		require.Equal(t, objects, emulated.Objects())
	}
}
