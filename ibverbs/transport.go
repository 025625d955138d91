package ibverbs

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// QPTypeSRD is the type of EFA's scalable reliable datagrams. Such a QP is
// addressed as a UD one is, and its requests complete in any order. See docs/efa.md.
const QPTypeSRD = driver.SRD

// The two ends of mlx5's dynamically connected transport, which needs [FeatureDC]. See docs/dc.md.
const (
	// QPTypeDCI is an initiator. It has only a send queue, whose requests are
	// reliable and in order as on RC, and each name a target in [Send.To].
	QPTypeDCI = driver.DCI
	// QPTypeDCT is a target for any number of initiators. It has no send queue,
	// and receives through [QPConfig.SRQ].
	QPTypeDCT = driver.DCT
)

// transport is all that sets one type of QP apart.
type transport struct {
	kind    verbs.QPType
	name    string
	feature Feature
	// ops is 0 if the QP has no send queue.
	ops        opSet
	noReceives bool
	// adoptedOnly: only package verbs creates it.
	adoptedOnly bool
	// namesSRQ: each send names an SRQ of the peer's.
	namesSRQ bool
	// onDemand returns which requests can have buffers in [OnDemand] memory. It is nil if no verb tells.
	onDemand func(*verbs.ODPTransportCaps) verbs.ODPTransportCapBits
	// attributes are those that its transitions can have, and access what its peer may do.
	attributes verbs.QPAttrMask
	access     Access
	// setAddress puts a destination in a send. It is nil if sends name none.
	setAddress func(wr *verbs.SendWR, to verbs.SendWRUD, dcKey uint64)
	// ready, if it is set, returns the transitions from INIT on of a QP that needs no peer.
	ready func(*QP) ([]transition, error)
	// endsAtRTR: the QP gets its number in RTR and has no later state, so only destroying it stops it.
	endsAtRTR bool
	// header is how many bytes come before the message in a receive's buffer.
	header int
	// onePacket: a message is at most the port's MTU.
	onePacket bool
	// unordered: requests complete in any order.
	unordered bool
	// failsWithRequest: any failed request fails the QP.
	failsWithRequest bool
	// failsOnUnknownOp: the device fails the QP for an operation that it lacks.
	failsOnUnknownOp bool
	// check, if it is set, refuses what the transport cannot do, and returns the most bytes that the request may have.
	check func(q *sendQueue, wr *verbs.SendWR) (longest uint64, err error)
}

var transports = map[verbs.QPType]*transport{
	verbs.IBV_QPT_RC: {
		kind: verbs.IBV_QPT_RC, name: "IBV_QPT_RC", feature: FeatureRC, ops: allOps, access: remoteRights, failsWithRequest: true,
		attributes: connectedAttributes | responderAttributes | requesterAttributes,
		onDemand:   func(c *verbs.ODPTransportCaps) verbs.ODPTransportCapBits { return c.RCODPCaps },
	},
	verbs.IBV_QPT_UC: {
		kind: verbs.IBV_QPT_UC, name: "IBV_QPT_UC", feature: FeatureUC, ops: allOps &^ fetchesOps, access: RemoteWrite, attributes: connectedAttributes,
		onDemand: func(c *verbs.ODPTransportCaps) verbs.ODPTransportCapBits { return c.UCODPCaps },
	},
	verbs.IBV_QPT_UD: {
		kind: verbs.IBV_QPT_UD, name: "IBV_QPT_UD", feature: FeatureUD, ops: messageOps, attributes: commonAttributes | verbs.IBV_QP_QKEY,
		setAddress: func(wr *verbs.SendWR, to verbs.SendWRUD, _ uint64) { wr.WR.SetUD(to) }, ready: readyForDatagrams, header: GRHSize, onePacket: true,
		onDemand: func(c *verbs.ODPTransportCaps) verbs.ODPTransportCapBits { return c.UDODPCaps },
	},
	QPTypeSRD: {
		kind: QPTypeSRD, name: "SRD", feature: FeatureSRD, ops: messageOps | rdmaOps, attributes: commonAttributes | verbs.IBV_QP_QKEY,
		setAddress: func(wr *verbs.SendWR, to verbs.SendWRUD, _ uint64) { *driver.SRDTarget(wr) = to }, ready: readyForDatagrams,
		unordered: true, failsOnUnknownOp: true, check: checkSRD,
	},
	QPTypeDCI: {
		kind: QPTypeDCI, name: "DCI", feature: FeatureDC, ops: messageOps | rdmaOps | fetchesOps, noReceives: true,
		attributes: dcAttributes | requesterAttributes | verbs.IBV_QP_SQ_PSN, ready: readyForDC, failsWithRequest: true, failsOnUnknownOp: true,
		setAddress: func(wr *verbs.SendWR, to verbs.SendWRUD, key uint64) {
			*driver.SRDTarget(wr), *driver.DCKey(wr) = to, key
		},
	},
	QPTypeDCT: {
		kind: QPTypeDCT, name: "DCT", feature: FeatureDC, access: remoteRights,
		attributes: dcAttributes | verbs.IBV_QP_ACCESS_FLAGS | verbs.IBV_QP_MIN_RNR_TIMER, ready: readyForDC, endsAtRTR: true,
		unordered: true, // a short message can pass another initiator's long one
	},
	verbs.IBV_QPT_XRC_SEND: {
		kind: verbs.IBV_QPT_XRC_SEND, name: "IBV_QPT_XRC_SEND", adoptedOnly: true, ops: allOps, noReceives: true, namesSRQ: true, failsWithRequest: true,
		attributes: connectedAttributes | requesterAttributes,
	},
	verbs.IBV_QPT_XRC_RECV: {
		kind: verbs.IBV_QPT_XRC_RECV, name: "IBV_QPT_XRC_RECV", adoptedOnly: true, noReceives: true, access: remoteRights, failsWithRequest: true,
		attributes: connectedAttributes | responderAttributes | verbs.IBV_QP_TIMEOUT,
	},
	verbs.IBV_QPT_RAW_PACKET: {
		kind: verbs.IBV_QPT_RAW_PACKET, name: "IBV_QPT_RAW_PACKET", adoptedOnly: true, ops: 1 << OpSend, attributes: verbs.IBV_QP_PORT, ready: readyForDatagrams,
	},
}

