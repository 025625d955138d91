//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package ffi

import (
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDirectPassesEveryArgumentInOrder(t *testing.T) {
	for _, s := range []*Stack{newStack(t), nil} {
		assert.EqualValues(t, 0x123, Direct3(s, callee(t, "digits3"), 1, 2, 3))
		assert.EqualValues(t, 0x123456, Direct6(s, callee(t, "digits6"), 1, 2, 3, 4, 5, 6))
		r, _ := DirectOut(s, callee(t, "digits2"), 1, 2)
		assert.EqualValues(t, 0x12, r)
		for _, v := range []uintptr{math.MaxUint64, 0, 7} {
			old, out := DirectOut(s, callee(t, "swap_out"), v, 0)
			assert.Zero(t, old)
			assert.Equal(t, v, out)
		}
	}
}

func TestDirectCalleeHasAWorkingCEnvironment(t *testing.T) {
	s := newStack(t)
	buf := make([]byte, 16)
	Direct3(s, callee(t, "format"), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 5)
	assert.Equal(t, "2.5", ArrayString(buf))
	assert.Zero(t, Direct3(s, callee(t, "frame_address"), 0, 0, 0)%16)
	assert.EqualValues(t, 200, Direct3(s, callee(t, "recurse"), 200, 0, 0))
}

func TestDirectCalleeSeesItsThreadsStorage(t *testing.T) {
	swap := callee(t, "swap_per_thread")
	const threads = 8
	var stored, done sync.WaitGroup
	stored.Add(threads)
	for id := uintptr(1); id <= threads; id++ {
		s := newStack(t)
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			Direct3(s, swap, id, 0, 0)
			stored.Done()
			stored.Wait()
			got, _ := Call(swap, 0, 0, 0, 0, 0, 0)
			assert.Equal(t, id, got)
		})
	}
	done.Wait()
}

// Some depth puts the goroutine's stack growth in the call itself, which would
// move a local that had not been sent to the heap.
func TestDirectArgumentsSurviveStackGrowth(t *testing.T) {
	s, swap := newStack(t), callee(t, "swap_out")
	var descend func(depth int) uintptr
	descend = func(depth int) uintptr {
		if depth > 0 {
			return descend(depth - 1)
		}
		var local uintptr
		Direct3(s, swap, 42, 0, uintptr(unsafe.Pointer(&local)))
		return local
	}
	for depth := range 600 {
		result := make(chan uintptr)
		go func() { result <- descend(depth) }()
		require.EqualValues(t, 42, <-result, "depth %d", depth)
	}
}

func TestClosedStackPanics(t *testing.T) {
	fn, closed := callee(t, "digits3"), newStack(t)
	require.NoError(t, closed.Close())
	require.NoError(t, (*Stack)(nil).Close())
	const message = "ffi: direct call on a closed Stack"
	for _, s := range []*Stack{closed, {}} {
		require.NoError(t, s.Close())
		assert.PanicsWithValue(t, message, func() { Direct3(s, fn, 0, 0, 0) })
		assert.PanicsWithValue(t, message, func() { Direct6(s, fn, 0, 0, 0, 0, 0, 0) })
		assert.PanicsWithValue(t, message, func() { DirectOut(s, fn, 0, 0) })
	}
}

func TestDirectCallsLeaveGoroutineStacksSmall(t *testing.T) {
	const goroutines = 10_000
	s, recurse := newStack(t), callee(t, "recurse")
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would shrink grown stacks
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)

	var done sync.WaitGroup
	results, release := make(chan uintptr), make(chan struct{})
	for range goroutines {
		done.Go(func() {
			results <- Direct3(s, recurse, 32, 0, 0)
			<-release
		})
		require.EqualValues(t, 32, <-results)
	}
	runtime.ReadMemStats(&after)
	close(release)
	done.Wait()

	each := (int64(after.StackInuse) - int64(before.StackInuse)) / goroutines
	t.Logf("%d bytes of stack per goroutine", each)
	assert.Positive(t, each)
	assert.Less(t, each, int64(16<<10))
}
