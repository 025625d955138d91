package ibverbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// This file tells a QP's state machine what happens, and carries out what it decides.

var (
	errUnexplained  = errors.New("the device moved the QP to the error state, and gave no reason; check the peer's completions")
	errNotConnected = invalid("the QP is not connected")
	errInReset      = invalid("the QP is in the reset state: use QP.Reset, or connect it first")
)

// Done is closed when the QP is known to have failed, or is aborted or closed.
// A failure is known once its completion has been polled or the device has
// raised an event. After a reset, call Done again.
func (qp *QP) Done() <-chan struct{} { return qp.state.Done() }

// Err returns what failed the QP, to explain its flushed requests. It is nil
// if nothing has, and after [QP.Abort]. If a failed QP's address has just left
// its interface, Err waits up to 2 s for the GID table to confirm that cause,
// and up to 0.1 s for the event or the completion that is still to come.
func (qp *QP) Err() error {
	if err := made(qp); err != nil {
		return err
	}
	return qp.cause(context.Background())
}

func (qp *QP) cause(ctx context.Context) error {
	d, s := qp.node.device, qp.state.State()
	// A QP may have survived its cause, and one on an SRQ has no receive whose flush would tell.
	if s.Phase < qpstate.Failed && (s.Cause != nil || s.Suspected || qp.srq != nil && d.quirks.NoQPErrorEvent) {
		qp.checkState()
		s = qp.state.State()
	}
	if s.Cause == nil && !s.Aborted && s.Phase >= qpstate.Failed {
		qp.findCause(ctx)
	}
	if qp.state.State().Provisional { // a completion may follow its event, and says more
		qp.awaitCause(ctx, func(s qpstate.State) bool { return qp.send.Len() == 0 || !s.Provisional })
	}
	cause := qp.withOverrun(qp.knownCause())
	if failed, ok := errors.AsType[*CompletionError](cause); ok {
		if gone := qp.lostAddressCause(ctx, failed.Status); gone != nil {
			return fmt.Errorf("%w: %w", gone, cause)
		}
	}
	return cause
}

// withOverrun adds a CQ's overrun to a cause, which may be its effect: siw drops
// the connection, and that can be heard of before the CQ's event.
func (qp *QP) withOverrun(cause error) error {
	for _, cq := range [...]*CQ{qp.SendCQ(), qp.RecvCQ()} {
		if cause == nil || cq == nil || errors.Is(cause, ErrOverrun) {
			continue
		}
		if err := cq.core.Abandoned(); errors.Is(err, ErrOverrun) {
			cause = fmt.Errorf("%w; and %w", cause, err)
		}
	}
	return cause
}

// knownCause is Err without asking the device.
func (qp *QP) knownCause() error {
	s := qp.state.State()
	if s.Cause != nil || s.Aborted || s.Phase < qpstate.Failed {
		return s.Cause
	}
	return cmp.Or(s.Fallback, errUnexplained)
}

// awaitCause gives the device a while to say more. known is called with the send CQ's lock held.
func (qp *QP) awaitCause(ctx context.Context, known func(qpstate.State) bool) {
	if qp.queues.Exposed() {
		return
	}
	qp.queues.Poll()
	ctx, cancel := context.WithTimeout(ctx, qpstate.OverdueTimer.Delay())
	defer cancel()
	_ = qp.send.cq.await(ctx, &qp.send.Progress, func() (bool, error) { // what is known stands otherwise
		return known(qp.state.State()), nil
	})
}

// findCause looks for what may be on its way: a completion in either CQ, or an event.
func (qp *QP) findCause(ctx context.Context) {
	if qp.pollForFailure(); qp.state.State().Cause != nil {
		return
	}
	d := qp.node.device
	_ = do(d, func() error {
		if qp.portIsDown() || qp.binding.LinkIsDown() {
			qp.state.Send(qpstate.Explain, ErrPortDown)
		}
		return nil
	})
	qp.state.Send(qpstate.Explain, qp.binding.Settle(ctx))
	if err := d.Err(); errors.Is(err, ErrDeviceFailed) {
		qp.state.Send(qpstate.Explain, err)
	}
	// A flush can be polled before the QP's event is read.
	known := func(s qpstate.State) bool {
		return s.Cause != nil || s.Fallback != nil || s.Unexplained || s.Phase < qpstate.Failed || s.Phase == qpstate.Closed
	}
	if !d.quirks.NoQPErrorEvent && !known(qp.state.State()) {
		if qp.awaitCause(ctx, known); ctx.Err() == nil {
			qp.state.Send(qpstate.GaveUp, nil)
		}
	}
}

