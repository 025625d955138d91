// Package qpstate decides how a QP fails and ends. [Step] has the rules and
// does no work. A [Machine] runs it, with its timer, for one QP.
package qpstate

import "time"

// Phase is how far a QP has come. It only rises, but for a [Restart].
type Phase uint8

// The phases.
const (
	Reset      Phase = iota // it takes nothing
	Connecting              // it takes receives
	Ready                   // it takes sends too
	// Failed: it is in the error state, or on its way there. New requests stay
	// in the ledger, and the device may still be flushing the others.
	Failed
	// Stopped: the device's QP was reset or destroyed, to be sure that it is
	// finished. To the user it is still in the error state.
	Stopped
	Closed
)

// Timer is what a QP waits for.
type Timer uint8

// A failed QP's requests are left to the device at first. It may never end some
// of them: a provider can lose one that was posted as the QP failed, and an
// unsignalled send that succeeded has no completion. So after a while the QP is
// stopped, and the rest is flushed from the ledger. The delays decide only who
// reports a flush, never whether.
const (
	NoTimer      Timer = iota
	CheckTimer         // for a failure that raises no event
	GraceTimer         // for requests that may rightly have no completion
	OverdueTimer       // for the rest
)

// Delay returns how long a timer runs.
func (t Timer) Delay() time.Duration {
	return [...]time.Duration{CheckTimer: 250 * time.Millisecond, GraceTimer: 5 * time.Millisecond, OverdueTimer: 100 * time.Millisecond}[t]
}

// State is all that is known of a QP's progress and failure.
type State struct {
	Phase Phase
	Timer Timer
	// Cause is the first known reason for a failure, and Fallback stands in for it.
	Cause, Fallback error
	// Provisional means that Cause is an event's, which says less than a completion.
	Provisional bool
	// Unexplained means that a wait for the cause has ended, and none need wait again.
	Unexplained bool
	// Aborted means that the user asked for the failure.
	Aborted bool
	// Reported means that the user has been given the failure in a completion.
	Reported bool
	// Suspected means that a failed completion may or may not have failed the
	// QP, and Flushed that one of those was a flush.
	Suspected, Flushed bool
	// InError means that the device has been told of the failure.
	InError bool
	// LastWQE means that the QP takes no more receives from its SRQ.
	LastWQE bool
	// Draining means that somebody waits for the device to be finished.
	Draining bool
	WasReset bool
}

// Kind is what has happened.
type Kind uint8

// The kinds of event.
const (
	// Advance raises the phase to Event.Phase, which is below Failed.
	Advance Kind = iota
	// Restart forgets a failure, and begins again at Event.Phase.
	Restart
	// Fail is a failure, whoever noticed.
	Fail
	// AsyncError is Fail by an asynchronous event.
	AsyncError
	// LastWQE is IBV_EVENT_QP_LAST_WQE_REACHED.
	LastWQE
	// Abort is a failure on request. With no cause it is the user's wish.
	Abort
	// FatalCompletion is a failed completion that fails its QP. It has no cause if it is a flush.
	FatalCompletion
	// ErrorCompletion and FlushCompletion are failed completions that the QP may survive.
	ErrorCompletion
	FlushCompletion
	// Posted is a post to a device on which a QP can fail with no event.
	Posted
	// Asking precedes a query of the device. Survived, Unanswered or Fail follows it.
	Asking
	Survived
	Unanswered
	// ToldDevice follows a move to the error state that the device accepted.
	ToldDevice
	// Pending means that a failed QP has something left to end or to report.
	Pending
	// Drain is Pending, with a caller that waits.
	Drain
	// Due means that the device still owes completions.
	Due
	// Expired is the end of the state's timer.
	Expired
	// Explain offers a cause, and Presume sets the fallback.
	Explain
	Presume
	// GaveUp ends a wait for the cause of a failure.
	GaveUp
	// Report means that the failure has been passed on.
	Report
	Stop
	Close
)

// Event is an input of [Step]. Its cause may be nil.
type Event struct {
	Kind  Kind
	Phase Phase
	Cause error
}

// Actions is a set of things to do for a QP.
type Actions uint8

