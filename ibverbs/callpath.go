package ibverbs

import (
	"sync/atomic"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// CallPath is how the data path calls the provider. Package ffi describes the paths.
type CallPath uint8

// The call paths.
const (
	// PathAuto calls a verb directly if the provider is known never to sleep in it.
	PathAuto CallPath = iota
	// PathDirect calls every data-path verb directly. One that sleeps then
	// holds up the garbage collector, and with it the whole program.
	PathDirect
	// PathScheduler makes every call scheduler-aware.
	PathScheduler
	// PathNative writes and reads an mlx5 adapter's queues from Go, on amd64 and
	// arm64, with the same checks and guarantees. It has run on an emulated
	// adapter only, never on hardware.
	//
	// What it cannot serve is as under PathAuto: other providers, a CQ with
	// [CQConfig.Timestamps] or from [Device.AdoptCQ], and the work queues that
	// complete in such a CQ. An SRQ cannot complete in one.
	//
	// A native queue has no raw handle. A native CQ is never extended, and does
	// not grow, so give it a [CQConfig.Size] if it serves deep or many queues.
	PathNative
)

// WithCallPath overrides [PathAuto]. Queues whose raw handles are in use are
// scheduler-aware whatever the option.
func WithCallPath(path CallPath) Option { return func(s *settings) { s.path = path } }

func (path CallPath) directVerbs(h *quirks.Quirks) (quirks.Verbs, error) {
	switch {
	case path > PathNative:
		return 0, invalid("unknown call path %d", path)
	case path == PathScheduler || !ffi.HasDirect:
		return 0, nil
	case path == PathDirect:
		return quirks.All, nil
	}
	return h.NoSyscall, nil
}

// CallPath returns how the CQ is polled at present: by [PathNative], [PathDirect] or [PathScheduler].
func (cq *CQ) CallPath() CallPath {
	if made(cq) != nil {
		return PathScheduler
	}
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return cq.callPath(cq.node.device, cq.hw.Completions != nil)
}

// CallPaths is [CQ.CallPath] for the QP's posts. On an SRQ, recv is the SRQ's.
func (qp *QP) CallPaths() (send, recv CallPath) {
	if made(qp) != nil {
		return PathScheduler, PathScheduler
	}
	q, recvs := &qp.recv, qp.hw.Recvs
	if qp.srq != nil {
		q, recvs = &qp.srq.recv, qp.srq.hw.Recvs
	}
	return qp.send.path(qp.hw.Sends != nil), q.path(recvs != nil)
}

func (q *workQueue) path(inGo bool) CallPath {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.callPath(q.pd.node.device, inGo)
}

// callPath takes a device in memory for scheduler-aware, as all Go code is.
func (c *callStack) callPath(d *Device, inGo bool) CallPath {
	switch {
	case inGo && d.driver.HasHandles():
		return PathNative
	case c.stack != nil:
		return PathDirect
	}
	return PathScheduler
}

// maxStacks keeps the stacks, of two mappings each, well below the kernel's
// default vm.max_map_count, beyond which the Go runtime itself would fail.
const maxStacks = 8192

var stacks atomic.Int32

// callStack is what a queue's direct calls run on, guarded by the queue's lock.
// With a nil stack its calls are scheduler-aware.
type callStack struct {
	stack *ffi.Stack
}

func (d *Device) newCallStack(verb quirks.Verbs) callStack {
	if d.direct&verb == 0 || !d.driver.HasHandles() {
		return callStack{}
	}
	if stacks.Add(1) <= maxStacks {
		if stack, err := ffi.NewStack(); err == nil {
			return callStack{stack}
		}
	}
	stacks.Add(-1)
	return callStack{}
}

// freeStack leaves the direct path for good.
func (c *callStack) freeStack() {
	if c.stack != nil {
		_ = c.stack.Close() // unmapping a whole mapping does not fail
		c.stack = nil
		stacks.Add(-1)
	}
}
