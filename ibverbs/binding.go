package ibverbs

import (
	"context"

	"github.com/genverbs/verbs"
)

// bindTo follows a transition that gave the QP a path. The control lock is held.
func (qp *QP) bindTo(path *verbs.AHAttr) {
	lose := func() {
		if err := qp.binding.Lost(); err != nil && !qp.state.verdict().aborted {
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

// confirmOrigin follows Connect's transitions, before which the table may have changed once more.
func (qp *QP) confirmOrigin(err error) error {
	if err != nil {
		return qp.origin.Refused(err)
	}
	if err = qp.binding.Confirm(); err != nil {
		qp.fail(err)
	}
	return err
}

// addressBehind returns the loss of the QP's address, if that is why a request failed.
func (qp *QP) addressBehind(status verbs.WCStatus) error {
	if status != verbs.IBV_WC_RETRY_EXC_ERR && status != verbs.IBV_WC_LOC_QP_OP_ERR {
		return nil
	}
	return qp.binding.Settle(context.Background())
}
