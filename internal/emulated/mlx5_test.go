//go:build linux && !nordma

package emulated_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rawtest"
)

type (
	statuses = []verbs.WCStatus
	events   = []verbs.EventType
)

var success = statuses{verbs.IBV_WC_SUCCESS}

func TestMLX5(t *testing.T) {
	emulated.Run(t, emulated.MLX5.Configs(), func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"data": testData, "keys": testKeys, "scatter to CQE": testScatterToCQE, "long message": testLongMessage,
			"retries": testRetries, "thread": testThread, "arming": testArming, "overrun": testOverrun, "resize": testResize,
			"SRQ": testSRQ, "datagram": testDatagram, "faults": testFaults, "reports": testReports,
		} {
			t.Run(name, test)
			assert.Zero(t, emulated.Objects(), name)
		}
	})
}

func testData(t *testing.T) {
	a, b := pair(t)
	copy(a.memory, "0123456789")
	b.recv(b.buffer(0, 50), b.buffer(100, 200))
	a.send(a.buffer(0, 50), a.buffer(2, 10))
	require.Equal(t, success, a.statuses())
	assert.Equal(t, "23456789", string(b.memory[100:108]))
	assert.EqualValues(t, 58, b.poll()[0].ByteLen)

	write := request(verbs.IBV_WR_RDMA_WRITE, verbs.NewSGE(a.memory[:8], 0))
	write.SendFlags |= verbs.IBV_SEND_INLINE
	write.WR.SetRDMA(b.remote(1000))
	a.post(write)
	add, read := request(verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, a.buffer(200, 208)), request(verbs.IBV_WR_RDMA_READ, a.buffer(208, 216))
	add.WR.SetAtomic(verbs.SendWRAtomic{RemoteAddr: b.remote(1000).RemoteAddr, RKey: b.mr.RKey, CompareAdd: 5})
	read.WR.SetRDMA(b.remote(1000))
	a.post(add)
	a.post(read)
	require.Equal(t, slices.Repeat(success, 3), a.statuses())
	assert.Equal(t, "01234567", string(a.memory[200:208]))
	assert.Equal(t, binary.NativeEndian.Uint64(a.memory)+5, binary.NativeEndian.Uint64(a.memory[208:]))
}

func testKeys(t *testing.T) {
	const local, remote = verbs.IBV_WC_LOC_PROT_ERR, verbs.IBV_WC_REM_ACCESS_ERR
	for name, c := range map[string]struct {
		spoil func(a, b *end, sge *verbs.SGE, target *verbs.SendWRRDMA)
		want  verbs.WCStatus
	}{
		"local key":     {func(_, _ *end, sge *verbs.SGE, _ *verbs.SendWRRDMA) { sge.LKey ^= 1 }, local},
		"local bounds":  {func(_, _ *end, sge *verbs.SGE, _ *verbs.SendWRRDMA) { sge.Addr-- }, local},
		"local access":  {func(a, _ *end, sge *verbs.SGE, _ *verbs.SendWRRDMA) { sge.LKey = a.register(a.pd, 0).LKey }, local},
		"remote key":    {func(_, _ *end, _ *verbs.SGE, to *verbs.SendWRRDMA) { to.RKey ^= 1 }, remote},
		"remote bounds": {func(_, _ *end, _ *verbs.SGE, to *verbs.SendWRRDMA) { to.RemoteAddr += 4096 - 7 }, remote},
		"remote access": {func(_, b *end, _ *verbs.SGE, to *verbs.SendWRRDMA) { to.RKey = b.register(b.pd, 0).RKey }, remote},
		"remote domain": {func(a, _ *end, _ *verbs.SGE, to *verbs.SendWRRDMA) { *to = a.remote(0) }, remote},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t)
			sge, target := a.buffer(0, 8), b.remote(0)
			c.spoil(a, b, &sge, &target)
			read := request(verbs.IBV_WR_RDMA_READ, sge)
			read.WR.SetRDMA(target)
			a.post(read)
			a.send()
			a.recv()
			assert.Equal(t, statuses{c.want, verbs.IBV_WC_WR_FLUSH_ERR, verbs.IBV_WC_WR_FLUSH_ERR}, a.statuses())
			assert.Equal(t, c.want == remote, slices.Equal(b.asyncEvents(), events{verbs.IBV_EVENT_QP_ACCESS_ERR}))
		})
	}
}

