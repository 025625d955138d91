package ibverbs

import (
	"github.com/genverbs/verbs"
)

var errNoBuffer = invalid("the buffer for completions is empty")

// Poll moves the completions that are ready into buf, oldest first, and returns
// how many. It never blocks. Only buf[:n] is meaningful.
//
// A failed request is a completion like any other: see [Completion.Err]. An
// error here concerns the CQ, and comes only when no completion is left.
func (cq *CQ) Poll(buf []Completion) (n int, err error) {
	if len(buf) == 0 {
		return 0, errNoBuffer
	}
	cq.mu.Lock()
	if cq.plain {
		n, err = verbs.PollCQDirect(cq.stack, cq.raw, asWCs(buf))
		cq.polls++
		cq.completions += uint64(n)
	} else {
		n, err = cq.pollSlow(buf)
	}
	cq.mu.Unlock()
	return n, err
}

// The rest is called with cq.mu held.

func (cq *CQ) pollSlow(buf []Completion) (int, error) {
	if cq.backlog.len() > 0 {
		return cq.backlog.take(buf), nil
	}
	cq.plain = cq.ex == nil && !cq.inspect && cq.failure == nil
	for {
		n, err := cq.fetch(buf)
		if n == 0 {
			return 0, err
		}
		if n = cq.route(buf[:n]); n > 0 {
			return n, nil
		}
	}
}

// fetch polls the device. It returns completions or an error, never both.
func (cq *CQ) fetch(buf []Completion) (n int, err error) {
	if cq.gone {
		return 0, cq.failure
	}
	if cq.ex != nil {
		n, err = cq.fetchExtended(buf)
	} else {
		n, err = verbs.PollCQDirect(cq.stack, cq.raw, asWCs(buf))
	}
	cq.polls++
	cq.completions += uint64(n)
	switch {
	case n > 0:
		return n, nil
	case cq.failure != nil:
		return 0, cq.failure
	}
	return 0, err
}

// fetchExtended copies the entries out, so that no user code runs while the
// provider holds its lock.
func (cq *CQ) fetchExtended(buf []Completion) (n int, err error) {
	s, ex := cq.stack, cq.ex
	more, err := verbs.StartPollDirect(s, ex, &cq.pollAttr)
	if !more {
		return 0, err
	}
	for more {
		cq.readExtended(&buf[n])
		if n++; n == len(buf) {
			break
		}
		more, _ = verbs.NextPollDirect(s, ex) // a lasting error stops the next poll
	}
	verbs.EndPollDirect(s, ex)
	return n, nil
}

func (cq *CQ) readExtended(c *Completion) {
	s, ex := cq.stack, cq.ex
	*c = Completion{id: ex.WRID, status: ex.Status}
	c.qpn = verbs.WCReadQPNumDirect(s, ex)
	if c.status != verbs.IBV_WC_SUCCESS {
		c.vendorErr = verbs.WCReadVendorErrDirect(s, ex)
		return
	}
	c.opcode = verbs.WCReadOpcodeDirect(s, ex)
	c.length = verbs.WCReadByteLenDirect(s, ex)
	if c.opcode&verbs.IBV_WC_RECV != 0 {
		c.flags = cq.mend(verbs.WCReadWCFlagsDirect(s, ex))
		if c.flags&verbs.IBV_WC_WITH_IMM != 0 {
			c.imm = uint32(verbs.WCReadImmDataDirect(s, ex))
		} else if c.flags&verbs.IBV_WC_WITH_INV != 0 {
			c.imm = verbs.WCReadInvalidatedRKeyDirect(s, ex)
		}
		if cq.datagrams {
			c.sourceQPN, c.sourceLID = verbs.WCReadSrcQPDirect(s, ex), uint16(verbs.WCReadSLIDDirect(s, ex))
			c.level, c.pathBits = verbs.WCReadSLDirect(s, ex), verbs.WCReadDLIDPathBitsDirect(s, ex)
		}
	}
	if cq.timestamps {
		c.setTimestamp(verbs.WCReadCompletionTSDirect(s, ex))
	}
}

// route hands tracked completions to their trackers, moves the others to the
// front of batch, and returns how many those are.
func (cq *CQ) route(batch []Completion) (kept int) {
	if !cq.inspect {
		return len(batch)
	}
	for i := range batch {
		c := &batch[i]
		if c.status != verbs.IBV_WC_SUCCESS {
			cq.noteFailure(c)
		}
		c.flags = cq.mend(c.flags)
		if key, slot, tracked := splitID(c.id); !tracked {
			batch[kept] = *c
			kept++
		} else if t := cq.trackers[key]; t != nil { // else its QP was closed, and its waiters told
			t.complete(*c, slot)
			t.changed.notify()
		}
	}
	return kept
}

func (cq *CQ) mend(flags verbs.WCFlags) verbs.WCFlags {
	if cq.mislabels && flags&verbs.IBV_WC_IP_CSUM_OK != 0 {
		return flags&^verbs.IBV_WC_IP_CSUM_OK | verbs.IBV_WC_WITH_INV
	}
	return flags
}

// noteFailure tells a QP that one of its requests failed.
func (cq *CQ) noteFailure(c *Completion) {
	qp := cq.qps[c.qpn]
	if qp == nil {
		return
	}
	if c.status != verbs.IBV_WC_WR_FLUSH_ERR && qp.cause.Load() == nil {
		cause := *c
		if key, slot, tracked := splitID(c.id); tracked && cq.trackers[key] != nil {
			cause.id = cq.trackers[key].userID(slot)
		}
		qp.cause.CompareAndSwap(nil, new(cause.Err()))
	}
	qp.suspect()
}

// stash polls the device on nobody's behalf, and returns how many completions it took.
func (cq *CQ) stash() (int, error) {
	if cq.scratch == nil {
		cq.scratch = make([]Completion, batchSize)
	}
	n, err := cq.fetch(cq.scratch)
	if kept := cq.route(cq.scratch[:n]); kept > 0 {
		cq.backlog.push(cq.scratch[:kept]...)
		cq.plain = false
	}
	return n, err
}

// salvage stashes all that the device holds, before a verb that may drop it.
func (cq *CQ) salvage() {
	for taken := 0; taken <= cq.size; {
		n, _ := cq.stash() // the CQ's own pollers meet any error
		if n == 0 {
			return
		}
		taken += n
	}
}

// startInspecting makes every later poll go through route.
func (cq *CQ) startInspecting() { cq.inspect, cq.plain = true, false }
