package ibverbs

import (
	"sync"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// QP is a queue pair: a send queue and a receive queue.
type QP struct {
	send   sendQueue
	recv   recvQueue
	state  qpstate.Machine
	queues queue.Pair

	node      node
	pd        *PD
	recvCQ    *CQ
	srq       *SRQ
	transport *transport
	capacity  verbs.QPCap
	origin    address.Origin
	binding   address.Binding
	endpoint  atomic.Pointer[Endpoint]
	// start leads from RESET to INIT. An SRD or DC QP takes timers on its way on from there.
	start  transition
	timers ConnectConfig
	// retryExceededErr is the connection manager's name for resends that ran out. The CQs' locks guard it.
	retryExceededErr error

	// control is held across every control verb on the QP.
	control sync.Mutex
	hw      deviceQP
}

// QPN returns the QP's number, which its completions carry.
func (qp *QP) QPN() uint32 { return qp.Endpoint().QPN }

// Endpoint returns what a peer needs for [QP.Connect] or [QP.CreateAH]. A reset changes it.
func (qp *QP) Endpoint() Endpoint {
	if e := qp.endpoint.Load(); e != nil {
		return *e
	}
	return Endpoint{}
}

// Cap returns the QP's capacities, which may be more than was asked for.
func (qp *QP) Cap() verbs.QPCap { return qp.capacity }

// PD returns the QP's domain.
func (qp *QP) PD() *PD { return qp.pd }

// SendCQ returns the CQ in which sends complete.
func (qp *QP) SendCQ() *CQ { return qp.send.cq }

// RecvCQ returns the CQ in which receives complete.
func (qp *QP) RecvCQ() *CQ { return qp.recvCQ }

// Close destroys the QP. What has completed stays in its CQs, and what has not
// is dropped: call [QP.Drain] first to account for every request.
func (qp *QP) Close() error { return closeObject(qp) }

func (qp *QP) destroy() (err error) {
	cause := qp.node.endCause()
	qp.control.Lock()
	defer qp.control.Unlock()
	if p := qp.state.Phase(); qp.srq != nil && !qp.hw.adopted && !qp.transport.endsAtRTR && p > qpstate.Reset && p < qpstate.Stopped {
		_ = qp.hw.modify(toError) // so that it takes no more shared receives
	}
	qp.state.Send(qpstate.Close, nil)
	qp.queues.Locked(func() {
		qp.queues.Refuse(cause)
		qp.queues.BufferAll()
		if err = qp.hw.destroy(qp.queues.BufferAll); err != nil && qp.mayBeReset() {
			_ = qp.hw.modify(toReset) // the QP lives on, and must not keep the buffers
		}
		qp.queues.Drop(cause)
		qp.leaveSRQ()
		qp.queues.Close()
	})
	qp.queues.Wake()
	qp.binding.Release()
	qp.pd.forgetUser(qp)
	qp.receives().pd.forgetUser(qp)
	return err
}

func (qp *QP) refuse(cause error) {
	qp.send.Refuse(cause)
	qp.recv.Refuse(cause)
}

func (qp *QP) takesDatagrams() bool { return qp.transport.takesDatagrams() }

// receives returns the queue that the QP takes its receives from.
func (qp *QP) receives() *recvQueue {
	if qp.srq != nil {
		return &qp.srq.recv
	}
	return &qp.recv
}

// usesKey reports whether a request that the device has not completed has a buffer in the region of a local key.
func (qp *QP) usesKey(key uint32) (uses bool) {
	look := func() bool {
		qp.queues.Locked(func() { uses = qp.send.UsesKey(key) || qp.recv.UsesKey(key) })
		return uses || qp.srq != nil && qp.srq.shared.UsesKey(key)
	}
	if !look() {
		return false
	}
	qp.queues.Poll()
	return look()
}

func (qp *QP) controlled(f func() error) error {
	return do(qp, func() error {
		qp.control.Lock()
		defer qp.control.Unlock()
		return f()
	})
}