func testScatterToCQE(t *testing.T) {
	a, b := pair(t)
	copy(a.memory, "small")
	b.recv(b.buffer(0, 32))
	a.send(a.buffer(0, 32))
	require.Equal(t, success, a.statuses())
	assert.Zero(t, b.memory[0], "the data waits in the completion")
	require.Equal(t, success, b.statuses())
	assert.Equal(t, "small", string(b.memory[:5]))
}

func testLongMessage(t *testing.T) {
	a, b := pair(t)
	b.recv(b.buffer(0, 99))
	a.send(a.buffer(0, 100))
	assert.Equal(t, statuses{verbs.IBV_WC_REM_INV_REQ_ERR}, a.statuses())
	assert.Equal(t, statuses{verbs.IBV_WC_LOC_LEN_ERR}, b.statuses())
}

func testRetries(t *testing.T) {
	steps := func(e *end) (n int, got statuses) {
		for e.send(); got == nil && n < 20; n++ {
			got = e.statuses()
		}
		return n, got
	}
	a, _ := pair(t, func(attr *verbs.QPAttr) { attr.RNRRetry = 2 })
	n, got := steps(a)
	assert.Equal(t, statuses{verbs.IBV_WC_RNR_RETRY_EXC_ERR}, got)
	assert.Equal(t, 3, n)

	a, b := pair(t, func(attr *verbs.QPAttr) { attr.RetryCnt = 3 })
	emulated.FailQP(t, b.qp.QPNum)
	n, got = steps(a)
	assert.Equal(t, statuses{verbs.IBV_WC_RETRY_EXC_ERR}, got)
	assert.Equal(t, 5, n, "the first try, and a timeout for it and for each retry")

	a, b = pair(t)
	_, got = steps(a)
	assert.Empty(t, got, "7 retries are endless")
	b.recv()
	assert.Equal(t, success, a.statuses())
}

func testThread(t *testing.T) {
	a, b := newEnd(t, verbs.IBV_QPT_RC, 7), newEnd(t, verbs.IBV_QPT_RC, 7)
	join(a, b, func(attr *verbs.QPAttr) { attr.RNRRetry = 3 })
	b.recv()
	a.send()
	a.send()
	var got statuses
	require.Eventually(t, func() bool {
		for _, wc := range a.poll() {
			got = append(got, wc.Status)
		}
		return len(got) == 2
	}, time.Minute, time.Millisecond)
	assert.Equal(t, statuses{verbs.IBV_WC_SUCCESS, verbs.IBV_WC_RNR_RETRY_EXC_ERR}, got)
}

func testArming(t *testing.T) {
	a, b := pair(t)
	deliver := func(flags verbs.SendFlags) {
		b.recv()
		a.post(&verbs.SendWR{Opcode: verbs.IBV_WR_SEND, SendFlags: flags})
		emulated.Step()
	}
	arm := func(solicitedOnly bool) { require.NoError(t, verbs.ReqNotifyCQ(b.cq, solicitedOnly)) }
	deliver(0)
	assert.Zero(t, b.cqEvents(), "not armed")
	arm(false)
	assert.EqualValues(t, 1, b.cqEvents(), "armed with an entry waiting")
	b.poll()

	arm(true)
	deliver(0)
	assert.Zero(t, b.cqEvents(), "not solicited")
	deliver(verbs.IBV_SEND_SOLICITED)
	arm(false)
	deliver(0)
	assert.EqualValues(t, 1, b.cqEvents(), "armed again before the event was read")

	b.poll()
	arm(true)
	b.recv()
	emulated.FailQP(t, b.qp.QPNum)
	assert.EqualValues(t, 1, b.cqEvents(), "a failure is solicited")

	// The kernel takes this event back when the CQ goes, or destroying it would wait for ever.
	arm(false)
	emulated.Step()
}

func testOverrun(t *testing.T) {
	emulated.ByHand(t)
	a, b := newEnd(t, verbs.IBV_QPT_RC, 63), newEnd(t, verbs.IBV_QPT_RC, 3)
	join(a, b)
	for range 5 {
		b.recv()
		a.send()
	}
	assert.Len(t, b.statuses(), 4)
	assert.Equal(t, events{verbs.IBV_EVENT_CQ_ERR, verbs.IBV_EVENT_QP_FATAL}, b.asyncEvents())
}

func testResize(t *testing.T) {
	a, b := pair(t)
	for size := range 6 {
		b.recv(b.buffer(0, 100))
		a.send(a.buffer(0, 40+size))
		require.Equal(t, success, a.statuses())
		require.NoError(t, verbs.ResizeCQ(b.cq, 15<<size))
	}
	assert.Error(t, verbs.ResizeCQ(b.cq, 3))
	wcs := b.poll()
	require.Len(t, wcs, 6)
	for size, wc := range wcs {
		assert.EqualValues(t, 40+size, wc.ByteLen)
	}
}

