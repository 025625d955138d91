package queue

import (
	"iter"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/genverbs/verbs"
)

// Flags describe an entry.
type Flags uint32

// The flags that a poster sets.
const (
	// MustSignal: the device needs a completion, whether or not anybody else does.
	MustSignal Flags = 1
	// Unsignaled: there is no completion if it succeeds.
	Unsignaled = Flags(verbs.IBV_SEND_SIGNALED)
	// Read: later requests may complete before it. It comes with MustSignal.
	Read Flags = 4
	// HasUses: its memory is listed in [Requests.Uses].
	HasUses Flags = 8
	// Internal: nobody hears of its end. With a sink it counts only in [Sink.Places].
	Internal Flags = 16
)

const (
	claimed   Flags = 32 << iota // its end goes to a sink
	hidden                       // it is signalled only for the device's sake
	local                        // the device never got it, because the QP had failed
	held                         // it has succeeded, and waits for an older Read to end
	overtaken                    // it has left a shared queue, and may be lost
	void                         // it was given up when the queue was exposed
)

// ForSink has the flags of each request in a sink's chain for [Send.PostVacant].
const ForSink = claimed | Unsignaled

// Entry is an outstanding request.
type Entry struct {
	// ID is the user's.
	ID uint64
	// Key is the local key of its first buffer.
	Key   uint32
	Flags Flags
}

func (e Entry) has(flags Flags) bool { return e.Flags&flags != 0 }

// Use is one buffer of a request.
type Use struct {
	Key  uint32
	Loan *Loan // nil unless it is a pool's
}

// ledger is a ring of the requests that a queue has accepted and that have not
// ended. Each has a position, which no other ever has.
type ledger struct {
	entries []Entry
	mask    uint64  // their count, less one
	tag     uint64  // of its tokens
	tail    counter // how many were accepted
	// These are by slot too, and are made when first needed. uses has stride for each.
	sinks  []*Sink
	uses   []Use
	stride int

	// An unordered ledger passes over the slots that are still taken, and its
	// poster holds the poller's lock too. An ordered one runs from head to tail.
	places []place
	next   uint64

	_    [64]byte
	head counter // how many have ended
}

// place is what an unordered ledger knows of a slot.
type place struct {
	position uint64
	// ordinal counts the requests that its sink had before it.
	ordinal uint64
	taken   bool
}

func (l *ledger) init(limit, sges int, unordered bool) {
	size := 1 << bits.Len(uint(max(limit, 1)-1))
	if unordered {
		size *= 2 // so that a free slot is never far
		l.places = make([]place, size)
	}
	l.entries, l.mask, l.stride = make([]Entry, size), uint64(size-1), sges
}

func (l *ledger) key() uint32                  { return uint32(l.tag>>32) & keyMask }
func (l *ledger) slot(position uint64) int     { return int(position & l.mask) }
func (l *ledger) token(position uint64) uint64 { return l.tag | uint64(uint32(position)) }
func (l *ledger) unordered() bool              { return l.places != nil }

// at has no bounds check, which would show in every post and poll.
func (l *ledger) at(position uint64) *Entry {
	return (*Entry)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(l.entries)), position&l.mask*uint64(unsafe.Sizeof(Entry{}))))
}

// Len returns how many requests are outstanding.
func (l *ledger) Len() int {
	head := l.head.Load()
	return int(l.tail.Load() - head)
}

// Ended returns how many requests have ended.
func (l *ledger) Ended() uint64 { return l.head.Load() }

func (l *ledger) usesAt(slot int) []Use { return l.uses[slot*l.stride:][:l.stride] }

// The poster's methods follow. It publishes an entry before the device gets the
// request, since a completion can be polled before the post returns.

// stage writes the i'th next entry, and returns its token.
func (l *ledger) stage(i int, e Entry, r *Requests, sink *Sink) uint64 {
	position := l.tail.Load() + uint64(i)
	if l.unordered() {
		for l.places[l.slot(l.next)].taken {
			l.next++
		}
		position = l.next
		l.next++
		l.places[l.slot(position)] = place{position: position, taken: true}
		if sink != nil {
			l.places[l.slot(position)].ordinal = sink.posted.Load()
		}
	}
	slot := l.slot(position)
	switch {
	case sink != nil && e.has(Internal): // it follows a request of that sink
		l.sinks[slot], e.Flags = sink, e.Flags|claimed
		sink.internal.Add(1)
	case sink != nil:
		e.Flags |= l.claim(slot, sink)
	}
	if e.has(HasUses) {
		l.use(slot, r.Uses[i*l.stride:][:l.stride]...)
	}
	l.entries[slot] = e
	return l.token(position)
}

