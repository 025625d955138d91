package cm_test

import (
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// shared returns a listener whose connections have one CQ and one ring.
func (w *world) shared(pd *ibverbs.PD) (*cm.Listener, *ibverbs.RecvRing) {
	cq, err := pd.Device().CreateCQ(ibverbs.CQConfig{})
	require.NoError(w, err)
	srq, err := pd.CreateSRQ(ibverbs.SRQConfig{})
	require.NoError(w, err)
	ring, err := srq.CreateRecvRing(cq, 4, 16)
	require.NoError(w, err)
	return w.listen(cm.Config{PD: pd, QP: ibverbs.QPConfig{SendCQ: cq, SRQ: srq, SendDepth: 1}, KeepAlive: time.Minute}), ring
}

func TestSharedQueues(t *testing.T) {
	onBoth(t, func(w *world) {
		pd := w.pd(w.server)
		listener, ring := w.shared(pd)
		var last ibverbs.Completion
		for _, text := range []string{"one", "two"} {
			client, server := w.pair(listener, cm.Dialer{})
			assert.Nil(w, cm.ConnOf(last.QP()), "its connection is closed, and its QP number may be this one's")
			assert.Same(w, pd, server.PD())
			require.NoError(w, w.do(client, ibverbs.Send{Buffer: w.text(client, text)}))
			message, err := ring.Next(w.Context())
			require.NoError(w, err)
			assert.Equal(w, text, string(message.Data))
			assert.Same(w, server, cm.ConnOf(message.QP()))
			last = message.Completion
			require.NoError(w, errors.Join(message.Release(), server.Close()))
			assert.Nil(w, cm.ConnOf(server.QP()))
		}
	})
}

// It measures the whole heap, so it does not run in parallel.
func TestChurnOnSharedQueues(t *testing.T) {
	const warmUp, bytesEach = 200, 24
	connections := 10_000
	if testing.Short() {
		connections = 2000
	}
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, net: memdev.Test(t, 1)}
		w.server, w.client = w.add(nil), w.add(nil)
		listener, ring := w.shared(w.pd(w.server))
		dialer := cm.Dialer{Config: cm.Config{QP: ibverbs.QPConfig{SendDepth: 1, RecvDepth: 1}}}
		churn := func(n int) (heap, goroutines int) {
			for range n {
				var server *cm.Conn
				accepted := start(func() (err error) {
					server, err = listener.Accept(w.Context())
					return err
				})
				client, err := dialer.Dial(w.client.ctx, listener.Addr().String())
				require.NoError(w, errors.Join(err, accepted()))
				require.NoError(w, w.do(client, ibverbs.Send{}))
				message, err := ring.Next(w.Context())
				require.NoError(w, err)
				require.Same(w, server, cm.ConnOf(message.QP()))
				require.NoError(w, errors.Join(message.Release(), client.Close(), server.Close()))
			}
			synctest.Wait()
			runtime.GC()
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int(stats.HeapAlloc), runtime.NumGoroutine()
		}
		heap, goroutines := churn(warmUp)
		heapAfter, goroutinesAfter := churn(connections)
		t.Logf("heap %d to %d bytes, goroutines %d to %d", heap, heapAfter, goroutines, goroutinesAfter)
		assert.Less(w, heapAfter-heap, connections*bytesEach)
		assert.LessOrEqual(w, goroutinesAfter, goroutines)
	})
}