func testSRQ(t *testing.T) {
	emulated.ByHand(t)
	a, b := newEnd(t, verbs.IBV_QPT_RC, 63), newEnd(t, verbs.IBV_QPT_RC, 63)
	srq := rawtest.Own(t, verbs.DestroySRQ)(verbs.CreateSRQ(b.pd, &verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: 3, MaxSGE: 1}}))
	b.qp = b.newQP(verbs.IBV_QPT_RC, srq)
	join(a, b)
	require.NoError(t, verbs.ModifySRQ(srq, &verbs.SRQAttr{SRQLimit: 1}, verbs.IBV_SRQ_LIMIT))
	for id := range uint64(10) {
		_, err := verbs.PostSRQRecv(srq, &verbs.RecvWR{WRID: id})
		require.NoError(t, err)
		a.send()
		require.Equal(t, success, a.statuses())
		require.Equal(t, id, b.poll()[0].WRID)
	}
	emulated.FailQP(t, b.qp.QPNum)
	emulated.Step()
	assert.Equal(t, events{verbs.IBV_EVENT_SRQ_LIMIT_REACHED, verbs.IBV_EVENT_QP_FATAL, verbs.IBV_EVENT_QP_LAST_WQE_REACHED}, b.asyncEvents())
}

func testDatagram(t *testing.T) {
	emulated.ByHand(t)
	a, b := newEnd(t, verbs.IBV_QPT_UD, 7), newEnd(t, verbs.IBV_QPT_UD, 7)
	join(a, b)
	address := rawtest.Loopback(t, a.context, 1)
	ah := rawtest.Own(t, verbs.DestroyAH)(verbs.CreateAH(a.pd, &address))
	b.recv(b.buffer(0, 100))
	for i, qkey := range []uint32{rawtest.QKey + 1, rawtest.QKey} {
		a.memory[i] = byte(i + 1)
		wr := request(verbs.IBV_WR_SEND, a.buffer(i, i+1))
		wr.WR.SetUD(verbs.SendWRUD{AH: ah, RemoteQPN: b.qp.QPNum, RemoteQKey: qkey})
		a.post(wr)
		require.Equal(t, success, a.statuses())
	}
	wc := b.poll()[0]
	assert.Equal(t, a.qp.QPNum, wc.SrcQP)
	assert.Equal(t, []byte{192, 0, 2, 1, 2}, b.memory[36:wc.ByteLen], "the end of the header, and the datagram with the right key")
}

func testFaults(t *testing.T) {
	a, b := pair(t)
	up := emulated.LinkDown(t)
	b.recv()
	a.send()
	assert.Empty(t, a.statuses())
	up()
	assert.Equal(t, success, a.statuses())
	emulated.FailDevice(t)
	assert.Equal(t, events{verbs.IBV_EVENT_PORT_ERR, verbs.IBV_EVENT_PORT_ACTIVE, verbs.IBV_EVENT_DEVICE_FATAL}, b.asyncEvents())
	_, err := verbs.AllocPD(a.context)
	assert.ErrorIs(t, err, unix.EIO)
}

func testReports(t *testing.T) {
	a, _ := pair(t)
	_, err := mlx5dv.CreateQP(a.context,
		&verbs.QPInitAttrEx{CompMask: verbs.IBV_QP_INIT_ATTR_PD, PD: a.pd, SendCQ: a.cq, RecvCQ: a.cq, QPType: verbs.IBV_QPT_RAW_PACKET},
		&mlx5dv.QPInitAttr{CompMask: mlx5dv.MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS, CreateFlags: mlx5dv.MLX5DV_QP_CREATE_TUNNEL_OFFLOADS})
	assert.Error(t, err)
	assert.Contains(t, emulated.TakeReport(t), "a QP of type 8")

	var rings mlx5dv.QP
	require.NoError(t, mlx5dv.InitObj(&mlx5dv.Obj{QP: mlx5dv.ObjQP{In: a.qp, Out: &rings}}, mlx5dv.MLX5DV_OBJ_QP))
	a.send()
	(*mlx5dv.WQECtrlSeg)(rings.SQ.Buf).QPNDS = 0
	assert.Empty(t, a.statuses())
	assert.Contains(t, emulated.TakeReport(t), "entry 0 of a send queue")
	assert.Equal(t, events{verbs.IBV_EVENT_QP_FATAL}, a.asyncEvents())
}