// The actions.
const (
	// Notify tells those who wait for the QP's end. A Machine does that itself.
	Notify Actions = 1 << iota
	// EnterError moves the device's QP to the error state, and wakes its waiters.
	EnterError
	// Query asks the device whether the QP has failed.
	Query
	// FlushIfIdle stops the QP and ends its requests, unless a completion is due.
	FlushIfIdle
	// Flush does so whatever is due.
	Flush
)

// Step returns the state after an event, and what must be done about it.
func Step(s State, e Event) (State, Actions) {
	switch e.Kind {
	case Advance:
		s.Phase = max(s.Phase, e.Phase)
	case Restart:
		if s.Phase == Closed { // a post on an exposed QP can race with Close
			break
		}
		next := State{Phase: e.Phase, Fallback: s.Fallback, WasReset: true}
		if e.Phase == Reset && s.Phase < Failed {
			return next, Notify
		}
		return next, 0
	case Fail:
		return s.with(e.Cause).fail()
	case AsyncError:
		s.Provisional = s.Provisional || s.Cause == nil
		return s.with(e.Cause).fail()
	case LastWQE:
		s.LastWQE = true
		return s.fail()
	case Abort:
		return s.abort(e.Cause)
	case FatalCompletion:
		return s.withReported(e.Cause).fail()
	case ErrorCompletion, FlushCompletion:
		if s = s.withReported(e.Cause); s.Phase >= Failed {
			break
		}
		if s.Flushed = s.Flushed || e.Kind == FlushCompletion; !s.Suspected {
			s.Suspected = true
			return s, Query
		}
	case Posted:
		if s.Phase < Failed {
			s.Timer = CheckTimer
		}
	case Asking:
		s.Suspected = false
	case Survived:
		if s.Phase < Failed && !s.Suspected { // or another request has failed since
			s.Cause, s.Reported, s.Flushed = nil, false, false
		}
	case Unanswered:
		if s.Flushed {
			return s.fail()
		}
	case ToldDevice:
		s.InError = true
	case Pending, Drain:
		if s.Phase == Failed {
			s.Draining, s.Timer = s.Draining || e.Kind == Drain, max(s.Timer, GraceTimer)
		}
	case Due:
		if s.Phase == Failed {
			s.Timer = OverdueTimer
		}
	case Expired:
		actions := [...]Actions{CheckTimer: Query, GraceTimer: FlushIfIdle, OverdueTimer: Flush}[s.Timer]
		s.Timer = NoTimer
		return s, actions
	case Explain:
		s = s.with(e.Cause)
	case Presume:
		s.Fallback = e.Cause
	case GaveUp:
		s.Unexplained = s.Phase >= Failed
	case Report:
		s.Reported = true
	case Stop:
		return s.end(Stopped)
	case Close:
		s.Aborted = s.Aborted || s.Phase < Failed
		return s.end(Closed)
	}
	return s, 0
}

func (s State) with(cause error) State {
	if s.Cause == nil {
		s.Cause = cause
	}
	return s
}

func (s State) withReported(cause error) State {
	if cause == nil {
		return s
	}
	if s.Provisional {
		s.Cause, s.Provisional = nil, false
	}
	s.Reported = true
	return s.with(cause)
}

func (s State) fail() (State, Actions) {
	if s.Phase >= Failed {
		return s, 0
	}
	s, actions := s.end(Failed)
	return s, actions | EnterError
}

// abort asks for the error state even of a QP that has failed, so that the
// device has been told by the time that its caller returns.
func (s State) abort(cause error) (State, Actions) {
	switch {
	case s.Phase == Reset: // it holds nothing, and has no such transition
		return s, 0
	case cause == nil:
		s.Aborted = s.Aborted || s.Phase < Failed
	case !s.Aborted:
		s = s.withReported(cause)
	}
	if s.Phase == Failed {
		return s, EnterError
	}
	return s.fail()
}

func (s State) end(phase Phase) (_ State, actions Actions) {
	if s.Phase < Failed {
		actions = Notify
	}
	s.Phase, s.Timer, s.Suspected = max(s.Phase, phase), NoTimer, false
	return s, actions
}
