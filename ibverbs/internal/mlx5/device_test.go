//go:build linux && !nordma && (amd64 || arm64)

package mlx5

import (
	"errors"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/libverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rawtest"
)

// host is an open driver, which is native or the library's. Its adapter is stepped by hand.
type host struct {
	t *testing.T
	driver.Device
	library driver.Device
	pd      *verbs.PD
}

func newHost(t *testing.T, native bool) *host {
	emulated.ByHand(t)
	library, err := libverbs.Wrap(rawtest.Open(t, emulated.Device(t)))
	require.NoError(t, err)
	objects := emulated.Objects()
	t.Cleanup(func() { assert.Equal(t, objects, emulated.Objects(), "objects were left behind") })
	h := &host{t: t, Device: library, library: library}
	if native {
		h.Device, err = Wrap(library)
		require.NoError(t, err)
	}
	h.pd = rawtest.Own(t, h.DeallocPD)(h.AllocPD())
	return h
}

func (h *host) cq(config driver.CQConfig) driver.CQ {
	return rawtest.Own(h.t, h.DestroyCQ)(h.CreateCQ(config))
}

func (h *host) srq(depth uint32) driver.SRQ {
	return rawtest.Own(h.t, h.DestroySRQ)(h.CreateSRQ(h.pd, &verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: depth, MaxSGE: 1}}))
}

func (h *host) qpAttr(sendCQ, recvCQ driver.CQ, srq driver.SRQ) *verbs.QPInitAttrEx {
	return &verbs.QPInitAttrEx{
		SendCQ: sendCQ.Raw, RecvCQ: recvCQ.Raw, SRQ: srq.Raw, QPType: verbs.IBV_QPT_RC, PD: h.pd, CompMask: verbs.IBV_QP_INIT_ATTR_PD,
		Cap: verbs.QPCap{MaxSendWR: 16, MaxRecvWR: 16, MaxSendSGE: 1, MaxRecvSGE: 1},
	}
}

// loop returns a QP that is connected to itself.
func (h *host) loop(sendCQ, recvCQ driver.CQ, srq driver.SRQ) driver.QP {
	qp, err := h.CreateQP(h.qpAttr(sendCQ, recvCQ, srq))
	require.NoError(h.t, err)
	rawtest.Connect(h.t, qp.Raw, qp.Raw.QPNum)
	return qp
}

func (h *host) keep(qp driver.QP) driver.QP { return rawtest.Own(h.t, h.DestroyQP)(qp, nil) }

func (h *host) send(qp driver.QP, id uint64, flags verbs.SendFlags) {
	wr := &verbs.SendWR{WRID: id, Opcode: verbs.IBV_WR_SEND, SendFlags: verbs.IBV_SEND_SIGNALED | flags}
	var err error
	if qp.Sends != nil {
		_, err = qp.Sends.PostSend(wr)
	} else {
		_, err = verbs.PostSend(qp.Raw, wr)
	}
	require.NoError(h.t, err)
}

func (h *host) recv(qp driver.QP, srq driver.SRQ, id uint64) (err error) {
	switch wr := (&verbs.RecvWR{WRID: id}); {
	case srq.Recvs != nil:
		_, err = srq.Recvs.PostRecv(wr)
	case srq.Raw != nil:
		_, err = verbs.PostSRQRecv(srq.Raw, wr)
	case qp.Recvs != nil:
		_, err = qp.Recvs.PostRecv(wr)
	default:
		_, err = verbs.PostRecv(qp.Raw, wr)
	}
	return err
}

// exchange completes a receive with id, and a send with the next.
func (h *host) exchange(qp driver.QP, srq driver.SRQ, id uint64, flags verbs.SendFlags) {
	require.NoError(h.t, h.recv(qp, srq, id))
	h.send(qp, id+1, flags)
	emulated.Step()
}

func (h *host) poll(cq driver.CQ, most int) (ids []uint64) {
	wcs := make([]verbs.WC, most)
	poll := func(wcs []verbs.WC) (int, error) { return verbs.PollCQ(cq.Raw, wcs) }
	if cq.Completions != nil {
		poll = cq.Completions.Poll
	}
	n, err := poll(wcs)
	require.NoError(h.t, err)
	for _, wc := range wcs[:n] {
		require.Equal(h.t, verbs.IBV_WC_SUCCESS, wc.Status)
		ids = append(ids, wc.WRID)
	}
	return ids
}

