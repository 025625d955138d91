//go:build linux && !nordma

package mlx5

import (
	"errors"
	"os"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rawtest"
	"github.com/genverbs/verbs/internal/rig"
)

var smallQP = verbs.QPCap{MaxSendWR: 8, MaxRecvWR: 8, MaxSendSGE: 1, MaxRecvSGE: 1}

// adopt makes a QP through package verbs. The test fails unless it is still there to destroy.
func adopt(r *rig.Rig, attr verbs.QPInitAttrEx, config ibverbs.QPConfig) *ibverbs.QP {
	r.T.Helper()
	raw := rawtest.Own(r.T, verbs.DestroyQP)(verbs.CreateQPEx(r.Device.Raw(), &attr))
	return rawtest.Own(r.T, (*ibverbs.QP).Close)(r.PD.AdoptQP(raw, config))
}

func inDomain(r *rig.Rig, pd *verbs.PD, kind verbs.QPType) verbs.QPInitAttrEx {
	cq := r.CQ(ibverbs.CQConfig{}).Raw()
	return verbs.QPInitAttrEx{QPType: kind, PD: pd, CompMask: verbs.IBV_QP_INIT_ATTR_PD, SendCQ: cq, RecvCQ: cq, Cap: smallQP}
}

func next(r *rig.Rig, ring *ibverbs.RecvRing) (string, *ibverbs.QP) {
	r.T.Helper()
	m, err := ring.Next(r.Context())
	require.NoError(r.T, err)
	defer func() { require.NoError(r.T, m.Release()) }()
	return string(m.Payload()), m.QP()
}

func TestWhatIsMadeInAParentDomainIsAdoptedByItsPD(t *testing.T) {
	r := rig.Open(t, emulated.Device(t))
	thread := rawtest.Own(t, verbs.DeallocTD)(verbs.AllocTD(r.Device.Raw(), &verbs.TDInitAttr{}))
	parent := rawtest.Own(t, verbs.DeallocPD)(verbs.AllocParentDomain(r.Device.Raw(), &verbs.ParentDomainInitAttr{PD: r.PD.Raw(), TD: thread}))
	init := verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: 4, MaxSGE: 1}}
	rawSRQ := rawtest.Own(t, verbs.DestroySRQ)(verbs.CreateSRQ(parent, &init))
	srq := rawtest.Own(t, (*ibverbs.SRQ).Close)(r.PD.AdoptSRQ(rawSRQ, init.Attr))
	attr := inDomain(r, parent, verbs.IBV_QPT_RC)
	attr.SRQ = rawSRQ
	qp := adopt(r, attr, ibverbs.QPConfig{})
	assert.ErrorContains(t, failure(r.Beside(t).PD.AdoptQP(qp.Raw(), ibverbs.QPConfig{})), "this PD")

	ring, err := srq.CreateRecvRing(qp.RecvCQ(), 2, 16)
	require.NoError(t, err)
	require.NoError(t, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
	require.NoError(t, qp.Transfer(r.Context(), ibverbs.Send{Buffer: r.Text("same domain")}))
	text, _ := next(r, ring)
	assert.Equal(t, "same domain", text)
}

// xrc is a connected pair of XRC QPs, and two SRQs behind the second.
type xrc struct {
	*rig.Rig
	from, to *ibverbs.QP
	numbers  [2]uint32
	rings    [2]*ibverbs.RecvRing
}

func newXRC(t *testing.T) xrc {
	x := xrc{Rig: rig.Open(t, emulated.Device(t))}
	domain := rawtest.Own(t, verbs.CloseXRCD)(verbs.OpenXRCD(x.Device.Raw(), &verbs.XRCDInitAttr{
		CompMask: verbs.IBV_XRCD_INIT_ATTR_FD | verbs.IBV_XRCD_INIT_ATTR_OFLAGS, FD: -1, OFlags: int32(os.O_CREATE),
	}))
	cq := x.CQ(ibverbs.CQConfig{})
	for i := range x.rings {
		attr := verbs.SRQInitAttrEx{
			CompMask: verbs.IBV_SRQ_INIT_ATTR_TYPE | verbs.IBV_SRQ_INIT_ATTR_PD | verbs.IBV_SRQ_INIT_ATTR_XRCD | verbs.IBV_SRQ_INIT_ATTR_CQ,
			SRQType:  verbs.IBV_SRQT_XRC, PD: x.PD.Raw(), XRCD: domain, CQ: cq.Raw(), Attr: verbs.SRQAttr{MaxWR: 64, MaxSGE: 1},
		}
		raw := rawtest.Own(t, verbs.DestroySRQ)(verbs.CreateSRQEx(x.Device.Raw(), &attr))
		srq := rawtest.Own(t, (*ibverbs.SRQ).Close)(x.PD.AdoptSRQ(raw, attr.Attr))
		var err error
		x.numbers[i], err = verbs.GetSRQNum(raw)
		require.NoError(t, err)
		x.rings[i], err = srq.CreateRecvRing(cq, 32, 16)
		require.NoError(t, err)
	}
	attr := inDomain(x.Rig, x.PD.Raw(), verbs.IBV_QPT_XRC_SEND)
	attr.RecvCQ = nil
	x.from = adopt(x.Rig, attr, ibverbs.QPConfig{})
	x.to = adopt(x.Rig, verbs.QPInitAttrEx{QPType: verbs.IBV_QPT_XRC_RECV, CompMask: verbs.IBV_QP_INIT_ATTR_XRCD, XRCD: domain}, ibverbs.QPConfig{RecvCQ: cq})
	x.Connect(x.from, x.to, ibverbs.ConnectConfig{})
	return x
}

