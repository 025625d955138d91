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

// transport is all that sets one type of QP apart.
type transport struct {
	kind    verbs.QPType
	feature Feature
	ops     opSet
	// attributes are those that its transitions can have, and access what its peer may do.
	attributes verbs.QPAttrMask
	access     Access
	// setAddress puts a destination in a send. It is nil if the QP is connected instead.
	setAddress func(wr *verbs.SendWR, to verbs.SendWRUD)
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
		kind: verbs.IBV_QPT_RC, feature: FeatureRC, ops: allOps, access: remoteRights, failsWithRequest: true,
		attributes: connectedAttributes | responderAttributes | requesterAttributes,
	},
	verbs.IBV_QPT_UC: {
		kind: verbs.IBV_QPT_UC, feature: FeatureUC, ops: allOps &^ fetchesOps, access: RemoteWrite, attributes: connectedAttributes,
	},
	verbs.IBV_QPT_UD: {
		kind: verbs.IBV_QPT_UD, feature: FeatureUD, ops: messageOps, attributes: commonAttributes | verbs.IBV_QP_QKEY,
		setAddress: func(wr *verbs.SendWR, to verbs.SendWRUD) { wr.WR.SetUD(to) }, header: GRHSize, onePacket: true,
	},
	QPTypeSRD: {
		kind: QPTypeSRD, feature: FeatureSRD, ops: messageOps | 1<<OpWrite | 1<<OpWriteImm | 1<<OpRead, attributes: commonAttributes | verbs.IBV_QP_QKEY,
		setAddress: func(wr *verbs.SendWR, to verbs.SendWRUD) { *driver.SRDTarget(wr) = to },
		unordered:  true, failsOnUnknownOp: true, check: checkSRD,
	},
}

func (t *transport) takesDatagrams() bool { return t.setAddress != nil }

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
