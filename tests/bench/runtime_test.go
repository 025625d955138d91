//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
)

// BenchmarkFreshGoroutine is PostSend, each time from a new goroutine.
func BenchmarkFreshGoroutine(b *testing.B) {
	needProvider(b)
	for _, impl := range impls[1:] { // C has no goroutines
		b.Run("impl="+impl.name+"/batch=1", func(b *testing.B) {
			run, done := impl.loop(b, postSend, 1), make(chan int)
			post := func() { done <- run(1) }
			for b.Loop() {
				go post()
				if <-done != 1 {
					b.Fatal("the post failed")
				}
			}
		})
	}
}

// meter makes a context's CQs empty until a completion is added.
func meter(tb testing.TB, context *verbs.Context) {
	_, _ = ffi.Call(resolve(tb, libraries(tb).provider, "bench_meter"), uintptr(unsafe.Pointer(context)), 0, 0, 0, 0, 0)
}

// BenchmarkWakeup gives the median time from an event to the code that handles
// its completion, for a waiter that was asleep.
func BenchmarkWakeup(b *testing.B) {
	needProvider(b)
	measure := func(b *testing.B, consume func(latencies []int64)) {
		latencies, produce := make([]int64, b.N), resolve(b, libraries(b).wakeup, "produce")
		var producer sync.WaitGroup
		producer.Go(func() { _, _ = ffi.Call(produce, uintptr(b.N), 0, 0, 0, 0, 0) })
		consume(latencies)
		producer.Wait()
		slices.Sort(latencies)
		require.Positive(b, latencies[0], "a completion was not handled")
		b.ReportMetric(float64(latencies[b.N/2]), "ns/op")
	}
	b.Run("impl=c", func(b *testing.B) {
		context := openDevice(b)
		meter(b, context)
		channel := own(b, verbs.DestroyCompChannel)(verbs.CreateCompChannel(context))
		cq := own(b, verbs.DestroyCQ)(verbs.CreateCQ(context, depth, 0, channel, 0))
		measure(b, func(latencies []int64) {
			_, _ = ffi.Call(resolve(b, libraries(b).wakeup, "consume"), uintptr(b.N), uintptr(unsafe.Pointer(cq)), uintptr(unsafe.Pointer(&latencies[0])), 0, 0, 0)
		})
	})
	b.Run("impl=safe", func(b *testing.B) {
		device := openSafe(b)
		meter(b, device.Raw())
		cq, err := device.CreateCQ(ibverbs.CQConfig{})
		require.NoError(b, err)
		measure(b, func(latencies []int64) {
			for c, err := range cq.Completions(b.Context()) {
				var now unix.Timespec
				clockErr := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
				require.NoError(b, cmp.Or(err, clockErr))
				if latencies[0], latencies = now.Nano()-int64(c.ID()), latencies[1:]; len(latencies) == 0 {
					break
				}
			}
		})
	})
}

// BenchmarkStopTheWorld gives the pauses of one collection, beside a goroutine
// that polls an empty CQ. As a baseline, impl=go spins in plain Go.
func BenchmarkStopTheWorld(b *testing.B) {
	needProvider(b)
	measure := func(b *testing.B, poll func(context.Context)) {
		ctx, cancel := context.WithCancel(b.Context())
		var poller sync.WaitGroup
		poller.Go(func() { poll(ctx) })
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range b.N {
			runtime.GC()
		}
		runtime.ReadMemStats(&after)
		cancel()
		poller.Wait()
		b.ReportMetric(float64(after.PauseTotalNs-before.PauseTotalNs)/float64(after.NumGC-before.NumGC), "ns/op")
	}
	spin := func(step func()) func(context.Context) {
		return func(ctx context.Context) {
			var stop atomic.Bool
			context.AfterFunc(ctx, func() { stop.Store(true) })
			for !stop.Load() {
				step()
			}
		}
	}
	b.Run("impl=go", func(b *testing.B) { measure(b, spin(func() {})) })
	for _, impl := range slices.Concat(implsCgo, []impl{implDirect}) {
		b.Run("impl="+impl.name, func(b *testing.B) {
			w, run := newWork(b, poll, 1, impl.offHeap), impl.loops[poll]
			meter(b, w.cq.Context)
			measure(b, spin(func() { run(w, 1000) }))
		})
	}
	b.Run("impl=safe", func(b *testing.B) {
		device := openSafe(b)
		meter(b, device.Raw())
		cq, err := device.CreateCQ(ibverbs.CQConfig{Mode: ibverbs.BusyPoll})
		require.NoError(b, err)
		measure(b, func(ctx context.Context) {
			_, err := cq.Wait(ctx, make([]ibverbs.Completion, 1))
			assert.ErrorIs(b, err, context.Canceled)
		})
	})
}
