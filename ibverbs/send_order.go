package ibverbs

import (
	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/ledger"
)

// This file restores the order of completions on a device with the quirk
// OvertakesReads. Fences could too, but siw serves no reads while one waits, so
// two peers would wait for each other. All of it is called with the CQ's lock held.

// early is a success that came before that of an older read.
type early struct {
	serial     uint64
	completion Completion
}

// findInOrder returns the place of a success's request, or -1, and whether an
// older read is outstanding. Reads keep their own order, and so do the others.
func (q *workQueue) findInOrder(c *Completion) (at int, behindRead bool) {
	read := c.opcode == verbs.IBV_WC_RDMA_READ
	for i := range q.ledger.Len() {
		e := q.ledger.At(i)
		if e.ID == c.id && e.Has(ledger.Read) == read && !e.Has(ledger.Local|ledger.Unsignaled|ledger.Held) {
			return i, behindRead
		}
		behindRead = behindRead || e.Has(ledger.Read)
	}
	return -1, false
}

func (q *workQueue) hold(at int, c *Completion) {
	q.ledger.Mark(at, ledger.Held)
	q.early.push(early{q.ledger.At(at).Serial(), *c})
}

// releaseHeld ends the held requests whose turn has come. After a failure they
// are flushed, as they would be on any other device.
func (q *workQueue) releaseHeld() {
	for q.early.len() > 0 {
		at := 0
		for at < q.ledger.Len() && q.ledger.At(at).Has(ledger.Unsignaled) {
			at++
		}
		if at == q.ledger.Len() || !q.ledger.At(at).Has(ledger.Held) {
			return
		}
		next := q.early.pop()
		if next.serial != q.ledger.At(at).Serial() {
			continue // its request was flushed or dropped
		}
		if q.failedSinceReset {
			next.completion = flushed(next.completion.id, next.completion.qpn)
		}
		q.endThrough(at, &next.completion)
	}
}
