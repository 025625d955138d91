package ibverbs

import (
	"maps"
	"slices"

	"github.com/genverbs/verbs/ibverbs/internal/ledger"
)

// A QP that fails or closes in the middle of a message may take a shared
// receive with it, and no verb says which. But receives leave an SRQ in order,
// and each QP completes its own in order. So one that a later receive has
// overtaken is in some QP, and it is lost once every live QP is past it.

func (s *SRQ) members() []*QP {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.qps))
}

// join adds a QP, and reports whether the SRQ is exposed.
func (s *SRQ) join(qp *QP) (exposed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.qps[qp] = s.taken
	return s.recv.exposed
}

// leave takes out a QP that the device is finished with, and whose completions have been polled.
func (s *SRQ) leave(qp *QP) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, member := s.qps[qp]; member && (!qp.lastWQE.Load() || s.node.device.quirks.LeaksSRQReceive) {
		s.suspect = s.recv.ledger.Posted()
	}
	delete(s.qps, qp)
}

func (s *SRQ) suspectLoss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspect = s.recv.ledger.Posted()
}

// match ends the receive of a completion, and reports false if it has none. qp
// is nil if it is not one of ours. The CQ's lock is held.
func (s *SRQ) match(qp *QP, cq *CQ, c *Completion) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := &s.recv.ledger
	at := l.Find(c.id, 0)
	if at < 0 {
		return false
	}
	serial := l.At(at).Serial()
	s.taken = max(s.taken, serial+1)
	s.recv.end(cq, qp, at, c)
	if _, member := s.qps[qp]; member {
		s.qps[qp] = serial + 1
		s.recoverLost(qp, cq)
	}
	return true
}

// recoverLost flushes the receives that are known to be lost, as if qp had
// taken them, and tells the owners of those that may be.
func (s *SRQ) recoverLost(qp *QP, cq *CQ) {
	l := &s.recv.ledger
	for i := 0; i < l.Len() && l.At(i).Serial() < min(s.taken, s.suspect); {
		entry := l.At(i)
		if i == 0 && !s.recv.exposed && !s.mayHold(entry.Serial()) {
			s.recv.end(cq, nil, i, new(flushed(entry.ID, qp.QPN())))
			continue
		}
		if o := l.ClaimAt(i).Owner; o != nil && !entry.Has(ledger.Overtaken) {
			l.Mark(i, ledger.Overtaken)
			o.overtake()
			o.topic.Signal()
		}
		i++
	}
}

func (s *SRQ) mayHold(serial uint64) bool {
	for _, least := range s.qps {
		if least <= serial {
			return true
		}
	}
	return false
}

// checkMembers asks after some of the QPs, on a device where one can fail with
// no event. It has no receive of its own whose flush would tell.
func (s *SRQ) checkMembers() {
	const most = 64
	var some []*QP
	s.mu.Lock()
	for qp := range s.qps { // in a new order each time
		if some = append(some, qp); len(some) == most {
			break
		}
	}
	if s.checkTimer != nil {
		s.checkTimer.Reset(silenceCheckDelay)
	}
	s.mu.Unlock()
	for _, qp := range some {
		qp.checkState()
	}
}

// reportToRings tells the SRQ's rings of a failure that no completion has told
// of. The QP is locked.
func (qp *QP) reportToRings() {
	if v := qp.state.verdict(); qp.srq == nil || v.aborted || v.reported {
		return
	}
	qp.state.blame(nil, true)
	qp.srq.mu.Lock()
	defer qp.srq.mu.Unlock()
	for r := range qp.srq.rings {
		if r.owner.cq == qp.recvCQ {
			r.failedQPs.push(qp)
			r.topic.Signal()
		}
	}
}
