//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
)

// BenchmarkWakeup gives the median time from the adapter's start on a message to
// the code that handles its completion, for a waiter that was asleep.
func BenchmarkWakeup(b *testing.B) {
	if *adapter != "" {
		b.Skip("needs an adapter that is stepped by hand")
	}
	s := shape{batch: 1, depth: lap, waits: true}
	// await returns the time in nanoseconds since 1970.
	measure := func(b *testing.B, c calls, await loop) {
		latencies := make([]time.Duration, min(b.N/4+1, lap))
		for i := range latencies {
			require.Equal(b, 2, c.postRecvs(1)+c.postSends(1))
			var woken atomic.Int64
			go func() { woken.Store(int64(await(0))) }()
			time.Sleep(300 * time.Microsecond) // for the waiter, and the Go runtime, to fall asleep
			start := time.Now()
			letAdapterWork()
			for woken.Load() == 0 { // an adapter would not lend the waiter a running thread
			}
			latencies[i] = time.Unix(0, woken.Load()).Sub(start)
		}
		report(b, "Wakeup", median(latencies))
	}
	b.Run("impl=c", func(b *testing.B) {
		q := newRawQueues(b, s)
		measure(b, calls{postSends: q.inC(b, "post_sends"), postRecvs: q.inC(b, "post_recvs")}, q.inC(b, "await_one"))
	})
	for _, impl := range safeImpls {
		b.Run("impl="+impl.name, func(b *testing.B) {
			q := impl.queues(b, s)
			measure(b, calls{postSends: q.postSends, postRecvs: q.postRecvs}, func(int) int {
				if _, err := q.qp.RecvCQ().Wait(context.Background(), make([]ibverbs.Completion, 1)); err != nil {
					b.Error(err)
				}
				return int(time.Now().UnixNano())
			})
		})
	}
}

// BenchmarkStopTheWorld gives the pauses of one collection, beside a goroutine that polls empty CQs.
func BenchmarkStopTheWorld(b *testing.B) {
	for _, impl := range impls[1:] { // C has no collector
		b.Run("impl="+impl.name, func(b *testing.B) {
			var (
				c             = impl.calls(b, shape{batch: 1, depth: lap})
				stop          atomic.Bool
				poller        sync.WaitGroup
				before, after runtime.MemStats
			)
			poller.Go(func() {
				for !stop.Load() {
					c.poll(1)
				}
			})
			runtime.ReadMemStats(&before)
			for range b.N/16 + 1 {
				runtime.GC()
			}
			runtime.ReadMemStats(&after)
			stop.Store(true)
			poller.Wait()
			report(b, "StopTheWorld", float64(after.PauseTotalNs-before.PauseTotalNs)/float64(after.NumGC-before.NumGC))
		})
	}
}
