package ibverbs

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
)

// State asks the device for the QP's state. It calls ibv_query_qp.
func (qp *QP) State() (state verbs.QPState, err error) {
	err = qp.controlled(func() (err error) {
		switch state, err = qp.deviceState(); {
		case qp.state.Phase() >= qpstate.Failed && !qp.queues.Exposed():
			state, err = verbs.IBV_QPS_ERR, nil
		case errors.Is(err, errors.ErrUnsupported):
			state, err = qp.hw.applied, nil
			if qp.state.Phase() == qpstate.Ready && state < verbs.IBV_QPS_RTS {
				state = verbs.IBV_QPS_RTS
			}
		case state == verbs.IBV_QPS_ERR:
			qp.fail(nil)
		}
		return err
	})
	return state, during("query QP", err)
}

// deviceState needs the control lock or a work queue's.
func (qp *QP) deviceState() (verbs.QPState, error) {
	p := qp.state.Phase()
	if p >= qpstate.Stopped {
		return verbs.IBV_QPS_ERR, nil
	}
	return qp.hw.state(p != qpstate.Reset)
}

func phaseOf(state verbs.QPState) qpstate.Phase {
	switch {
	case state == verbs.IBV_QPS_RESET:
		return qpstate.Reset
	case state < verbs.IBV_QPS_RTS:
		return qpstate.Connecting
	case state == verbs.IBV_QPS_ERR:
		return qpstate.Failed
	}
	return qpstate.Ready
}

// follow takes a state that the device's QP has reached.
func (qp *QP) follow(state verbs.QPState) {
	if state == verbs.IBV_QPS_ERR {
		qp.fail(nil)
	} else {
		qp.advance(phaseOf(state))
	}
}

func (qp *QP) advance(to qpstate.Phase) {
	qp.state.Apply(qpstate.Event{Kind: qpstate.Advance, Phase: to})
}

func (qp *QP) restart(at qpstate.Phase) {
	qp.state.Apply(qpstate.Event{Kind: qpstate.Restart, Phase: at})
	qp.binding.Reset()
}

// Modify is ibv_modify_qp, for what [QP.Connect] does not cover. A refusal is a
// [*TransitionError]. A move to IBV_QPS_RESET is the first half of [QP.Reset].
func (qp *QP) Modify(attr *verbs.QPAttr, mask verbs.QPAttrMask) error {
	if attr == nil {
		return invalid("the attributes are nil")
	}
	t := transition{*attr, mask}
	return qp.controlled(func() error {
		switch extra := mask &^ verbs.IBV_QP_STATE; {
		case t.leadsTo(verbs.IBV_QPS_RESET) && extra != 0:
			return t.refuse(extra, "a reset takes no attribute", ErrInvalid)
		case t.leadsTo(verbs.IBV_QPS_RESET):
			return qp.reset()
		case t.leadsTo(verbs.IBV_QPS_ERR) && extra == 0 && qp.state.Phase() != qpstate.Reset:
			return qp.abortLocked(nil)
		}
		return qp.modify(t)
	})
}

// Reset makes the QP as it was when it was created, ready for another
// [QP.Connect]. It drops the outstanding requests, even just after Abort, and
// ends the QP's [RecvRing] and [SendWindow]: call [QP.Drain] first to account for them.
//
// Give the peer the new [QP.Endpoint]. It has another PSN, so that no packet of
// the old connection is taken for one of the new. It has another QPN too if the
// device's QP had to be replaced, since not every device can reset one safely.
func (qp *QP) Reset() error {
	return qp.controlled(func() error {
		if d := qp.node.device; d.quirks.ResetIsFinal && qp.hw.lent {
			return fmt.Errorf("reset QP: %w: %s never starts a QP again, and its raw handle keeps it from being replaced: create another",
				errors.ErrUnsupported, d.quirks.Provider)
		}
		if err := qp.reset(); err != nil {
			return err
		}
		return qp.open()
	})
}

// Abort moves the QP to the error state. Every outstanding request, and any
// posted later, completes with [ErrFlushed].
func (qp *QP) Abort() error { return qp.abort(nil) }

func (qp *QP) abort(cause error) error {
	return qp.controlled(func() error { return qp.abortLocked(cause) })
}

// The rest is called with the control lock held.

func (qp *QP) abortLocked(cause error) error {
	qp.followRawChanges()
	return qp.carryOut(qp.state.Apply(qpstate.Event{Kind: qpstate.Abort, Cause: cause}))
}

// followRawChanges catches up with a QP that may have been modified through its raw handle.
func (qp *QP) followRawChanges() {
	if qp.hw.lent {
		qp.followDevice()
	}
}

