//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// longLap makes up for the time that goroutines take to notice each other.
const longLap = 8 * lap

// barrier lets goroutines start and end a phase together, without putting a thread to sleep.
type barrier struct {
	parties int64
	arrived atomic.Int64
}

func (b *barrier) wait() {
	for goal := (b.arrived.Add(1) + b.parties - 1) / b.parties * b.parties; b.arrived.Load() < goal; {
		runtime.Gosched()
	}
}

// inParallel returns the time that passes for each message, when several
// goroutines post and poll on queues of their own.
func inParallel(tb testing.TB, impl impl, goroutines, laps int) float64 {
	var (
		together = barrier{parties: int64(goroutines)}
		all      sync.WaitGroup
		times    []time.Duration
	)
	for g := range goroutines {
		c := impl.calls(tb, shape{batch: 1, depth: longLap})
		phase := func(run func() bool) time.Duration {
			together.wait()
			start := time.Now()
			together.wait()
			if !run() {
				tb.Error("a request was refused, failed or lost")
			}
			together.wait()
			return time.Since(start)
		}
		all.Go(func() {
			for range laps {
				took := phase(func() bool { return c.postRecvs(longLap) == longLap && c.postSends(longLap) == longLap })
				if g == 0 {
					letAdapterWork()
				}
				if took += phase(func() bool { return c.poll(longLap) == pollSum(longLap) }); g == 0 {
					times = append(times, took)
				}
			}
		})
	}
	all.Wait()
	return median(times) / float64(goroutines*longLap)
}

func BenchmarkParallel(b *testing.B) {
	for _, goroutines := range []int{1, 2, 4} {
		for _, impl := range impls {
			if impl.job != nil {
				b.Run(fmt.Sprintf("goroutines=%d/batch=1/impl=%s", goroutines, impl.name), func(b *testing.B) {
					report(b, "Parallel", inParallel(b, impl, goroutines, b.N/16+1))
				})
			}
		}
	}
}

func TestQueuesWorkInParallel(t *testing.T) {
	for _, impl := range safeImpls {
		inParallel(t, impl.impl(), 4, 2)
	}
}
