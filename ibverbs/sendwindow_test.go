package ibverbs

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

func TestWindowsShareAQP(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		const writes = 100
		qp, _ := r.pair(QPConfig{SendDepth: 8}, QPConfig{})
		write := Send{Op: OpWrite, Buffer: r.alloc(1).Buffer(), Remote: r.alloc(1).Remote()}
		windows := make([]*SendWindow, 3)
		for i := range windows {
			windows[i] = got(qp.CreateSendWindow(SendWindowConfig{SignalEvery: 8}))(r)
			got(windows[i].Post(t.Context(), write, write, write))(r)
		}
		require.NoError(t, windows[0].Close()) // with unsignalled requests in the queue

		var posting sync.WaitGroup
		for _, w := range windows[1:] {
			posting.Go(func() {
				assert.NoError(t, errorOf(w.Post(t.Context(), slices.Repeat([]Send{write}, writes)...)))
				assert.NoError(t, w.Sync(t.Context()))
				assert.EqualValues(t, 3+writes, w.Completed())
			})
		}
		posting.Wait()
		r.empty(qp.SendCQ())
	})
}

// The completion of a plain request on such a QP says nothing of the window's.
func TestAWindowEndsItsRunBesideRequestsThatAreNotRecorded(t *testing.T) {
	const depth = 4
	for name, sizes := range map[string][]int{"one window": {2}, "windows that fill the queue": {2, 2, 2, 2}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newMemoryRig(t, quirks.Quirks{ExactDepth: true})
				qp, _ := r.pair(QPConfig{SendDepth: depth}, QPConfig{})
				qp.queues.Expose()
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				pool, target := got(r.pd.CreatePool(len(sizes), 1, 0))(r), r.alloc(1).Remote()
				var w *SendWindow
				post := func() {
					buffer := got(pool.Get(ctx))(r)
					got(w.Post(ctx, Send{Op: OpWrite, Buffer: buffer, Remote: target}))(r)
					require.NoError(t, pool.Put(buffer))
					if qp.Stats().Send.Outstanding < depth {
						got(qp.PostSend(Send{Op: OpWrite}))(r)
						r.collect(qp.SendCQ(), 1)
					}
				}
				for _, size := range sizes {
					w = got(qp.CreateSendWindow(SendWindowConfig{Size: size, SignalEvery: size}))(r)
					post()
				}
				require.NoError(t, w.Sync(ctx))

				w = got(qp.CreateSendWindow(SendWindowConfig{SignalEvery: depth}))(r)
				post()
				for range sizes {
					got(pool.Get(ctx))(r)
				}
			})
		})
	}
}
