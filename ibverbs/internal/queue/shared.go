package queue

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/queuelock"
)

// Shared is an SRQ's members, and what it knows of the receives that they have taken.
//
// A QP that fails or closes in the middle of a message may take a receive with
// it, and no verb says which. But receives leave an SRQ in order, and each QP
// completes its own in order. So one that a later receive has overtaken is in
// some QP, and it is lost once every live QP is past it. A QP whose receives are
// [Rules.Unordered] is past only those that had left before it joined.
type Shared struct {
	recv *Recv
	// doubts counts the QPs that may have taken a receive which nothing has overtaken yet.
	doubts atomic.Int32

	// mu is the poller's lock of recv, and guards the rest.
	mu queuelock.Mutex
	// linked has its QPs until they close, and members those of them that may take a receive.
	linked  map[*Pair]struct{}
	members map[*Pair]*member
	// Receives below taken have left the queue.
	taken uint64
	// suspects are those that were outstanding when a QP went, in order, up to the position suspected.
	suspects  []uint64
	suspected uint64
	// overtaken are the suspects below taken, and blocker a member that may have the first.
	overtaken []uint64
	blocker   *Pair
	// departures counts the QPs that may have taken a receive, and cleared those that are no longer in doubt.
	departures, cleared int32
}

type member struct {
	// least is the lowest position that it can still complete.
	least uint64
	// departures is the count when it joined or last completed a receive. It took its next after those.
	departures int32
}

// Init sets up an SRQ's queue.
func (s *Shared) Init(q *Recv, rules Rules) {
	s.recv, s.linked, s.members, rules.Unordered = q, map[*Pair]struct{}{}, map[*Pair]*member{}, true
	q.shared = s
	q.init(rules, &s.mu)
	register(&q.Work)
}

// Close drops the receives that are left. The SRQ has no member and no attached sink.
func (s *Shared) Close(cause error) {
	s.recv.Refuse(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	for position := range s.recv.all {
		s.recv.remove(position)
		s.recv.dropped++
	}
	unregister(&s.recv.Work)
}

// Members returns the owners of its open QPs, in no order: all, or up to most if that is not 0.
func (s *Shared) Members(most int) (owners []Owner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.linked {
		if owners = append(owners, p.owner); len(owners) == most {
			break
		}
	}
	return owners
}

// Doubts returns how many receives may have been lost that no sink has been told of.
func (s *Shared) Doubts() int { return int(s.doubts.Load()) }

// UsesKey is the ledger's, for the SRQ.
func (s *Shared) UsesKey(key uint32) bool {
	s.recv.Lock()
	defer s.recv.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recv.UsesKey(key)
}

// Expose is [Pair.Expose] for the SRQ.
func (s *Shared) Expose() {
	if !s.recv.expose() {
		return
	}
	s.mu.Lock()
	linked := slices.Collect(maps.Keys(s.linked))
	s.mu.Unlock()
	for _, p := range linked {
		p.Expose()
	}
}

// The rest is called with the lock of the member's receive CQ held.

func (s *Shared) join(p *Pair) (exposed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.linked[p], s.members[p] = struct{}{}, &member{least: s.taken, departures: s.departures}
	return s.recv.exposed
}

func (s *Shared) unlink(p *Pair) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.linked, p)
}

// Leave takes out a QP that the device is finished with, and whose completions
// have been polled. clean means that it is known to have taken nothing with it.
func (s *Shared) Leave(p *Pair, clean bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members[p] != nil && !clean {
		s.suspect()
	}
	if delete(s.members, p); s.blocker == p {
		s.blocker = nil
	}
}

// Suspect notes that a QP which has failed may have taken a receive with it.
func (s *Shared) Suspect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspect()
}

// Report tells the SRQ's rings of a QP's failure, by a flush whose ID is [NoRequest].
func (s *Shared) Report(p *Pair) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sink := range s.recv.attached {
		*sink.stream.arrived.Push() = verbs.WC{WRID: NoRequest, Status: verbs.IBV_WC_WR_FLUSH_ERR, QPNum: p.qpn, WCFlags: p.Send.stamp}
		sink.Wake()
	}
}

// NoRequest is an ID that no request has.
const NoRequest = 1<<64 - 1

// complete ends the receive of a token, and reports false if it has ended already.
func (s *Shared) complete(cq *CQ, p *Pair, wc *verbs.WC) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	position, ok := s.recv.find(wc.WRID)
	if !ok {
		return false
	}
	s.taken = max(s.taken, position+1)
	s.recv.end(cq, p, position, wc)
	if m := s.members[p]; m != nil {
		if m.departures-s.cleared > 0 {
			s.cleared = m.departures
			s.doubts.Store(s.departures - s.cleared)
		}
		if m.departures = s.departures; !p.Recv.unordered() {
			m.least = position + 1
		}
	}
	s.recoverLost(cq)
	return true
}

// The rest is called with mu held too.

func (s *Shared) suspect() {
	s.suspects, s.suspected = s.recv.appendSince(s.suspects, s.suspected), s.recv.next
	s.departures++
	s.doubts.Store(s.departures - s.cleared)
	s.noteOvertaken()
	for sink := range s.recv.attached {
		sink.Wake()
	}
}

func (s *Shared) noteOvertaken() {
	for q := s.recv; len(s.suspects) > 0 && s.suspects[0] < s.taken; s.suspects = s.suspects[1:] {
		position := s.suspects[0]
		if !q.holds(position) {
			continue
		}
		q.at(position).Flags |= overtaken
		s.overtaken = append(s.overtaken, position)
		if sink := q.sinkAt(position); sink != nil && sink.stream != nil {
			sink.stream.overtaken.Add(1)
			sink.Wake()
		}
	}
	if len(s.overtaken) > len(s.recv.entries) {
		s.overtaken = slices.DeleteFunc(s.overtaken, func(position uint64) bool { return !s.recv.holds(position) })
	}
}

// recoverLost flushes the receives that no live QP can have. They belong to no QP.
func (s *Shared) recoverLost(cq *CQ) {
	for s.noteOvertaken(); len(s.overtaken) > 0; s.overtaken = s.overtaken[1:] {
		if position := s.overtaken[0]; s.recv.holds(position) {
			if s.recv.exposed || s.mayHold(position) { // a raw QP may have it
				return
			}
			s.recv.flush(cq, position)
		}
	}
}

func (s *Shared) mayHold(position uint64) bool {
	if m := s.members[s.blocker]; m != nil && m.least <= position {
		return true
	}
	for p, m := range s.members {
		if m.least <= position {
			s.blocker = p
			return true
		}
	}
	return false
}
