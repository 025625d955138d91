package ibverbs_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

// internal/conformance has what any device can show of batches.

func TestABatchCutsItsLongRequestsAndKeepsTheirOrder(t *testing.T) {
	s := newSite(t, shortMessages)
	qp, _ := s.pair()
	const size = 100_001
	source, target, want := s.alloc(2*size), s.alloc(size), make([]byte, size)
	_, _ = rand.Read(source.Bytes())
	var writes []ibverbs.Send
	for i, n := range []int{7, size, 2500, 1001, 1000, 0, 1} { // each overwrites the start of the one before
		from := source.Slice(1000*i, 1000*i+n)
		writes = append(writes, ibverbs.Send{ID: uint64(i), Op: ibverbs.OpWrite, Buffer: from, Remote: target.Remote()})
		copy(want, from.Bytes())
	}
	request, err := qp.StartBatch(s.ctx(), writes...)
	require.NoError(t, err)
	c, err := request.Wait(s.ctx())
	require.NoError(t, err)
	assert.EqualValues(t, 6, c.ID())
	assert.Equal(t, want, target.Bytes())
	assert.EqualValues(t, 1+101+3+2+1+1+1, qp.Stats().Send.Posted)
}

func TestABatchThatWaitsForRoomEndsWithItsQP(t *testing.T) {
	for want, end := range map[string]func(*ibverbstest.Host, *ibverbs.QP) error{
		"IBV_WC_WR_FLUSH_ERR":           func(_ *ibverbstest.Host, qp *ibverbs.QP) error { return qp.Abort() },
		ibverbs.ErrClosed.Error():       func(_ *ibverbstest.Host, qp *ibverbs.QP) error { return qp.Close() },
		"the QP was reset":              func(_ *ibverbstest.Host, qp *ibverbs.QP) error { return qp.Reset() },
		"the QP had already failed":     (*ibverbstest.Host).FailQP,
		ibverbs.ErrDeviceFailed.Error(): func(h *ibverbstest.Host, _ *ibverbs.QP) error { h.FailDevice(); return nil },
	} {
		host := ibverbstest.NewHosts(t, 1)[0]
		r := rigOn(t, host)
		qp, _ := r.Pair(ibverbs.QPConfig{SendDepth: 4}, ibverbs.QPConfig{})
		var calls []*rig.Call
		for range 2 { // the second waits for its turn
			call := rig.Go(t, func() error {
				request, err := qp.StartBatch(r.Context(), make([]ibverbs.Send, 100)...)
				if request != nil {
					_, err = request.Wait(r.Context())
				}
				return err
			})
			call.Parked()
			calls = append(calls, call)
		}
		require.NoError(t, end(host, qp))
		assert.ErrorContains(t, calls[0].Wait(), want)
		assert.Error(t, calls[1].Wait(), want)
	}
}

// endsAfter is a context that is cancelled once something has happened.
type endsAfter struct {
	context.Context
	happened func() bool
}

func (c endsAfter) Err() error {
	if c.happened() {
		return context.Canceled
	}
	return nil
}

func TestABatchThatWasAllAcceptedIsNotCancelled(t *testing.T) {
	host := ibverbstest.NewHosts(t, 1)[0]
	qp, _ := rigOn(t, host).RC()
	ctx := endsAfter{t.Context(), func() bool { sends, _ := host.Posted(); return sends > 0 }}
	_, err := qp.StartBatch(ctx, ibverbs.Send{Op: ibverbs.OpWrite})
	assert.NoError(t, err)
}

func TestATransferPastItsDeadlineIsPendingUntilItsQPEndsIt(t *testing.T) {
	r := rigOn(t, ibverbstest.NewHosts(t, 1)[0])
	qp, _ := r.RC()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	pending, ok := errors.AsType[*ibverbs.PendingError](qp.Transfer(ctx, ibverbs.Send{Buffer: r.Text("nobody receives")}))
	require.True(t, ok)
	assert.True(t, pending.Timeout())
	require.NoError(t, qp.Abort())
	_, err := pending.Request.Wait(r.Context())
	assert.ErrorIs(t, err, ibverbs.ErrFlushed)
}
