package ibverbs

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
)

// ConnectConfig tunes a connection. With the defaults, a send to a dead peer
// fails after 7 timeouts of half a second, which a device may stretch.
type ConnectConfig struct {
	Route Route
	// MTU is by default the largest that both endpoints take. Both ends must use the same.
	MTU verbs.MTU
	// Timeout is how long to wait for an acknowledgement before sending again.
	// It is rounded up to 4.096µs times a power of two, and is 537ms by default.
	Timeout time.Duration
	// Retries is how often to send again, up to 7, or negative for never. The
	// default is 6, since Soft-RoCE takes 7 to mean for ever.
	Retries int
	// RNRRetries is how often to send again to a peer that has no receive
	// posted, up to 6, or negative for never. The default, like 7, is for ever.
	RNRRetries int
	// RNRDelay is how long a peer must then wait, when this end has none
	// posted. It is rounded up to a step from 10µs to 655ms, and is 640µs by default.
	RNRDelay time.Duration
	// MaxReads limits the reads and atomics that can be outstanding each way. By
	// default it is the most that the device allows one QP, which some adapters
	// cannot give to all their QPs. Both ends must use the same.
	MaxReads int
}

// Connect makes an RC or UC QP ready to send to a peer, which connects to this
// QP's [QP.Endpoint] in turn. Send nothing until it has. A refusal is a
// [*TransitionError].
func (qp *QP) Connect(peer Endpoint, config ConnectConfig) error {
	return qp.controlled(func() error {
		if qp.transport.ready != nil {
			return invalid("%s has no connection: a datagram or DC QP takes addresses from CreateAH", qp.transport.name)
		}
		if d := qp.node.device; d.transport == verbs.IBV_TRANSPORT_IWARP {
			return d.Supports(FeatureConnect)
		}
		steps, err := qp.stepsTowards(peer, config)
		if err != nil {
			return err
		}
		if qp.followRawChanges(); qp.state.Phase() == qpstate.Reset {
			steps = append([]transition{qp.start}, steps...)
		}
		if err := qp.modify(steps...); err != nil {
			return qp.origin.Refused(err)
		}
		if err = qp.binding.Confirm(); err == nil && qp.wouldStall() {
			err = during("connect QP", ErrPortDown)
		}
		if err != nil { // its event came before the transitions, and so will not fail the QP
			qp.fail(err)
		}
		return err
	})
}

// stepsTowards returns the transitions from INIT on, with the path to a peer.
func (qp *QP) stepsTowards(peer Endpoint, config ConnectConfig) ([]transition, error) {
	attr, err := timing(config.Timeout, config.Retries, config.RNRRetries, config.RNRDelay)
	if err != nil {
		return nil, err
	}
	if attr.AHAttr, err = qp.origin.Path(peer.GID, peer.LID, address.Route(config.Route)); err != nil {
		return nil, refuseConnect(verbs.IBV_QP_AV, "there is no path", err)
	}
	ours := qp.Endpoint()
	attr.PathMTU = cmp.Or(config.MTU, min(ours.MTU, cmp.Or(peer.MTU, ours.MTU)))
	if attr.PathMTU > ours.MTU {
		return nil, refuseConnect(verbs.IBV_QP_PATH_MTU, fmt.Sprintf("%v is more than the port's %v", attr.PathMTU, ours.MTU), ErrInvalid)
	}
	attr.DestQPNum, attr.RQPSN, attr.SQPSN = peer.QPN, peer.PSN&max24, ours.PSN
	if config.MaxReads < 0 {
		return nil, refuseConnect(verbs.IBV_QP_MAX_QP_RD_ATOMIC, fmt.Sprintf("MaxReads is %d", config.MaxReads), ErrInvalid)
	}
	most := uint8(min(cmp.Or(config.MaxReads, math.MaxUint8), math.MaxUint8))
	attr.MaxDestRdAtomic = min(ours.MaxReads, most)
	attr.MaxRdAtomic = uint8(min(int32(min(max(peer.MaxReads, 1), most)), qp.node.device.attr.OrigAttr.MaxQPInitRdAtom))
	return qp.transport.stepsToReady(attr), nil
}

// stepsToReady returns the transitions from INIT to the last state.
func (t *transport) stepsToReady(attr verbs.QPAttr) (steps []transition) {
	from := verbs.IBV_QPS_INIT
	for _, to := range []verbs.QPState{verbs.IBV_QPS_RTR, verbs.IBV_QPS_RTS} {
		attr.QPState = to
		steps, from = append(steps, transition{attr, verbs.IBV_QP_STATE | t.required(from, to)}), to
		if t.endsAtRTR {
			break
		}
	}
	return steps
}

func refuseConnect(attr verbs.QPAttrMask, reason string, err error) error {
	return &TransitionError{Attr: attr, Err: err, action: "connect QP", reason: reason}
}
