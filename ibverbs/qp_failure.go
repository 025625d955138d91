package ibverbs

import (
	"fmt"

	"github.com/genverbs/verbs"
)

// Err returns what failed the QP, to explain its flushed requests. It is nil
// if nothing has, after [QP.Abort], and perhaps if a completion gave the cause.
func (qp *QP) Err() error {
	if cause := qp.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// watchForFailure makes the QP's CQs look for its failed completions.
func (qp *QP) watchForFailure() {
	if qp.watched.Load() {
		return
	}
	for _, cq := range qp.cqs() {
		cq.mu.Lock()
		cq.startInspecting()
		cq.mu.Unlock()
	}
	qp.watched.Store(true)
}

// suspect is called for a failed completion, with its CQ's lock held.
func (qp *QP) suspect() {
	if !qp.recv.lazy || qp.failed.Load() {
		return
	}
	// A failed send leaves the other types receiving.
	if qp.kind != verbs.IBV_QPT_RC {
		if state, _ := qp.queryState(); state != verbs.IBV_QPS_ERR {
			return
		}
	}
	qp.failed.Store(true)
	qp.flushAgain()
}

// failedBy notes an event that moved the QP to the error state.
func (qp *QP) failedBy(event verbs.EventType) {
	qp.cause.CompareAndSwap(nil, new(fmt.Errorf("the device reported %v", event)))
	qp.recv.mu.Lock()
	defer qp.recv.mu.Unlock()
	if qp.recv.lazy && !qp.recv.gone {
		// The event may be from before a reset.
		if state, _ := qp.queryState(); state == verbs.IBV_QPS_ERR {
			qp.failed.Store(true)
			qp.flushAgain()
		}
	}
}

// losePort fails a connection whose port went down, in place of a device that may not.
func (qp *QP) losePort(port uint8) {
	q := &qp.send
	q.mu.Lock()
	defer q.mu.Unlock()
	if qp.kind == verbs.IBV_QPT_RC && qp.origin.port == port && !q.gone && q.reconsider() == nil && !qp.failed.Load() {
		qp.cause.CompareAndSwap(nil, new(ErrPortDown))
		qp.failed.Store(true)
		qp.flushAgain()
	}
}

// flushAgain completes the receives that were posted since the QP failed. The
// caller holds a lock that keeps the QP from being destroyed.
func (qp *QP) flushAgain() {
	_ = verbs.ModifyQP(qp.raw, new(toError.attr), toError.mask) // a device that refuses has failed, and says so itself
}
