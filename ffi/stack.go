package ffi

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/genverbs/verbs/ffi/internal/native"
)

// Stack is the memory that C runs on during a direct call: 256 KiB above a
// guard region, of which only the pages that C touches take up memory.
//
// A Stack serves one call at a time, from any goroutine, and must not be closed
// during one. A nil *Stack makes a call scheduler-aware. A closed or zero
// Stack makes it panic.
//
// A direct call cannot be preempted, and the garbage collector waits for it
// with every other goroutine stopped. So the C function
//
//   - must not sleep or run for long,
//   - must not wait for a lock that a goroutine may hold between two calls, and
//   - must not call back into Go.
//
// A fault in it ends the process.
type Stack struct {
	top     uintptr // read by the trampolines; 0 unless open
	memory  []byte
	cleanup runtime.Cleanup
}

// NewStack maps a stack. One that is dropped without Close is unmapped by the
// garbage collector. In a build that cannot call C at all, the error matches
// [errors.ErrUnsupported].
func NewStack() (*Stack, error) {
	if native.Unsupported != "" {
		return nil, fmt.Errorf("new stack: %w: %s", errors.ErrUnsupported, native.Unsupported)
	}
	s := new(Stack)
	if err := s.open(); err != nil {
		return nil, fmt.Errorf("new stack: %w", err)
	}
	return s, nil
}

// Close unmaps the stack. Closing a closed or nil Stack does nothing.
func (s *Stack) Close() error {
	if s == nil || s.top == 0 {
		return nil
	}
	s.top = 0
	s.cleanup.Stop()
	memory := s.memory
	s.memory = nil
	if err := unmap(memory); err != nil {
		return fmt.Errorf("close stack: %w", err)
	}
	return nil
}

// The functions below take every call that is not made directly. The
// trampolines jump to them, so each has its trampoline's signature.

func indirect3(s *Stack, fn Func, a0, a1, a2 uintptr) uintptr {
	return indirect6(s, fn, a0, a1, a2, 0, 0, 0)
}

func indirect6(s *Stack, fn Func, a0, a1, a2, a3, a4, a5 uintptr) uintptr {
	s.mustNotBeClosed()
	r, _ := Call(fn, a0, a1, a2, a3, a4, a5)
	return r
}

func indirectOut(s *Stack, fn Func, a0, a1 uintptr) (r, out uintptr) {
	s.mustNotBeClosed()
	r, out, _ = CallOut(fn, a0, a1)
	return r, out
}

func (s *Stack) mustNotBeClosed() {
	if s != nil && s.top == 0 {
		panic("ffi: direct call on a closed Stack")
	}
}
