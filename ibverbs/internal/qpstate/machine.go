package qpstate

import (
	"sync"
	"sync/atomic"
	"time"
)

// Machine is one QP's [State] and timer. Its lock is taken last, so any caller may use it.
type Machine struct {
	// summary has the phase, and above it what a post must know besides.
	summary atomic.Uint32

	mu     sync.Mutex
	state  State
	timer  *time.Timer
	done   chan struct{} // made when it is asked for
	onDone []func()

	act     func(Actions)
	changed func(State)
}

const (
	phaseMask = 7
	suspected = 8
	checking  = 16
)

// Init names who carries actions out, on a goroutine of its own, and who hears
// of each new phase, with the machine's lock held.
func (m *Machine) Init(act func(Actions), changed func(State)) { m.act, m.changed = act, changed }

// Phase returns the present phase.
func (m *Machine) Phase() Phase { return Phase(m.summary.Load() & phaseMask) }

// TakesSends reports whether a send can be posted with no other look at the state.
func (m *Machine) TakesSends() bool { return m.summary.Load() == uint32(Ready) }

// TakesRecvs is TakesSends for a receive.
func (m *Machine) TakesRecvs() bool {
	return m.summary.Load()-uint32(Connecting) <= uint32(Ready-Connecting)
}

// Suspected returns [State.Suspected].
func (m *Machine) Suspected() bool { return m.summary.Load()&suspected != 0 }

// Checking reports whether [CheckTimer] runs.
func (m *Machine) Checking() bool { return m.summary.Load()&checking != 0 }

// State returns a copy of the state.
func (m *Machine) State() State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// Send applies an event, and has its actions carried out in the background.
func (m *Machine) Send(kind Kind, cause error) {
	if actions := m.Apply(Event{Kind: kind, Cause: cause}); actions != 0 {
		go m.act(actions)
	}
}

// Apply applies an event, and returns the actions that are left to the caller.
func (m *Machine) Apply(e Event) Actions {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.state
	s, actions := Step(before, e)
	summary := uint32(s.Phase)
	if s.Suspected {
		summary |= suspected
	}
	if s.Timer == CheckTimer {
		summary |= checking
	}
	m.state = s
	m.summary.Store(summary)
	if s.Timer != before.Timer {
		m.setTimer(s.Timer)
	}
	if actions&Notify != 0 {
		m.notify()
	}
	if e.Kind == Restart && (actions&Notify != 0 || before.Phase >= Failed) {
		m.done = nil
	}
	if s.Phase != before.Phase {
		m.changed(s)
	}
	return actions &^ Notify
}

// setTimer lets a timer that has just fired end its successor early, which is safe.
func (m *Machine) setTimer(t Timer) {
	switch {
	case t == NoTimer:
		m.timer.Stop()
	case m.timer != nil:
		m.timer.Reset(t.Delay())
	default:
		m.timer = time.AfterFunc(t.Delay(), func() {
			if actions := m.Apply(Event{Kind: Expired}); actions != 0 {
				m.act(actions)
			}
		})
	}
}

func (m *Machine) notify() {
	if m.done != nil {
		close(m.done)
	}
	for _, f := range m.onDone {
		f()
	}
	m.onDone = nil
}

// Done returns a channel that is closed once the QP fails, or is reset or closed.
func (m *Machine) Done() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done == nil {
		if m.done = make(chan struct{}); m.state.Phase >= Failed {
			close(m.done)
		}
	}
	return m.done
}

// OnDone calls f when Done is closed, with any lock held.
func (m *Machine) OnDone(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state.Phase >= Failed {
		f()
	} else {
		m.onDone = append(m.onDone, f)
	}
}
