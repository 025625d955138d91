package promise

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// A message ends with a stamp, which names its request. A buffer that has come back is filled with poison.
const (
	stampSize  = 8
	stampMagic = 0x5eed5eed
	poison     = 0xdd
	// readable is what a read finds at its peer.
	readable = "readable"
)

// book is the test's own record of requests. The network's lock guards it, and all registered memory.
type book struct {
	network  *memdev.Network
	requests []*request
	byBuffer map[*byte]*request
	classes  map[classKey]*class
	faults   []string
	// ended and arrived show how much a run did.
	ended, arrived int
}

type request struct {
	serial uint32
	id     uint64
	side   *side
	life   *life // nil on an SRQ
	op     ibverbs.Op
	recv   bool
	buffer []byte
	// peer is whom a send is for, and target where a write must land.
	peer   *end
	target []byte
	// takenBy is the QP whose message filled a receive.
	takenBy    *life
	unsignaled bool
	// claimed means that its end goes to a Request or a window, and not to the CQ's takers.
	claimed bool
	// lent means that its buffer has gone back to a pool, which decides when it is free.
	lent bool

	// read and arrived are what the device did: it read the source, and the data reached its place.
	read, arrived bool
	// consumed means that a ring has given it out.
	consumed, refused bool
	// back means that the program may use the buffer again, and says why.
	back string
}

func (r *request) String() string {
	what := "receive"
	if !r.recv {
		what = r.op.String()
	}
	return fmt.Sprintf("request %d (%s, ID %d, unsignalled %v, claimed %v) of %v", r.serial, what, r.id, r.unsignaled, r.claimed, r.life)
}

// mayHaveSucceeded is true of an unreliable request once it has left.
func (r *request) mayHaveSucceeded() bool { return r.arrived || r.read && !r.life.reliable }

// class is the requests of one host that the CQs' takers cannot tell apart,
// since they have one ID. It is checked by counting, which is exact for a class of one.
type class struct {
	requests             []*request
	ends, sent, received int
}

type classKey struct {
	side *side
	id   uint64
}

func count(requests []*request, match func(*request) bool) (n int) {
	for _, r := range requests {
		if !r.refused && match(r) {
			n++
		}
	}
	return n
}

func (b *book) locked(f func()) { b.network.Freeze(func(memdev.Frozen) { f() }) }

// faultf needs the lock, and fail takes it.
func (b *book) faultf(format string, args ...any) {
	b.faults = append(b.faults, fmt.Sprintf(format, args...))
}

func (b *book) fail(format string, args ...any) { b.locked(func() { b.faultf(format, args...) }) }

// open records a request before its post, and stamps its source.
func (b *book) open(r *request) {
	b.locked(func() {
		r.serial = uint32(len(b.requests))
		b.requests = append(b.requests, r)
		if b.byBuffer[&r.buffer[0]] = r; !r.recv && r.op != ibverbs.OpRead {
			binary.BigEndian.PutUint64(r.buffer[len(r.buffer)-stampSize:], stampMagic<<32|uint64(r.serial))
		}
		if r.life != nil {
			r.life.requests = append(r.life.requests, r)
		}
		if key := (classKey{r.side, r.id}); !r.claimed {
			if b.classes[key] == nil {
				b.classes[key] = &class{}
			}
			b.classes[key].requests = append(b.classes[key].requests, r)
		}
	})
}

// refuse marks requests that their queue did not accept. The device must never touch them.
func (b *book) refuse(requests ...*request) {
	b.network.Freeze(func(frozen memdev.Frozen) {
		for _, r := range requests {
			if r.read || r.arrived {
				b.faultf("refused, and yet carried out: %v", r)
			}
			b.takeBack(frozen, r, "its refusal")
			r.refused = true
		}
	})
}

// stamped returns the request whose message this is, or nil.
func (b *book) stamped(message []byte) *request {
	if len(message) < stampSize {
		return nil
	}
	stamp := binary.BigEndian.Uint64(message[len(message)-stampSize:])
	if serial := uint32(stamp); stamp>>32 == stampMagic && int(serial) < len(b.requests) {
		return b.requests[serial]
	}
	return nil
}

// observe hears of each use of memory by a device.
func (b *book) observe(memory []byte, written bool) {
	owner := b.byBuffer[&memory[0]]
	if owner != nil && owner.back != "" {
		b.faultf("the device used a buffer after %s: %v", owner.back, owner)
		return
	}
	switch sender := b.stamped(memory); {
	case !written:
		if owner != nil {
			owner.read = true
		}
	case owner != nil && !owner.recv:
		owner.arrived = true
	case sender == nil:
		b.faultf("the peer received %q, which nobody sent", memory)
	case sender.target != nil && &sender.target[0] != &memory[0]:
		b.faultf("the peer received the data of %v in another request", sender)
	case sender.peer.stopped && (sender.life.kind == verbs.IBV_QPT_RC || sender.life.kind == ibverbs.QPTypeDCI):
		b.faultf("a peer's data landed after Drain or Close: %v", sender)
	default:
		sender.arrived = true
		if b.arrived++; owner != nil {
			owner.arrived, owner.takenBy = true, cmp.Or(owner.life, sender.peer.life)
		}
	}
}

