package qpstate

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// inBubble runs a test on a machine that is ready, and whose actions go to a channel.
func inBubble(t *testing.T, test func(t *testing.T, m *Machine, acted chan Actions)) {
	synctest.Test(t, func(t *testing.T) {
		m, acted := new(Machine), make(chan Actions, 8)
		m.Init(func(a Actions) { acted <- a }, func(State) {})
		m.Apply(Event{Kind: Advance, Phase: Ready})
		test(t, m, acted)
		time.Sleep(time.Minute)
		assert.Empty(t, acted)
	})
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func TestTimersRunForTheirDelay(t *testing.T) {
	inBubble(t, func(t *testing.T, m *Machine, acted chan Actions) {
		for _, step := range []struct {
			kind  Kind
			timer Timer
			want  Actions
		}{{Posted, CheckTimer, Query}, {Fail, NoTimer, EnterError}, {Pending, GraceTimer, FlushIfIdle}, {Due, OverdueTimer, Flush}} {
			start := time.Now()
			m.Send(step.kind, nil)
			time.Sleep(step.timer.Delay() / 2)
			m.Send(step.kind, nil) // which does not start it anew
			assert.Equal(t, step.want, <-acted)
			assert.Equal(t, step.timer.Delay(), time.Since(start))
		}
	})
}

func TestTimerEndsWithItsState(t *testing.T) {
	for _, kind := range []Kind{Restart, Stop, Close} {
		inBubble(t, func(t *testing.T, m *Machine, _ chan Actions) {
			m.Apply(Event{Kind: Fail})
			m.Send(Pending, nil)
			m.Send(kind, nil)
			assert.False(t, m.timer.Stop(), "it would keep the QP from the collector")
		})
	}
}

func TestEachConnectionIsDoneOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, m *Machine, _ chan Actions) {
		for _, kinds := range [][]Kind{{Restart}, {Fail, Stop, Restart}, {Abort, Restart}, {Close, Restart}} {
			m.Apply(Event{Kind: Advance, Phase: Ready})
			done, calls := m.Done(), 0
			m.OnDone(func() { calls++ })
			assert.False(t, isClosed(done))
			for _, kind := range kinds {
				m.Apply(Event{Kind: kind})
				assert.True(t, isClosed(done))
				assert.Equal(t, 1, calls)
			}
		}
		called := false
		m.OnDone(func() { called = true })
		assert.True(t, called && isClosed(m.Done()), "a closed QP stays done")
	})
}

func TestWhatAPostSeesWithoutTheLock(t *testing.T) {
	inBubble(t, func(t *testing.T, m *Machine, _ chan Actions) {
		type view struct{ sends, recvs, suspected, checking bool }
		for _, step := range []struct {
			Event
			want view
		}{
			{Event{Kind: Restart}, view{}},
			{Event{Kind: Advance, Phase: Connecting}, view{recvs: true}},
			{Event{Kind: Advance, Phase: Ready}, view{sends: true, recvs: true}},
			{Event{Kind: ErrorCompletion}, view{suspected: true}},
			{Event{Kind: Asking}, view{sends: true, recvs: true}},
			{Event{Kind: Posted}, view{checking: true}},
			{Event{Kind: Fail}, view{}},
		} {
			m.Apply(step.Event)
			assert.Equal(t, step.want, view{m.TakesSends(), m.TakesRecvs(), m.Suspected(), m.Checking()}, "%+v", step.Event)
			assert.Equal(t, m.State().Phase, m.Phase())
		}
	})
}
