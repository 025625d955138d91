//go:build linux

package raw

import (
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

var capacity = verbs.QPCap{MaxSendWR: depth, MaxRecvWR: depth, MaxSendSGE: 2, MaxRecvSGE: 2, MaxInlineData: 32}

func (r *rig) cq() *verbs.CQ {
	return own(r.t, verbs.DestroyCQ)(verbs.CreateCQ(r.context, 2*depth, 0, nil, 0))
}

// qp makes a QP with a CQ of its own, unless attr names one for receiving.
func (r *rig) qp(attr verbs.QPInitAttr) *verbs.QP {
	attr.SendCQ, attr.Cap = r.cq(), capacity
	if attr.RecvCQ == nil {
		attr.RecvCQ = attr.SendCQ
	}
	return own(r.t, verbs.DestroyQP)(verbs.CreateQP(r.pd, &attr))
}

func (r *rig) createQPEx(ops verbs.QPCreateSendOpsFlags) (*verbs.QP, error) {
	cq := r.cq()
	return verbs.CreateQPEx(r.context, &verbs.QPInitAttrEx{
		SendCQ: cq, RecvCQ: cq, Cap: capacity, QPType: verbs.IBV_QPT_RC, PD: r.pd, SendOpsFlags: ops,
		CompMask: verbs.IBV_QP_INIT_ATTR_PD | verbs.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
	})
}

// pair returns two connected RC QPs.
func (r *rig) pair() (a, b *verbs.QP) {
	b = r.qp(verbs.QPInitAttr{QPType: verbs.IBV_QPT_RC})
	return r.peer(b), b
}

// peer connects qp to a new RC QP, and returns that.
func (r *rig) peer(qp *verbs.QP) *verbs.QP {
	peer := r.qp(verbs.QPInitAttr{QPType: verbs.IBV_QPT_RC})
	r.connect(qp, peer)
	r.connect(peer, qp)
	return peer
}

// loopback is the route from the port to itself.
func (r *rig) loopback() verbs.AHAttr {
	attr := verbs.AHAttr{IsGlobal: 1, PortNum: port, GRH: verbs.GlobalRoute{SGIDIndex: gidIndex, HopLimit: 1}}
	require.NoError(r.t, verbs.QueryGID(r.context, port, gidIndex, &attr.GRH.DGID))
	return attr
}

func (r *rig) connect(qp, to *verbs.QP) {
	attr := verbs.QPAttr{
		PortNum: port, QPAccessFlags: remoteAccess, AHAttr: r.loopback(), PathMTU: verbs.IBV_MTU_1024,
		DestQPNum: to.QPNum, MaxDestRdAtomic: 4, MaxRdAtomic: 4, MinRNRTimer: 12, Timeout: 20, RetryCnt: 7, RNRRetry: 7,
	}
	r.move(qp, attr, verbs.IBV_QPS_INIT, verbs.IBV_QP_PKEY_INDEX|verbs.IBV_QP_PORT|verbs.IBV_QP_ACCESS_FLAGS)
	r.move(qp, attr, verbs.IBV_QPS_RTR, verbs.IBV_QP_AV|verbs.IBV_QP_PATH_MTU|verbs.IBV_QP_DEST_QPN|
		verbs.IBV_QP_RQ_PSN|verbs.IBV_QP_MAX_DEST_RD_ATOMIC|verbs.IBV_QP_MIN_RNR_TIMER)
	r.move(qp, attr, verbs.IBV_QPS_RTS, verbs.IBV_QP_SQ_PSN|verbs.IBV_QP_TIMEOUT|verbs.IBV_QP_RETRY_CNT|
		verbs.IBV_QP_RNR_RETRY|verbs.IBV_QP_MAX_QP_RD_ATOMIC)
}

// datagramQP returns a UD QP that is ready to send.
func (r *rig) datagramQP(qkey uint32) *verbs.QP {
	qp, attr := r.qp(verbs.QPInitAttr{QPType: verbs.IBV_QPT_UD}), verbs.QPAttr{PortNum: port, QKey: qkey}
	r.move(qp, attr, verbs.IBV_QPS_INIT, verbs.IBV_QP_PKEY_INDEX|verbs.IBV_QP_PORT|verbs.IBV_QP_QKEY)
	r.move(qp, attr, verbs.IBV_QPS_RTR, 0)
	r.move(qp, attr, verbs.IBV_QPS_RTS, verbs.IBV_QP_SQ_PSN)
	return qp
}

func (r *rig) move(qp *verbs.QP, attr verbs.QPAttr, state verbs.QPState, mask verbs.QPAttrMask) {
	r.t.Helper()
	attr.QPState = state
	require.NoError(r.t, verbs.ModifyQP(qp, &attr, verbs.IBV_QP_STATE|mask), "to %v", state)
}
