package queue

import "sync/atomic"

// Loan counts the outstanding requests that have one buffer of a pool.
type Loan struct {
	users atomic.Int32
	idle  atomic.Pointer[func()]
}

// InUse reports whether a request has the buffer.
func (l *Loan) InUse() bool { return l.users.Load() > 0 }

// WhenIdle calls f once, when no request has the buffer. f may run at once, or with any lock of this package held.
func (l *Loan) WhenIdle(f func()) {
	l.idle.Store(&f)
	l.becomeIdle()
}

func (l *Loan) release() {
	if l.users.Add(-1) == 0 {
		l.becomeIdle()
	}
}

// becomeIdle looks at the count again, since f may be that of a later loan.
func (l *Loan) becomeIdle() {
	if f := l.idle.Load(); f != nil && !l.InUse() && l.idle.CompareAndSwap(f, nil) {
		(*f)()
	}
}
