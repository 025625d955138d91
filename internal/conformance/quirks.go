package conformance

import (
	"bytes"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// These checks are of things that providers do differently, and package ibverbs evens out.

// Soft-RoCE raises no solicited event for a failed send, nor on Linux 6.12 for a flush.
func (s *Suite) TestSolicitedOnlyWaiterWakesForAFailure() {
	each(s, map[string]func(r *rig.Rig, qp, peer *ibverbs.QP){
		"abort": func(r *rig.Rig, qp, _ *ibverbs.QP) { require.NoError(r.T, qp.Abort()) },
		"wrong key": func(r *rig.Rig, qp, _ *ibverbs.QP) {
			remote := r.Text("target").Remote()
			remote.Key ^= 1
			r.Send(qp, ibverbs.Send{Op: ibverbs.OpRead, Buffer: r.Text("source"), Remote: remote})
		},
		"message too long": func(r *rig.Rig, _, peer *ibverbs.QP) { r.Send(peer, ibverbs.Send{Buffer: r.Text("long")}) },
	}, func(t *testing.T, r *rig.Rig, fail func(r *rig.Rig, qp, peer *ibverbs.QP)) {
		cq := r.CQ(ibverbs.CQConfig{SolicitedOnly: true})
		qp, peer := r.Pair(ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq}, ibverbs.QPConfig{})
		r.Recv(qp, ibverbs.Recv{Buffer: r.Text(".")})
		sleeper := r.Sleeper(cq, 1)
		fail(r, qp, peer)
		assert.Error(t, sleeper.Completions()[0].Err())
	})
}

func (s *Suite) TestSolicitedOnlyWaiterWakesForAFailedSendAlone() {
	t, r := s.start()
	qp, _ := r.Pair(ibverbs.QPConfig{SendCQ: r.CQ(ibverbs.CQConfig{SolicitedOnly: true})}, ibverbs.QPConfig{})
	sleeper := r.Sleeper(qp.SendCQ(), 1)
	r.Send(qp, ibverbs.Send{Op: ibverbs.OpRead, Buffer: r.Text("a"), Remote: r.Alloc(1, ibverbs.RemoteWrite).Remote()})
	assert.Error(t, sleeper.Completions()[0].Err())
}

// siw accepts solicited-only arming, and then raises no event.
func (s *Suite) TestSolicitedMessageWakesItsWaiterOnAnyDevice() {
	t, r := s.start()
	r.Need(ibverbs.FeatureRC)
	feed := r.Feed(r.CQ(ibverbs.CQConfig{SolicitedOnly: true}))
	r.Recv(feed.Receiver, ibverbs.Recv{ID: 1})
	sleeper := r.Sleeper(feed.Receiver.RecvCQ(), 1)
	r.Do(feed.Sender, ibverbs.Send{Flags: ibverbs.Solicited})
	assert.Equal(t, []uint64{1}, sleeper.IDs())
}

// Several providers refuse a post on a failed QP, and siw accepts it and forgets it.
func (s *Suite) TestDrainOfAFailedQPEndsWhatWasPostedBeforeAndAfter() {
	t, r := s.start()
	qp, peer := r.Link(ibverbs.QPConfig{}, ibverbs.QPConfig{})
	peer.Expect(1, 2)
	qp.Expect(1, 2)
	qp.Send(ibverbs.Send{ID: 3})
	require.NoError(t, qp.Abort())
	qp.Expect(4, 5)
	qp.Send(ibverbs.Send{ID: 6, Flags: ibverbs.Unsignaled}, ibverbs.Send{ID: 7})

	got, err := qp.Drain(r.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, rig.Count(7), rig.IDs(got))
	for _, c := range got {
		assert.True(t, c.ID() == 3 || errors.Is(c.Err(), ibverbs.ErrFlushed), "%v", c)
	}
}

// mlx5 refuses every send on a QP that has not been ready to send, as if its queue were full.
func (s *Suite) TestQPThatFailsBeforeItIsConnectedFlushesItsSends() {
	t, r := s.start()
	qp := r.QP(ibverbs.QPConfig{SendDepth: 4})
	r.Recv(qp, ibverbs.Recv{ID: 1})
	require.NoError(t, qp.Abort())
	for _, id := range rig.Count(2*int(qp.Cap().MaxSendWR) + 1) {
		require.ErrorIs(t, r.Try(qp, ibverbs.Send{ID: id}).Err(), ibverbs.ErrFlushed)
	}
	assert.ErrorIs(t, r.Collect(qp.RecvCQ(), 1)[0].Err(), ibverbs.ErrFlushed)
}

