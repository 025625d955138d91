//go:build unix

package ibverbs_test

import (
	"context"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
	"github.com/genverbs/verbs/internal/rig"
)

func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// assertIdle lets time pass, in which the device must get no call and no timer may fire.
func (s *site) assertIdle() {
	time.Sleep(10 * time.Second)
	var calls atomic.Int64
	s.mem.Intercept(func(memdev.Verb) error { calls.Add(1); return nil })
	defer s.mem.Intercept(nil)
	before := rig.GoroutinesStarted()
	time.Sleep(time.Minute)
	require.Less(s, rig.GoroutinesStarted()-before, uint64(30), "goroutines were started") // the runtime has a few of its own
	require.Zero(s, calls.Load(), "verbs were called")

	// A bubble's year is free, unless some goroutine keeps waking.
	debug.FreeOSMemory() // or the runtime does it in the background
	start := cpuTime(s.T)
	time.Sleep(365 * 24 * time.Hour)
	used := cpuTime(s.T) - start
	s.Logf("%v of CPU", used)
	assert.Less(s, used, 100*time.Millisecond)
}

func TestASolicitedOnlyCQCostsNothingOnceItsWaiterHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memdev.Config{Quirks: quirks.Of("rxe", 65)})
		for range 100 {
			cq, err := s.device.CreateCQ(ibverbs.CQConfig{SolicitedOnly: true})
			require.NoError(t, err)
			_, err = cq.Wait(within(t, time.Millisecond), make([]ibverbs.Completion, 1))
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		s.assertIdle()
	})
}

// scale is a tenth with -short.
func scale(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}

func TestTenThousandIdleQPsAndCQsDoNoWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memdev.Config{Quirks: quirks.Of("mlx5", 65)})
		for range scale(10_000) {
			cq, err := s.device.CreateCQ(ibverbs.CQConfig{Size: 8})
			require.NoError(t, err)
			qp, err := s.pd.CreateQP(ibverbs.QPConfig{SendCQ: cq, SendDepth: 1, RecvDepth: 1})
			require.NoError(t, err)
			require.NoError(t, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
			require.NoError(t, qp.Transfer(t.Context(), ibverbs.Send{Op: ibverbs.OpWrite}))
			request, err := qp.StartRecv(ibverbs.Recv{})
			require.NoError(t, err)
			go func() { _, _ = request.Wait(t.Context()) }()
		}
		s.assertIdle()
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // which empties each sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Nobody reads the device's events, or polls the sends' CQ, as in a server that only receives.
func TestNothingIsKeptOfAHundredThousandClosedQPsAndCQs(t *testing.T) {
	inBubble(t, "mlx5", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		idle, channel := r.CQ(ibverbs.CQConfig{}), r.Channel(ibverbs.ChannelConfig{})
		config := ibverbs.QPConfig{SendCQ: idle, SendDepth: 1, RecvDepth: 1}
		var latest [300]weak.Pointer[ibverbs.QP]
		cycles := func(n int) int64 {
			for i := range n {
				config.RecvCQ = r.CQ(ibverbs.CQConfig{Channel: channel, Size: 4})
				qp := r.QP(config)
				require.NoError(t, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
				_, err := qp.StartRecv(ibverbs.Recv{})
				require.NoError(t, err)
				switch i % 3 {
				case 0:
					require.NoError(t, qp.Abort())
				case 1:
					require.NoError(t, host.FailQP(qp))
					<-qp.Done()
				}
				require.NoError(t, qp.Close())
				require.NoError(t, config.RecvCQ.Close())
				latest[i%len(latest)] = weak.Make(qp)
			}
			config.RecvCQ = nil
			time.Sleep(time.Minute)
			return liveHeap()
		}
		before, count := cycles(1000), scale(100_000)
		grown := cycles(count) - before
		t.Logf("the heap grew by %d bytes", grown)
		assert.Less(t, grown, int64(200_000+count), "bytes of heap")
		alive := 0
		for _, qp := range latest {
			if qp.Value() != nil {
				alive++
			}
		}
		assert.LessOrEqual(t, alive, 3, "of the last %d QPs", len(latest))
	})
}