func TestXRCReachesTheSRQThatEachRequestNames(t *testing.T) {
	x := newXRC(t)
	var text string
	var through *ibverbs.QP
	waiter := rig.Go(t, func() error {
		m, err := x.rings[1].Next(x.Context())
		text, through = string(m.Data), m.QP()
		return err
	})
	waiter.Parked()
	x.Do(x.from, ibverbs.Send{Buffer: x.Text("first"), SRQN: x.numbers[0]})
	x.Do(x.from, ibverbs.Send{Buffer: x.Text("second"), SRQN: x.numbers[1]})
	require.NoError(t, waiter.Wait())
	assert.Equal(t, "second", text)
	assert.Same(t, x.to, through)
	text, _ = next(x.Rig, x.rings[0])
	assert.Equal(t, "first", text)

	source, target := x.Text(strings.Repeat("more than the depth ", 5)), x.Alloc(100, ibverbs.RemoteWrite)
	var writes []ibverbs.Send
	for i := range target.Len() {
		writes = append(writes, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: source.Slice(i, i+1), Remote: target.Remote().Slice(i, i+1), SRQN: x.numbers[i%2]})
	}
	batch, err := x.from.StartBatch(x.Context(), writes[:89]...)
	require.NoError(t, err)
	require.NoError(t, failure(batch.Wait(x.Context())))
	window, err := x.from.CreateSendWindow(ibverbs.SendWindowConfig{})
	require.NoError(t, err)
	require.NoError(t, failure(window.Post(x.Context(), writes[89:]...)))
	require.NoError(t, window.Sync(x.Context()))
	assert.Equal(t, source.Bytes(), target.Bytes())
}

func TestXRCFailsAndStartsAgain(t *testing.T) {
	x := newXRC(t)
	err := x.from.Transfer(x.Context(), ibverbs.Send{SRQN: 1})
	failed, ok := errors.AsType[*ibverbs.CompletionError](err)
	require.True(t, ok, "%v", err)
	assert.Equal(t, verbs.IBV_WC_REM_INV_REQ_ERR, failed.Status)
	x.Await(x.from.Done())
	x.Await(x.to.Done())
	assert.ErrorContains(t, x.to.Err(), "IBV_EVENT_QP_REQ_ERR")
	x.Send(x.from, rig.Sends(1, 2)...)
	for qp, want := range map[*ibverbs.QP][]uint64{x.from: {1, 2}, x.to: {}} {
		left, err := qp.Drain(x.Context())
		require.NoError(t, err)
		assert.Equal(t, want, rig.IDs(left))
		require.NoError(t, qp.Reset())
	}
	x.Connect(x.from, x.to, ibverbs.ConnectConfig{})
	x.Do(x.from, ibverbs.Send{Buffer: x.Text("again"), SRQN: x.numbers[0]})
	text, _ := next(x.Rig, x.rings[0])
	assert.Equal(t, "again", text)
}

