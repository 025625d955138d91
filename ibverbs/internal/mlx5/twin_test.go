//go:build linux && !nordma && (amd64 || arm64)

package mlx5

import (
	"bytes"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rawtest"
)

func TestMain(m *testing.M) { emulated.Main(m, emulated.MLX5.Configs()...) }

// A twin is a QP of libmlx5's, connected to itself, beside native queues that
// write to copies of its rings and doorbells. The adapter sees the library's
// only. Both read the one ring of completions.
type twin struct {
	t       *testing.T
	qp      *verbs.QP
	cq      *verbs.CQ
	attr    verbs.QPInitAttrEx
	memory  []byte
	mr      *verbs.MR
	ah      *verbs.AH
	windows [2]*verbs.MW

	native   queuePair
	nativeCQ *completionQueue
	cqRing   mlx5dv.CQ
	areas    []area
	// direct counts what went through PostOne, by kind.
	direct map[string]int
	turns  int
}

// area is some of the library's memory, and the native queues' copy of it.
type area struct {
	name         string
	theirs, ours []byte
}

// shape is what varies between twins.
type shape struct {
	kind                verbs.QPType
	depth, sges, inline uint32
	signalAll           int32
	// firstRegister gives the QP the doorbell register that has no BlueFlame.
	firstRegister bool
}

func newTwin(t *testing.T, s shape) *twin {
	emulated.ByHand(t)
	context := rawtest.Open(t, emulated.Device(t))
	w := &twin{direct: map[string]int{}, t: t}
	pd := rawtest.Own(t, verbs.DeallocPD)(verbs.AllocPD(context))
	w.memory = rawtest.Own(t, syscall.Munmap)(syscall.Mmap(-1, 0, 1<<14, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON))
	w.mr = rawtest.Own(t, verbs.DeregMR)(verbs.RegMR(pd, w.memory, rawtest.Everything))
	w.cq = rawtest.Own(t, verbs.DestroyCQ)(verbs.CreateCQ(context, 255, 0, nil, 0))
	address := rawtest.Loopback(t, context, 1)
	w.ah = rawtest.Own(t, verbs.DestroyAH)(verbs.CreateAH(pd, &address))
	for i, kind := range []verbs.MWType{verbs.IBV_MW_TYPE_1, verbs.IBV_MW_TYPE_2} {
		w.windows[i] = rawtest.Own(t, verbs.DeallocMW)(verbs.AllocMW(pd, kind))
	}

	w.attr = verbs.QPInitAttrEx{
		SendCQ: w.cq, RecvCQ: w.cq, QPType: s.kind, SQSigAll: s.signalAll, PD: pd, CompMask: verbs.IBV_QP_INIT_ATTR_PD,
		Cap: verbs.QPCap{MaxSendWR: s.depth, MaxRecvWR: s.depth, MaxSendSGE: s.sges, MaxRecvSGE: s.sges, MaxInlineData: s.inline},
	}
	var rings mlx5dv.QP
	for done := false; !done; done = s.firstRegister == (rings.BF.Size == 0) {
		w.qp = rawtest.Own(t, verbs.DestroyQP)(mlx5dv.CreateQP(context, &w.attr, &mlx5dv.QPInitAttr{
			CompMask: mlx5dv.MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS, CreateFlags: mlx5dv.MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
		}))
		require.NoError(t, mlx5dv.InitObj(&mlx5dv.Obj{
			QP: mlx5dv.ObjQP{In: w.qp, Out: &rings}, CQ: mlx5dv.ObjCQ{In: w.cq, Out: &w.cqRing},
		}, mlx5dv.MLX5DV_OBJ_QP|mlx5dv.MLX5DV_OBJ_CQ))
	}
	w.copyRings(rings, w.cqRing)
	return w
}

func (w *twin) copyRings(rings mlx5dv.QP, cq mlx5dv.CQ) {
	rings.SQ.Buf = w.copyOf("the send ring", rings.SQ.Buf, rings.SQ.WQECnt*rings.SQ.Stride)
	rings.RQ.Buf = w.copyOf("the receive ring", rings.RQ.Buf, rings.RQ.WQECnt*rings.RQ.Stride)
	rings.DBRec = (*ffi.BE32)(w.copyOf("the QP's doorbell record", unsafe.Pointer(rings.DBRec), 8))
	rings.BF.Reg = w.copyOf("the QP's doorbell register", rings.BF.Reg, 512)
	cq.DBRec = (*ffi.BE32)(w.copyOf("the CQ's doorbell record", unsafe.Pointer(cq.DBRec), 8))
	cq.CQUAR = w.copyOf("the CQ's doorbell register", cq.CQUAR, 64)

	w.native = queuePair{number: w.qp.QPNum, send: newSendQueue(&rings, w.qp.QPNum, &w.attr), recv: newRecvQueue(&rings)}
	w.native.send.hasAtomics, w.native.send.addresses = true, new(addressLayout)
	require.NoError(w.t, w.native.send.addresses.learn(w.ah))
	w.nativeCQ = newCompletionQueue(&cq, new(qpTable))
	w.nativeCQ.qps.add(&w.native)
}

