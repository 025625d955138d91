package ibverbs

import (
	"cmp"
	"errors"

	"github.com/genverbs/verbs"
)

// State asks the device for the QP's state.
func (qp *QP) State() (verbs.QPState, error) {
	state, err := use(&qp.node, qp.queryState)
	return state, during("query QP", err)
}

func (qp *QP) queryState() (verbs.QPState, error) {
	var attr verbs.QPAttr
	if err := verbs.QueryQP(qp.raw, &attr, verbs.IBV_QP_STATE, new(verbs.QPInitAttr)); err != nil {
		return verbs.IBV_QPS_UNKNOWN, err
	}
	return attr.QPState, nil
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
	if t.leadsTo(verbs.IBV_QPS_RESET) {
		return qp.node.do(func() error { return qp.reset(t) })
	}
	return qp.controlled(func() error { return qp.modify(t) })
}

// Abort moves the QP to the error state. Every outstanding request, and any
// posted later, completes with [ErrFlushed].
func (qp *QP) Abort() error { return qp.controlled(qp.moveToError) }

func (qp *QP) moveToError() error {
	if qp.raw.State == verbs.IBV_QPS_RESET { // it holds nothing, and has no such transition
		return nil
	}
	return qp.modify(toError)
}

var toError = transition{verbs.QPAttr{QPState: verbs.IBV_QPS_ERR}, verbs.IBV_QP_STATE}

// controlled runs transitions beside other QPs' control calls, as resolving an
// address can take a second.
func (qp *QP) controlled(f func() error) error {
	return qp.node.while(func() error {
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
		// Before the move, so that no receive is posted between the two.
		failing := t.leadsTo(verbs.IBV_QPS_ERR) && !qp.failed.Swap(true)
		if err := qp.apply(t); err != nil {
			if failing {
				qp.failed.Store(false)
			}
			return err
		}
		if t.leadsTo(verbs.IBV_QPS_RTS) {
			qp.send.connected()
		}
	}
	return nil
}

func (qp *QP) apply(t transition) error {
	err := verbs.ModifyQP(qp.raw, &t.attr, t.mask)
	if err == nil {
		return nil
	}
	if destroyed(err) == nil {
		return qp.node.device.failed(err)
	}
	from, queryErr := qp.queryState()
	if queryErr != nil {
		from = qp.raw.State
	}
	return t.diagnose(qp.kind, from, err)
}

var errReset = errors.New("the QP was reset, which dropped its requests")

func (qp *QP) reset(t transition) (err error) {
	if extra := t.mask &^ verbs.IBV_QP_STATE; extra != 0 {
		return t.refuse(extra, "a reset takes no attribute", ErrInvalid)
	}
	qp.locked(func() {
		qp.forsake(errReset)
		if err = qp.apply(t); err != nil {
			return
		}
		qp.forsake(errReset) // no late failure may be laid on the next connection
		qp.failed.Store(false)
		qp.cause.Store(nil)
		qp.lastWQE.Store(false)
		qp.send.refusal, qp.send.unsignaled = cmp.Or(qp.send.refusal, errNotConnected), 0
	})
	qp.stir()
	return err
}
