package ibverbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/genverbs/verbs"
)

var errUnexplained = errors.New("the device moved the QP to the error state, and gave no reason; check the peer's completions")

// Err returns what failed the QP, to explain its flushed requests. It is nil
// if nothing has, and after [QP.Abort]. If a failed QP's address has just left
// its interface, Err waits up to 2 s for the GID table to confirm that cause.
func (qp *QP) Err() error {
	if err := made(qp); err != nil {
		return err
	}
	// A cause may be about to be withdrawn, by a check that finds the QP alive.
	doubted := qp.kind != verbs.IBV_QPT_RC && qp.state.verdict().cause != nil
	// A QP on an SRQ has no receive whose flush would tell.
	if doubted || qp.suspected.Load() || qp.srq != nil && qp.node.device.quirks.NoQPErrorEvent {
		qp.checkState()
	}
	if v := qp.state.verdict(); v.cause == nil && !v.aborted && qp.state.phase() >= phaseFailed {
		qp.findCause()
	}
	cause := qp.knownCause()
	if failed, ok := errors.AsType[*CompletionError](cause); ok {
		if gone := qp.addressBehind(failed.Status); gone != nil {
			return fmt.Errorf("%w: %w", gone, cause)
		}
	}
	return cause
}

// knownCause is Err without asking the device.
func (qp *QP) knownCause() error {
	v := qp.state.verdict()
	if v.cause != nil || v.aborted || qp.state.phase() < phaseFailed {
		return v.cause
	}
	return cmp.Or(v.presumed, errUnexplained)
}

// pollForFailure buffers the QP's completions, unless the user may poll them raw.
func (qp *QP) pollForFailure() {
	if qp.exposed.Load() {
		return
	}
	for _, cq := range qp.cqs() {
		cq.mu.Lock()
		cq.bufferAll()
		cq.mu.Unlock()
	}
}

// findCause looks for what may be on its way: a completion in the other CQ, or a port's event.
func (qp *QP) findCause() {
	qp.pollForFailure()
	d := qp.node.device
	_ = do(d, func() error {
		var port verbs.PortAttr
		if d.driver.QueryPort(qp.origin.Port, &port) == nil && port.State == verbs.IBV_PORT_DOWN {
			qp.state.blame(ErrPortDown, false)
		}
		return nil
	})
	qp.state.blame(qp.binding.Settle(context.Background()), false)
	if err := d.Err(); errors.Is(err, ErrDeviceFailed) {
		qp.state.blame(err, false)
	}
}

// Done is closed when the QP is known to have failed, or is aborted or closed.
// A failure is known once its completion has been polled or the device has
// raised an event. After a reset, call Done again.
func (qp *QP) Done() <-chan struct{} { return qp.state.doneChannel() }

// fail is the one way by which a QP fails, whoever noticed. cause may be nil.
// The caller may hold any lock, so the rest happens on another goroutine.
func (qp *QP) fail(cause error) {
	qp.state.blame(cause, false)
	if qp.state.advance(phaseFailed) {
		go qp.whileFailed(func() { _ = qp.enterError() }) // a device that refuses has failed, and says so itself
	}
}

// whileFailed runs f with the control lock, unless the QP was reset, stopped or closed first.
func (qp *QP) whileFailed(f func()) {
	qp.node.ifOpen(func() {
		qp.control.Lock()
		defer qp.control.Unlock()
		if qp.state.phase() == phaseFailed {
			f()
		}
	})
}

// enterError tells the device, the waiters and the next poller of a failure.
// The control lock is held.
func (qp *QP) enterError() error {
	// What was posted as the QP failed is flushed by this move, if by any.
	qp.send.waitForPost()
	qp.recv.waitForPost()
	err := qp.apply(toError)
	qp.inError.Store(err == nil)
	if qp.srq != nil && qp.node.device.quirks.LeaksSRQReceive {
		qp.srq.suspectLoss()
	}
	for _, cq := range qp.cqs() {
		cq.mu.Lock()
		cq.failedQPs, cq.plain = append(cq.failedQPs, qp), false
		qp.signalOwners(cq)
		cq.mu.Unlock()
	}
	qp.wakeWaiters()
	return err
}

