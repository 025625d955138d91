package ibverbs

import (
	"slices"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/ledger"
)

// A failed QP's requests are left to the device at first. It may never end some
// of them: a provider can lose one that was posted as the QP failed, and an
// unsignalled send that succeeded has no completion. So after a while the QP is
// reset, which makes sure that the device is finished, and the rest is flushed
// from the ledger. The delays decide only who reports a flush, never whether.
const (
	shortPatience = 5 * time.Millisecond   // for what may rightly have no completion
	longPatience  = 100 * time.Millisecond // for the rest
)

var toReset = transition{verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE}

// followFailures starts the clock for the QPs that have failed. It is left to
// a poll, so that nothing is taken from a CQ that the user is about to poll
// raw. The CQ's lock is held.
func (cq *CQ) followFailures() {
	if len(cq.failedQPs) > 0 {
		stopLater(false, cq.failedQPs...)
		cq.failedQPs = nil
	}
}

// stopLater stops each QP unless the device flushes it in time. With shared
// set, that includes a receive that it may have taken from its SRQ. They share
// a goroutine, since thousands can fail at once and would contend for one CQ.
func stopLater(shared bool, qps ...*QP) *time.Timer {
	return time.AfterFunc(shortPatience, func() {
		due := slices.DeleteFunc(qps, func(qp *QP) bool { return qp.stopUnlessDue(shared, false) })
		if len(due) == 0 {
			return
		}
		time.AfterFunc(longPatience, func() {
			for _, qp := range due {
				qp.stopUnlessDue(shared, true)
			}
		})
	})
}

// stopUnlessDue reports false if it left the QP to flush a while longer, or could not stop it.
func (qp *QP) stopUnlessDue(shared, overdue bool) (finished bool) {
	finished = true
	qp.whileFailed(func() {
		qp.locked(func() {
			d := qp.node.device
			if qp.outstanding() || !qp.exposed.Load() {
				qp.bufferAll()
			}
			qp.reportToRings()
			shared = shared && !qp.lastWQE.Load()
			due := !qp.send.ledger.All(ledger.Unsignaled|ledger.Local) || !qp.recv.ledger.All(ledger.Local) ||
				shared && !d.quirks.NoQPErrorEvent
			switch {
			case due && !overdue:
				finished = false
			case qp.outstanding() || shared:
				qp.stop()
			}
		})
		qp.wakeWaiters()
	})
	return finished
}

// stopNow fails the QP and ends all its requests, without waiting for the device.
func (qp *QP) stopNow(cause error) {
	qp.node.ifOpen(func() {
		qp.control.Lock()
		defer qp.control.Unlock()
		if p := qp.state.phase(); p == phaseReset || p >= phaseStopped {
			return
		}
		qp.state.blame(cause, false)
		qp.state.advance(phaseFailed)
		_ = qp.enterError() // stop does not rely on it
		qp.locked(func() {
			if qp.bufferAll(); qp.outstanding() {
				qp.stop()
			}
		})
		qp.wakeWaiters()
	})
}

// The rest is called with the QP locked, and its control lock held.

func (qp *QP) outstanding() bool {
	qp.send.flushLocal()
	qp.recv.flushLocal()
	return qp.send.ledger.Len()+qp.recv.ledger.Len() > 0
}

// stop makes sure that the device is finished with the QP, and flushes what is
// left. iWARP adapters refuse the reset, and efa cannot bear it. If destroying is refused or ruled out
// as well, the error state is all that there is to rely on.
func (qp *QP) stop() {
	d := qp.node.device
	wasReset := qp.mayBeReset() && destroyed(d.driver.ModifyQP(qp.hw, new(toReset.attr), toReset.mask)) == nil
	if !wasReset && !qp.keepsHandle && !qp.adopted {
		_ = qp.destroyOnDevice() // Close tries again
	}
	qp.state.advance(phaseStopped)
	qp.bufferAll()
	for _, q := range qp.queues() {
		for q.ledger.Len() > 0 {
			q.flushEntry(q.cq, qp, 0)
		}
		q.progress.Signal()
	}
	if qp.gone {
		qp.leaveCQs()
	}
	if qp.srq != nil {
		qp.srq.leave(qp)
	}
}