func (qp *QP) portIsDown() bool {
	var port verbs.PortAttr
	return qp.node.device.driver.QueryPort(qp.origin.Port, &port) == nil && port.State == verbs.IBV_PORT_DOWN
}

// wouldStall reports whether a new connection has missed losePort.
func (qp *QP) wouldStall() bool {
	return qp.node.device.quirks.StallsWithoutLink && qp.transport.failsWithRequest && qp.portIsDown()
}

// pollForFailure buffers the QP's completions, unless the user may poll them raw.
func (qp *QP) pollForFailure() {
	if !qp.queues.Exposed() {
		qp.queues.Poll()
	}
}

// lostAddressCause returns the loss of the QP's address, if that is why a request failed.
func (qp *QP) lostAddressCause(ctx context.Context, status verbs.WCStatus) error {
	if status != verbs.IBV_WC_RETRY_EXC_ERR && status != verbs.IBV_WC_LOC_QP_OP_ERR {
		return nil
	}
	return qp.binding.Settle(ctx)
}

// Drain moves the QP to the error state, waits until every outstanding request
// has ended, and returns the QP's completions that nobody has taken. The device
// then holds none of its buffers. An [Unsignaled] send comes back flushed
// unless a later request has shown that it succeeded.
//
// Whoever else polls the CQs may get some of the completions meanwhile, and a
// [Request], a [RecvRing] and a [SendWindow] get their own. After an error the
// completions stay in the CQs. With [ErrOverrun] or [ErrDeviceFailed], Drain
// returns the requests which that error ended, as flushed.
func (qp *QP) Drain(ctx context.Context) (completions []Completion, err error) {
	if err := made(qp); err != nil {
		return nil, during("drain QP", err)
	}
	if err = qp.flush(ctx, nil); errors.Is(err, ErrDeviceFailed) || errors.Is(err, ErrOverrun) {
		qp.stopNow(err)
	} else if err != nil {
		return nil, during("drain QP", err)
	}
	qp.queues.Locked(func() {
		var wcs []verbs.WC
		wcs, err = qp.queues.Take(err)
		completions = asCompletions(wcs)
	})
	return completions, during("drain QP", err)
}

// flush fails the QP and waits until its ledgers are empty.
func (qp *QP) flush(ctx context.Context, cause error) error {
	if ctx == nil {
		return errNoContext
	}
	var drops int
	qp.queues.Locked(func() { drops, _ = qp.queues.Drops() })
	connected := qp.state.Phase() >= qpstate.Ready
	if err := qp.abort(cause); err != nil || qp.state.Phase() == qpstate.Reset {
		return err
	}
	if qp.queues.Exposed() {
		if err := qp.flushUnrecorded(ctx, connected); err != nil {
			return err
		}
	}
	qp.state.Send(qpstate.Drain, nil)
	await := func(cq *CQ, q *queue.Work, shared bool) error {
		return cq.await(ctx, &q.Progress, func() (bool, error) {
			if now, cause := qp.queues.Drops(); now != drops {
				return false, cause
			}
			s := qp.state.State()
			return q.Len() == 0 && (!shared || s.LastWQE || s.Phase >= qpstate.Stopped), nil
		})
	}
	err := await(qp.recvCQ, &qp.recv.Work, qp.srq != nil)
	if err == nil {
		err = await(qp.send.cq, &qp.send.Work, false)
	}
	if err == nil && qp.node.device.quirks.WritesAfterError {
		qp.whileFailed(func() {
			if !qp.hw.lent {
				qp.queues.Locked(qp.stop)
			}
		})
	}
	return err
}