// churn resets and replaces QPs that share a CQ, two of them with an SRQ, and returns every ID that it polled.
func churn(h *host) (ids []uint64) {
	random, cq, srq := rand.New(rand.NewPCG(9, 0)), h.cq(driver.CQConfig{Size: 31}), h.srq(15)
	srqs, qps := []driver.SRQ{{}, {}, srq, srq}, make([]driver.QP, 4)
	for i := range qps {
		qps[i] = h.loop(cq, cq, srqs[i])
	}
	for id := uint64(0); id < 4000; id += 2 {
		i := random.IntN(len(qps))
		h.exchange(qps[i], srqs[i], id, 0)
		switch i = random.IntN(len(qps)); random.IntN(8) {
		case 0:
			require.NoError(h.t, h.DestroyQP(qps[i]))
			qps[i] = h.loop(cq, cq, srqs[i])
		case 1:
			require.NoError(h.t, h.ModifyQP(qps[i], &verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE))
			rawtest.Connect(h.t, qps[i].Raw, qps[i].Raw.QPNum)
		}
		if id%24 == 0 {
			ids = append(ids, h.poll(cq, 32)...)
		}
	}
	for _, qp := range qps {
		h.keep(qp)
	}
	return ids
}

func TestResetAndDestroyCleanTheCQ(t *testing.T) {
	theirs := churn(newHost(t, false))
	assert.Less(t, len(theirs), 3500, "too few completions were removed to tell")
	assert.Equal(t, theirs, churn(newHost(t, true)), "what is left differs from libmlx5's")
}

func TestSharedQueueTakesAsManyAsTheLibrary(t *testing.T) {
	fill := func(h *host) (n int, err error) {
		for srq := h.srq(20); err == nil; n++ {
			err = h.recv(driver.QP{}, srq, 0)
		}
		return n, err
	}
	theirs, theirErr := fill(newHost(t, false))
	ours, ourErr := fill(newHost(t, true))
	assert.Equal(t, theirs, ours)
	assert.Equal(t, theirErr, ourErr)
}

func TestEachArmingRaisesOneEvent(t *testing.T) {
	h := newHost(t, true)
	channel := rawtest.Own(t, h.DestroyChannel)(h.CreateChannel())
	require.NoError(t, unix.SetNonblock(int(channel.FD), true))
	cq := h.cq(driver.CQConfig{Size: 31, Channel: channel})
	qp := h.keep(h.loop(cq, cq, driver.SRQ{}))
	events := func() (n int) {
		for ; ; n++ {
			if _, err := h.GetCQEvent(channel, false); err != nil {
				require.ErrorIs(t, err, unix.EAGAIN)
				h.AckCQEvents(cq.Raw, uint32(n))
				return n
			}
		}
	}
	// The sequence number has two bits.
	for lap := range 10 {
		solicitedOnly := lap%3 == 0
		require.NoError(t, cq.Completions.Arm(solicitedOnly))
		h.exchange(qp, driver.SRQ{}, 0, 0)
		if solicitedOnly {
			require.Zero(t, events())
			h.exchange(qp, driver.SRQ{}, 0, verbs.IBV_SEND_SOLICITED)
		}
		require.Equal(t, 1, events(), "the events of lap %d differ from libmlx5's", lap)
		h.poll(cq, 8)
	}
}

func TestAWorkQueueFollowsItsCQ(t *testing.T) {
	h := newHost(t, true)
	native := h.cq(driver.CQConfig{Size: 31})
	theirs := rawtest.Own(t, h.library.DestroyCQ)(h.library.CreateCQ(driver.CQConfig{Size: 31}))
	for _, sendCQ := range []driver.CQ{native, theirs} {
		for _, recvCQ := range []driver.CQ{native, theirs} {
			qp := h.keep(h.loop(sendCQ, recvCQ, driver.SRQ{}))
			assert.Equal(t, sendCQ == native, qp.Sends != nil)
			assert.Equal(t, recvCQ == native, qp.Recvs != nil)
			h.exchange(qp, driver.SRQ{}, 1, 0)
			assert.Equal(t, []uint64{1, 2}, append(h.poll(recvCQ, 1), h.poll(sendCQ, 2)...))
		}
	}
	_, err := h.CreateQP(h.qpAttr(native, theirs, h.srq(1)))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorIs(t, h.ResizeCQ(native, 100), errors.ErrUnsupported)
}

func TestOnlyAnUnsharedRegisterTakesBlueFlame(t *testing.T) {
	h := newHost(t, true)
	cq := h.cq(driver.CQConfig{Size: 31})
	registers := map[unsafe.Pointer]bool{}
	for i := range maxDomains + 3 {
		qp := h.keep(h.loop(cq, cq, driver.SRQ{}))
		bell := qp.Sends.(*SendQueue).doorbell
		require.Equal(t, i < maxDomains, bell.size > 0)
		require.False(t, registers[bell.register])
		registers[bell.register] = bell.size > 0
		h.exchange(qp, driver.SRQ{}, 1, 0)
		require.Equal(t, []uint64{1, 2}, h.poll(cq, 4))
	}
}

