package ibverbs

import (
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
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
	// There is no [FeatureDC].
	// A native queue has no raw handle. A native CQ is never extended.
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
	cq.core.Lock()
	defer cq.core.Unlock()
	return cq.node.device.pathOf(cq.core.Stack, cq.hw.Completions != nil)
}

// CallPaths is [CQ.CallPath] for the QP's posts. On an SRQ, recv is the SRQ's.
func (qp *QP) CallPaths() (send, recv CallPath) {
	if made(qp) != nil {
		return PathScheduler, PathScheduler
	}
	return qp.send.path(), qp.receives().path()
}

// pathOf takes a device in memory for scheduler-aware, as all Go code is.
func (d *Device) pathOf(stack queue.Stack, inGo bool) CallPath {
	switch {
	case inGo && d.driver.HasHandles():
		return PathNative
	case stack.Direct != nil:
		return PathDirect
	}
	return PathScheduler
}

// chooseStack puts a queue on the direct path if its verb allows.
func (d *Device) chooseStack(stack *queue.Stack, verb quirks.Verbs) {
	if d.direct&verb != 0 && d.driver.HasHandles() {
		stack.AllocStack()
	}
}
