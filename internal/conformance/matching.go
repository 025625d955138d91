package conformance

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// Programs use 0 and the indexes of buffers as IDs, and a failed completion has no opcode.

func (s *Suite) TestFailedSharedReceiveWithASendsIDEndsOnlyItself() {
	t, r := s.start()
	r.Need(ibverbs.FeatureRNRRetry)
	cq := r.CQ(ibverbs.CQConfig{})
	config := ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq, SRQ: r.SRQ(ibverbs.SRQConfig{})}
	failing, failingPeer := r.Pair(config, ibverbs.QPConfig{})
	healthy, healthyPeer := r.Pair(config, ibverbs.QPConfig{})
	inbox := r.Text("....")
	r.Recv(config.SRQ, ibverbs.Recv{ID: 1, Buffer: r.Text("....")}, ibverbs.Recv{ID: 0, Buffer: inbox})
	r.Send(failing, rig.Sends(0, 1)...) // they wait, as the peer has no receive

	r.Refused(failingPeer, ibverbs.Send{Buffer: r.Text("too long")})
	ended := r.Collect(cq, 3)
	assert.ElementsMatch(t, []uint64{0, 1, 1}, rig.IDs(ended))
	for _, c := range ended {
		assert.Error(t, c.Err())
		assert.Equal(t, failing.QPN(), c.QPN())
	}
	rest, err := failing.Drain(r.Context())
	require.NoError(t, err)
	assert.Empty(t, rest)
	r.Empty(cq)

	r.Do(healthyPeer, ibverbs.Send{Buffer: r.Text("fits")})
	last := r.Succeed(cq, 1)[0]
	assert.Equal(t, []uint64{0, uint64(healthy.QPN())}, []uint64{last.ID(), uint64(last.QPN())})
	assert.Equal(t, "fits", string(inbox.Bytes()))
	r.Empty(cq)
}

func (s *Suite) TestFailedReceiveWithASendsIDMakesNoSendASuccess() {
	each(s, map[string]bool{"too short": false, "closed": true}, func(t *testing.T, r *rig.Rig, closed bool) {
		r.Need(ibverbs.FeatureRNRRetry)
		cq, inbox := r.CQ(ibverbs.CQConfig{}), r.Alloc(4, ibverbs.LocalWrite)
		qp, peer := r.PairWith(ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq}, ibverbs.QPConfig{}, brisk)
		r.Recv(qp, ibverbs.Recv{Buffer: inbox.Buffer()})

		// The peer never posts a receive, so none of these can succeed.
		window, err := qp.CreateSendWindow(ibverbs.SendWindowConfig{})
		require.NoError(t, err)
		require.NoError(t, failure(window.Post(r.Context(), rig.Sends(7, 8)...)))
		r.Send(qp, ibverbs.Send{ID: 9, Flags: ibverbs.Unsignaled}, ibverbs.Send{})

		message := r.Text("too long")
		if closed {
			r.Close(inbox)
			message = message.Slice(0, 4)
		}
		r.Refused(peer, ibverbs.Send{Buffer: message})
		ended, err := qp.Drain(r.Context())
		require.NoError(t, err)
		assert.ElementsMatch(t, []uint64{0, 0, 9}, rig.IDs(ended))
		for _, c := range ended {
			assert.Error(t, c.Err())
		}
		assert.Zero(t, window.Completed())
		assert.Zero(t, qp.Stats().Send.Completed)
	})
}

// Soft-iWARP gives a new QP the number that was freed last, and so does the in-memory device.
func (s *Suite) TestDrainLeavesTheCompletionsOfAClosedQPWithItsNumber() {
	t, r := s.start()
	cq := r.CQ(ibverbs.CQConfig{})
	config := ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq}
	ids := rig.Count(3)
	for _, id := range ids {
		old := r.Feed(cq)
		old.Deliver(id)
		r.Close(old.Sender, old.Receiver)
		qp, peer := r.Pair(config, config)
		for _, fresh := range []*ibverbs.QP{qp, peer} {
			ended, err := fresh.Drain(r.Context())
			require.NoError(t, err)
			assert.Empty(t, ended)
		}
	}
	assert.Equal(t, ids, rig.IDs(r.Succeed(cq, len(ids))))
}

func (s *Suite) TestReceiveOnAResetQPIsRefusedOrEnded() {
	t, r := s.start()
	r.Need(ibverbs.FeatureConnect)
	qp := r.QP(ibverbs.QPConfig{})
	require.NoError(t, qp.Modify(&verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE))
	accepted, _ := qp.PostRecv(ibverbs.Recv{ID: 1})
	ended, err := qp.Drain(r.Context())
	require.NoError(t, err)
	assert.Len(t, ended, accepted)
	assert.Zero(t, qp.Stats().Recv.Outstanding)
}

// With the old one, a packet that is still on its way would pass for the new connection's.
func (s *Suite) TestEveryResetDrawsAnotherPSN() {
	each(s, resets, func(t *testing.T, r *rig.Rig, reset func(*ibverbs.QP) error) {
		r.Need(ibverbs.FeatureConnect)
		qp, peer := r.RC()
		before := qp.Endpoint().PSN
		require.NoError(t, reset(qp))
		require.NoError(t, reset(peer))
		assert.NotEqual(t, before, qp.Endpoint().PSN)
		r.Connect(qp, peer, ibverbs.ConnectConfig{})
		r.FeedOver(qp, peer).Deliver(1)
	})
}

var resets = map[string]func(*ibverbs.QP) error{
	"Reset": (*ibverbs.QP).Reset,
	"Modify": func(qp *ibverbs.QP) error {
		return qp.Modify(&verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE)
	},
}

func (s *Suite) TestWindowsErrorGivesTheIndexInTheCall() {
	t, r := s.start()
	qp, _ := r.RC()
	window, err := qp.CreateSendWindow(ibverbs.SendWindowConfig{Size: 2})
	require.NoError(t, err)
	data := r.Text("data")
	sends := make([]ibverbs.Send, 6)
	for i := range sends {
		sends[i] = ibverbs.Send{ID: 70, Op: ibverbs.OpWrite, Buffer: data, Remote: data.Remote()}
	}
	sends[5].Buffer = data.Slice(0, 5)
	accepted, err := window.Post(r.Context(), sends...)
	require.ErrorIs(t, err, ibverbs.ErrRange)
	assert.ErrorContains(t, err, "index 5")
	require.NoError(t, window.Sync(r.Context()))
	assert.EqualValues(t, accepted, window.Completed())
}
