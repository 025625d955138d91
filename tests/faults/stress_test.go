//go:build linux && !nordma

package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// The fake's mlx5 wants the CQ's spinlock on every post. It reports any direct
// call that wants a spinlock which Go code holds, so the test fails on the
// makings of a deadlock even when no collection happens to complete it.
func TestSpinlocksUnderCollectionAndProfiling(t *testing.T) {
	rounds := 40
	if testing.Short() {
		rounds = 3
	}
	for _, procs := range []int{1, 2} {
		t.Run(fmt.Sprintf("GOMAXPROCS=%d", procs), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
			fake, r := plug(t, fakeverbs.Config{Provider: fakeverbs.MLX5})
			// This fails only if go test is profiling already.
			if pprof.StartCPUProfile(io.Discard) == nil {
				defer pprof.StopCPUProfile()
			}
			stop := repeat(t, func() error {
				runtime.GC()
				return nil
			})
			defer stop()

			for round := range rounds {
				stress(t, fake, r, round)
			}
			if ffi.HasDirect {
				for _, verb := range []fakeverbs.Verb{poll, send, recv, fakeverbs.StartPoll} {
					_, direct := fake.Calls(verb)
					assert.Positive(t, direct, verb)
				}
			}
		})
	}
}

// repeat calls each step over and over, in a goroutine of its own, until it
// reports ErrClosed or stop is called.
func repeat(t *testing.T, steps ...func() error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var calls []*rig.Call
	for _, step := range steps {
		calls = append(calls, rig.Go(t, func() error {
			for ; ctx.Err() == nil; runtime.Gosched() {
				if err := step(); errors.Is(err, ibverbs.ErrClosed) {
					break
				} else if err != nil && !errors.Is(err, ibverbs.ErrQueueFull) {
					t.Error(err)
					break
				}
			}
			return nil
		}))
	}
	return func() {
		cancel()
		for _, call := range calls {
			require.NoError(t, call.Wait())
		}
	}
}

// ledger checks that each request completes exactly once.
type ledger struct {
	t                         *testing.T
	issued, posted, completed atomic.Uint64
	paused                    atomic.Bool
	done                      sync.Map
}

// post offers one new ID to a queue.
func (l *ledger) post(post func(id uint64) (int, error)) error {
	l.posted.Add(1) // first, so that a pause cannot miss a post in progress
	n, err := 0, error(nil)
	if !l.paused.Load() {
		n, err = post(l.issued.Add(1))
	}
	if n == 0 {
		l.posted.Add(^uint64(0))
	}
	return err
}

func (l *ledger) complete(id uint64) {
	_, twice := l.done.LoadOrStore(id, true)
	assert.False(l.t, twice, "request %d completed twice", id)
	l.completed.Add(1)
}

// stress runs traffic on the direct path, then beside a user of raw handles,
// and then closes everything under it.
func stress(t *testing.T, fake *fakeverbs.Fake, r *rig.Rig, round int) {
	channel := r.Channel(ibverbs.ChannelConfig{})
	extended := r.CQ(ibverbs.CQConfig{Channel: channel, Extended: true, Size: 1024})
	classic := r.CQ(ibverbs.CQConfig{Channel: channel, Size: 1024})
	// Each CQ has a send queue of one QP and a receive queue of the other.
	a, b := r.Pair(ibverbs.QPConfig{SendCQ: extended, RecvCQ: classic}, ibverbs.QPConfig{SendCQ: classic, RecvCQ: extended})

	l := &ledger{t: t}
	take := func(from func([]ibverbs.Completion) (int, error)) func() error {
		buf := make([]ibverbs.Completion, 4)
		return func() error {
			n, err := from(buf)
			for _, c := range buf[:n] {
				l.complete(c.ID())
			}
			return err
		}
	}
	var steps []func() error
	for _, qp := range []*ibverbs.QP{a, b} {
		steps = append(steps,
			func() error {
				return l.post(func(id uint64) (int, error) { return qp.PostSend(ibverbs.Send{ID: id}) })
			},
			func() error {
				return l.post(func(id uint64) (int, error) { return qp.PostRecv(ibverbs.Recv{ID: id}) })
			},
			take(qp.SendCQ().Poll),
			take(func(buf []ibverbs.Completion) (int, error) { return qp.SendCQ().Wait(t.Context(), buf) }),
		)
	}
	steps = append(steps,
		take(func(buf []ibverbs.Completion) (int, error) {
			_, n, err := channel.Wait(t.Context(), buf)
			return n, err
		}),
		// Resetting or destroying a QP takes both its CQs' spinlocks.
		func() error {
			qp, err := r.PD.CreateQP(ibverbs.QPConfig{SendCQ: classic, RecvCQ: extended})
			if err != nil {
				return err
			}
			return errors.Join(qp.Modify(&verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE), qp.Close())
		},
	)
	stop := repeat(t, steps...)
	progress := func() {
		goal := l.completed.Load() + 100
		r.Soon("progress", func() bool { return l.completed.Load() >= goal })
	}
	progress()

	rawCQ, rawQP, lockWaits := extended.RawEx(), a.Raw(), fake.LockWaits.Load()
	stopRaw := repeat(t,
		func() error {
			found, err := verbs.StartPoll(rawCQ, &verbs.PollCQAttr{})
			if found {
				l.complete(rawCQ.WRID)
				runtime.Gosched() // with the spinlock held
				verbs.EndPoll(rawCQ)
			}
			return err
		},
		func() error {
			return l.post(func(id uint64) (int, error) {
				_, err := verbs.PostSend(rawQP, &verbs.SendWR{WRID: id, Opcode: verbs.IBV_WR_SEND, SendFlags: verbs.IBV_SEND_SIGNALED})
				if err != nil {
					return 0, fmt.Errorf("%w: %w", ibverbs.ErrQueueFull, err)
				}
				return 1, nil
			})
		},
	)
	progress()
	r.Soon("a wait for a spinlock", func() bool { return fake.LockWaits.Load() > lockWaits })
	stopRaw()

	if round%2 == 0 {
		require.NoError(t, errors.Join(a.Abort(), b.Abort()))
		l.paused.Store(true)
		r.Soon("every request to complete", func() bool { return l.completed.Load() == l.posted.Load() })
		l.paused.Store(false)
	}
	r.Close([]io.Closer{a, extended, classic}[round%3], channel)
	stop()
}
