package conformance

import (
	"context"
	"os"
	"runtime"
	"testing"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

func (s *Suite) TestAllocatedMemoryIsAlignedAndZero() {
	t, r := s.start()
	for _, size := range []int{1, 5000, 2<<20 + 1} {
		mr := r.Alloc(size, ibverbs.RemoteWrite|ibverbs.RelaxedOrdering)
		assert.Zero(t, uintptr(unsafe.Pointer(&mr.Bytes()[0]))%uintptr(os.Getpagesize()))
		assert.Equal(t, size, mr.Len())
		assert.Len(t, mr.Bytes(), size)
		assert.Zero(t, mr.Bytes()[size-1])
		assert.Equal(t, 1, cap(mr.Slice(0, 1).Bytes()), "an append must not reach the next buffer")
	}
	for _, size := range []int{0, -1} {
		_, err := r.PD.Alloc(size, 0)
		assert.ErrorIs(t, err, ibverbs.ErrInvalid)
	}
	_, err := r.PD.Register(nil, 0)
	assert.ErrorIs(t, err, ibverbs.ErrInvalid)
}

func (s *Suite) TestBufferOutlivesACancelledWaitAndTheCollector() {
	t, r := s.start()
	sender, receiver := r.RC()

	// Only the device knows this memory once the function has returned.
	var memory weak.Pointer[[4096]byte]
	func() {
		array := new([4096]byte)
		memory = weak.Make(array)
		mr, err := r.PD.Register(array[:], ibverbs.LocalWrite)
		require.NoError(t, err)
		request, err := receiver.StartRecv(ibverbs.Recv{Buffer: mr.Buffer()})
		require.NoError(t, err)
		_, err = request.Wait(rig.Cancelled())
		require.ErrorIs(t, err, context.Canceled)
	}()
	offHeap := func() []byte {
		mr := r.Alloc(4096, ibverbs.LocalWrite)
		r.Recv(receiver, ibverbs.Recv{ID: 1, Buffer: mr.Buffer()})
		return mr.Bytes()
	}()
	runtime.GC()
	runtime.GC()

	r.Send(sender, ibverbs.Send{Buffer: r.Text("heap")}, ibverbs.Send{Buffer: r.Text("mapped")})
	assert.Equal(t, []uint64{1}, rig.IDs(r.Succeed(receiver.RecvCQ(), 1)))
	assert.Equal(t, "mapped", string(offHeap[:6]))
	require.NotNil(t, memory.Value(), "the collector freed registered memory")
	assert.Equal(t, "heap", string(memory.Value()[:4]))

	r.Close(r.PD)
	r.Eventually("the memory to be let go", func() bool {
		runtime.GC()
		return memory.Value() == nil
	})
}

// A goroutine's stack moves when it grows, so registration must force memory off it.
func (s *Suite) TestRegisteredLocalVariableDoesNotMove() {
	t, r := s.start()
	sender, receiver := r.RC()
	source := r.Text("still here")
	require.NoError(t, rig.Go(t, func() error {
		var local [10]byte
		mr, err := r.PD.Register(local[:], ibverbs.LocalWrite)
		if err != nil {
			return err
		}
		growStack(256)
		request, err := receiver.StartRecv(ibverbs.Recv{Buffer: mr.Buffer()})
		if err != nil {
			return err
		}
		if _, err := sender.PostSend(ibverbs.Send{Buffer: source}); err != nil {
			return err
		}
		_, err = request.Wait(t.Context())
		assert.Equal(t, "still here", string(local[:]))
		return err
	}).Wait())
}

//go:noinline
func growStack(kib int) byte {
	var frame [1024]byte
	if kib > 0 {
		frame[kib] = growStack(kib - 1)
	}
	return frame[1]
}

func (s *Suite) TestClosingARegionThatTheDeviceOwnsFailsTheRequest() {
	t, r := s.start()
	sender, receiver := r.PairWith(ibverbs.QPConfig{}, ibverbs.QPConfig{}, brisk)
	memory := make([]byte, 4)
	mr, err := r.PD.Register(memory, ibverbs.LocalWrite)
	require.NoError(t, err)
	r.Recv(receiver, ibverbs.Recv{ID: 1, Buffer: mr.Buffer()})
	r.Close(mr)

	r.Refused(sender, ibverbs.Send{Buffer: r.Text("late")})
	assert.Error(t, r.Collect(receiver.RecvCQ(), 1)[0].Err())
	assert.Equal(t, make([]byte, 4), memory)
}

func (s *Suite) TestPool() {
	t, r := s.start()
	pool, err := r.PD.CreatePool(3, 100, ibverbs.LocalWrite)
	require.NoError(t, err)
	var buffers []ibverbs.Buffer
	for i := range byte(3) {
		buffer, ok := pool.TryGet()
		require.True(t, ok)
		require.Len(t, buffer.Bytes(), 100)
		for at := range buffer.Bytes() {
			buffer.Bytes()[at] = i
		}
		buffers = append(buffers, buffer)
	}
	for i, buffer := range buffers {
		assert.EqualValues(t, i, buffer.Bytes()[0])
		assert.EqualValues(t, i, buffer.Bytes()[99])
	}
	sender, receiver := r.RC()
	r.Recv(receiver, ibverbs.Recv{Buffer: buffers[0]})
	r.Do(sender, ibverbs.Send{Buffer: buffers[2].Slice(0, 2)})
	r.Succeed(receiver.RecvCQ(), 1)
	assert.Equal(t, []byte{2, 2, 0}, buffers[0].Bytes()[:3])

	_, ok := pool.TryGet()
	assert.False(t, ok)
	_, err = pool.Get(rig.Cancelled())
	assert.ErrorIs(t, err, context.Canceled)

	var got ibverbs.Buffer
	get := func() (err error) {
		got, err = pool.Get(t.Context())
		return err
	}
	getter := rig.Go(t, get)
	getter.Parked()
	require.NoError(t, pool.Put(buffers[1].Slice(10, 20)))
	require.NoError(t, getter.Wait())
	assert.Equal(t, buffers[1].Remote(), got.Remote())

	require.NoError(t, pool.Put(got))
	assert.ErrorIs(t, pool.Put(got), ibverbs.ErrInvalid, "twice")
	assert.ErrorIs(t, pool.Put(r.Text("foreign")), ibverbs.ErrInvalid)
	assert.ErrorIs(t, pool.Put(ibverbs.Buffer{}), ibverbs.ErrInvalid)
	require.NoError(t, get())

	getter = rig.Go(t, get)
	getter.Parked()
	r.Close(r.PD)
	assert.ErrorIs(t, getter.Wait(), ibverbs.ErrClosed)
}

func (s *Suite) TestPoolOfImpossibleSize() {
	each(s, map[string][2]int{"none": {0, 1}, "empty": {1, 0}, "negative": {-1, -1}, "overflow": {1 << 40, 1 << 40}},
		func(t *testing.T, r *rig.Rig, c [2]int) {
			_, err := r.PD.CreatePool(c[0], c[1], 0)
			assert.ErrorIs(t, err, ibverbs.ErrInvalid)
		})
}
