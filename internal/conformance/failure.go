package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// impatient notices a dead peer at once.
var impatient = ibverbs.ConnectConfig{Timeout: 5 * time.Millisecond, Retries: 1}

// brisk settings give up on a peer that is gone within a second, and not on one that is slow.
var brisk = ibverbs.ConnectConfig{Timeout: 20 * time.Millisecond, Retries: 3}

func (s *Suite) TestDeadPeerIsTheCauseAndTheRestIsFlushed() {
	t, r := s.start()
	ours, theirs := r.QP(ibverbs.QPConfig{}), r.QP(ibverbs.QPConfig{})
	r.Connect(ours, theirs, impatient)
	r.Recv(ours, rig.Recvs(rig.Count(5)...)...)
	sleeper := r.Sleeper(ours.RecvCQ(), 1)

	r.Close(theirs)
	cause := r.Try(ours, ibverbs.Send{ID: 9})
	assert.Equal(t, verbs.IBV_WC_RETRY_EXC_ERR, cause.Status())
	assert.NotErrorIs(t, cause.Err(), ibverbs.ErrFlushed)

	assert.Equal(t, []uint64{1}, sleeper.IDs())
	for i, c := range r.Collect(ours.RecvCQ(), 4) {
		assert.EqualValues(t, i+2, c.ID())
		assert.ErrorIs(t, c.Err(), ibverbs.ErrFlushed)
	}
	state, err := ours.State()
	require.NoError(t, err)
	assert.Equal(t, verbs.IBV_QPS_ERR, state)
}

// Soft-RoCE says SEND for a flushed receive, and the fake gets every opcode wrong.
func (s *Suite) TestFailedCompletionIsRoutedByIDAndOffersNoGarbage() {
	t, r := s.start()
	cq := r.CQ(ibverbs.CQConfig{})
	qp, _ := r.Pair(ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq}, ibverbs.QPConfig{})
	recv, err := qp.StartRecv(ibverbs.Recv{ID: 1})
	require.NoError(t, err)
	r.Recv(qp, ibverbs.Recv{ID: 2})
	waits := r.Has(ibverbs.FeatureRNRRetry) // then the send stays pending, as the peer has no receive
	if !waits {
		require.NoError(t, qp.Abort())
	}
	send, err := qp.StartSend(ibverbs.Send{ID: 3})
	require.NoError(t, err)
	if waits {
		require.NoError(t, qp.Abort())
	}

	received, err := recv.Wait(r.Context())
	assert.ErrorIs(t, err, ibverbs.ErrFlushed)
	sent, err := send.Wait(r.Context())
	assert.ErrorIs(t, err, ibverbs.ErrFlushed)
	for i, c := range []ibverbs.Completion{received, r.Collect(cq, 1)[0], sent} {
		assert.EqualValues(t, i+1, c.ID())
		assert.Equal(t, qp.QPN(), c.QPN())
		assert.Equal(t, verbs.IBV_WC_WR_FLUSH_ERR, c.Status())
		_, hasOpcode := c.Opcode()
		_, hasImm := c.Imm()
		_, hasKey := c.Invalidated()
		_, hasTime := c.Timestamp()
		assert.Equal(t, make([]bool, 6), []bool{hasOpcode, hasImm, hasKey, hasTime, c.IsRecv(), c.HasGRH()})
		assert.Equal(t, make([]int, 3), []int{c.Len(), int(c.SourceQPN()), int(c.SourceLID())})
	}
	r.Empty(cq)
}

func (s *Suite) TestFailedCompletionSaysWhatToCheck() {
	type mistake struct {
		status verbs.WCStatus
		advice string
		commit func(r *rig.Rig, peer *ibverbs.QP) ibverbs.Send
	}
	each(s, map[string]mistake{
		"no receive": {verbs.IBV_WC_RNR_RETRY_EXC_ERR, "receive", func(*rig.Rig, *ibverbs.QP) ibverbs.Send {
			return ibverbs.Send{}
		}},
		"wrong key": {verbs.IBV_WC_REM_ACCESS_ERR, "key", func(r *rig.Rig, _ *ibverbs.QP) ibverbs.Send {
			remote := r.Text("target").Remote()
			remote.Key++
			return ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("source"), Remote: remote}
		}},
		"no right to read": {verbs.IBV_WC_REM_ACCESS_ERR, "right", func(r *rig.Rig, _ *ibverbs.QP) ibverbs.Send {
			return ibverbs.Send{Op: ibverbs.OpRead, Buffer: r.Text("target"), Remote: r.Alloc(6, ibverbs.RemoteWrite).Remote()}
		}},
	}, func(t *testing.T, r *rig.Rig, m mistake) {
		ours, theirs := r.QP(ibverbs.QPConfig{}), r.QP(ibverbs.QPConfig{})
		r.Connect(ours, theirs, ibverbs.ConnectConfig{RNRRetries: 1})
		send := m.commit(r, theirs)
		send.ID, send.Flags = 1, ibverbs.Unsignaled
		r.Send(ours, send, ibverbs.Send{ID: 2})
		got := r.Collect(ours.SendCQ(), 2)

		var failure *ibverbs.CompletionError
		require.ErrorAs(t, got[0].Err(), &failure)
		assert.Equal(t, m.status, failure.Status)
		assert.EqualValues(t, 1, failure.ID)
		assert.Equal(t, ours.QPN(), failure.QPN)
		assert.ErrorContains(t, failure, m.advice)
		assert.NotErrorIs(t, failure, ibverbs.ErrFlushed)
		assert.ErrorIs(t, got[1].Err(), ibverbs.ErrFlushed)
	})
}

