//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

const (
	depth       = 64 // the largest batch
	messageSize = 64
)

// buffer's first half is sent or written to its second. Every run shares it, so
// that all post the same addresses.
var buffer = make([]byte, 2*depth*messageSize)

// queues is an RC queue pair, connected to itself, and its CQ.
type queues struct {
	mr   *verbs.MR
	cq   *verbs.CQ
	cqEx *verbs.CQEx // nil unless extended
	qp   *verbs.QP
	qpEx *verbs.QPEx // nil unless extended
}

// own checks a constructor's result, and destroys it when the test ends.
func own[T any](tb testing.TB, destroy func(T) error) func(T, error) T {
	return func(object T, err error) T {
		tb.Helper()
		require.NoError(tb, err)
		tb.Cleanup(func() { assert.NoError(tb, destroy(object)) })
		return object
	}
}

func openDevice(tb testing.TB) *verbs.Context {
	libraries(tb)
	devices := own(tb, verbs.FreeDeviceList)(verbs.GetDeviceList())
	i := slices.IndexFunc(devices, func(d *verbs.Device) bool {
		name, err := verbs.GetDeviceName(d)
		return err == nil && (*adapter == "" || name == *adapter)
	})
	if i < 0 {
		tb.Fatalf("no device is named %q", *adapter)
	}
	return own(tb, verbs.CloseDevice)(verbs.OpenDevice(devices[i]))
}

func newQueues(tb testing.TB, extended bool) queues {
	context := openDevice(tb)
	pd := own(tb, verbs.DeallocPD)(verbs.AllocPD(context))
	q := queues{mr: own(tb, verbs.DeregMR)(verbs.RegMR(pd, buffer, verbs.IBV_ACCESS_LOCAL_WRITE|verbs.IBV_ACCESS_REMOTE_WRITE))}

	if extended {
		var err error
		q.cqEx, err = verbs.CreateCQEx(context, &verbs.CQInitAttrEx{CQE: depth, WCFlags: verbs.IBV_WC_EX_WITH_BYTE_LEN})
		q.cq = own(tb, verbs.DestroyCQ)((*verbs.CQ)(unsafe.Pointer(q.cqEx)), err)
	} else {
		q.cq = own(tb, verbs.DestroyCQ)(verbs.CreateCQ(context, depth, 0, nil, 0))
	}

	attr := verbs.QPInitAttrEx{
		SendCQ: q.cq, RecvCQ: q.cq, QPType: verbs.IBV_QPT_RC, PD: pd, CompMask: verbs.IBV_QP_INIT_ATTR_PD,
		Cap: verbs.QPCap{MaxSendWR: 2 * depth, MaxRecvWR: depth, MaxSendSGE: 1, MaxRecvSGE: 1},
	}
	if extended {
		attr.CompMask |= verbs.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
		attr.SendOpsFlags = verbs.IBV_QP_EX_WITH_SEND
	}
	q.qp = own(tb, verbs.DestroyQP)(verbs.CreateQPEx(context, &attr))
	if extended {
		var err error
		q.qpEx, err = verbs.QPToQPEx(q.qp)
		require.NoError(tb, err)
	}
	connectToItself(tb, q.qp)
	return q
}

func connectToItself(tb testing.TB, qp *verbs.QP) {
	var portAttr verbs.PortAttr
	require.NoError(tb, verbs.QueryPort(qp.Context, uint8(*port), &portAttr))
	attr := verbs.QPAttr{
		PortNum: uint8(*port), QPAccessFlags: verbs.IBV_ACCESS_REMOTE_WRITE,
		PathMTU: portAttr.ActiveMTU, DestQPNum: qp.QPNum, MinRNRTimer: 12, Timeout: 14, RetryCnt: 7,
		AHAttr: verbs.AHAttr{
			DLID: portAttr.LID, PortNum: uint8(*port), IsGlobal: 1,
			GRH: verbs.GlobalRoute{SGIDIndex: uint8(*gidIndex), HopLimit: 1},
		},
	}
	require.NoError(tb, verbs.QueryGID(qp.Context, uint8(*port), int32(*gidIndex), &attr.AHAttr.GRH.DGID))

	move := func(state verbs.QPState, mask verbs.QPAttrMask) {
		attr.QPState = state
		require.NoError(tb, verbs.ModifyQP(qp, &attr, verbs.IBV_QP_STATE|mask), "to %v; check -port and -gid", state)
	}
	move(verbs.IBV_QPS_INIT, verbs.IBV_QP_PKEY_INDEX|verbs.IBV_QP_PORT|verbs.IBV_QP_ACCESS_FLAGS)
	move(verbs.IBV_QPS_RTR, verbs.IBV_QP_AV|verbs.IBV_QP_PATH_MTU|verbs.IBV_QP_DEST_QPN|verbs.IBV_QP_RQ_PSN|
		verbs.IBV_QP_MAX_DEST_RD_ATOMIC|verbs.IBV_QP_MIN_RNR_TIMER)
	move(verbs.IBV_QPS_RTS, verbs.IBV_QP_SQ_PSN|verbs.IBV_QP_TIMEOUT|verbs.IBV_QP_RETRY_CNT|verbs.IBV_QP_RNR_RETRY|
		verbs.IBV_QP_MAX_QP_RD_ATOMIC)
}