func (w *twin) copyOf(name string, start unsafe.Pointer, size uint32) unsafe.Pointer {
	theirs := unsafe.Slice((*byte)(start), size)
	w.areas = append(w.areas, area{name, theirs, slices.Clone(theirs)})
	return unsafe.Pointer(&w.areas[len(w.areas)-1].ours[0])
}

func (w *twin) compare() {
	for _, a := range w.areas {
		if !bytes.Equal(a.theirs, a.ours) {
			require.Equal(w.t, a.theirs, a.ours, "%s differs from libmlx5's", a.name)
		}
	}
}

// step runs the adapter, and copies what it did to the CQ's record.
func (w *twin) step() {
	emulated.Step()
	*w.nativeCQ.armRecord = *word(w.cqRing.DBRec, 1)
}

// agree checks that both sides stopped at one request, for one reason.
func agree[WR any](w *twin, theirs *WR, theirErr error, ours *WR, ourErr error) {
	if theirs != ours || theirErr != nil || ourErr != nil {
		require.True(w.t, theirs == ours, "the refused request differs from libmlx5's: %v, %v", theirErr, ourErr)
		require.Equal(w.t, theirErr, ourErr, "the error differs from libmlx5's")
	}
	w.compare()
}

func (w *twin) postSend(chain *verbs.SendWR) (bad *verbs.SendWR) {
	bad, err := verbs.PostSend(w.qp, chain)
	var ours *verbs.SendWR
	var ourErr error
	if !w.postOne(chain) {
		ours, ourErr = w.native.send.PostSend(chain)
	}
	agree(w, bad, err, ours, ourErr)
	return bad
}

// postOne takes half of the requests that package ibverbs would give to PostOne.
func (w *twin) postOne(wr *verbs.SendWR) bool {
	if w.turns++; w.turns%2 == 0 || wr.Next != nil || wr.NumSGE > 1 || operations[wr.Opcode].layout > remote || wr.Opcode == verbs.IBV_WR_SEND_WITH_INV {
		return false
	}
	var sge *verbs.SGE
	var inline []byte
	data := "empty"
	if wr.NumSGE == 1 && wr.SGList.Length > 0 {
		if sge, data = wr.SGList, "buffer"; wr.SendFlags&verbs.IBV_SEND_INLINE != 0 {
			sge, inline, data = nil, w.memory[sge.Addr-uint64(uintptr(w.mr.Addr)):][:sge.Length], "inline"
		}
	}
	target := wr.WR.RDMA()
	posted := w.native.send.PostOne(wr.WRID, wr.Opcode, wr.SendFlags&^verbs.IBV_SEND_INLINE, wr.ImmData().Host(), target.RemoteAddr, target.RKey, sge, &inline)
	if posted {
		w.direct[wr.Opcode.String()+" "+data]++
	}
	return posted
}

func (w *twin) postRecv(chain *verbs.RecvWR) (bad *verbs.RecvWR) {
	bad, err := verbs.PostRecv(w.qp, chain)
	var ours *verbs.RecvWR
	var ourErr error
	if w.turns++; w.turns%2 == 0 && chain.Next == nil && chain.NumSGE == 1 && chain.SGList.Length > 0 && w.native.recv.PostOne(chain.WRID, chain.SGList) {
		w.direct["receive"]++
	} else {
		ours, ourErr = w.native.recv.PostRecv(chain)
	}
	agree(w, bad, err, ours, ourErr)
	return bad
}

func (w *twin) poll(most int) []verbs.WC {
	theirs, ours := make([]verbs.WC, most), make([]verbs.WC, most)
	// The library leaves alone what a completion does not define, whereas we clear it.
	for i := range ours {
		ours[i] = verbs.WC{WRID: 1, Status: 1, Opcode: 1, VendorErr: 1, ByteLen: 1, SrcQP: 1, WCFlags: 1, SLID: 1}
	}
	n, err := verbs.PollCQ(w.cq, theirs)
	require.NoError(w.t, err)
	m, err := w.nativeCQ.Poll(ours)
	require.NoError(w.t, err, "the poll differs from libmlx5's")
	if !slices.Equal(theirs[:n], ours[:m]) {
		require.Equal(w.t, theirs[:n], ours[:m], "a completion differs from libmlx5's")
	}
	w.compare()
	return theirs[:n]
}

func (w *twin) arm(solicitedOnly bool) {
	require.NoError(w.t, verbs.ReqNotifyCQ(w.cq, solicitedOnly))
	require.NoError(w.t, w.nativeCQ.Arm(solicitedOnly))
	w.compare()
}

// reconnect empties the CQ, which the library no longer cleans, and resets the QP.
func (w *twin) reconnect() {
	for w.step(); len(w.poll(64)) > 0; {
	}
	require.NoError(w.t, verbs.ModifyQP(w.qp, &verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE))
	w.native.reset()
	*w.native.send.doorbell.record, *w.native.recv.record = 0, 0
	rawtest.Connect(w.t, w.qp, w.qp.QPNum)
}
