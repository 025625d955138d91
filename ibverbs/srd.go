package ibverbs

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
)

// This file has what an SRD QP, and a UD QP of the same device, need beyond the others.

// postedByDriver is the data path of a QP that has a driver.Poster. The queue's lock is held.
type postedByDriver struct{ qp *QP }

// PostSend keeps the CQ's pollers out. The provider holds a spinlock from call to
// call, and a direct poll that spun on it would deadlock with the garbage collector.
func (p postedByDriver) PostSend(chain *verbs.SendWR) (*verbs.SendWR, error) {
	q := &p.qp.send
	q.cq.mu.Lock()
	bad, err := p.qp.hw.Poster.PostSend(q.stack, chain)
	q.cq.mu.Unlock()
	return bad, err
}

func (p postedByDriver) PostRecv(chain *verbs.RecvWR) (*verbs.RecvWR, error) {
	return p.qp.hw.Poster.PostRecv(p.qp.recv.stack, chain)
}

func (c QPConfig) checkRNRRetries(d *Device) error {
	switch {
	case c.RNRRetries == 0:
		return nil
	case c.Type != QPTypeSRD:
		return invalid("RNRRetries is for SRD, and an RC QP takes it in ConnectConfig")
	case c.RNRRetries > mostRetries:
		return invalid("RNRRetries is %d, and the most is %d", c.RNRRetries, mostRetries)
	}
	return d.Supports(FeatureRNRRetry)
}

// datagramSteps returns the transitions from INIT to RTS.
func (qp *QP) datagramSteps(rnrRetries int) []transition {
	steps := qp.stepsToReady(verbs.QPAttr{SQPSN: qp.endpoint.PSN, RNRRetry: rnrRetryCode(rnrRetries)})
	if qp.kind == QPTypeSRD && qp.node.device.Supports(FeatureRNRRetry) == nil {
		steps[len(steps)-1].mask |= verbs.IBV_QP_RNR_RETRY
	}
	return steps
}

// checkSRD refuses what SRD cannot do, and returns the most bytes that the request may have.
func (q *sendQueue) checkSRD(s *Send, wr *verbs.SendWR) (longest uint64, err error) {
	switch {
	case s.Flags&Fence != 0:
		return 0, fmt.Errorf("a fence: %w: SRD keeps no order, so wait for the read", errors.ErrUnsupported)
	case s.Op == OpSend || s.Op == OpSendImm:
		return q.longest, nil
	case len(s.Inline) > 0:
		return 0, fmt.Errorf("an inline write: %w: on SRD only a send can be inline", errors.ErrUnsupported)
	case wr.NumSGE > 1:
		return 0, fmt.Errorf("%v with %d buffers: %w: SRD takes one", s.Op, wr.NumSGE, errors.ErrUnsupported)
	}
	if empty := q.pd.empty.Load(); wr.NumSGE == 0 && empty != nil {
		*wr.SGList, wr.NumSGE = *empty, 1
	}
	return uint64(q.qp.hw.MaxRDMASize), nil
}

// newHider returns the owner of an unordered queue's unsignalled requests. Under
// their users' IDs, one of them could complete in place of a signalled request
// that has the same ID and still needs its buffer.
func (q *sendQueue) newHider() *owner {
	return &owner{cq: q.cq, topic: &q.progress, end: func(c Completion, _ bool) {
		if c.status != verbs.IBV_WC_SUCCESS {
			q.cq.deliver(c)
		}
	}}
}

var errCannotHide = fmt.Errorf("an unsignalled request: %w: the device signals every send, "+
	"and once a raw handle is in use its completion cannot be hidden", errors.ErrUnsupported)

// mayBeReset reports whether no completion can be polled after a reset, where
// that matters. The QP is locked.
func (qp *QP) mayBeReset() bool {
	return !qp.node.device.quirks.UnsafeReset || !qp.outstanding() && !qp.exposed.Load()
}
