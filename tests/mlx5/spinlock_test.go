//go:build linux && !nordma

package mlx5

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rawtest"
	"github.com/genverbs/verbs/internal/rig"
)

// A deadlock with the collector stops this process's timers too. It is go test that then ends it.
func TestMain(m *testing.M) { emulated.Main(m, emulated.MLX5.Configs()...) }

// pressure runs goroutines beside constant collection and profiling, and counts their requests.
type pressure struct {
	t                   *testing.T
	stop, paused        atomic.Bool
	all                 sync.WaitGroup
	collections         atomic.Uint64
	issued, open, ended atomic.Int64
	pending             sync.Map
}

func underPressure(t *testing.T, test func(*testing.T, *pressure)) {
	for _, procs := range []int{1, 4} {
		t.Run(fmt.Sprint("GOMAXPROCS=", procs), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
			// This fails only if go test is profiling already.
			if pprof.StartCPUProfile(io.Discard) == nil {
				defer pprof.StopCPUProfile()
			}
			p := &pressure{t: t}
			defer p.all.Wait()
			defer p.stop.Store(true)
			p.repeat(func() error {
				runtime.GC()
				p.collections.Add(1)
				return nil
			})
			test(t, p)
			p.pause()
			t.Logf("%d completions and %d collections", p.ended.Load(), p.collections.Load())
		})
	}
}

// repeat yields only now and then, so that signals preempt it too.
func (p *pressure) repeat(step func() error) {
	p.all.Go(func() {
		for i := 0; !p.stop.Load(); i++ {
			if err := step(); err != nil && !errors.Is(err, ibverbs.ErrQueueFull) && !errors.Is(err, syscall.ENOMEM) {
				p.t.Error(err)
				return
			}
			if i%64 == 0 {
				runtime.Gosched()
			}
		}
	})
}

// poster keeps a queue full, which is when libmlx5 takes the CQ's lock in a post.
func (p *pressure) poster(post func(id uint64) error) {
	p.repeat(func() error {
		p.open.Add(1) // first, so that a pause cannot miss a post in progress
		err := ibverbs.ErrQueueFull
		id := uint64(p.issued.Add(1))
		if p.pending.Store(id, nil); !p.paused.Load() {
			err = post(id)
		}
		if err != nil {
			p.pending.Delete(id)
			p.open.Add(-1)
		}
		return err
	})
}

func (p *pressure) complete(id uint64, status verbs.WCStatus) {
	_, pending := p.pending.LoadAndDelete(id)
	assert.True(p.t, pending && status == verbs.IBV_WC_SUCCESS, "request %d: %v, pending: %v", id, status, pending)
	p.ended.Add(1)
	p.open.Add(-1)
}

func (p *pressure) until(what string, done func() bool) {
	require.Eventually(p.t, func() bool { return p.t.Failed() || done() }, 3*rig.Patience, time.Millisecond, what)
}

func (p *pressure) pause() {
	p.paused.Store(true)
	p.until("every request to end", func() bool { return p.open.Load() == 0 })
}

func (p *pressure) makeProgress() {
	completions, collections := p.ended.Load()+3000, p.collections.Load()+30
	if testing.Short() {
		completions, collections = p.ended.Load()+200, p.collections.Load()+3
	}
	p.until("progress", func() bool { return p.ended.Load() >= completions && p.collections.Load() >= collections })
}

func rawWriter(stack *ffi.Stack, qp *verbs.QP) func(uint64) error {
	return func(id uint64) error {
		_, err := verbs.PostSendDirect(stack, qp, &verbs.SendWR{WRID: id, Opcode: verbs.IBV_WR_RDMA_WRITE, SendFlags: verbs.IBV_SEND_SIGNALED})
		return err
	}
}

// Nothing but the library's locks keeps these direct calls apart.
func TestDirectCallsSpinOnEachOther(t *testing.T) {
	underPressure(t, func(t *testing.T, p *pressure) {
		context := rawtest.Open(t, emulated.Device(t))
		pd := rawtest.Own(t, verbs.DeallocPD)(verbs.AllocPD(context))
		cq := rawtest.Own(t, verbs.DestroyCQ)(verbs.CreateCQ(context, 255, 0, nil, 0))
		qp := rawtest.Own(t, verbs.DestroyQP)(verbs.CreateQP(pd, &verbs.QPInitAttr{
			SendCQ: cq, RecvCQ: cq, QPType: verbs.IBV_QPT_RC, Cap: verbs.QPCap{MaxSendWR: 64},
		}))
		rawtest.Connect(t, qp, qp.QPNum)
		newStack := func() *ffi.Stack { return rawtest.Own(t, (*ffi.Stack).Close)(ffi.NewStack()) }
		for range 3 {
			p.poster(rawWriter(newStack(), qp))
			stack, wcs := newStack(), make([]verbs.WC, 4)
			p.repeat(func() error {
				n, err := verbs.PollCQDirect(stack, cq, wcs)
				for _, wc := range wcs[:n] {
					p.complete(wc.WRID, wc.Status)
				}
				return err
			})
		}
		p.makeProgress()
	})
}

func TestQueuesSurviveAParkedHolderOfALock(t *testing.T) {
	underPressure(t, func(t *testing.T, p *pressure) {
		device, err := ibverbs.Open(emulated.Device(t))
		require.NoError(t, err)
		r := rig.On(t, device)
		extended, classic := r.CQ(ibverbs.CQConfig{Extended: true, Size: 1024}), r.CQ(ibverbs.CQConfig{Size: 1024})
		a, b := r.Pair(ibverbs.QPConfig{SendCQ: extended, RecvCQ: classic, SendDepth: 64}, ibverbs.QPConfig{SendCQ: classic, RecvCQ: extended, SendDepth: 64})
		for _, qp := range []*ibverbs.QP{a, b, a, b} {
			p.poster(func(id uint64) error {
				_, err := qp.PostSend(ibverbs.Send{ID: id, Op: ibverbs.OpWrite})
				return err
			})
			buf := make([]ibverbs.Completion, 4)
			p.repeat(func() error {
				n, err := qp.SendCQ().Poll(buf)
				for _, c := range buf[:n] {
					p.complete(c.ID(), c.Status())
				}
				return err
			})
		}
		// Destroying a QP takes both its CQs' spinlocks.
		p.repeat(func() error {
			qp, err := r.PD.CreateQP(ibverbs.QPConfig{SendCQ: classic, RecvCQ: extended, SendDepth: 1, RecvDepth: 1})
			if err != nil {
				return err
			}
			return qp.Close()
		})
		p.makeProgress()

		raw := extended.RawEx()
		p.poster(rawWriter(nil, a.Raw()))
		// A raw poll would see the token of a request that was posted before the handle was taken.
		p.pause()
		p.paused.Store(false)
		var held atomic.Int64
		p.repeat(func() error {
			found, err := verbs.StartPoll(raw, &verbs.PollCQAttr{})
			if found {
				p.complete(raw.WRID, raw.Status)
				// With the spinlock held, so that a direct call that wants it would never return.
				if held.Add(1) <= 5 {
					runtime.GC()
				}
				verbs.EndPoll(raw)
			}
			return err
		})
		p.until("the lock to be held", func() bool { return held.Load() > 5 })
		p.makeProgress()
	})
}
