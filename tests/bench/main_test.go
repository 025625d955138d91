//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/genverbs/verbs/internal/emulated"
)

var (
	adapter  = flag.String("device", "", "run on this adapter and not the emulated one")
	port     = flag.Int("port", 1, "the adapter's port")
	gidIndex = flag.Int("gid", 0, "the adapter's GID index")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *adapter != "" {
		os.Exit(m.Run())
	}
	emulated.Main(m, emulated.Config{Adapter: emulated.MLX5, Release: emulated.Pinned})
}

const (
	messageSize = 64
	largest     = 64 // batch
	// lap is how many requests pass between two readings of the clock.
	lap = 512
)

// deviceName also stops the emulated adapter's thread.
func deviceName(tb testing.TB) string {
	if *adapter != "" {
		return *adapter
	}
	emulated.ByHand(tb)
	return emulated.Device(tb)
}

// letAdapterWork returns when all that was posted has completed.
func letAdapterWork() {
	if *adapter != "" {
		time.Sleep(5 * time.Millisecond)
	} else {
		emulated.Step()
	}
}

// loop handles n requests, and returns a sum that shows what it did.
type loop func(n int) int

// stopwatch times a loop, a lap at a time.
type stopwatch struct {
	loop loop
	// n is how many requests a lap has, and want their sum.
	n, want     int
	laps, empty []time.Duration
}

// run also times a lap of no requests, which is the cost of the clock and of entering the loop.
func (s *stopwatch) run(tb testing.TB) {
	start := time.Now()
	s.loop(0)
	middle := time.Since(start)
	got := s.loop(s.n)
	end := time.Since(start)
	if got != s.want {
		tb.Fatalf("a lap's sum is %d, not %d: a request was refused, failed or lost", got, s.want)
	}
	s.laps, s.empty = append(s.laps, end-middle), append(s.empty, middle)
}

// ns returns the time for one request. The median leaves out the laps that were interrupted.
func (s *stopwatch) ns() float64 { return (median(s.laps) - median(s.empty)) / float64(s.n) }

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}

// report gives a row of the table its time, in place of the time for a whole lap.
func report(b *testing.B, row string, ns float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ns, row+"-ns/op")
}
