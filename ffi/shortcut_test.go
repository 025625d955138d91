//go:build linux && !android && !nordma && !nodirect && (amd64 || arm64) && !go1.28

package ffi

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// object is callee.c's struct object.
type object struct {
	table                *object
	slot                 Func
	status, rounds, seen uintptr
}

const slotOffset = unsafe.Offsetof(object{}.slot)

// newObject has the function in its own slot, which is also its table's.
func newObject(t *testing.T, function string) *object {
	o := &object{slot: callee(t, function), rounds: 1}
	o.table = o
	return o
}

// withRubbish is an int as C may return it.
func withRubbish(status int32) uintptr { return 0xdead<<32 | uintptr(uint32(status)) }

var errGeneral = errors.New("general")

// Their general forms call nothing, so that the tests can tell who answered.
var (
	count = Shortcut(func(*Stack, *object, []uintptr) (int, error) { return 0, errGeneral }, ShapeCount, "count", slotOffset)
	post  = Shortcut(func(_ *Stack, _ *object, n *node) (*node, error) { return n, errGeneral }, ShapePost, "post", slotOffset)
	found = Shortcut(func(*Stack, *object, uintptr) (bool, error) { return false, errGeneral }, ShapeFound, "found", slotOffset)
	value = Shortcut(func(_ *Stack, _ *object, a, b, c, d uintptr) uintptr { return a + b + c + d }, ShapeValue, "value", slotOffset)
)

// unpreempted repeats a call that the stack check sent to the general form. A
// real one would have yielded, or grown the stack, and these are too small to.
func unpreempted[T any](call func() (T, error)) (result T, err error) {
	for range 100 {
		if result, err = call(); err != errGeneral {
			break
		}
		needStack(1)
	}
	return result, err
}

//go:noinline
func needStack(i int) byte {
	var frame [4096]byte
	frame[i] = 1
	return frame[i/2]
}

func TestShortcutCount(t *testing.T) {
	s, o, entries := newStack(t), newObject(t, "fill"), make([]uintptr, 4)
	poll := func() (int, error) { return count(s, o, entries[:3]) }
	o.status = withRubbish(2)
	n, err := unpreempted(poll)
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	assert.Equal(t, []uintptr{1, 2, 3, 0}, entries)

	o.status = withRubbish(-7)
	n, err = unpreempted(poll)
	assert.Zero(t, n)
	assert.Equal(t, CodeError("count", -7, 0), err)
}

func TestShortcutPost(t *testing.T) {
	s, o := newStack(t), newObject(t, "walk")
	last := &node{nil, new(uintptr(2))}
	chain := &node{last, new(uintptr(1))}
	for _, c := range []struct {
		list, bad *node
		status    int32
	}{{last, nil, 0}, {chain, last, 12}, {last, nil, 0}, {chain, last, 0}, {last, nil, -12}} {
		o.status = withRubbish(c.status)
		bad, err := unpreempted(func() (*node, error) { return post(s, o, c.list) })
		assert.True(t, bad == c.bad, "%+v", c)
		if c.status == 0 {
			assert.NoError(t, err)
		} else {
			assert.Equal(t, &Error{Func: "post", Errno: syscall.ENOMEM}, err)
		}
	}
}

func TestShortcutFound(t *testing.T) {
	s, o := newStack(t), newObject(t, "take")
	for status, want := range map[syscall.Errno]error{0: nil, syscall.ENOENT: nil, syscall.EIO: &Error{Func: "found", Errno: syscall.EIO}} {
		o.status = withRubbish(int32(status))
		ok, err := unpreempted(func() (bool, error) { return found(s, o, 0) })
		assert.Equal(t, status == 0, ok)
		assert.Equal(t, want, err)
	}
}

func TestShortcutValue(t *testing.T) {
	s, o := newStack(t), newObject(t, "take")
	o.status = 77
	_, err := unpreempted(func() (uintptr, error) {
		if value(s, o, 1, 2, 3, 4) != 77 {
			return 0, errGeneral
		}
		return 77, nil
	})
	require.NoError(t, err)
	assert.EqualValues(t, 0x1234, o.seen)
}

func TestShortcutLeavesTheUnusualToTheGeneralForm(t *testing.T) {
	s, closed, o, empty := newStack(t), newStack(t), newObject(t, "take"), new(object)
	require.NoError(t, closed.Close())
	for name, c := range map[string]struct {
		stack  *Stack
		object *object
	}{"nil stack": {nil, o}, "closed stack": {closed, o}, "nil object": {s, nil}, "nil table": {s, empty}, "nil slot": {s, &object{table: empty}}} {
		_, err := count(c.stack, c.object, nil)
		assert.Equal(t, errGeneral, err, name)
		list := new(node)
		bad, err := post(c.stack, c.object, list)
		assert.Equal(t, errGeneral, err, name)
		assert.Same(t, list, bad, name)
		_, err = found(c.stack, c.object, 0)
		assert.Equal(t, errGeneral, err, name)
		assert.EqualValues(t, 1234, value(c.stack, c.object, 1000, 200, 30, 4), name)
	}

	// The slice is never read, so it need not be real.
	tooLong := struct {
		data        *uintptr
		length, cap int
	}{new(uintptr), 1 << 31, 1 << 31}
	_, err := count(s, o, *(*[]uintptr)(unsafe.Pointer(&tooLong)))
	assert.Equal(t, errGeneral, err)
}

func TestLoopOfShortcutsIsPreemptible(t *testing.T) {
	s, o := newStack(t), newObject(t, "take")
	o.rounds = 1_000_000 // nearly all the time is spent in C, where a signal cannot preempt
	// A general form has a stack check, since it makes calls.
	call := Shortcut(func(s *Stack, o *object) { Direct3(s, o.slot, uintptr(unsafe.Pointer(o)), 0, 0) }, ShapeValue, "", slotOffset)
	assertPreemptible(t, func(limit uintptr, stop *atomic.Bool) (calls uintptr) {
		for ; calls < limit && !stop.Load(); calls++ {
			call(s, o)
		}
		return calls
	})
}

func TestShortcutsUnderCollectionProfilingAndTracing(t *testing.T) {
	fill, walk := *newObject(t, "fill"), *newObject(t, "walk")
	underPressure(t, func(s *Stack) {
		filler, walker := fill, walk
		filler.rounds, filler.status, walker.rounds, walker.status = 200, 2, 500, uintptr(syscall.ENOMEM)
		for i := uintptr(1); i <= 200; i++ {
			entries, list := make([]uintptr, 2), &node{&node{nil, new(i)}, new(i)}
			n, _ := unpreempted(func() (int, error) { return count(s, &filler, entries) })
			bad, _ := unpreempted(func() (*node, error) { return post(s, &walker, list) })
			var zeroed [4]uintptr // by the register that must hold zero
			if got, want := [...]uintptr{uintptr(n), entries[1], walker.seen, *bad.value, zeroed[i%4]}, [...]uintptr{2, 2, 2 * i, i, 0}; got != want {
				t.Errorf("got %v, want %v", got, want)
				return
			}
		}
	})
}