// noteFailure takes a failed completion, with its CQ's lock held. recorded
// means that the ledger had its request, so that it is not from before a reset.
func (qp *QP) noteFailure(c Completion, recorded bool) {
	flushed := c.status == verbs.IBV_WC_WR_FLUSH_ERR
	if !flushed {
		qp.state.blame(qp.causeOf(c), true)
	}
	switch {
	case qp.state.phase() >= phaseFailed:
	case recorded && qp.kind == verbs.IBV_QPT_RC:
		qp.fail(nil)
	case !qp.suspected.Swap(true): // the other types survive some failures
		go func() {
			if !qp.checkState() && flushed && recorded {
				qp.fail(nil)
			}
		}()
	}
}

// checkState asks the device whether the QP has failed, and reports whether it got an answer.
func (qp *QP) checkState() (answered bool) {
	qp.node.ifOpen(func() {
		qp.control.Lock()
		defer qp.control.Unlock()
		suspected := qp.suspected.Swap(false)
		if qp.state.phase() >= phaseFailed {
			return
		}
		state, err := qp.deviceState()
		switch answered = err == nil; {
		case state == verbs.IBV_QPS_ERR:
			qp.fail(nil)
		case suspected && answered && state != verbs.IBV_QPS_SQE:
			qp.state.acquit()
		}
	})
	return answered
}

// silenceCheckDelay is how long a request may lie in a QP that failed unnoticed.
const silenceCheckDelay = 250 * time.Millisecond

// checkSoon follows a post on a device where a QP can fail with no event, and
// then keep what is posted. Asking at every post would cost a system call.
func (qp *QP) checkSoon() {
	if !qp.checking.Load() && !qp.checking.Swap(true) {
		qp.checkTimer.Reset(silenceCheckDelay)
	}
}

func (qp *QP) checkForSilence() {
	qp.checking.Store(false)
	qp.checkState()
}

// failedBy takes an event that says that the QP is in the error state.
func (qp *QP) failedBy(event verbs.EventType) {
	qp.node.ifOpen(func() {
		qp.control.Lock()
		defer qp.control.Unlock()
		// The event may be from before a reset.
		if qp.state.phase() < phaseFailed && (qp.state.verdict().wasReset || qp.exposed.Load()) {
			if state, err := qp.deviceState(); err == nil && state != verbs.IBV_QPS_ERR {
				return
			}
		}
		if event != verbs.IBV_EVENT_QP_LAST_WQE_REACHED {
			qp.fail(fmt.Errorf("the device reported %v", event))
			return
		}
		qp.fail(nil)
		qp.recvCQ.mu.Lock()
		defer qp.recvCQ.mu.Unlock()
		qp.lastWQE.Store(true)
		qp.recv.progress.Signal()
	})
}

// losePort fails a connection whose port went down, in place of a device that may not.
func (qp *QP) losePort(port uint8) {
	if qp.kind != verbs.IBV_QPT_RC || qp.origin.Port != port {
		return
	}
	qp.send.mu.Lock()
	connected := qp.send.checkOpen() == nil
	qp.send.mu.Unlock()
	if connected && !qp.state.verdict().aborted {
		qp.fail(ErrPortDown)
	}
}

// The rest is called with a work queue's lock held.

// takesPostsLocally reports whether new requests are to be flushed from the
// ledger. The device gets those of an exposed QP if it will take them, since
// the user may poll it raw, or have reset the QP.
func (qp *QP) takesPostsLocally(claimed bool) bool {
	p := qp.state.phase()
	if p != phaseFailed || !qp.exposed.Load() {
		return p >= phaseFailed
	}
	if state, err := qp.deviceState(); err == nil && state != verbs.IBV_QPS_ERR && qp.inError.Load() {
		qp.restart(phaseOf(state))
		return false
	}
	return claimed || qp.node.device.quirks.RefusesPostsAfterFailure
}

// flushAgain completes what was posted since the QP failed.
func (qp *QP) flushAgain() {
	if d := qp.node.device; d.quirks.FlushNeedsModifyQP {
		_ = d.driver.ModifyQP(qp.hw, new(toError.attr), toError.mask) // a device that refuses has failed, and says so itself
	}
}
