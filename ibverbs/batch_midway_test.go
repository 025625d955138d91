package ibverbs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
)

// afterPosts returns a context's hook that calls f once, between two posts of a batch, when qp has accepted n requests.
func afterPosts(qp *ibverbs.QP, n uint64, f func()) func() bool {
	return func() bool {
		if f != nil && qp.Stats().Send.Posted >= n {
			f()
			f = nil
		}
		return false
	}
}

func TestABatchDoesNotGoOnToTheNextPeerOfItsQP(t *testing.T) {
	r := rigOn(t, ibverbstest.NewHosts(t, 1)[0])
	qp, first := r.Pair(ibverbs.QPConfig{SendDepth: 2}, ibverbs.QPConfig{})
	next := r.QP(ibverbs.QPConfig{})
	r.Recv(first, ibverbs.Recv{})
	r.Recv(next, ibverbs.Recv{})
	request, err := qp.StartBatch(endsAfter{r.Context(), afterPosts(qp, 1, func() {
		require.NoError(t, qp.Reset())
		r.Connect(qp, next, ibverbs.ConnectConfig{})
	})}, ibverbs.Send{ID: 1}, ibverbs.Send{ID: 2})
	assert.ErrorContains(t, err, "the QP was reset")
	c, err := request.Wait(r.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 1, c.ID())
	r.Empty(next.RecvCQ())
}

func TestABatchThatIsRefusedMidwayNamesTheCallersRequest(t *testing.T) {
	s := newSite(t, shortMessages)
	qp, _ := s.pair()
	kept, target := s.alloc(100_000), s.alloc(100_000)
	for want, sizes := range map[string][]int{"index 2:": {100_000, 5000, 1}, "index 1:": {100_000, 5000}, "index 100:": append(make([]int, 100), 1)} {
		closed := s.alloc(5000)
		writes := make([]ibverbs.Send, len(sizes))
		for i, size := range sizes {
			writes[i] = ibverbs.Send{Op: ibverbs.OpWrite, Buffer: kept.Slice(0, size), Remote: target.Remote()}
		}
		writes[len(sizes)-1].Buffer = closed.Slice(0, sizes[len(sizes)-1])
		ctx := endsAfter{s.ctx(), afterPosts(qp, qp.Stats().Send.Posted+1, func() { require.NoError(t, closed.Close()) })}
		request, err := qp.StartBatch(ctx, writes...)
		assert.ErrorIs(t, err, ibverbs.ErrClosed)
		assert.ErrorContains(t, err, want)
		_, err = request.Wait(s.ctx())
		assert.NoError(t, err)
	}
}
