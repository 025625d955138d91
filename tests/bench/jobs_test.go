//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// work is a row of the table: a job that C and package ibverbs do alike.
type work struct {
	name string
	// n requests make a lap. They are posted in chains of batch, and one in every is signalled.
	n, batch, every int
	op              ibverbs.Op
	inline          bool
	// These say which halves of a lap are timed.
	posts, ends bool
}

const inlineSize = 32

var works = []work{
	{name: "Stream", n: lap, batch: 1, every: lap / 4, posts: true, ends: true},
	{name: "Stream", n: lap, batch: 16, every: lap / 4, posts: true, ends: true},
	{name: "Request", n: 256, batch: 1, every: 1, op: ibverbs.OpWrite, posts: true, ends: true},
	{name: "StartBatch", n: 1000, batch: largest, every: largest, op: ibverbs.OpWrite, posts: true, ends: true},
	{name: "Write", n: lap, batch: 1, every: 1, op: ibverbs.OpWrite, posts: true},
	{name: "Write", n: lap, batch: 16, every: 1, op: ibverbs.OpWrite, posts: true},
	{name: "Read", n: lap, batch: 1, every: 1, op: ibverbs.OpRead, posts: true},
	{name: "Immediate", n: lap, batch: 1, every: 1, op: ibverbs.OpWriteImm, posts: true},
	{name: "Inline", n: lap, batch: 1, every: 1, op: ibverbs.OpWrite, inline: true, posts: true},
	{name: "Completions", n: lap, batch: 16, every: 1, op: ibverbs.OpWrite, ends: true},
	{name: "Drain", n: lap, batch: 16, every: 1, op: ibverbs.OpWrite, ends: true},
}

func (w work) shape() shape { return shape{batch: w.batch, depth: max(lap, w.n)} }

// job is the halves of a lap, between which the adapter works. Each returns how many requests it saw through.
type job struct{ post, end loop }

// withReceives supplies a receive for each request, outside the time of its post.
func (j job) withReceives(postRecvs, pollRecvs loop) job {
	postRecvs(lap)
	return job{j.post, func(n int) int {
		if n > 0 {
			pollRecvs(n)
			postRecvs(n)
		}
		return j.end(n)
	}}
}

func jobInC(tb testing.TB, w work) job {
	q := newRawQueues(tb, w.shape())
	q.length, q.every, q.opcode = messageSize, int32(w.every), map[ibverbs.Op]verbs.WROpcode{
		ibverbs.OpSend: verbs.IBV_WR_SEND, ibverbs.OpWrite: verbs.IBV_WR_RDMA_WRITE,
		ibverbs.OpWriteImm: verbs.IBV_WR_RDMA_WRITE_WITH_IMM, ibverbs.OpRead: verbs.IBV_WR_RDMA_READ,
	}[w.op]
	if w.inline {
		q.length, q.flags = inlineSize, verbs.IBV_SEND_INLINE
	}
	j := job{q.inC(tb, "post_ops"), q.inC(tb, "poll_sends")}
	switch w.name {
	case "Stream":
		require.Equal(tb, lap, q.inC(tb, "post_recvs")(lap))
		return job{q.inC(tb, "stream_send"), q.inC(tb, "stream_receive")}
	case "Immediate":
		return j.withReceives(q.inC(tb, "post_recvs"), q.inC(tb, "poll_recvs"))
	}
	return j
}

func (i safeImpl) job(tb testing.TB, w work) job {
	q := i.queues(tb, w.shape())
	q.completions = make([]ibverbs.Completion, 16)
	j := job{q.postOps(w), q.pollSends}
	switch w.name {
	case "Stream":
		return q.stream(tb, w)
	case "Request":
		return q.requests(w)
	case "StartBatch":
		return q.batch(w)
	case "Immediate":
		return j.withReceives(q.postRecvs, func(n int) int { return pollSafely(q.qp.RecvCQ(), q.completions, n) })
	case "Completions":
		j.end = q.rangeOverSends
	case "Drain":
		j.end = q.drainSends
	}
	return j
}

// background is never done, but costs a call as much as a program's own context does.
var background, _ = context.WithCancel(context.Background())

func (q *safeQueues) postOps(w work) loop {
	qp, sends, from, to := q.qp, q.sends, q.from[:len(q.sends)], q.to[0].Remote()
	if w.inline {
		sends[0].Inline, from = from[0].Bytes()[:inlineSize], make([]ibverbs.Buffer, 1)
	}
	return func(n int) (done int) {
		for ; done < n; done += len(sends) {
			for i := range sends {
				s := &sends[i]
				s.ID, s.Op, s.Flags, s.Imm, s.Buffer, s.Remote = uint64(done+i), w.op, 0, 1, from[i], to
			}
			if _, err := qp.PostSend(sends...); err != nil {
				break
			}
		}
		return done
	}
}

func (q *safeQueues) pollSends(n int) (done int) {
	for got := 1; done < n && got > 0; {
		got, _ = q.qp.SendCQ().Poll(q.completions)
		for _, c := range q.completions[:got] {
			if done = int(c.ID()) + 1; c.Err() != nil {
				return -1
			}
		}
	}
	return done
}

