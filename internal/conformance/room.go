package conformance

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// deep is more than a default CQ starts with.
const deep = 2048

func (s *Suite) TestSharedReceivesCannotOverrunADefaultCQ() {
	t, r := s.start()
	srq := r.SRQ(ibverbs.SRQConfig{Depth: deep})
	sender, receiver := r.Pair(ibverbs.QPConfig{}, ibverbs.QPConfig{SRQ: srq})
	var sent []uint64
	for range 2 { // it is refilled before the CQ is polled
		ids := rig.Count(len(sent) + deep)[len(sent):]
		accepted, err := srq.PostRecv(rig.Recvs(ids...)...)
		if len(sent) == 0 || !errors.Is(err, ibverbs.ErrQueueFull) {
			require.NoError(t, err)
		}
		for chain := range slices.Chunk(ids[:accepted], 32) {
			r.Send(sender, rig.Sends(chain...)...)
			r.Succeed(sender.SendCQ(), len(chain))
		}
		r.Settle(sender)
		sent = append(sent, ids[:accepted]...)
	}
	assert.Equal(t, sent, rig.IDs(r.Succeed(receiver.RecvCQ(), len(sent))))
}

func (s *Suite) TestUntakenSharedReceivesCannotPileUp() {
	t, r := s.start()
	cq, srq := r.CQ(ibverbs.CQConfig{}), r.SRQ(ibverbs.SRQConfig{Depth: 16})
	sender, _ := r.Pair(ibverbs.QPConfig{}, ibverbs.QPConfig{RecvCQ: cq, SRQ: srq})
	qp, peer := r.Pair(ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq}, ibverbs.QPConfig{})
	inbox := r.Text("....")
	request, err := qp.StartRecv(ibverbs.Recv{Buffer: inbox})
	require.NoError(t, err)

	untaken := 0
	for ; ; untaken++ {
		if _, err = srq.PostRecv(ibverbs.Recv{}); err != nil {
			break
		}
		require.Less(t, untaken, 4*srq.Depth(), "the SRQ never refuses a post")
		r.Do(sender, ibverbs.Send{})
		require.NoError(t, qp.Transfer(r.Context(), ibverbs.Send{Op: ibverbs.OpWrite})) // it polls the CQ, and leaves the receives
	}
	require.ErrorIs(t, err, ibverbs.ErrQueueFull)
	r.Do(peer, ibverbs.Send{Buffer: r.Text("late")})
	require.NoError(t, failure(request.Wait(r.Context())))
	assert.Equal(t, "late", string(inbox.Bytes()))
	r.Succeed(cq, untaken)
	r.Recv(srq, ibverbs.Recv{})
}

// Each needs room for the signalled request that ends its run.
func (s *Suite) TestUnsignaledSendsCannotJamADefaultCQ() {
	t, r := s.start()
	cq, data := r.CQ(ibverbs.CQConfig{}), r.Text("data")
	const run = deep / 8
	writes := slices.Repeat([]ibverbs.Send{{Op: ibverbs.OpWrite, Buffer: data, Remote: data.Remote()}}, run)
	var windows []*ibverbs.SendWindow
	for range 8 {
		qp, _ := r.Pair(ibverbs.QPConfig{SendCQ: cq, SendDepth: 2 * run}, ibverbs.QPConfig{})
		window, err := qp.CreateSendWindow(ibverbs.SendWindowConfig{SignalEvery: 2 * run})
		require.NoError(t, err)
		windows = append(windows, window)
	}
	for _, window := range windows {
		require.NoError(t, failure(window.Post(r.Context(), writes...)))
	}
	for _, window := range windows {
		require.NoError(t, window.Sync(r.Context()))
		assert.EqualValues(t, run, window.Completed())
	}
}

func (s *Suite) TestReceivesLeaveADefaultCQRoomForSends() {
	t, r := s.start()
	cq := r.CQ(ibverbs.CQConfig{})
	var qps []*ibverbs.QP
	for range 4 {
		qp, _ := r.Pair(ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq, RecvDepth: deep / 4}, ibverbs.QPConfig{})
		r.Recv(qp, make([]ibverbs.Recv, deep/4)...)
		qps = append(qps, qp)
	}
	for _, qp := range qps {
		assert.NoError(t, r.Try(qp, ibverbs.Send{Op: ibverbs.OpWrite}).Err())
	}
}

