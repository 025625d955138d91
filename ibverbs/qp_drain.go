package ibverbs

import (
	"context"
	"errors"

	"github.com/genverbs/verbs"
)

// Drain moves the QP to the error state, waits until every outstanding request
// has completed, and returns the QP's completions that nobody has taken. The
// device then holds none of its buffers.
//
// Other takers of the CQs may get some of the completions meanwhile, and a
// [Request], a [RecvRing] and a [SendWindow] get their own. After an error the
// completions stay in the CQs.
func (qp *QP) Drain(ctx context.Context) (completions []Completion, err error) {
	if err := qp.flush(ctx); err != nil {
		return nil, during("drain QP", err)
	}
	for _, cq := range qp.cqs() {
		cq.mu.Lock()
		cq.salvage()
		completions = append(completions, cq.backlog.extract(func(c Completion) bool { return c.qpn == qp.QPN() })...)
		cq.mu.Unlock()
	}
	return completions, nil
}

// flush waits for the completion of all that was posted. A queue completes in
// order, so it is enough to post one more request on each and wait for that.
func (qp *QP) flush(ctx context.Context) error {
	var reset, maySend bool
	err := qp.controlled(func() error {
		qp.send.mu.Lock()
		reset, maySend = qp.raw.State == verbs.IBV_QPS_RESET, qp.send.refusal != errNotConnected || qp.exposed
		qp.send.mu.Unlock()
		return qp.moveToError()
	})
	if err != nil || reset {
		return err
	}
	if qp.srq == nil {
		err = qp.awaitMarker(ctx, qp.recvCQ, &qp.recv.workQueue, func(t *tracker) (int, error) {
			return qp.recv.postLocked([]Recv{{}}, t)
		})
	} else if qp.node.device.provider.ReportsLastWQE() {
		t := qp.newMarker(qp.recvCQ, new(bool))
		defer t.abandon(nil)
		err = t.wait(ctx, qp.lastWQE.Load)
	}
	if err != nil || !maySend {
		return err
	}
	return qp.flushSends(ctx)
}

func (qp *QP) flushSends(ctx context.Context) (err error) {
	var marker Send
	if qp.kind == verbs.IBV_QPT_UD { // providers read the address even in the error state
		if marker.To, err = qp.CreateAH(qp.endpoint, Route{}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, marker.To.Close()) }()
	}
	return qp.awaitMarker(ctx, qp.sendCQ, &qp.send.workQueue, func(t *tracker) (int, error) {
		return qp.send.post([]Send{marker}, func(_ int, wr *verbs.SendWR) { wr.WRID = t.id(0) })
	})
}

func (qp *QP) newMarker(cq *CQ, done *bool) *tracker {
	t := &tracker{complete: func(Completion, uint32) { *done = true }, userID: func(uint32) uint64 { return 0 }}
	cq.track(t, qp)
	return t
}

// awaitMarker posts a request, with the queue's lock held, and waits for it.
func (qp *QP) awaitMarker(ctx context.Context, cq *CQ, q *workQueue, post func(*tracker) (int, error)) error {
	var done bool
	t := qp.newMarker(cq, &done)
	defer t.abandon(nil)
	for {
		// The CQ may have no room for the marker until it is emptied.
		cq.mu.Lock()
		cq.salvage()
		seen := cq.completions
		cq.mu.Unlock()

		q.mu.Lock()
		err := q.refusal
		// A QP that was reset and connected since must not send the marker.
		if !q.gone && qp.failed.Load() {
			_, err = post(t)
		} else if err == nil {
			err = errReset
		}
		q.mu.Unlock()

		switch err {
		case nil:
			return t.await(ctx, func() bool { return done })
		case ErrQueueFull:
			err = t.wait(ctx, func() bool { return cq.completions != seen })
		}
		if err != nil {
			return err
		}
	}
}
