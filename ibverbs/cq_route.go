package ibverbs

import (
	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/ledger"
)

// This file matches a device's completions with the ledgers. All of it is
// called with the CQ's lock held.

// recent is where the last success came from. The next most likely does too.
type recent struct {
	qp     *QP
	ledger *ledger.Ledger[owner]
	qpn    uint32
	opcode verbs.WCOpcode
}

func (r *recent) isLike(c *Completion) bool {
	return c.qpn == r.qpn && c.opcode == r.opcode && c.status == verbs.IBV_WC_SUCCESS
}

// follow makes a completion's queue the recent one. It reports false for a
// failure, and for a queue that is not among the CQ's.
func (cq *CQ) follow(c *Completion) bool {
	qp := cq.recent.qp
	if qp == nil || cq.recent.qpn != c.qpn {
		qp = cq.qps[c.qpn]
	}
	if qp == nil || c.status != verbs.IBV_WC_SUCCESS {
		return false
	}
	q := &qp.send.workQueue
	if c.opcode&verbs.IBV_WC_RECV != 0 {
		q = &qp.recv.workQueue
	}
	if q.cq != cq {
		return false
	}
	cq.recent = recent{qp, &q.ledger, c.qpn, c.opcode}
	return true
}

// retire is route for the bulk of all traffic: successes that no owner has
// claimed, in order. It returns how many completions it got through, and
// leaves those where they are.
func (cq *CQ) retire(batch []Completion) (n int) {
	for r := &cq.recent; n < len(batch); {
		if first := &batch[n]; (r.qp == nil || !r.isLike(first)) && !cq.follow(first) {
			break
		}
		// A run of like completions, each for the next entry, takes one step of the ledger.
		rest, oldest, run := batch[n:], r.ledger.Oldest(), 0
		for run < len(oldest) && run < len(rest) && r.isLike(&rest[run]) && oldest[run].IsPlain(rest[run].id) {
			run++
		}
		if run > 0 {
			r.ledger.RetirePlain(run)
			n += run
		} else if r.ledger.Retire(rest[0].id) {
			n++
		} else {
			break
		}
	}
	return n
}

func (cq *CQ) retireUnlessWatched(batch []Completion) int {
	if cq.watchers > 0 {
		return 0
	}
	return cq.retire(batch)
}

// route ends each completion's request, for its owner or into the buffer.
func (cq *CQ) route(batch []Completion) {
	for i := range batch {
		c := &batch[i]
		qp := cq.qps[c.qpn]
		switch {
		case qp != nil && qp.match(cq, c):
		case qp == nil && cq.matchShared(c):
		case qp != nil && !qp.exposed.Load() && (c.status != verbs.IBV_WC_SUCCESS || qp.state.phase() >= phaseFailed):
			// Its request has ended already: from the ledger, or by an earlier completion.
		default:
			if c.status != verbs.IBV_WC_SUCCESS {
				if cq.failures.add(*c); qp != nil && qp.exposed.Load() {
					qp.noteFailure(*c, false)
				}
			}
			cq.deliver(*c)
		}
	}
}

// matchShared is for a QP that was made through package verbs, on an SRQ that has a ring.
func (cq *CQ) matchShared(c *Completion) bool {
	for s := range cq.ringSRQs {
		if isClaimID(c.id) && s.match(nil, cq, c) {
			return true
		}
	}
	return false
}

// match ends the request of one of the QP's completions, and reports false if it has none.
//
// A failure has no opcode, so on a shared CQ only its ID tells which queue it
// is from. If both have that ID, the user cannot tell the two requests apart either.
func (qp *QP) match(cq *CQ, c *Completion) bool {
	send, recv := qp.sendCQ == cq, qp.recvCQ == cq
	switch {
	case c.status == verbs.IBV_WC_SUCCESS:
		recv = recv && c.opcode&verbs.IBV_WC_RECV != 0
		send = send && c.opcode&verbs.IBV_WC_RECV == 0
	case recv && qp.srq == nil && qp.likelyRecv(c) && qp.recv.mayEndNext(c.id):
		// If it was a send's after all, that send must not pass for a success.
		if send && qp.send.ledger.Find(c.id, ledger.Local) >= 0 {
			qp.send.failedSinceReset = true
		}
		if qp.recv.match(c) {
			return true
		}
	}
	switch {
	case send && qp.send.match(c):
		return true
	case recv && qp.srq != nil:
		return qp.srq.match(qp, cq, c)
	}
	return recv && qp.recv.match(c)
}