func (q *safeQueues) rangeOverSends(n int) (done int) {
	if n == 0 {
		return 0
	}
	for c, err := range q.qp.SendCQ().Completions(background) {
		if done = int(c.ID()) + 1; err != nil || c.Err() != nil {
			return -1
		} else if done == n {
			break
		}
	}
	return done
}

var errLapDone = errors.New("the lap is done")

func (q *safeQueues) drainSends(n int) (done int) {
	if n > 0 && q.qp.SendCQ().Drain(background, func(c ibverbs.Completion) error {
		if done = int(c.ID()) + 1; done == n {
			return errLapDone
		}
		return c.Err()
	}) != errLapDone {
		return -1
	}
	return done
}

func (q *safeQueues) requests(w work) job {
	qp, from, to, requests := q.qp, q.from[0], q.to[0].Remote(), make([]*ibverbs.Request, w.n)
	return job{
		post: func(n int) (done int) {
			for err := error(nil); done < n; done++ {
				if requests[done], err = qp.StartSend(ibverbs.Send{ID: uint64(done), Op: ibverbs.OpWrite, Buffer: from, Remote: to}); err != nil {
					break
				}
			}
			return done
		},
		end: func(n int) (done int) {
			for _, r := range requests[:n] {
				c, err := r.Wait(background)
				if done = int(c.ID()) + 1; err != nil {
					return -1
				}
			}
			return done
		},
	}
}

func (q *safeQueues) batch(w work) job {
	sends, to := make([]ibverbs.Send, w.n), q.to[0].Remote()
	var request *ibverbs.Request
	return job{
		post: func(n int) int {
			for i := range sends[:n] {
				s := &sends[i]
				s.ID, s.Op, s.Buffer, s.Remote = uint64(i), ibverbs.OpWrite, q.from[i%largest], to
			}
			if n > 0 {
				request, _ = q.qp.StartBatch(background, sends[:n]...)
			}
			return n
		},
		end: func(n int) int {
			if n == 0 {
				return 0
			}
			c, err := request.Wait(background)
			if err != nil {
				return -1
			}
			return int(c.ID()) + 1
		},
	}
}

func (q *safeQueues) stream(tb testing.TB, w work) job {
	ring, err := q.qp.CreateRecvRing(lap, messageSize)
	require.NoError(tb, err)
	window, err := q.qp.CreateSendWindow(ibverbs.SendWindowConfig{Size: lap})
	require.NoError(tb, err)
	sends, from, messages := q.sends, q.from[:len(q.sends)], make([]ibverbs.Message, w.batch)
	j := job{post: func(n int) (done int) {
		for ; done < n; done += len(sends) {
			for i := range sends {
				sends[i].ID, sends[i].Buffer = uint64(done+i), from[i]
			}
			if _, err := window.Post(background, sends...); err != nil {
				break
			}
		}
		return done
	}}
	j.end = func(n int) (whole int) {
		for range n {
			m, err := ring.Next(background)
			if err != nil || len(m.Data) != messageSize || m.Release() != nil {
				break
			}
			whole++
		}
		return whole
	}
	if w.batch > 1 {
		j.end = func(n int) (whole int) {
			for got := 0; n > 0; n -= got {
				got, _ = ring.NextBatch(background, messages)
				for i := range messages[:got] {
					if len(messages[i].Data) == messageSize {
						whole++
					}
				}
				if got == 0 || ring.Release(messages[:got]...) != nil {
					return -1
				}
			}
			return whole
		}
	}
	return j
}

// time returns the nanoseconds for one request.
func (j job) time(tb testing.TB, w work, laps int) (ns float64) {
	post, end := stopwatch{loop: j.post, n: w.n, want: w.n}, stopwatch{loop: j.end, n: w.n, want: w.n}
	for range laps {
		post.run(tb)
		letAdapterWork()
		end.run(tb)
	}
	if w.posts {
		ns += post.ns()
	}
	if w.ends {
		ns += end.ns()
	}
	return ns
}

func eachWork(visit func(name string, w work, impl impl)) {
	for _, w := range works {
		for _, impl := range impls {
			if impl.job != nil {
				visit(fmt.Sprintf("job=%s/batch=%d/impl=%s", w.name, w.batch, impl.name), w, impl)
			}
		}
	}
}

func BenchmarkJobs(b *testing.B) {
	eachWork(func(name string, w work, impl impl) {
		b.Run(name, func(b *testing.B) {
			j := impl.job(b, w)
			if w.name == "Request" { // so that it reuses the heap, as a running program does
				j.time(b, w, 300)
			}
			report(b, w.name, j.time(b, w, b.N))
		})
	})
}

// Each lap checks its own result. A Request has a share of an allocation, and nothing else has any.
func TestEveryJobIsDoneWithoutAllocating(t *testing.T) {
	eachWork(func(name string, w work, impl impl) {
		t.Run(name, func(t *testing.T) {
			j := impl.job(t, w)
			j.time(t, w, 3)
			allocations := rig.AllocsPerRun(t, 20, func() {
				j.post(w.n)
				letAdapterWork()
				j.end(w.n)
			})
			most := map[string]int{"Request": w.n / 10, "Completions": 1, "Drain": 1}[w.name] // a loop has one buffer
			assert.LessOrEqual(t, int(allocations), most)
		})
	})
}
