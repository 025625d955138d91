//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"fmt"
	"testing"
)

// shape is what a benchmark asks of its queues.
type shape struct {
	batch, depth int
	extended     bool
	waits        bool // the receive CQ can sleep
}

// calls is a QP that is connected to itself, with a CQ for each direction.
type calls struct {
	postSends, postRecvs loop
	// poll empties both CQs, and returns the sum of the IDs and the received lengths.
	poll loop
}

// pollSum is what poll returns after n sends and n receives.
func pollSum(n int) int { return n*(n-1) + n*messageSize }

// impl is one way to reach the provider. Its loops are written out, since a
// shared one would add an indirect call to what is timed.
type impl struct {
	name     string
	calls    func(testing.TB, shape) calls
	extended bool
	job      func(testing.TB, work) job // optional
}

func eachShape(visit func(name string, s shape, impl impl)) {
	for _, cq := range []string{"classic", "extended"} {
		for _, batch := range []int{1, 16, largest} {
			for _, impl := range impls {
				if s := (shape{batch: batch, depth: lap, extended: cq == "extended"}); impl.extended || !s.extended {
					visit(fmt.Sprintf("cq=%s/batch=%d/impl=%s", cq, batch, impl.name), s, impl)
				}
			}
		}
	}
}

func (c calls) time(tb testing.TB, laps int) (sends, recvs, polls *stopwatch) {
	sends, recvs, polls = &stopwatch{loop: c.postSends, n: lap, want: lap}, &stopwatch{loop: c.postRecvs, n: lap, want: lap}, &stopwatch{loop: c.poll, n: lap, want: pollSum(lap)}
	for range laps {
		recvs.run(tb)
		sends.run(tb)
		letAdapterWork()
		polls.run(tb)
	}
	return sends, recvs, polls
}

func BenchmarkCalls(b *testing.B) {
	eachShape(func(name string, s shape, impl impl) {
		b.Run(name, func(b *testing.B) {
			sends, recvs, polls := impl.calls(b, s).time(b, b.N)
			report(b, "PostSend", sends.ns()*float64(s.batch))
			report(b, "PostRecv", recvs.ns()*float64(s.batch))
			report(b, "Poll", polls.ns()*float64(s.batch)/2)
		})
	})
}

func TestEveryImplDoesTheWholeJob(t *testing.T) {
	eachShape(func(name string, s shape, impl impl) {
		t.Run(name, func(t *testing.T) { impl.calls(t, s).time(t, 3) })
	})
}