func (s *Suite) TestSendsLeaveADefaultCQRoomForARing() {
	t, r := s.start()
	cq := r.CQ(ibverbs.CQConfig{})
	qp, peer := r.Pair(ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq, SendDepth: deep}, ibverbs.QPConfig{})
	ring, err := qp.CreateRecvRing(1, 4)
	require.NoError(t, err)
	r.Do(peer, ibverbs.Send{})
	message := next(r, ring)
	r.Send(qp, slices.Repeat([]ibverbs.Send{{Op: ibverbs.OpWrite}}, deep)...)

	require.NoError(t, message.Release())
	r.Do(peer, ibverbs.Send{Buffer: r.Text("more")})
	assert.Equal(t, "more", string(next(r, ring).Data))
	r.Succeed(cq, deep)
}

func (s *Suite) TestAbandonedRequestsCannotWedgeAQP() {
	t, r := s.start()
	qp, _ := r.Pair(ibverbs.QPConfig{SendDepth: 7}, ibverbs.QPConfig{})
	write := ibverbs.Send{Op: ibverbs.OpWrite}
	for range qp.Cap().MaxSendWR {
		require.NoError(t, failure(qp.StartSend(write)))
	}
	assert.NoError(t, qp.Transfer(r.Context(), write))
}

func (s *Suite) TestTransfersWaitForRoom() {
	each(s, rig.Modes, func(t *testing.T, r *rig.Rig, mode ibverbs.Mode) {
		r.Need(ibverbs.FeatureRNRRetry)
		qp, peer := r.Pair(ibverbs.QPConfig{SendCQ: r.CQ(ibverbs.CQConfig{Mode: mode}), SendDepth: 1}, ibverbs.QPConfig{})
		calls := make([]*rig.Call, qp.Cap().MaxSendWR+3)
		for i := range calls {
			calls[i] = rig.Go(t, func() error { return qp.Transfer(t.Context(), ibverbs.Send{}) })
		}
		r.Eventually("a full queue", func() bool { return qp.Stats().Send.Outstanding >= uint64(qp.Cap().MaxSendWR) })
		for range calls {
			r.Recv(peer, ibverbs.Recv{})
			r.Succeed(peer.RecvCQ(), 1)
		}
		for _, call := range calls {
			assert.NoError(t, call.Wait())
		}
	})
}

// A ring's size has the routing header in it, which is easily forgotten.
func (s *Suite) TestDatagramThatARingDropsIsCounted() {
	t, r := s.start()
	receiver := r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD})
	sender := r.DatagramEnd(r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD}), receiver.Endpoint())
	ring, err := receiver.CreateRecvRing(4, 64)
	require.NoError(t, err)
	long := r.Alloc(min(2000, sender.MaxMessage()), 0).Buffer()
	sender.Send(ibverbs.Send{Buffer: long.Slice(0, 64)}, ibverbs.Send{Buffer: long}, ibverbs.Send{})
	delivered := uint64(0)
	for len(next(r, ring).Data) > ibverbs.GRHSize {
		delivered++
	}
	stats := receiver.Stats().Recv
	assert.EqualValues(t, 2, delivered+stats.Failed+stats.Dropped, "%d were delivered, with %+v", delivered, stats)
}

// ErrOverrun ends a request, so the device must not carry it out afterwards.
func (s *Suite) TestOverrunCQTakesNoMoreQPs() {
	t, r := s.start()
	cq := r.CQ(ibverbs.CQConfig{Size: 1})
	overrunLater(r, cq)()
	require.ErrorIs(t, r.Waiter(t.Context(), cq, cq.Size()+7).Wait(), ibverbs.ErrOverrun)
	for _, config := range []ibverbs.QPConfig{{SendCQ: cq}, {SendCQ: r.CQ(ibverbs.CQConfig{}), RecvCQ: cq}} {
		assert.ErrorIs(t, failure(r.PD.CreateQP(config)), ibverbs.ErrOverrun)
	}
}

// overrunLater returns a function that overruns a CQ which nobody polls.
func overrunLater(r *rig.Rig, cq *ibverbs.CQ) func() {
	ids := rig.Count(cq.Size() + 7)
	sender, receiver := r.Pair(ibverbs.QPConfig{SendDepth: len(ids)}, ibverbs.QPConfig{RecvCQ: cq, RecvDepth: len(ids)})
	r.Recv(receiver, rig.Recvs(ids...)...)
	return func() {
		r.Send(sender, rig.Sends(ids...)...)
		r.EventOf(verbs.IBV_EVENT_CQ_ERR)
	}
}
