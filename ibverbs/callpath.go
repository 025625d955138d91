package ibverbs

import (
	"sync/atomic"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/provider"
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
)

// WithCallPath overrides [PathAuto]. Queues whose raw handles are in use are
// scheduler-aware whatever the option.
func WithCallPath(path CallPath) Option { return func(s *settings) { s.path = path } }

func (path CallPath) directVerbs(p provider.Provider) (provider.Verbs, error) {
	switch {
	case path > PathScheduler:
		return 0, invalid("unknown call path %d", path)
	case path == PathScheduler || !ffi.HasDirect:
		return 0, nil
	case path == PathDirect:
		return provider.All, nil
	}
	return p.Sleepless(), nil
}

// maxStacks keeps the stacks, of two mappings each, well below the kernel's
// default vm.max_map_count, beyond which the Go runtime itself would fail.
const maxStacks = 8192

var stacks atomic.Int32

// lane is a queue's way into the provider, guarded by the queue's lock. With a
// nil stack its calls are scheduler-aware.
type lane struct {
	stack *ffi.Stack
}

func (d *Device) newLane(verb provider.Verbs) lane {
	if d.direct&verb == 0 {
		return lane{}
	}
	if stacks.Add(1) <= maxStacks {
		if stack, err := ffi.NewStack(); err == nil {
			return lane{stack}
		}
	}
	stacks.Add(-1)
	return lane{}
}

// demote leaves the direct path for good.
func (l *lane) demote() {
	if l.stack != nil {
		_ = l.stack.Close() // unmapping a whole mapping does not fail
		l.stack = nil
		stacks.Add(-1)
	}
}

// The holder of a raw handle can keep a provider's spinlock while its goroutine
// is parked, and a direct call that spins on that lock would deadlock with the
// garbage collector. Providers take one queue's lock while holding another's,
// so the expose methods spread to all linked queues. Device.life is held for
// writing.

func (cq *CQ) expose() {
	if cq.exposed {
		return
	}
	cq.exposed = true
	cq.mu.Lock()
	cq.demote()
	cq.datagrams = true
	cq.mu.Unlock()
	for _, qp := range cq.qps {
		qp.expose()
	}
}

func (qp *QP) expose() {
	if qp.exposed {
		return
	}
	qp.exposed = true
	qp.locked(func() {
		qp.send.demote()
		qp.recv.demote()
	})
	qp.sendCQ.expose()
	qp.recvCQ.expose()
	if qp.srq != nil {
		qp.srq.expose()
	}
}

func (s *SRQ) expose() {
	if s.exposed {
		return
	}
	s.exposed = true
	s.recv.mu.Lock()
	s.recv.demote()
	s.recv.mu.Unlock()
	for qp := range s.qps {
		qp.expose()
	}
}

// exposedHandle is handle for a queue.
func exposedHandle[T any](n *node, raw *T, expose func()) *T {
	n.device.life.Lock()
	defer n.device.life.Unlock()
	if raw == nil || !n.live() {
		return nil
	}
	expose()
	return raw
}