// flushUnrecorded is for an exposed QP, whose ledgers do not know all that was
// posted. A queue completes in order, so one more recorded request on each
// stands for the rest. Where the device refuses that, the QP is stopped.
func (qp *QP) flushUnrecorded(ctx context.Context, connected bool) error {
	var last Send
	if qp.takesDatagrams() { // providers read the address even in the error state
		if ah, err := qp.CreateAH(qp.Endpoint(), Route{}); err == nil {
			defer func() { _ = ah.Close() }() // the PD closes it otherwise
			last.To = ah
		}
	} else if qp.transport.kind == verbs.IBV_QPT_RAW_PACKET { // and the frame's header
		if frame, err := qp.pd.Alloc(cacheLine, 0); err == nil {
			defer func() { _ = frame.Close() }() // likewise
			last.Buffer = frame.Buffer()
		}
	}
	sent, received := qp.capacity.MaxSendWR == 0, qp.capacity.MaxRecvWR == 0
	for deadline := time.Now().Add(qpstate.OverdueTimer.Delay()); ; {
		qp.whileFailed(func() {
			qp.queues.Poll()
			sent = sent || !connected && !qp.hw.lent || qp.send.postLast(last)
			received = received || qp.recv.postLast()
			if (!sent || !received) && time.Now().After(deadline) {
				qp.queues.Locked(qp.stop)
			}
		})
		if sent && received || qp.state.Phase() != qpstate.Failed || qp.node.Closed() {
			return nil
		}
		select {
		case <-time.After(qpstate.GraceTimer.Delay()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// fail is how a QP fails, whoever noticed. cause may be nil, and the caller may hold any lock.
func (qp *QP) fail(cause error) { qp.state.Send(qpstate.Fail, cause) }

// failedBy takes an event that says that the QP is in the error state.
func (qp *QP) failedBy(event verbs.EventType) {
	qp.node.ifOpen(func() {
		qp.control.Lock()
		defer qp.control.Unlock()
		// The event may be from before a reset.
		if s := qp.state.State(); s.Phase < qpstate.Failed && (s.WasReset || qp.queues.Exposed()) {
			if state, err := qp.deviceState(); err == nil && state != verbs.IBV_QPS_ERR {
				return
			}
		}
		if event != verbs.IBV_EVENT_QP_LAST_WQE_REACHED {
			qp.state.Send(qpstate.AsyncError, fmt.Errorf("the device reported %v", event))
		} else {
			qp.state.Send(qpstate.LastWQE, nil)
		}
		qp.queues.Locked(qp.queues.Signal)
	})
}

// losePort fails a connection whose port went down, in place of a device that may not.
func (qp *QP) losePort(port uint8) {
	if !qp.transport.failsWithRequest || qp.origin.Port != port {
		return
	}
	qp.send.Lock()
	defer qp.send.Unlock()
	if qp.send.Refusal() == nil && qp.reach(qpstate.Ready) && !qp.state.State().Aborted {
		qp.fail(ErrPortDown)
	}
}

// checkState asks the device whether the QP has failed.
func (qp *QP) checkState() {
	qp.send.Lock()
	defer qp.send.Unlock()
	qp.query()
}

// stopNow fails the QP and ends all its requests, without waiting for the device.
// It does not hold the node, which would pass over a QP whose Close has only begun.
func (qp *QP) stopNow(cause error) {
	qp.control.Lock()
	defer qp.control.Unlock()
	if p := qp.state.Phase(); p == qpstate.Reset || p >= qpstate.Stopped {
		return
	}
	qp.state.Apply(qpstate.Event{Kind: qpstate.Fail, Cause: cause})
	_ = qp.enterError() // stop does not rely on it
	qp.queues.Locked(func() {
		h := &qp.node.device.quirks
		if qp.queues.BufferAll(); qp.queues.Outstanding() || !qp.hw.lent && (qp.srq != nil || h.WritesAfterError || h.OutlivesReset) {
			qp.reportToRings()
			qp.stop()
		}
	})
	qp.queues.Wake()
}

// act carries actions out in the background.
func (qp *QP) act(actions qpstate.Actions) {
	if actions&qpstate.Query != 0 {
		qp.checkState()
		return
	}
	qp.whileFailed(func() { _ = qp.carryOut(actions) }) // a device that refuses has failed, and says so itself
}

// whileFailed runs f with the control lock, unless the QP was reset, stopped or closed first.
func (qp *QP) whileFailed(f func()) {
	qp.control.Lock()
	defer qp.control.Unlock()
	if qp.state.Phase() == qpstate.Failed {
		f()
	}
}

// These are called with the control lock held.

func (qp *QP) carryOut(actions qpstate.Actions) error {
	switch {
	case actions&qpstate.EnterError != 0:
		return qp.enterError()
	case actions&(qpstate.FlushIfIdle|qpstate.Flush) != 0:
		qp.queues.Locked(func() { qp.flushIfOverdue(actions&qpstate.Flush != 0) })
		qp.queues.Wake()
	}
	return nil
}

// enterError tells the device and the waiters of a failure.
func (qp *QP) enterError() error {
	if qp.transport.endsAtRTR {
		qp.queues.Locked(func() {
			qp.reportToRings()
			qp.stop()
		})
		qp.queues.Wake()
		if !qp.hw.gone {
			return errors.New("the device refused to destroy the DCT, which nothing else stops")
		}
		return nil
	}
	// What was posted as the QP failed is flushed by this move, if by any.
	qp.send.AwaitPost()
	qp.recv.AwaitPost()
	err := qp.hw.apply(toError)
	qp.queues.Locked(func() {
		if err == nil && !qp.state.State().InError {
			if qp.state.Send(qpstate.ToldDevice, nil); qp.srq != nil && qp.node.device.quirks.LeaksSRQReceive {
				qp.srq.shared.Suspect()
			}
		}
		if qp.queues.Outstanding() || qp.srq != nil {
			qp.state.Send(qpstate.Pending, nil)
		}
		qp.queues.Signal()
	})
	qp.queues.Wake()
	return err
}

// These are called with the queues locked too.

// flushIfOverdue stops the QP, unless it leaves the device a while longer to flush it.
func (qp *QP) flushIfOverdue(overdue bool) {
	if qp.queues.Outstanding() || !qp.queues.Exposed() {
		qp.queues.BufferAll()
	}
	qp.reportToRings()
	s := qp.state.State()
	// Drain also waits for a receive that the QP may have taken from its SRQ.
	shared := s.Draining && qp.srq != nil && !s.LastWQE
	switch {
	case !overdue && (qp.queues.Due() || shared && !qp.node.device.quirks.NoQPErrorEvent):
		qp.state.Send(qpstate.Due, nil)
	case qp.queues.Outstanding() || shared:
		qp.stop()
	}
}

// reportToRings tells an SRQ's rings of a failure that no completion has told of.
func (qp *QP) reportToRings() {
	if s := qp.state.State(); qp.srq != nil && !s.Aborted && !s.Reported {
		qp.state.Send(qpstate.Report, nil)
		qp.srq.shared.Report(&qp.queues)
	}
}

// stop makes sure that the device is finished with the QP, and flushes what is
// left. iWARP adapters refuse the reset, efa cannot bear it, and siw ignores it.
// If destroying is refused or ruled out as well, the error state is all that there is to rely on.
func (qp *QP) stop() {
	qp.queues.BufferAll() // a reset may remove the QP's completions
	wasReset := qp.mayBeReset() && qp.node.device.destroyed(qp.hw.modify(toReset)) == nil
	if (!wasReset || !qp.resetStops()) && !qp.hw.lent {
		_ = qp.hw.destroy(qp.queues.BufferAll) // Close tries again
	}
	qp.state.Send(qpstate.Stop, nil)
	qp.queues.BufferAll()
	qp.queues.Flush()
	if qp.leaveSRQ(); qp.hw.gone {
		qp.queues.Leave()
	}
}

// queueOwner is a QP as package queue sees it.
type queueOwner struct{ *QP }

// qpOf returns nil for nil.
func qpOf(owner queue.Owner) *QP {
	o, _ := owner.(queueOwner)
	return o.QP
}

func (qp queueOwner) Failed(wc *verbs.WC, recorded bool) {
	c, kind := asCompletion(wc), qpstate.ErrorCompletion
	cause := c.Err()
	switch {
	case c.status == verbs.IBV_WC_WR_FLUSH_ERR && recorded:
		kind, cause = qpstate.FlushCompletion, nil
	case c.status == verbs.IBV_WC_WR_FLUSH_ERR:
		cause = nil
	case c.status == verbs.IBV_WC_RETRY_EXC_ERR && qp.retryExceededErr != nil:
		cause = fmt.Errorf("%w: %w", qp.retryExceededErr, cause)
	}
	if recorded && qp.transport.failsWithRequest {
		kind = qpstate.FatalCompletion
	}
	qp.state.Send(kind, cause)
}

// The rest is called with a work queue's lock held.

// Admit gives the device the plain requests of an exposed QP that has failed,
// if it will take them, since the user may poll it raw, or have reset the QP.
func (qp queueOwner) Admit(send, ours bool) (local bool, _ error) {
	switch p := qp.state.Phase(); {
	case send && qp.state.Suspected():
		qp.query()
	case send && p < qpstate.Ready && !qp.reach(qpstate.Ready):
		return false, errNotConnected
	case p == qpstate.Reset && !send && (!qp.queues.Exposed() || !qp.reach(qpstate.Connecting) && !qp.node.device.quirks.MisreportsQPState):
		return false, errInReset
	}
	if p := qp.state.Phase(); p != qpstate.Failed || !qp.queues.Exposed() {
		return p >= qpstate.Failed, nil
	}
	if state, err := qp.deviceState(); err == nil && state != verbs.IBV_QPS_ERR && qp.state.State().InError {
		qp.restart(phaseOf(state))
		return false, nil
	}
	return ours || qp.node.device.quirks.RefusesPostsAfterFailure, nil
}

// reach reports whether the QP has come as far as a phase. It may have done so
// unseen: through its raw handle, or on iWARP by the kernel.
func (qp *QP) reach(phase qpstate.Phase) bool {
	if qp.state.Phase() < phase {
		if state, err := qp.deviceState(); err == nil {
			qp.follow(state)
		}
	}
	return qp.state.Phase() >= phase
}

// query asks the device whether the QP has failed. One whose send queue alone
// has stopped, as a UD or UC one's does for a failed send, is started again.
func (qp *QP) query() {
	if qp.state.Phase() >= qpstate.Failed {
		return
	}
	qp.state.Send(qpstate.Asking, nil)
	switch state, err := qp.deviceState(); {
	case err != nil:
		qp.state.Send(qpstate.Unanswered, nil)
	case state == verbs.IBV_QPS_ERR,
		state == verbs.IBV_QPS_SQE && qp.hw.modify(transition{verbs.QPAttr{QPState: verbs.IBV_QPS_RTS}, verbs.IBV_QP_STATE}) != nil:
		qp.fail(nil)
	default:
		qp.state.Send(qpstate.Survived, nil)
	}
}

// Posted starts a timer, since asking the device at every post would cost a system call.
func (qp queueOwner) Posted() {
	switch h := &qp.node.device.quirks; {
	case !h.FlushNeedsModifyQP:
	case qp.state.Phase() == qpstate.Failed && qp.queues.Exposed():
		_ = qp.hw.modify(toError) // a device that refuses has failed, and says so itself
	case h.NoQPErrorEvent && !qp.state.Checking():
		qp.state.Send(qpstate.Posted, nil)
	}
}

func (qp queueOwner) Refused(err error, full, queued bool) (failed bool) {
	if failed = qp.state.Phase() >= qpstate.Failed; !full && !failed {
		state, unknown := qp.deviceState()
		if unknown != nil { // then only a completion can tell
			qp.pollForFailure()
		}
		// A doorbell that is forbidden, or whose device is gone, says nothing of the QP.
		failed = qp.state.Phase() >= qpstate.Failed || state == verbs.IBV_QPS_ERR ||
			queued && (unknown != nil || state != verbs.IBV_QPS_RTS) && !errs.Forbidden(err) && !qp.node.device.isGone(err)
	}
	if failed {
		qp.fail(nil)
	} else if queued { // a doorbell that fails leaves requests in a queue that nobody will run
		qp.fail(errs.Explain(err))
	}
	return failed
}
