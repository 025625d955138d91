//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// call is what a benchmark times.
type call string

const (
	poll       call = "Poll"       // one poll that returns a batch
	postSend   call = "PostSend"   // one post of a chain of sends
	postRecv   call = "PostRecv"   // one post of a chain of receives
	pollEx     call = "PollEx"     // start, next and end, reading each opcode and length
	postSendEx call = "PostSendEx" // wr_start, wr_send and wr_set_sge for each, wr_complete
	write      call = "Write"      // post a chain of writes, then poll all their completions
)

var batches = []int{1, 16, 64}

// loop does n batches and returns how many entries it handled. It stops at the
// first failure. Each is written out in full, since a shared loop would add an
// indirect call to what is timed.
type loop func(w *work, n int) int

// impl is one way to reach the provider.
type impl struct {
	name    string
	offHeap bool // requests must not be in Go memory
	loops   map[call]loop
	// prepare stands in for loops where an impl makes its own queues. It
	// returns a loop on them, or nil if the impl has no such call.
	prepare func(tb testing.TB, c call, batch int) func(n int) int
}

// loop sets up queues and returns the function to time, or nil.
func (i impl) loop(tb testing.TB, c call, batch int) func(n int) int {
	if i.prepare != nil {
		return i.prepare(tb, c, batch)
	}
	w, run := newWork(tb, c, batch, i.offHeap), i.loops[c]
	return func(n int) int { return run(w, n) }
}

var impls = slices.Concat([]impl{implC}, implsCgo, []impl{implRaw, implDirect, implSafe, implUnprepared})

func BenchmarkPoll(b *testing.B)       { benchmark(b, poll) }
func BenchmarkPostSend(b *testing.B)   { benchmark(b, postSend) }
func BenchmarkPostRecv(b *testing.B)   { benchmark(b, postRecv) }
func BenchmarkPollEx(b *testing.B)     { benchmark(b, pollEx) }
func BenchmarkPostSendEx(b *testing.B) { benchmark(b, postSendEx) }
func BenchmarkWrite(b *testing.B)      { benchmark(b, write) }

func benchmark(b *testing.B, c call) {
	if c != write {
		needProvider(b)
	}
	// Batch is the outer loop, so that what is compared runs close in time.
	for _, batch := range batches {
		for _, impl := range impls {
			b.Run(fmt.Sprintf("impl=%s/batch=%d", impl.name, batch), func(b *testing.B) {
				run := impl.loop(b, c, batch)
				if run == nil {
					b.Skip("this impl has no such call")
				}
				b.ReportAllocs()
				b.ResetTimer()
				done := run(b.N)
				b.StopTimer()
				require.Equal(b, b.N*batch, done, "a verb or a completion failed")
			})
		}
	}
}