func (qp *QP) followDevice() {
	s := qp.state.State()
	if s.Phase == qpstate.Failed && !s.InError {
		return
	}
	switch state, err := qp.deviceState(); {
	case err != nil:
	case state != verbs.IBV_QPS_ERR && phaseOf(state) < s.Phase:
		qp.restart(phaseOf(state))
	default:
		qp.follow(state)
	}
}

// modify makes no transition unless the values of all are valid.
func (qp *QP) modify(steps ...transition) error {
	for _, t := range steps {
		if err := t.checkValues(&qp.node.device.attr.OrigAttr); err != nil {
			return err
		}
	}
	for _, t := range steps {
		if qp.state.Phase() >= qpstate.Stopped { // the device would take it for a QP that was reset
			return t.diagnose(qp.transport, verbs.IBV_QPS_ERR, syscall.EINVAL)
		}
		if err := qp.apply(t); err != nil {
			return err
		}
		if t.leadsTo(verbs.IBV_QPS_ERR) {
			qp.state.Send(qpstate.Abort, nil)
		}
		if t.mask&verbs.IBV_QP_STATE != 0 {
			qp.follow(t.attr.QPState)
		}
		if t.mask&verbs.IBV_QP_AV != 0 {
			qp.bindTo(&t.attr.AHAttr)
		}
	}
	return nil
}

// apply makes a transition, and joins the QP's CQs again if that has given it its number.
func (qp *QP) apply(t transition) (err error) {
	if !qp.transport.endsAtRTR || !t.leadsTo(verbs.IBV_QPS_RTR) {
		return qp.hw.apply(t)
	}
	qp.queues.Locked(func() {
		if err = qp.hw.apply(t); err == nil {
			qp.queues.Leave()
			_, err = qp.join()
		}
	})
	return err
}

// bindTo follows a transition that gave the QP a path.
func (qp *QP) bindTo(path *verbs.AHAttr) {
	lose := func() {
		if err := qp.binding.Lost(); err != nil && !qp.state.State().Aborted {
			qp.fail(err)
		}
	}
	if qp.binding.Bind(&qp.origin, path, func() {
		_ = qp.controlled(func() error { // a closed QP needs no telling
			qp.followRawChanges()
			lose()
			return nil
		})
	}) != nil {
		lose()
	}
}

var errReset = errors.New("the QP was reset, which dropped its requests")

func (qp *QP) reset() (err error) {
	defer qp.queues.Wake()
	qp.queues.Locked(func() {
		qp.queues.BufferAll() // a reset may remove the QP's completions
		switch mayReset := qp.mayBeReset(); {
		case qp.hw.gone || !qp.hw.lent && (!mayReset || !qp.resetStops() || qp.node.device.quirks.ResetIsFinal):
			err = qp.hw.destroy(qp.queues.BufferAll)
		case mayReset:
			err = qp.hw.apply(toReset)
		default:
			err = toReset.refuse(toReset.mask, "the provider corrupts its memory if a request completes meanwhile: "+
				"drain the QP first, and use no raw handle", errors.ErrUnsupported)
		}
		if err != nil {
			return
		}
		qp.queues.BufferAll() // no late failure may be laid on the next connection
		qp.queues.Drop(errReset)
		qp.leaveSRQ()
		if qp.queues.Leave(); qp.hw.gone {
			err = qp.hw.replace()
		}
		if qp.hw.gone {
			qp.state.Send(qpstate.Explain, err)
			qp.state.Send(qpstate.Stop, nil)
			return
		}
		_, _ = qp.join() // the queues of a CQ that has failed refuse their posts already
		qp.send.allowReads(true)
		qp.restart(qpstate.Reset)
	})
	return err
}

// The rest is called with the queues locked too.

// mayBeReset reports whether the QP has a reset, and no completion can be polled after a reset, where that matters.
func (qp *QP) mayBeReset() bool {
	return !qp.transport.endsAtRTR && (!qp.node.device.quirks.UnsafeReset || !qp.queues.Outstanding() && !qp.queues.Exposed())
}

// resetStops reports whether the device leaves all memory alone after a reset.
// Even with no request outstanding, it may be in the middle of the peer's.
func (qp *QP) resetStops() bool { return !qp.node.device.quirks.OutlivesReset }

// leaveSRQ follows the device's last use of the QP.
func (qp *QP) leaveSRQ() {
	if s := qp.state.State(); qp.srq != nil {
		// Where a receive can leak, enterError has allowed for that.
		qp.srq.shared.Leave(&qp.queues, s.LastWQE || s.InError && qp.node.device.quirks.LeaksSRQReceive)
	}
}
