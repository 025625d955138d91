package queue

import (
	"sync"
	"sync/atomic"

	"github.com/genverbs/verbs/ffi"
)

// maxStacks keeps the stacks, of two mappings each, well below the kernel's
// default vm.max_map_count, beyond which the Go runtime itself would fail.
const maxStacks = 8192

var (
	stacks atomic.Int32
	// spare saves a short-lived queue the system calls. The collector unmaps a stack that it drops.
	spare sync.Pool
)

// Stack is what a queue's direct calls run on. The queue's lock guards it.
type Stack struct {
	// Direct is nil if the calls are scheduler-aware.
	Direct *ffi.Stack
}

// AllocStack enters the direct path, if there is a stack to be had.
func (s *Stack) AllocStack() {
	if stacks.Add(1) <= maxStacks {
		if s.Direct, _ = spare.Get().(*ffi.Stack); s.Direct == nil {
			s.Direct, _ = ffi.NewStack() // without one, calls are only slower
		}
		if s.Direct != nil {
			return
		}
	}
	stacks.Add(-1)
}

// FreeStack leaves the direct path for good.
func (s *Stack) FreeStack() {
	if s.Direct != nil {
		spare.Put(s.Direct)
		s.Direct = nil
		stacks.Add(-1)
	}
}
