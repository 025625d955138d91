package queue

import (
	"sync"
	"sync/atomic"

	"github.com/genverbs/verbs"
)

// A token is a prefix of 8 bits that no user's ID has, a queue's key of 24, and
// the low 32 of an entry's position. The position gives the slot and its generation.
const (
	tokenPrefix = 0xfe
	keyBits     = 24
	keyMask     = 1<<keyBits - 1
	pageBits    = 10
)

// A completion that leaves this package has its QP's key above its flags, which
// tells the QP from another that has had the same number.
const (
	stampShift = 32 - keyBits
	// FlagsMask has the flags that are the device's.
	FlagsMask verbs.WCFlags = 1<<stampShift - 1
)

func stampOf(wc *verbs.WC) uint32 { return uint32(wc.WCFlags >> stampShift) }

// registry finds the open queues of the process by key, with no lock. Keys are
// given out in turn, so one returns only after millions of others.
var registry struct {
	pages [1 << (keyBits - pageBits)]atomic.Pointer[page]
	mu    sync.Mutex
	last  uint32
}

type page struct {
	queues [1 << pageBits]atomic.Pointer[Work]
	count  int
}

func lookUp(key uint32) *Work {
	if p := registry.pages[key&keyMask>>pageBits].Load(); p != nil {
		return p.queues[key%(1<<pageBits)].Load()
	}
	return nil
}

// queueOf returns the open queue that a token names, and nil for any other ID.
func queueOf(id uint64) *Work {
	if !isToken(id) {
		return nil
	}
	return lookUp(uint32(id >> 32))
}

func isToken(id uint64) bool { return id>>(32+keyBits) == tokenPrefix }

// register gives keys to a QP's queues or to an SRQ's. The first is the QP's stamp.
func register(queues ...*Work) {
	r := &registry
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.last = (r.last + 2) & keyMask; r.last == 0 || lookUp(r.last) != nil; {
		r.last = (r.last + 2) & keyMask
	}
	p := r.pages[r.last>>pageBits].Load()
	if p == nil {
		p = new(page)
		r.pages[r.last>>pageBits].Store(p)
	}
	for i, w := range queues {
		key := r.last + uint32(i)
		w.tag, w.stamp = tokenPrefix<<(32+keyBits)|uint64(key)<<32, verbs.WCFlags(r.last<<stampShift)
		p.queues[key%(1<<pageBits)].Store(w)
		p.count++
	}
}

func unregister(queues ...*Work) {
	r := &registry
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range queues {
		key := w.key()
		if lookUp(key) != w {
			continue
		}
		p := r.pages[key>>pageBits].Load()
		p.queues[key%(1<<pageBits)].Store(nil)
		if p.count--; p.count == 0 {
			r.pages[key>>pageBits].Store(nil)
		}
	}
}

// OwnerOf returns the owner of a completion's QP, or nil if that has been closed.
func OwnerOf(wc *verbs.WC) Owner {
	if w := lookUp(stampOf(wc)); w != nil && w.pair != nil {
		return w.pair.owner
	}
	return nil
}