func TestXRCRefusesWhatItLacks(t *testing.T) {
	x := newXRC(t)
	target := x.to.Raw()
	for want, err := range map[string]error{
		"no receive queue": failure(x.from.PostRecv(ibverbs.Recv{})),
		"no send queue":    failure(x.to.PostSend(ibverbs.Send{})),
		"call AdoptQP":     failure(x.PD.CreateQP(ibverbs.QPConfig{Type: verbs.IBV_QPT_XRC_SEND, SendCQ: x.to.RecvCQ()})),
		"in RecvCQ":        errors.Join(x.to.Close(), failure(x.PD.AdoptQP(target, ibverbs.QPConfig{}))),
	} {
		assert.ErrorIs(t, err, ibverbs.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestRawPacketsGetTheWaits(t *testing.T) {
	emulated.SetPorts(t, emulated.Port{PKeys: []uint16{0xffff}}) // they need no GID
	r := rig.Open(t, emulated.Device(t))
	from := adopt(r, inDomain(r, r.PD.Raw(), verbs.IBV_QPT_RAW_PACKET), ibverbs.QPConfig{})
	listens := inDomain(r, r.PD.Raw(), verbs.IBV_QPT_RAW_PACKET)
	listens.Cap.MaxSendWR, listens.Cap.MaxSendSGE = 0, 0
	to := adopt(r, listens, ibverbs.QPConfig{})
	rawtest.Own(t, verbs.DestroyFlow)(verbs.CreateFlow(to.Raw(), &verbs.FlowAttr{
		Type: verbs.IBV_FLOW_ATTR_SNIFFER, Size: uint16(unsafe.Sizeof(verbs.FlowAttr{})), Port: 1,
	}))
	ring, err := to.CreateRecvRing(4, 128)
	require.NoError(t, err)
	window, err := from.CreateSendWindow(ibverbs.SendWindowConfig{})
	require.NoError(t, err)
	for _, letter := range "abcdefghijk" {
		frame := "destinsource\x88\xb5" + strings.Repeat(string(letter), 46)
		require.NoError(t, failure(window.Post(r.Context(), ibverbs.Send{Buffer: r.Text(frame)})))
		require.NoError(t, window.Sync(r.Context()))
		got, _ := next(r, ring)
		assert.Equal(t, frame, got)
	}
	assert.ErrorContains(t, failure(from.PostSend(ibverbs.Send{Op: ibverbs.OpWrite})), "IBV_QPT_RAW_PACKET has no")
	assert.ErrorContains(t, from.Connect(to.Endpoint(), ibverbs.ConnectConfig{}), "no connection")
	mw, err := r.PD.AllocMW(verbs.IBV_MW_TYPE_2)
	require.NoError(t, err)
	assert.ErrorContains(t, failure(from.PostBind(0, mw, r.Alloc(8, ibverbs.WindowBind).Buffer(), 0)), "bind a window")
	mr, _ := dmabuf(r, 0, 0x7f0000000000)
	assert.ErrorIs(t, failure(from.PostSend(ibverbs.Send{Buffer: mr.Slice(0, 60)})), errors.ErrUnsupported, "libmlx5 would read that address")

	r.Recv(from, rig.Recvs(1, 2)...)
	left, err := from.Drain(r.Context())
	require.NoError(t, err)
	assert.Equal(t, []uint64{1, 2}, rig.IDs(left))
	state, err := from.State()
	require.NoError(t, err)
	assert.Equal(t, verbs.IBV_QPS_ERR, state)
	assert.Equal(t, verbs.IBV_QPS_ERR, from.Raw().State, "it was flushed, and not reset")
	require.NoError(t, failure(to.Drain(r.Context())))
	assert.ErrorIs(t, failure(ring.Next(r.Context())), ibverbs.ErrFlushed)
}

// dmabuf registers 4096 bytes of a file, which the emulation takes for a dmabuf.
func dmabuf(r *rig.Rig, offset, addr uint64) (*ibverbs.MR, *os.File) {
	r.T.Helper()
	file := rawtest.Own(r.T, (*os.File).Close)(os.CreateTemp(r.T.TempDir(), ""))
	require.NoError(r.T, file.Truncate(int64(offset)+4096))
	mr, err := r.PD.RegisterDMABufAt(int(file.Fd()), offset, 4096, addr, rig.Everything)
	require.NoError(r.T, err)
	return mr, file
}

func TestADMABufHasTheAddressThatPeersUse(t *testing.T) {
	r := rig.Open(t, emulated.Device(t))
	const offset, addr = 1<<16 + 8, 0x7f0000000008
	mr, file := dmabuf(r, offset, addr)
	sender, receiver := r.RC()
	r.Do(sender, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("by "), Remote: ibverbs.Remote{Addr: addr + 10, Key: mr.Remote().Key, Len: 3}})
	r.Recv(receiver, ibverbs.Recv{Buffer: mr.Slice(13, 20)})
	r.Do(sender, ibverbs.Send{Buffer: r.Text("address")})
	r.Succeed(receiver.RecvCQ(), 1)
	got := make([]byte, 10)
	require.NoError(t, failure(file.ReadAt(got, offset+10)))
	assert.Equal(t, "by address", string(got))

	assert.ErrorContains(t, failure(r.PD.RegisterDMABufAt(int(file.Fd()), 0, 4096, addr, 0)), "differ within a page")
	assert.ErrorContains(t, failure(r.PD.RegisterDMABufAt(int(file.Fd()), 8, 4096, 1<<64-4088, 0)), "end of memory")
}

func TestAnImplicitRegionMakesBuffersOfAnyAddress(t *testing.T) {
	r := rig.Open(t, emulated.Device(t))
	const access = ibverbs.LocalWrite | ibverbs.OnDemand
	raw, err := verbs.RegMRImplicit(r.PD.Raw(), verbs.AccessFlags(access))
	require.NoError(t, err)
	all, err := r.PD.AdoptMR(raw, 0, access) // the device's Close must deregister it
	require.NoError(t, err)
	memory := r.Beside(t).Alloc(8, 0).Bytes()
	at := int(uintptr(unsafe.Pointer(&memory[0])))
	buffer := all.Slice(at, at+len(memory))
	qp, _ := r.RC()
	require.NoError(t, qp.Transfer(r.Context(), ibverbs.Send{Op: ibverbs.OpRead, Buffer: buffer, Remote: r.Text("anywhere").Remote()}))
	assert.Equal(t, "anywhere", string(memory))

	uc, _ := r.Pair(ibverbs.QPConfig{Type: verbs.IBV_QPT_UC}, ibverbs.QPConfig{Type: verbs.IBV_QPT_UC})
	assert.ErrorContains(t, failure(uc.PostSend(ibverbs.Send{Buffer: buffer})), "OnDemand")
}