func TestLongEntries(t *testing.T) {
	t.Setenv("MLX5_CQE_SIZE", "128")
	assert.Equal(t, churn(newHost(t, false)), churn(newHost(t, true)))
}

func TestSignedEntriesAreLeftToTheLibrary(t *testing.T) {
	t.Setenv("MLX5_QP_SIGNATURE", "1")
	assert.Nil(t, newHost(t, true).cq(driver.CQConfig{Size: 1}).Completions)
}

func TestAReceiveThatMetAPageFaultIsPostedAgain(t *testing.T) {
	h := newHost(t, true)
	sendCQ, cq, srq := h.cq(driver.CQConfig{Size: 31}), h.cq(driver.CQConfig{Size: 31}), h.srq(1)
	qp := h.keep(h.loop(sendCQ, cq, srq))
	h.exchange(qp, srq, 7, 0)
	entry := cq.Completions.(*completionQueue).entry(0)
	fail(entry, mlx5dv.MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR)
	(*mlx5dv.ErrCQE)(unsafe.Pointer(entry)).VendorErrSynd = mlx5dv.MLX5_CQE_VENDOR_SYNDROME_ODP_PFAULT
	assert.Empty(t, h.poll(cq, 4))
	h.send(qp, 0, 0)
	emulated.Step()
	assert.Equal(t, []uint64{7}, h.poll(cq, 4))
}

func TestAnUnknownEntryIsAnErrorAndHidesNoOther(t *testing.T) {
	h := newHost(t, true)
	cq := h.cq(driver.CQConfig{Size: 31})
	qp := h.keep(h.loop(cq, cq, driver.SRQ{}))
	h.exchange(qp, driver.SRQ{}, 1, 0)
	h.exchange(qp, driver.SRQ{}, 3, 0)
	cq.Completions.(*completionQueue).entry(1).OpOwn = mlx5dv.MLX5_CQE_SIG_ERR << 4
	assert.Equal(t, []uint64{1}, h.poll(cq, 8))
	_, err := cq.Completions.Poll(make([]verbs.WC, 8))
	assert.ErrorContains(t, err, "unexpected completion entry 0xc0")
	assert.Equal(t, []uint64{3, 4}, h.poll(cq, 8))
}

func TestAFaultedEntryIsNotOverwritten(t *testing.T) {
	h := newHost(t, true)
	srq := h.srq(3)
	q := srq.Recvs.(*sharedQueue)
	post := func(id uint64) error {
		wr := &verbs.RecvWR{WRID: id}
		wr.SetSGList([]verbs.SGE{{Addr: id, Length: 1}})
		_, err := q.PostRecv(wr)
		return err
	}
	for id := range uint64(3) {
		require.NoError(t, post(id))
	}
	faulted, next := q.segments(0)[0], q.link(0).NextWQEIndex.Host()
	q.repost(0)
	require.ErrorIs(t, post(9), unix.ENOMEM, "the depth has changed")

	// The queue stays full while its entries go round.
	var ids []uint64
	for id := uint64(3); id < 20; id++ {
		ids = append(ids, q.retire(next))
		next = q.link(next).NextWQEIndex.Host()
		require.NoError(t, post(id))
		require.Equal(t, faulted, q.segments(0)[0])
	}
	assert.Equal(t, []uint64{1, 2, 0, 3, 4}, ids[:5])
}

func TestBlueFlameObeysTheLibrarysVariables(t *testing.T) {
	for _, c := range []struct {
		name, value string
		want        bool
	}{
		{"MLX5_SHUT_UP_BF", "0", true}, {"MLX5_SHUT_UP_BF", "1", false},
		{"MLX5_POST_SEND_PREFER_BF", "1", true}, {"MLX5_POST_SEND_PREFER_BF", "0", false},
	} {
		t.Run(c.name+"="+c.value, func(t *testing.T) {
			t.Setenv(c.name, c.value)
			h := newHost(t, true)
			cq := h.cq(driver.CQConfig{Size: 31})
			qp := h.keep(h.loop(cq, cq, driver.SRQ{}))
			assert.Equal(t, c.want, qp.Sends.(*SendQueue).doorbell.size != 0)
			h.exchange(qp, driver.SRQ{}, 1, 0)
		})
	}
}
