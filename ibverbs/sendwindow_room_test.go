package ibverbs_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

// A window of two shares a queue of three with one plain request, which must always fit.
func TestAWindowsEmptyWriteCountsInItsSize(t *testing.T) {
	type step func(*testing.T, *ibverbs.SendWindow, *ibverbs.Pool)
	post := func(t *testing.T, w *ibverbs.SendWindow, _ *ibverbs.Pool) {
		if _, err := w.Post(within(t, time.Second), ibverbs.Send{}); err != nil {
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
	}
	sync := func(t *testing.T, w *ibverbs.SendWindow, _ *ibverbs.Pool) {
		require.ErrorIs(t, w.Sync(within(t, time.Second)), context.DeadlineExceeded)
	}
	get := func(t *testing.T, w *ibverbs.SendWindow, pool *ibverbs.Pool) {
		buffer, _ := pool.TryGet()
		_, err := w.Post(t.Context(), ibverbs.Send{Buffer: buffer})
		require.NoError(t, err)
		require.NoError(t, pool.Put(buffer))
		_, err = pool.Get(within(t, time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	for name, c := range map[string]struct {
		before int // requests that have ended, which shift the signalled ones
		steps  []step
	}{
		"Sync of a full window": {1, []step{post, post, sync}},
		"Post after Sync":       {0, []step{post, sync, post}},
		"Post after Pool.Get":   {0, []step{get, post}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, "mlx5", func(t *testing.T, _ *ibverbstest.Host, r *rig.Rig) {
				qp, peer := r.Pair(ibverbs.QPConfig{SendDepth: 3}, ibverbs.QPConfig{})
				require.EqualValues(t, 3, qp.Cap().MaxSendWR)
				w, err := qp.CreateSendWindow(ibverbs.SendWindowConfig{Size: 2, SignalEvery: 2})
				require.NoError(t, err)
				pool, err := r.PD.CreatePool(1, 1, 0)
				require.NoError(t, err)
				for range c.before {
					r.Recv(peer, ibverbs.Recv{})
					post(t, w, pool)
					require.NoError(t, w.Sync(t.Context()))
				}
				for _, step := range c.steps { // the peer has no receive, so nothing ends
					step(t, w, pool)
				}
				r.Send(qp, ibverbs.Send{ID: 7})

				_, err = peer.CreateRecvRing(8, 1)
				require.NoError(t, err)
				require.NoError(t, w.Sync(r.Context()))
				require.Equal(t, []uint64{7}, rig.IDs(r.Succeed(qp.SendCQ(), 1)))
				done := w.Completed()
				n, err := w.Post(rig.Cancelled(), ibverbs.Send{}, ibverbs.Send{})
				require.NoError(t, err, "the window has all its room again")
				require.Equal(t, 2, n)
				require.NoError(t, w.Sync(r.Context()))
				require.Equal(t, done+2, w.Completed(), "an empty write is not counted")
			})
		})
	}
}