const (
	rdmaOps      opSet = 1<<OpWrite | 1<<OpWriteImm | 1<<OpRead
	dcAttributes       = portAttributes | verbs.IBV_QP_AV | verbs.IBV_QP_PATH_MTU
)

func (t *transport) takesDatagrams() bool { return t.setAddress != nil }

// needsDestination reports whether a request can say where it goes only by more than its [Remote].
func (t *transport) needsDestination() bool { return t.takesDatagrams() || t.namesSRQ }

// takesEmptyWrite reports whether this package can post a request of its own that the peer does not notice.
func (t *transport) takesEmptyWrite() bool { return t.ops.has(OpWrite) && !t.needsDestination() }

func readyForDatagrams(qp *QP) ([]transition, error) {
	steps := qp.transport.stepsToReady(verbs.QPAttr{SQPSN: qp.Endpoint().PSN, RNRRetry: rnrRetryCode(qp.timers.RNRRetries)})
	if qp.transport.kind == QPTypeSRD && qp.node.device.Supports(FeatureRNRRetry) == nil {
		steps[len(steps)-1].mask |= verbs.IBV_QP_RNR_RETRY
	}
	return steps, nil
}

// readyForDC gives the QP the path to itself, of which the device keeps the local half.
func readyForDC(qp *QP) ([]transition, error) { return qp.stepsTowards(qp.Endpoint(), qp.timers) }

func checkSRD(q *sendQueue, wr *verbs.SendWR) (longest uint64, err error) {
	switch {
	case wr.SendFlags&verbs.IBV_SEND_FENCE != 0:
		return 0, fmt.Errorf("a fence: %w: SRD keeps no order, so wait for the read", errors.ErrUnsupported)
	case wr.Opcode == verbs.IBV_WR_SEND || wr.Opcode == verbs.IBV_WR_SEND_WITH_IMM:
		return q.longest, nil
	case wr.SendFlags&verbs.IBV_SEND_INLINE != 0:
		return 0, fmt.Errorf("an inline write: %w: on SRD only a send can be inline", errors.ErrUnsupported)
	case wr.NumSGE > 1:
		return 0, fmt.Errorf("%v with %d buffers: %w: SRD takes one", wr.Opcode, wr.NumSGE, errors.ErrUnsupported)
	}
	if empty := q.pd.empty.Load(); wr.NumSGE == 0 && empty != nil {
		*wr.SGList, wr.NumSGE = *empty, 1
	}
	return q.longestRDMA, nil
}
