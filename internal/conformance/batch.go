package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// byteWise returns a request for each byte, with IDs from 1.
func byteWise(op ibverbs.Op, local, remote *ibverbs.MR) []ibverbs.Send {
	sends := make([]ibverbs.Send, local.Len())
	for i := range sends {
		sends[i] = ibverbs.Send{ID: uint64(i + 1), Op: op, Buffer: local.Slice(i, i+1), Remote: remote.Slice(i, i+1).Remote()}
	}
	return sends
}

func randomRegion(r *rig.Rig, size int) *ibverbs.MR {
	mr := r.Alloc(size, rig.Everything)
	_, _ = rand.Read(mr.Bytes())
	return mr
}

func startBatch(r *rig.Rig, qp *ibverbs.QP, sends ...ibverbs.Send) *ibverbs.Request {
	r.T.Helper()
	request, err := qp.StartBatch(r.Context(), sends...)
	require.NoError(r.T, err)
	return request
}

func (s *Suite) TestBatchOfAnyLengthEndsOnceWithItsLastRequest() {
	each(s, map[string]int{"depth 1": 1, "depth 5": 5, "default depth": 0}, func(t *testing.T, r *rig.Rig, depth int) {
		qp, _ := r.Pair(ibverbs.QPConfig{SendDepth: depth}, ibverbs.QPConfig{})
		require.NoError(t, failure(startBatch(r, qp).Wait(r.Context())), "an empty batch")
		depth = int(qp.Cap().MaxSendWR)
		for _, n := range []int{1, depth, 2*depth + 1} {
			source, far, back := randomRegion(r, n), r.Alloc(n, rig.Everything), r.Alloc(n, rig.Everything)
			request := startBatch(r, qp, append(byteWise(ibverbs.OpWrite, source, far), byteWise(ibverbs.OpRead, back, far)...)...)
			for range 2 {
				c, err := request.Wait(r.Context())
				require.NoError(t, err)
				assert.EqualValues(t, n, c.ID())
				assert.Same(t, qp, c.QP())
			}
			assert.Equal(t, source.Bytes(), back.Bytes())
			r.Empty(qp.SendCQ())
		}
	})
}

func (s *Suite) TestBatchWithAnInvalidRequestPostsNothing() {
	t, r := s.start()
	qp, _ := r.Pair(ibverbs.QPConfig{SendDepth: 4}, ibverbs.QPConfig{})
	sends := byteWise(ibverbs.OpWrite, randomRegion(r, 300), r.Alloc(300, rig.Everything))
	sends[299].Remote.Len = 0
	request, err := qp.StartBatch(r.Context(), sends...)
	assert.Nil(t, request)
	assert.ErrorIs(t, err, ibverbs.ErrRange)
	assert.ErrorContains(t, err, "request 300 at index 299")
	request, err = qp.StartBatch(rig.Cancelled(), sends[:5]...)
	assert.Nil(t, request)
	assert.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, qp.Stats().Send.Posted)
}

func (s *Suite) TestBatchGivesItsFirstFailureAndLeavesTheRestOut() {
	t, r := s.start()
	r.Need(rig.Acknowledgements)
	qp, _ := r.Pair(ibverbs.QPConfig{SendDepth: 8}, ibverbs.QPConfig{})
	source, target := randomRegion(r, 1000), r.Alloc(1000, rig.Everything)
	sends := byteWise(ibverbs.OpWrite, source, target)
	sends[21].Remote = r.Alloc(1, 0).Remote()
	c, err := startBatch(r, qp, sends...).Wait(r.Context())
	failed, ok := errors.AsType[*ibverbs.CompletionError](err)
	require.True(t, ok, "%v", err)
	assert.Equal(t, verbs.IBV_WC_REM_ACCESS_ERR, failed.Status)
	assert.EqualValues(t, 22, c.ID())
	assert.Equal(t, source.Bytes()[:21], target.Bytes()[:21])
	assert.Equal(t, make([]byte, 979), target.Bytes()[21:])
	assert.Less(t, qp.Stats().Send.Posted, uint64(len(sends)))
	left, err := qp.Drain(r.Context())
	require.NoError(t, err)
	assert.Empty(t, left)
}

// A send to a peer with no receive posted waits for one.
func (s *Suite) TestBatchCoversWhatWasAcceptedWhenItsContextEnds() {
	t, r := s.start()
	r.Need(rig.Acknowledgements)
	qp, peer := r.Pair(ibverbs.QPConfig{SendDepth: 4}, ibverbs.QPConfig{})
	ctx, cancel := context.WithCancel(r.Context())
	var request *ibverbs.Request
	call := rig.Go(t, func() (err error) {
		request, err = qp.StartBatch(ctx, rig.Sends(rig.Count(500)...)...)
		return err
	})
	call.Parked()
	cancel()
	require.ErrorIs(t, call.Wait(), context.Canceled)
	require.ErrorIs(t, failure(request.Wait(ctx)), context.Canceled)

	accepted := int(qp.Stats().Send.Posted)
	assert.EqualValues(t, qp.Cap().MaxSendWR, accepted)
	r.Recv(peer, make([]ibverbs.Recv, accepted+1)...)
	c, err := request.Wait(r.Context())
	require.NoError(t, err)
	assert.EqualValues(t, accepted, c.ID())
	r.Succeed(peer.RecvCQ(), accepted)
	r.Empty(peer.RecvCQ())
}