func (l *ledger) claim(slot int, sink *Sink) Flags {
	if l.sinks == nil {
		l.sinks = make([]*Sink, len(l.entries))
	}
	l.sinks[slot] = sink
	sink.posted.Store(sink.posted.Load() + 1)
	return claimed
}

func (l *ledger) use(slot int, uses ...Use) {
	if l.uses == nil {
		l.uses = make([]Use, len(l.entries)*l.stride)
	}
	for i, u := range uses {
		if l.uses[slot*l.stride+i] = u; u.Loan != nil {
			u.Loan.users.Add(1)
		}
	}
}

// Publish makes n staged entries outstanding.
func (l *ledger) Publish(n int) { l.tail.Store(l.tail.Load() + uint64(n)) }

// newest yields the positions of the last n entries, the newest first. Both locks are held.
func (l *ledger) newest(n int) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		position := l.tail.Load()
		if l.unordered() {
			position = l.next
		}
		for left := min(n, l.Len()); left > 0; {
			if position--; l.holds(position) {
				if left--; !yield(position) {
					return
				}
			}
		}
	}
}

// retract takes back the last n entries of a post, and returns their sink. Both locks are held.
func (l *ledger) retract(n int) (sink *Sink) {
	for position := range l.newest(n) {
		if sink = l.vacate(position); sink != nil {
			sink.posted.Store(sink.posted.Load() - 1)
		}
		l.tail.Store(l.tail.Load() - 1)
	}
	return sink
}

// The poller's methods follow.

func (l *ledger) holds(position uint64) bool {
	if l.unordered() {
		p := &l.places[l.slot(position)]
		return p.taken && p.position == position
	}
	return position-l.head.Load() < uint64(l.Len())
}

// find returns the position that a token names, or false if that entry has ended.
func (l *ledger) find(token uint64) (uint64, bool) {
	position := l.head.Load()
	if position += uint64(uint32(token) - uint32(position)); l.unordered() {
		position = l.places[l.slot(token)].position
	}
	return position, l.holds(position) && l.token(position) == token
}

// all yields the positions of the outstanding entries, the oldest first. The loop may remove each.
func (l *ledger) all(yield func(uint64) bool) {
	if !l.unordered() {
		for position, tail := l.head.Load(), l.tail.Load(); position < tail && yield(position); position++ {
		}
		return
	}
	for _, position := range l.appendSince(nil, 0) {
		if !yield(position) {
			return
		}
	}
}

// appendSince appends an unordered ledger's positions from the first on, in order.
func (l *ledger) appendSince(list []uint64, first uint64) []uint64 {
	before := len(list)
	for i := range min(l.next-first, uint64(len(l.places))) {
		if p := &l.places[l.slot(first+i)]; p.taken && p.position >= first {
			list = append(list, p.position)
		}
	}
	slices.Sort(list[before:])
	return list
}

func (l *ledger) sinkAt(position uint64) *Sink {
	if l.at(position).has(claimed) {
		return l.sinks[l.slot(position)]
	}
	return nil
}

// remove takes out any entry of an unordered ledger, or the oldest of an ordered one.
func (l *ledger) remove(position uint64) *Sink {
	sink := l.vacate(position)
	l.head.Store(l.head.Load() + 1)
	return sink
}

// vacate lets go of all that a slot refers to, and returns the sink that counts its end.
func (l *ledger) vacate(position uint64) (sink *Sink) {
	slot := l.slot(position)
	if l.entries[slot].has(claimed) {
		if sink, l.sinks[slot] = l.sinks[slot], nil; l.entries[slot].has(Internal) {
			sink.internal.Add(-1)
			sink.Wake()
			sink = nil
		}
	}
	if l.entries[slot].has(HasUses) {
		for i, u := range l.usesAt(slot) {
			if l.usesAt(slot)[i] = (Use{}); u.Loan != nil {
				u.Loan.release()
			}
		}
	}
	if l.unordered() {
		l.places[slot].taken = false
	}
	return sink
}

// count returns how many entries have any of the flags.
func (l *ledger) count(flags Flags) (n int) {
	for position := range l.all {
		if l.at(position).has(flags) {
			n++
		}
	}
	return n
}

// UsesKey reports whether a signalled request has a buffer in the region of a local key.
func (l *ledger) UsesKey(key uint32) bool {
	for position := range l.all {
		e := l.at(position)
		if !e.has(Unsignaled|local|held|void) &&
			(e.Key == key || e.has(HasUses) && slices.ContainsFunc(l.usesAt(l.slot(position)), func(u Use) bool { return u.Key == key })) {
			return true
		}
	}
	return false
}