func (s *Suite) TestChainThatOverflowsTheSendQueue() {
	t, r := s.start()
	r.Need(ibverbs.FeatureRNRRetry)
	sender, receiver := r.Pair(ibverbs.QPConfig{SendDepth: 7}, ibverbs.QPConfig{})
	depth := int(sender.Cap().MaxSendWR)

	// With no receive posted, nothing leaves the queue.
	accepted, err := sender.PostSend(rig.Sends(rig.Count(2 * depth)...)...)
	require.ErrorIs(t, err, ibverbs.ErrQueueFull)
	require.GreaterOrEqual(t, accepted, depth)
	more, err := sender.PostSend(ibverbs.Send{})
	require.ErrorIs(t, err, ibverbs.ErrQueueFull)
	require.Zero(t, more)

	for _, id := range rig.Count(accepted) {
		r.Recv(receiver, ibverbs.Recv{})
		r.Succeed(receiver.RecvCQ(), 1)
		assert.Equal(t, id, r.Succeed(sender.SendCQ(), 1)[0].ID())
	}
	r.Recv(receiver, ibverbs.Recv{})
	r.Do(sender, ibverbs.Send{ID: 99})
}

func (s *Suite) TestChainThatOverflowsTheReceiveQueue() {
	t, r := s.start()
	qp := r.QP(ibverbs.QPConfig{RecvDepth: 7})
	depth := int(qp.Cap().MaxRecvWR)
	accepted, err := qp.PostRecv(rig.Recvs(rig.Count(2 * depth)...)...)
	require.ErrorIs(t, err, ibverbs.ErrQueueFull)
	require.GreaterOrEqual(t, accepted, depth, "a provider may hold more than it reports, and never less")

	flushed, err := qp.Drain(r.Context())
	require.NoError(t, err)
	assert.Equal(t, rig.Count(accepted), rig.IDs(flushed))
}

// A queue full of unsignalled sends would never free a slot again.
func (s *Suite) TestUnsignaledSendsCannotWedgeTheQueue() {
	t, r := s.start()
	sender, _ := r.Pair(ibverbs.QPConfig{SendDepth: 7}, ibverbs.QPConfig{})
	write := ibverbs.Send{Op: ibverbs.OpWrite, Flags: ibverbs.Unsignaled, Buffer: r.Text("a"), Remote: r.Text("b").Remote()}
	for range sender.Cap().MaxSendWR - 1 {
		r.Send(sender, write)
	}
	_, err := sender.PostSend(write)
	require.ErrorIs(t, err, ibverbs.ErrQueueFull)

	write.Flags = 0
	r.Do(sender, write)
	r.Empty(sender.SendCQ())
}

func (s *Suite) TestOverrunFailsItsCQAlone() {
	each(s, rig.Modes, func(t *testing.T, r *rig.Rig, mode ibverbs.Mode) {
		cq, bystander := r.CQ(ibverbs.CQConfig{Size: 1, Mode: mode}), r.CQ(ibverbs.CQConfig{})
		// Soft-RoCE stops answering at the overrun, so the sends may never complete.
		ids := rig.Count(cq.Size() + 7)
		feed := r.FeedOver(r.Pair(ibverbs.QPConfig{SendDepth: len(ids)}, ibverbs.QPConfig{RecvCQ: cq, RecvDepth: len(ids)}))
		r.Recv(feed.Receiver, rig.Recvs(ids...)...)
		r.Send(feed.Sender, rig.Sends(ids...)...)
		r.Collect(feed.Sender.SendCQ(), cq.Size())
		event := r.EventOf(verbs.IBV_EVENT_CQ_ERR)

		assert.ErrorIs(t, r.Waiter(t.Context(), cq, cq.Size()+7).Wait(), ibverbs.ErrOverrun)
		_, err := cq.Poll(make([]ibverbs.Completion, 1))
		assert.ErrorIs(t, err, ibverbs.ErrOverrun)
		assert.NoError(t, r.Device.Err())
		r.Feed(bystander).Deliver(1)
		r.Succeed(bystander, 1)

		assert.Same(t, cq, event.CQ)
		r.Close(cq)
	})
}