func (s *Suite) TestCancelledTransferSaysHowToWaitForItsBuffer() {
	t, r := s.start()
	r.Need(rig.Acknowledgements)
	qp, peer := r.RC()
	send := ibverbs.Send{Buffer: r.Text("pending")}
	err := qp.Transfer(rig.Cancelled(), send)
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorAs(t, err, new(*ibverbs.PendingError), "nothing was posted")

	ctx, cancel := context.WithCancel(r.Context())
	call := rig.Go(t, func() error { return qp.Transfer(ctx, send) })
	call.Parked()
	cancel()
	pending, ok := errors.AsType[*ibverbs.PendingError](call.Wait())
	require.True(t, ok)
	assert.ErrorIs(t, pending, context.Canceled)
	assert.False(t, pending.Timeout())
	inbox := r.Alloc(7, ibverbs.LocalWrite)
	r.Recv(peer, ibverbs.Recv{Buffer: inbox.Buffer()})
	require.NoError(t, failure(pending.Request.Wait(r.Context())))
	r.Succeed(peer.RecvCQ(), 1)
	assert.Equal(t, "pending", string(inbox.Bytes()))
	r.Empty(qp.SendCQ())
}

func (s *Suite) TestBatchTakesTurnsWithOtherCallers() {
	t, r := s.start()
	r.Need(rig.Acknowledgements)
	qp, peer := r.Pair(ibverbs.QPConfig{SendDepth: 4}, ibverbs.QPConfig{})
	depth := int(qp.Cap().MaxSendWR)
	long := rig.Go(t, func() error { return failure(qp.StartBatch(r.Context(), make([]ibverbs.Send, 10*depth)...)) })
	long.Parked()
	short := rig.Go(t, func() error { return qp.Transfer(r.Context(), ibverbs.Send{Buffer: r.Text("short")}) })
	short.Parked()

	ring, err := peer.CreateRecvRing(1, 8)
	require.NoError(t, err)
	place := -1
	for i := range 10*depth + 1 {
		m, err := ring.Next(r.Context())
		require.NoError(t, err)
		if len(m.Data) > 0 {
			place = i
		}
		require.NoError(t, m.Release())
	}
	assert.NoError(t, errors.Join(long.Wait(), short.Wait()))
	assert.True(t, place >= depth && place <= 2*depth, "it came after %d of the batch, on a queue of %d", place, depth)
}

func (s *Suite) TestRingGivesAndTakesBackMessagesInBatches() {
	t, r := s.start()
	from, to := r.Link(ibverbs.QPConfig{}, ibverbs.QPConfig{})
	ring, err := to.CreateRecvRing(5, 8)
	require.NoError(t, err)
	other, err := from.CreateRecvRing(1, 8)
	require.NoError(t, err)
	assert.ErrorIs(t, failure(ring.NextBatch(r.Context(), nil)), ibverbs.ErrInvalid)
	assert.ErrorIs(t, failure(ring.NextBatch(rig.Cancelled(), make([]ibverbs.Message, 1))), context.Canceled)
	for _, word := range []string{"first", "again"} {
		for i := range word {
			from.Send(ibverbs.Send{Buffer: r.Text(word[i : i+1])})
		}
		r.Succeed(from.SendCQ(), len(word))
		messages, got := make([]ibverbs.Message, len(word)), ""
		for len(got) < len(word) {
			buf := messages[len(got):min(len(got)+3, len(word))]
			n, err := ring.NextBatch(r.Context(), buf)
			require.NoError(t, err)
			for _, m := range buf[:n] {
				got += string(m.Payload())
			}
		}
		assert.Equal(t, word, got)
		assert.ErrorContains(t, other.Release(messages...), "another ring")
		assert.ErrorContains(t, ring.Release(messages[0], messages[1], messages[0]), "already released")
		require.NoError(t, ring.Release())
		require.NoError(t, ring.Release(messages...), "a refused call releases none")
		assert.ErrorIs(t, messages[4].Release(), ibverbs.ErrInvalid)
	}
}

func (s *Suite) TestBatchesLeaveWhatTheLoopDidNotTake() {
	t, r := s.start()
	cq := r.CQ(ibverbs.CQConfig{})
	feed := r.Feed(cq)
	feed.Deliver(rig.Count(7)...)
	var ids []uint64
	for batch, err := range cq.Batches(r.Context(), make([]ibverbs.Completion, 3)) {
		require.NoError(t, err)
		require.NotEmpty(t, batch)
		if ids = append(ids, rig.IDs(batch)...); len(ids) >= 4 {
			break
		}
	}
	last := func(ctx context.Context, buf []ibverbs.Completion) (errs []error) {
		for batch, err := range cq.Batches(ctx, buf) {
			assert.Empty(t, batch)
			errs = append(errs, err)
		}
		return errs
	}
	assert.Equal(t, []error{context.Canceled}, last(rig.Cancelled(), make([]ibverbs.Completion, 3)))
	assert.ErrorIs(t, errors.Join(last(r.Context(), nil)...), ibverbs.ErrInvalid)
	assert.Equal(t, rig.Count(7), append(ids, rig.IDs(r.Collect(cq, 7-len(ids)))...))

	loop := rig.Go(t, func() error { return errors.Join(last(r.Context(), make([]ibverbs.Completion, 3))...) })
	loop.Parked()
	r.Close(cq)
	assert.ErrorIs(t, loop.Wait(), ibverbs.ErrClosed)
}
