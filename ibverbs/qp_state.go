package ibverbs

import (
	"errors"
	"syscall"

	"github.com/genverbs/verbs"
)

// State asks the device for the QP's state.
func (qp *QP) State() (state verbs.QPState, err error) {
	err = qp.controlled(func() (err error) {
		switch state, err = qp.deviceState(); {
		case qp.state.phase() >= phaseFailed && !qp.exposed.Load():
			state, err = verbs.IBV_QPS_ERR, nil
		case errors.Is(err, errors.ErrUnsupported):
			state, err = qp.applied, nil
			if qp.state.phase() == phaseReady && state < verbs.IBV_QPS_RTS {
				state = verbs.IBV_QPS_RTS
			}
		case state == verbs.IBV_QPS_ERR:
			qp.fail(nil)
		}
		return err
	})
	return state, during("query QP", err)
}

// deviceState needs the control lock or a work queue's. A device that cannot
// tell gives errors.ErrUnsupported.
func (qp *QP) deviceState() (verbs.QPState, error) {
	d, p := qp.pd.node.device, qp.state.phase()
	if p >= phaseStopped {
		return verbs.IBV_QPS_ERR, nil
	}
	state, err := d.driver.QueryState(qp.hw)
	if err == nil && state == verbs.IBV_QPS_RESET && p != phaseReset && d.quirks.MisreportsQPState {
		return verbs.IBV_QPS_UNKNOWN, errors.ErrUnsupported
	}
	return state, err
}

func phaseOf(state verbs.QPState) phase {
	switch {
	case state == verbs.IBV_QPS_RESET:
		return phaseReset
	case state < verbs.IBV_QPS_RTS:
		return phaseConnecting
	case state == verbs.IBV_QPS_ERR:
		return phaseFailed
	}
	return phaseReady
}

// Modify is ibv_modify_qp, for what [QP.Connect] does not cover. A refusal is a
// [*TransitionError]. A move to IBV_QPS_RESET drops the outstanding requests,
// even just after Abort, and ends the QP's [RecvRing] and [SendWindow]: call
// [QP.Drain] first to account for them.
func (qp *QP) Modify(attr *verbs.QPAttr, mask verbs.QPAttrMask) error {
	if attr == nil {
		return invalid("the attributes are nil")
	}
	t := transition{*attr, mask}
	return qp.controlled(func() error {
		switch {
		case t.leadsTo(verbs.IBV_QPS_RESET):
			return qp.reset(t)
		case t.leadsTo(verbs.IBV_QPS_ERR) && mask == toError.mask && qp.state.phase() != phaseReset:
			return qp.abortLocked(nil)
		}
		return qp.modify(t)
	})
}

// Abort moves the QP to the error state. Every outstanding request, and any
// posted later, completes with [ErrFlushed].
func (qp *QP) Abort() error { return qp.abort(nil) }

func (qp *QP) abort(cause error) error {
	return qp.controlled(func() error { return qp.abortLocked(cause) })
}

func (qp *QP) abortLocked(cause error) error {
	qp.followRawChanges()
	// A QP that was reset holds nothing, and has no such transition.
	if p := qp.state.phase(); p == phaseReset {
		return nil
	} else if cause == nil {
		qp.state.intend()
	} else if !qp.state.verdict().aborted {
		qp.state.blame(cause, true)
	}
	if qp.state.advance(phaseFailed); qp.state.phase() >= phaseStopped {
		return nil
	}
	return qp.enterError()
}

// followRawChanges catches up with a QP that was modified through its raw
// handle. The control lock is held.
func (qp *QP) followRawChanges() {
	p := qp.state.phase()
	if !qp.keepsHandle || p == phaseFailed && !qp.inError.Load() {
		return
	}
	switch state, err := qp.deviceState(); {
	case err != nil:
	case state == verbs.IBV_QPS_ERR:
		qp.fail(nil)
	case phaseOf(state) < p:
		qp.restart(phaseOf(state))
	default:
		qp.state.advance(phaseOf(state))
	}
}

var toError = transition{verbs.QPAttr{QPState: verbs.IBV_QPS_ERR}, verbs.IBV_QP_STATE}

func (qp *QP) controlled(f func() error) error {
	return do(qp, func() error {
		qp.control.Lock()
		defer qp.control.Unlock()
		return f()
	})
}

// modify makes no transition unless the values of all are valid.
func (qp *QP) modify(steps ...transition) error {
	for _, t := range steps {
		if err := t.checkValues(&qp.node.device.attr.OrigAttr); err != nil {
			return err
		}
	}
	for _, t := range steps {
		if qp.state.phase() >= phaseStopped { // the device would take it for a QP that was reset
			return t.diagnose(qp.kind, verbs.IBV_QPS_ERR, syscall.EINVAL)
		}
		if err := qp.apply(t); err != nil {
			return err
		}
		if t.leadsTo(verbs.IBV_QPS_ERR) {
			qp.state.intend()
			qp.fail(nil)
		} else if t.mask&verbs.IBV_QP_STATE != 0 {
			qp.state.advance(phaseOf(t.attr.QPState))
		}
		if t.mask&verbs.IBV_QP_AV != 0 {
			qp.bindTo(&t.attr.AHAttr)
		}
	}
	return nil
}

func (qp *QP) apply(t transition) error {
	d := qp.pd.node.device
	err := d.driver.ModifyQP(qp.hw, &t.attr, t.mask)
	if err == nil {
		if t.mask&verbs.IBV_QP_STATE != 0 {
			qp.applied = t.attr.QPState
		}
		return nil
	}
	if destroyed(err) == nil {
		return d.failed(err)
	}
	from, queryErr := qp.deviceState()
	if queryErr != nil {
		from = qp.applied
	}
	return t.diagnose(qp.kind, from, err)
}

var errReset = errors.New("the QP was reset, which dropped its requests")

func (qp *QP) reset(t transition) (err error) {
	if extra := t.mask &^ verbs.IBV_QP_STATE; extra != 0 {
		return t.refuse(extra, "a reset takes no attribute", ErrInvalid)
	}
	if qp.gone {
		return t.refuse(t.mask, "the device cannot reset a QP that has failed", errors.ErrUnsupported)
	}
	qp.locked(func() {
		qp.bufferAll() // a reset may remove the QP's completions
		if !qp.mayBeReset() {
			err = t.refuse(t.mask, "the provider corrupts its memory if a request completes meanwhile: "+
				"drain the QP first, and use no raw handle", errors.ErrUnsupported)
			return
		}
		if err = qp.apply(t); err != nil {
			return
		}
		qp.bufferAll() // no late failure may be laid on the next connection
		qp.dropRequests(errReset)
		if qp.srq != nil {
			qp.srq.leave(qp)
			qp.srq.join(qp)
		}
		qp.state.intend()
		qp.state.advance(phaseFailed) // for those who wait on Done
		qp.restart(phaseReset)
	})
	qp.wakeWaiters()
	return err
}

func (qp *QP) restart(at phase) {
	qp.state.restart(at)
	qp.binding.Reset()
	qp.lastWQE.Store(false)
	qp.noReads.Store(false)
	qp.inError.Store(false)
}