func (q *workQueue) mayEndNext(id uint64) bool {
	if q.unordered {
		return q.ledger.Find(id, ledger.Local) >= 0
	}
	return q.ledger.Len() > 0 && q.ledger.At(0).ID == id
}

func (qp *QP) likelyRecv(c *Completion) bool {
	switch c.status {
	case verbs.IBV_WC_LOC_LEN_ERR, verbs.IBV_WC_LOC_ACCESS_ERR:
		return true
	case verbs.IBV_WC_WR_FLUSH_ERR:
		return qp.kind == verbs.IBV_QPT_RC // the other types can lose their send queue alone
	}
	return false
}

// match ends the request of a completion, and on an ordered queue those before it.
func (q *workQueue) match(c *Completion) bool {
	var at int
	var behindRead bool
	switch {
	case c.status != verbs.IBV_WC_SUCCESS:
		at = q.ledger.Find(c.id, ledger.Local|ledger.Held)
	case q.overtakesReads:
		at, behindRead = q.findInOrder(c)
	default:
		at = q.ledger.Find(c.id, ledger.Local|ledger.Unsignaled)
	}
	if at < 0 {
		return false
	}
	if behindRead && c.opcode != verbs.IBV_WC_RDMA_READ {
		q.hold(at, c)
		return true
	}
	q.endThrough(at, c)
	q.releaseHeld()
	q.flushLocal()
	q.progress.Signal()
	return true
}

// endThrough ends the at'th oldest request with c, and on an ordered queue those before it.
func (q *workQueue) endThrough(at int, c *Completion) {
	// After a failure nothing succeeds, so what the device passes over was flushed.
	silentFlush := c.status == verbs.IBV_WC_WR_FLUSH_ERR && (q.failedSinceReset || q.pd.node.device.quirks.DropsUnsignaledFlushes)
	for ; at > 0 && !q.unordered; at-- {
		if q.ledger.At(0).Has(ledger.Unsignaled) && !silentFlush {
			q.end(q.cq, q.qp, 0, nil)
		} else {
			q.flushEntry(q.cq, q.qp, 0)
		}
	}
	q.end(q.cq, q.qp, at, c)
}

// end removes the i'th oldest entry, and hands over its completion: nil for a
// success that has none. qp is nil if it is not one of ours. The poller's lock is held.
func (q *workQueue) end(cq *CQ, qp *QP, i int, c *Completion) {
	entry, claim := q.ledger.Remove(i)
	var outcome Completion
	if c != nil {
		outcome = *c
	}
	if claim.Owner != nil {
		outcome.id = claim.ID
	}
	if outcome.status != verbs.IBV_WC_SUCCESS {
		q.failures.add(claim.Owner.asUserSees(outcome))
		cq.failures.add(claim.Owner.asUserSees(outcome))
		q.failedSinceReset = true
		if qp != nil {
			qp.noteFailure(claim.Owner.asUserSees(outcome), true)
		}
	}
	switch {
	case claim.Owner != nil:
		claim.Owner.end(outcome, entry.Has(ledger.Overtaken))
		claim.Owner.topic.Signal()
	case outcome.status != verbs.IBV_WC_SUCCESS || !entry.Has(ledger.Unsignaled|ledger.Hidden):
		cq.deliver(outcome)
	}
}

// flushEntry ends a request that the device will not.
func (q *workQueue) flushEntry(cq *CQ, qp *QP, i int) {
	entry := q.ledger.At(i)
	q.end(cq, qp, i, new(flushed(entry.ID, qp.QPN())))
}

// flushLocal ends the requests that the device never got, once it is their turn.
func (q *workQueue) flushLocal() {
	for q.ledger.Len() > 0 && q.ledger.At(0).Has(ledger.Local) {
		q.flushEntry(q.cq, q.qp, 0)
		q.progress.Signal()
	}
}

func (cq *CQ) deliver(c Completion) {
	if c.status == verbs.IBV_WC_WR_FLUSH_ERR && cq.abandoned {
		cq.unreported.Push(c)
		return
	}
	cq.newFailure = cq.newFailure || c.status != verbs.IBV_WC_SUCCESS
	cq.push(c)
}
