package ibverbs

import (
	"fmt"
	"sync"

	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// book is the property test's own record of requests, kept apart from the ledgers.
type book struct {
	mu       sync.Mutex
	requests map[uint64]*booked
	faults   []string
	ended    int
}

type booked struct {
	id     uint64
	end    *propertyEnd // nil on an SRQ
	device *memdev.Device
	// memory is what the device may write for it.
	memory     []byte
	send       bool
	unsignaled bool
	// mayDrop means that its QP was closed or reset without being drained.
	mayDrop bool
	ends    int
}

// unread starts a read's buffer. What the peer has there is zero.
const unread = 0xff

// wasRead reports whether r is a read whose data has come.
func (r *booked) wasRead() bool {
	return r.send && len(r.memory) > 0 && !r.device.MayWrite(r.memory) && r.memory[0] != unread
}

func (b *book) fault(format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.faults = append(b.faults, fmt.Sprintf(format, args...))
}

// open records a request before its post, and returns its ID.
func (b *book) open(r booked) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.id = uint64(len(b.requests) + 1)
	b.requests[r.id] = &r
	if r.end != nil {
		r.end.requests = append(r.end.requests, &r)
	}
	return r.id
}

// refuse marks a request that its queue did not accept, so that any end is one too many.
func (b *book) refuse(id uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.requests[id]
	r.ends, r.send = r.ends+1, false
}

func (b *book) finish(c Completion) {
	b.mu.Lock()
	r := b.requests[c.ID()]
	var before int
	if r != nil {
		before = r.ends
		r.ends++
		b.ended++
	}
	b.mu.Unlock()
	switch {
	case r == nil:
		b.fault("unknown: %v", c)
	case before > 0:
		b.fault("doubled: %v", c)
	case r.unsignaled && c.Err() == nil:
		b.fault("not asked for: %v", c)
	case len(r.memory) > 0 && r.device.MayWrite(r.memory):
		b.fault("ended while the device may write its buffer: %v", c)
	}
}

// excuse lets an end's outstanding requests be dropped.
func (b *book) excuse(e *propertyEnd) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range e.requests {
		r.mayDrop = true
	}
}

// settle checks that all of an end's requests have ended. An unsignalled send
// ends with any later one.
func (b *book) settle(e *propertyEnd, when string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Nothing says that a QP has failed if all that it has is unsignalled, and may have succeeded.
	covered := e.qp.kind == QPTypeSRD || e.qp.node.device.quirks.SignalsEverySend || e.qp.state.phase() < phaseFailed
	for i := len(e.requests) - 1; i >= 0; i-- {
		r := e.requests[i]
		// Here every read is signalled to the device, so one that succeeds ends unheard, with those before it.
		covered = covered || e.qp.node.device.quirks.OvertakesReads && r.unsignaled && r.wasRead()
		if r.ends == 0 && !r.mayDrop && (!r.unsignaled || !covered) {
			b.faults = append(b.faults, fmt.Sprintf("lost %s: request %d (send %v, unsignalled %v) of %v %#x",
				when, r.id, r.send, r.unsignaled, e.qp.kind, e.qp.QPN()))
		}
		covered = covered || r.send && r.ends > 0
	}
}
