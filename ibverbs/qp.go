package ibverbs

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// QP is a queue pair: a send queue and a receive queue.
type QP struct {
	state    qpState
	endpoint Endpoint
	send     sendQueue
	recv     recvQueue

	node           node
	hw             driver.QP
	pd             *PD
	sendCQ, recvCQ *CQ
	srq            *SRQ
	kind           verbs.QPType
	capacity       verbs.QPCap
	origin         address.Origin
	binding        address.Binding
	start          transition // from RESET to INIT
	adopted        bool       // the device's QP is the user's to destroy

	// control is held across every control verb on the QP, and guards this group.
	control sync.Mutex
	groups  map[group]struct{}
	applied verbs.QPState // by the last transition
	// gone is set with the queues' locks held too. The device's QP is destroyed.
	gone bool
	// keepsHandle means that the user has the QP's own raw handle.
	keepsHandle bool

	// silence is the connection manager's name for resends that ran out. The CQs' locks guard it.
	silence error
	// noReads means that the peer serves no reads.
	noReads atomic.Bool

	exposed atomic.Bool
	// lastWQE means that the QP takes no more receives from its SRQ.
	lastWQE atomic.Bool
	// suspected means that a failed completion may or may not have failed the QP.
	suspected atomic.Bool
	// inError means that the device has been told of the failure.
	inError atomic.Bool
	// checking means that checkTimer runs.
	checking   atomic.Bool
	checkTimer *time.Timer

	// owners are told when the QP drops its requests, even those that have none outstanding.
	ownersMu sync.Mutex
	owners   map[*owner]struct{}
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

// Raw returns the QP's handle, or nil after Close and if either of its queues
// is on [PathNative]. Keep the IDs of requests posted through it within [MaxID].
//
// From then on the QP, and every queue linked to it through CQs and SRQs, makes
// scheduler-aware calls, and records only the requests of a [Request], a
// [RecvRing] or a [SendWindow]. The others end as the device ends them: one
// that it forgets is not flushed for you, and a CQ is not kept from overrunning.
func (qp *QP) Raw() *verbs.QP {
	return exposedHandle(qp, func() *verbs.QP {
		qp.control.Lock()
		defer qp.control.Unlock()
		if qp.gone || qp.hw.Sends != nil || qp.hw.Recvs != nil || qp.srq != nil && qp.srq.hw.Recvs != nil {
			return nil
		}
		qp.keepsHandle = true
		return qp.hw.Raw
	})
}

// Close destroys the QP. What has completed stays in its CQs, and what has not
// is dropped: call [QP.Drain] first to account for every request.
func (qp *QP) Close() error { return closeObject(qp) }

func (qp *QP) destroy() (err error) {
	cause := qp.node.endCause()
	qp.control.Lock()
	defer qp.control.Unlock()
	if p := qp.state.phase(); qp.srq != nil && !qp.adopted && p > phaseReset && p < phaseStopped {
		_ = qp.apply(toError) // so that it takes no more shared receives
	}
	qp.state.intend()
	qp.state.advance(phaseClosed)
	qp.locked(func() {
		qp.send.refuseLocked(cause)
		qp.recv.refuseLocked(cause)
		qp.bufferAll()
		err = qp.destroyOnDevice()
		qp.dropRequests(cause)
		qp.leaveCQs()
	})
	if qp.checkTimer != nil {
		qp.checkTimer.Stop()
	}
	qp.wakeWaiters()
	qp.binding.Release()
	qp.pd.forgetDatagramQP(qp)
	if qp.srq != nil {
		qp.srq.leave(qp)
	}
	return err
}

func (qp *QP) release() {
	qp.send.refuse(ErrClosed)
	qp.recv.refuse(ErrClosed)
}

func (qp *QP) wakeWaiters() {
	for _, cq := range qp.cqs() {
		cq.queue.Wake()
	}
}

// cqs returns the QP's one or two CQs, in the order of their locks.
func (qp *QP) cqs() []*CQ {
	if qp.sendCQ.node.Serial() > qp.recvCQ.node.Serial() {
		return []*CQ{qp.recvCQ, qp.sendCQ}
	}
	return slices.Compact([]*CQ{qp.sendCQ, qp.recvCQ})
}

func (qp *QP) queues() [2]*workQueue { return [2]*workQueue{&qp.send.workQueue, &qp.recv.workQueue} }

func (qp *QP) queuesOn(cq *CQ) []*workQueue {
	queues := qp.queues()
	return slices.DeleteFunc(queues[:], func(q *workQueue) bool { return q.cq != cq })
}

// locked runs f while nothing else uses the QP or its CQs.
func (qp *QP) locked(f func()) {
	qp.send.mu.Lock()
	defer qp.send.mu.Unlock()
	qp.recv.mu.Lock()
	defer qp.recv.mu.Unlock()
	for _, cq := range qp.cqs() {
		cq.mu.Lock()
		defer cq.mu.Unlock()
	}
	f()
}

// remember has o told when the QP drops its requests, until forget is called.
func (qp *QP) remember(o *owner) (forget func()) {
	qp.ownersMu.Lock()
	defer qp.ownersMu.Unlock()
	if qp.owners == nil {
		qp.owners = map[*owner]struct{}{}
	}
	qp.owners[o] = struct{}{}
	return func() {
		qp.ownersMu.Lock()
		defer qp.ownersMu.Unlock()
		delete(qp.owners, o)
	}
}

// signalOwners is called with cq's lock held.
func (qp *QP) signalOwners(cq *CQ) {
	qp.ownersMu.Lock()
	defer qp.ownersMu.Unlock()
	for o := range qp.owners {
		if o.cq == cq {
			o.topic.Signal()
		}
	}
}

// The rest is called with the QP locked.

func (qp *QP) bufferAll() {
	for _, cq := range qp.cqs() {
		cq.bufferAll()
	}
}

// destroyOnDevice also needs the control lock.
func (qp *QP) destroyOnDevice() error {
	d := qp.pd.node.device
	if qp.gone {
		return nil
	}
	for g := range qp.groups {
		_ = qp.detach(g) // destroying fails in turn
	}
	unregister(d, d.qps, qp.hw.Raw)
	if !qp.adopted {
		if d.quirks.PollsDestroyedQP { // so that no completion comes after the last poll
			_ = d.driver.ModifyQP(qp.hw, new(toReset.attr), toReset.mask)
			qp.bufferAll()
		}
		if err := destroyed(d.driver.DestroyQP(qp.hw)); err != nil {
			return err
		}
	}
	qp.gone = true
	qp.bufferAll() // some devices flush as they destroy
	return nil
}

// leaveCQs frees the QP's number for another.
func (qp *QP) leaveCQs() {
	for _, cq := range qp.cqs() {
		if cq.qps[qp.QPN()] == qp {
			delete(cq.qps, qp.QPN())
			cq.recent = recent{}
			cq.account(qp, -1)
		}
	}
}

// dropRequests forgets what is outstanding, and tells those who wait for it.
func (qp *QP) dropRequests(cause error) {
	for _, q := range qp.queues() {
		for ; q.ledger.Len() > 0; q.dropped++ {
			if _, claim := q.ledger.Remove(0); claim.Owner != nil {
				claim.Owner.drop(cause)
			}
		}
		q.failedSinceReset = false
	}
	qp.send.unsignaled = 0
	qp.ownersMu.Lock()
	defer qp.ownersMu.Unlock()
	for o := range qp.owners {
		o.drop(cause)
	}
	clear(qp.owners)
}