// takeBack uses a buffer as a program would, once it has been told that it may.
func (b *book) takeBack(frozen memdev.Frozen, r *request, why string) {
	if r.back != "" || r.lent {
		return
	}
	if frozen.MayWrite(r.side.device, r.buffer) {
		b.faultf("the device may write a buffer after %s: %v", why, r)
	}
	r.back = why
	copy(r.buffer, bytes.Repeat([]byte{poison}, len(r.buffer)))
}

// release takes back the buffers of the requests that list returns.
func (b *book) release(why string, list func() []*request) {
	b.network.Freeze(func(frozen memdev.Frozen) {
		for _, r := range list() {
			b.takeBack(frozen, r, why)
		}
	})
}

// checkSuccess needs the lock. The buffer's contents are gone if something else has brought it back.
func (b *book) checkSuccess(r *request, length int) {
	switch {
	case r.recv && !r.arrived, !r.recv && !r.mayHaveSucceeded():
		b.faultf("a success whose data never arrived: %v", r)
	case r.back != "":
	case r.recv && (length > len(r.buffer) || b.stamped(r.buffer[:length]) == nil), !r.recv && r.op == ibverbs.OpRead && string(r.buffer) != readable:
		b.faultf("a success with %q in its buffer: %v", r.buffer, r)
	}
}

// finishClaimed records the end of requests that were awaited together.
func (b *book) finishClaimed(err error, length int, requests ...*request) {
	b.network.Freeze(func(frozen memdev.Frozen) {
		for _, r := range requests {
			if b.ended++; err == nil {
				b.checkSuccess(r, length)
			}
			b.takeBack(frozen, r, fmt.Sprintf("its wait ended with error %v", err))
		}
	})
}

// finish records a completion that a taker got.
func (b *book) finish(s *side, c ibverbs.Completion) {
	b.network.Freeze(func(frozen memdev.Frozen) {
		k := b.classes[classKey{s, c.ID()}]
		if k == nil {
			b.faultf("unknown: %v", c)
			return
		}
		b.ended++
		k.ends++
		if c.IsRecv() {
			k.received++
		} else if c.Err() == nil {
			k.sent++
		}
		all := count(k.requests, func(*request) bool { return true })
		switch {
		case k.ends > all:
			b.faultf("doubled: %v", c)
		case k.ends > count(k.requests, func(r *request) bool { return !frozen.MayWrite(s.device, r.buffer) }):
			b.faultf("ended while the device may write its buffer: %v", c)
		case k.received > count(k.requests, func(r *request) bool { return r.recv && r.arrived }),
			k.sent > count(k.requests, func(r *request) bool { return !r.recv && r.mayHaveSucceeded() }):
			b.faultf("a success whose data never arrived: %v", c)
		case k.sent > count(k.requests, func(r *request) bool { return !r.recv && !r.unsignaled && r.mayHaveSucceeded() }):
			b.faultf("not asked for: %v", c)
		case count(k.requests, func(r *request) bool { return r.life == nil || r.life.qpn == c.QPN() }) == 0:
			b.faultf("ended under another QP's number: %v", c)
		case len(k.requests) == 1 && c.Err() == nil:
			b.checkSuccess(k.requests[0], c.Len())
		}
		if k.ends == all {
			for _, r := range k.requests {
				b.takeBack(frozen, r, "its completion")
			}
		}
	})
}

// settle checks that each class has had at least as many ends as it has requests that are due.
func (b *book) settle(when string, due func(*request) bool) {
	b.locked(func() {
		for _, k := range b.classes {
			if want := count(k.requests, due); k.ends < want {
				b.faultf("lost %s: %d ends of %d, among %v", when, k.ends, want, k.requests)
			} else if k.ends > count(k.requests, func(*request) bool { return true }) {
				b.faultf("doubled, or ended after its refusal: %v", k.requests)
			}
		}
	})
}

// checkDelivery finds the messages that arrived, and whose receives did not succeed.
func (b *book) checkDelivery() {
	b.locked(func() {
		for key, k := range b.classes {
			owed := count(k.requests, func(r *request) bool {
				// A DCT loses the completion of what arrives as it is destroyed.
				return r.takenBy != nil && !r.takenBy.dropped && r.takenBy.kind != ibverbs.QPTypeDCT
			})
			if !key.side.loses && k.received < owed {
				b.faultf("a message was lost: %d of %d received, among %v", k.received, owed, k.requests)
			}
		}
	})
}

// checkPoison finds the buffers that have changed since they came back.
func (b *book) checkPoison() {
	b.locked(func() {
		for _, r := range b.requests {
			if r.back != "" && slices.ContainsFunc(r.buffer, func(c byte) bool { return c != poison }) {
				b.faultf("a buffer changed after %s: %v", r.back, r)
			}
		}
	})
}
