package ibverbs

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/genverbs/verbs"
)

// QP is a queue pair: a send queue and a receive queue.
type QP struct {
	send sendQueue
	recv recvQueue

	node           node
	raw            *verbs.QP
	ex             *verbs.QPEx // nil without QPConfig.Flush
	pd             *PD
	sendCQ, recvCQ *CQ
	srq            *SRQ
	kind           verbs.QPType
	capacity       verbs.QPCap
	origin         origin
	endpoint       Endpoint
	start          transition // from RESET to INIT

	// Guarded by Device.life.
	exposed bool
	groups  map[group]struct{}

	// control keeps the transitions of two callers apart.
	control sync.Mutex
	// These three are about the error state, and a reset clears them.
	failed  atomic.Bool
	cause   atomic.Pointer[error]
	lastWQE atomic.Bool
	watched atomic.Bool // see watchForFailure
}

// QPN returns the QP's number, which its completions carry.
func (qp *QP) QPN() uint32 { return qp.endpoint.QPN }

// Endpoint returns what a peer needs for [QP.Connect] or [QP.CreateAH].
func (qp *QP) Endpoint() Endpoint { return qp.endpoint }

// Cap returns the QP's capacities, which may be more than was asked for.
func (qp *QP) Cap() verbs.QPCap { return qp.capacity }

// PD returns the QP's domain.
func (qp *QP) PD() *PD { return qp.pd }

// SendCQ returns the CQ in which sends complete.
func (qp *QP) SendCQ() *CQ { return qp.sendCQ }

// RecvCQ returns the CQ in which receives complete.
func (qp *QP) RecvCQ() *CQ { return qp.recvCQ }

// Raw returns the QP's handle, or nil after Close. From then on the QP, and
// every queue linked to it, makes scheduler-aware calls. Keep the IDs of
// requests posted through it within [MaxID].
func (qp *QP) Raw() *verbs.QP { return exposedHandle(&qp.node, qp.raw, qp.expose) }

// Close destroys the QP. What has completed stays in its CQs, and what has not
// is dropped: call [QP.Drain] first to account for every request.
func (qp *QP) Close() error { return qp.node.close() }

func (qp *QP) destroy() error {
	d, cause := qp.node.device, qp.node.usable()
	for g := range qp.groups {
		_ = qp.detach(g) // destroying fails in turn
	}
	if qp.srq != nil {
		_ = qp.moveToError() // so that it takes no more shared receives
	}
	var err error
	qp.locked(func() {
		qp.send.end(cause)
		qp.recv.end(cause)
		qp.forsake(cause)
		for _, cq := range qp.cqs() {
			delete(cq.qps, qp.QPN())
		}
		unregister(d, d.qps, qp.raw)
		err = destroyed(verbs.DestroyQP(qp.raw))
	})
	qp.stir()
	delete(qp.pd.datagramQPs, qp)
	if qp.srq != nil {
		delete(qp.srq.qps, qp)
	}
	return err
}

func (qp *QP) release() {
	qp.send.stop(ErrClosed)
	qp.recv.stop(ErrClosed)
}

// forsake comes before a verb that drops the QP's requests, and on mlx5 its
// completions. The QP is locked, and the caller then stirs it.
func (qp *QP) forsake(cause error) {
	qp.failed.Store(true) // there is nothing left to flush
	for _, cq := range qp.cqs() {
		cq.salvage()
	}
	for _, cq := range qp.cqs() {
		for _, t := range cq.trackers {
			if t.qp == qp {
				t.abandonLocked(cause)
			}
		}
	}
}

func (qp *QP) stir() {
	for _, cq := range qp.cqs() {
		cq.queue.Stir()
	}
}

func (qp *QP) cqs() []*CQ { return slices.Compact([]*CQ{qp.sendCQ, qp.recvCQ}) }

// locked runs f while nothing else uses the QP or its CQs. Device.life is held for writing.
func (qp *QP) locked(f func()) {
	locks := []*sync.Mutex{qp.send.mu, qp.recv.mu, &qp.sendCQ.mu, &qp.recvCQ.mu}
	for i, mu := range locks {
		if !slices.Contains(locks[:i], mu) {
			mu.Lock()
			defer mu.Unlock()
		}
	}
	f()
}