// siw on Linux 6.1 reports no state, or that of the last QP to be modified.
func (s *Suite) TestStateFollowsTheConnection() {
	t, r := s.start()
	state := func(qp *ibverbs.QP) verbs.QPState {
		state, err := qp.State()
		require.NoError(t, err)
		return state
	}
	qp, peer := r.RC()
	assert.Equal(t, verbs.IBV_QPS_RTS, state(qp))
	assert.Equal(t, verbs.IBV_QPS_RTS, state(peer))
	for range 5 {
		require.NoError(t, r.QP(ibverbs.QPConfig{}).Abort())
		require.Equal(t, verbs.IBV_QPS_RTS, state(qp), "after another QP has failed")
	}
	r.FeedOver(qp, peer).Deliver(1)
	assert.NoError(t, qp.Err())
	require.NoError(t, qp.Abort())
	assert.Equal(t, verbs.IBV_QPS_ERR, state(qp))
}

func (s *Suite) TestMessageWithNoReceiveWaitsOrEndsTheConnection() {
	t, r := s.start()
	sender, receiver := r.RC()
	r.Recv(sender, ibverbs.Recv{ID: 1})
	r.Send(sender, ibverbs.Send{ID: 2, Buffer: r.Text("early")})
	if !r.Has(ibverbs.FeatureRNRRetry) {
		assert.ErrorIs(t, r.Collect(sender.RecvCQ(), 1)[0].Err(), ibverbs.ErrFlushed)
		assert.Equal(t, []uint64{2}, rig.IDs(r.Collect(sender.SendCQ(), 1)))
		r.Await(receiver.Done())
		assert.Error(t, sender.Err())
		return
	}
	sleeper, target := r.Sleeper(sender.SendCQ(), 1), r.Text(".....")
	r.Recv(receiver, ibverbs.Recv{Buffer: target})
	assert.NoError(t, sleeper.Completions()[0].Err())
	r.Succeed(receiver.RecvCQ(), 1)
	assert.Equal(t, "early", string(target.Bytes()))
}

// iWARP adapters want remote rights on what a read fills.
func (s *Suite) TestSendWriteAndReadOfSeveralPackets() {
	t, r := s.start()
	qp, peer := r.RC()
	const size = 20_000
	source, target, back := r.Alloc(size, 0), r.Alloc(2*size, rig.Everything), r.Alloc(2*size, ibverbs.LocalWrite)
	copy(source.Bytes(), noise(0, size))
	r.Recv(peer, ibverbs.Recv{Buffer: target.Slice(0, size)})
	r.Send(qp,
		ibverbs.Send{ID: 1, Buffer: source.Buffer()},
		ibverbs.Send{ID: 2, Op: ibverbs.OpWrite, Buffer: source.Buffer(), Remote: target.Remote().Slice(size, 2*size)},
		ibverbs.Send{ID: 3, Op: ibverbs.OpRead, Buffer: back.Buffer(), Remote: target.Remote()},
	)
	assert.Equal(t, rig.Count(3), rig.IDs(r.Succeed(qp.SendCQ(), 3)))
	assert.Equal(t, size, r.Succeed(peer.RecvCQ(), 1)[0].Len())
	assert.True(t, bytes.Equal(bytes.Repeat(source.Bytes(), 2), back.Bytes()))
}

// Several providers read the first scatter entry of a request that has none.
// The empty read comes first: siw's kernel side answers one that finds it busy
// with the bytes of its previous message, which ends the connection.
func (s *Suite) TestEmptyReadAndWrite() {
	t, r := s.start()
	qp, _ := r.RC()
	target := r.Text("intact")
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpRead, Remote: target.Remote()})
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite, Remote: target.Remote()})
	assert.Equal(t, "intact", string(target.Bytes()))
}

// siw would fill the first buffer alone, and say nothing.
func (s *Suite) TestReadIntoTwoBuffersFillsBothOrIsRefused() {
	t, r := s.start()
	qp, _ := r.Pair(ibverbs.QPConfig{SendSGEs: 2}, ibverbs.QPConfig{})
	head, tail := r.Text("..."), r.Text("...")
	read := ibverbs.Send{Op: ibverbs.OpRead, Buffer: head, More: []ibverbs.Buffer{tail}, Remote: r.Text("onetwo").Remote()}
	if n, err := qp.PostSend(read); n == 0 {
		assert.EqualValues(t, 1, r.Device.Attr().OrigAttr.MaxSGERd, "%v", err)
		return
	}
	r.Succeed(qp.SendCQ(), 1)
	assert.Equal(t, "one two", string(head.Bytes())+" "+string(tail.Bytes()))
}

// The long one would fit if it were not for the routing header.
func (s *Suite) TestDatagramTooLongForARingDoesNotEndIt() {
	t, r := s.start()
	config := ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, QKey: 7}
	receiver := r.QP(config)
	sender := r.DatagramEnd(r.QP(config), receiver.Endpoint())
	ring, err := receiver.CreateRecvRing(4, 128)
	require.NoError(t, err)
	sender.Send(ibverbs.Send{Buffer: r.Alloc(129, 0).Buffer()}, ibverbs.Send{Buffer: r.Text("small")})
	r.Succeed(sender.SendCQ(), 2)
	assert.Equal(t, "small", string(next(r, ring).Payload()))
	assert.EqualValues(t, 1, receiver.Stats().Recv.Dropped)
}
