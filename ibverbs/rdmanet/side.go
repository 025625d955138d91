package rdmanet

import (
	"sync"
	"time"
)

// side is what the readers of a connection share, or its writers. The
// connection's lock guards it.
type side struct {
	// changed is broadcast whenever one of them may be able to go on.
	changed sync.Cond
	// busy keeps the others out while one has let go of the lock.
	busy bool
	// interrupt is set while one of them waits on the CQ, and not for changed.
	interrupt func()

	deadline time.Time
	expired  bool
	timer    *time.Timer
}

func (s *side) setDeadline(t time.Time) {
	if s.timer != nil {
		s.timer.Stop()
	}
	left := time.Until(t)
	s.deadline, s.expired = time.Time{}, !t.IsZero() && left <= 0
	if s.expired {
		s.wake()
	}
	if t.IsZero() || s.expired {
		return
	}
	s.deadline = time.Now().Add(left) // on the timer's clock
	if s.timer == nil {
		s.timer = time.AfterFunc(left, s.expire)
	} else {
		s.timer.Reset(left)
	}
}

// expire may run late, for a deadline that has been replaced.
func (s *side) expire() {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	if !s.deadline.IsZero() && !time.Now().Before(s.deadline) {
		s.expired = true
		s.wake()
	}
}

func (s *side) release() {
	s.busy = false
	s.wake()
}

func (s *side) wake() {
	s.changed.Broadcast()
	if s.interrupt != nil {
		s.interrupt()
	}
}
