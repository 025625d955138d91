package memdev

import (
	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

func (q *qp) complete(e *entry) {
	if e.wc.QPNum = q.raw.QPNum; !q.quirks.ExactDepth {
		*e.account.used -= e.slots
		e.slots = 0
	}
	if !q.dev.holding {
		q.publish(e)
		return
	}
	if len(q.held) == 0 {
		q.dev.holders = append(q.dev.holders, q)
	}
	q.held = append(q.held, *e)
}

func (q *qp) publish(e *entry) {
	if !e.account.cq.add(e) {
		q.failWith(verbs.IBV_EVENT_QP_FATAL)
	} else if q.kind == driver.SRD {
		e.account.cq.shuffleLast()
	} else if q.quirks.OvertakesReads {
		e.account.cq.overtakeReads()
	}
}

// overtakeReads moves the newest entry before the reads that its queue has just completed.
func (q *cq) overtakeReads() {
	isRead := func(e *entry) bool { return e.wc.Opcode == verbs.IBV_WC_RDMA_READ }
	for i := q.entries.len() - 1; i > 0; i-- {
		older, newer := q.entries.at(i-1), q.entries.at(i)
		if older.account != newer.account || older.wc.Status != success || newer.wc.Status != success || !isRead(older) || isRead(newer) {
			return
		}
		q.entries.swap(i-1, i)
	}
}

// failure returns a failed completion. Its opcode and length are not valid, and so are made to mislead.
func (q *qp) failure(a *account, id uint64, status verbs.WCStatus) entry {
	e := entry{account: a, slots: 1, solicited: !q.quirks.FailuresAreUnsolicited}
	if e.wc = (verbs.WC{WRID: id, Status: status, ByteLen: 0xdeadbeef}); a == q.sent {
		e.wc.Opcode = verbs.IBV_WC_RECV
	}
	return e
}

func (q *qp) completeSend(r *request, status verbs.WCStatus) {
	if q.quirks.ExactDepth {
		q.unsignaled++
	} else {
		*q.sent.used--
	}
	if r.flags&verbs.IBV_SEND_SIGNALED == 0 && (status == success || status == verbs.IBV_WC_WR_FLUSH_ERR && q.quirks.DropsUnsignaledFlushes) {
		return
	}
	e := entry{account: q.sent, wc: verbs.WC{WRID: r.id, Opcode: r.op.completion}}
	if r.op.fetches { // the length of a send or a write is not defined
		e.wc.ByteLen = uint32(r.length)
	}
	if status != success {
		e = q.failure(q.sent, r.id, status)
	}
	e.slots, q.unsignaled = q.unsignaled, 0
	q.complete(&e)
}

func (q *qp) completeReceive(id uint64, opcode verbs.WCOpcode, length uint64, from *qp, r *request) {
	e := entry{account: q.recvd, slots: 1, solicited: r.flags&verbs.IBV_SEND_SOLICITED != 0}
	wc := &e.wc
	wc.WRID, wc.Opcode, wc.ByteLen, wc.SrcQP = id, opcode, uint32(length), from.raw.QPNum
	switch invalidates := r.op.code == verbs.IBV_WR_SEND_WITH_INV; {
	case r.op.imm:
		wc.WCFlags = verbs.IBV_WC_WITH_IMM
	case invalidates && q.quirks.MislabelsInvalidation:
		wc.WCFlags = verbs.IBV_WC_IP_CSUM_OK
	case invalidates:
		wc.WCFlags = verbs.IBV_WC_WITH_INV
	}
	if wc.WCFlags != 0 {
		wc.SetInvalidatedRKey(r.imm) // the same four bytes as the immediate
	}
	if q.kind == verbs.IBV_QPT_UD && r.path.global() {
		wc.WCFlags |= verbs.IBV_WC_GRH
	}
	if q.addressed() && q.dev.infiniBand() {
		wc.SLID, wc.SL = q.dev.lidOf(from.dev), r.path.level
	}
	q.complete(&e)
}

func (q *qp) failReceive(id uint64, status verbs.WCStatus) {
	e := q.failure(q.recvd, id, status)
	q.complete(&e)
}

// failSend is what a failed request does to its QP. An unreliable one goes on
// receiving, and SRD, which has many peers, outlives a failure at one of them.
func (q *qp) failSend(status verbs.WCStatus) {
	switch {
	case q.kind == driver.SRD && status != verbs.IBV_WC_LOC_PROT_ERR && status != verbs.IBV_WC_LOC_LEN_ERR && status != verbs.IBV_WC_WR_FLUSH_ERR:
	case q.reliable() || status == verbs.IBV_WC_WR_FLUSH_ERR || q.dev.codes.noSQE:
		if kind := q.dev.codes.event(status); kind != noEvent {
			q.failWith(kind)
		}
		q.fail()
	case q.state == verbs.IBV_QPS_RTS:
		q.state = verbs.IBV_QPS_SQE
		q.scheduleFlush()
	}
}

// fail puts the QP in the error state. Its requests are flushed when it next runs. A DCT has no such state.
func (q *qp) fail() {
	if q.state == verbs.IBV_QPS_ERR || q.kind == driver.DCT {
		return
	}
	q.state, q.lastWQEDue = verbs.IBV_QPS_ERR, q.srq != nil
	q.scheduleFlush()
	q.stopped()
}

// failWith is fail for a cause that no completion reports.
func (q *qp) failWith(kind verbs.EventType) {
	if q.state != verbs.IBV_QPS_ERR && q.kind != driver.DCT {
		q.raiseFailure(kind)
		q.fail()
	}
}

func (q *qp) raiseFailure(kind verbs.EventType) {
	if !q.quirks.NoQPErrorEvent {
		q.ctx.raise(event{Type: kind, QP: &q.raw})
	}
}

func (q *qp) scheduleFlush() {
	q.flushDue = true
	q.schedule()
}

func (q *qp) flush() {
	q.flushDue = false
	for q.sends.len() > 0 {
		q.completeSend(q.sends.pop(), verbs.IBV_WC_WR_FLUSH_ERR)
	}
	for q.state == verbs.IBV_QPS_ERR && q.srq == nil && q.recvs.posted.len() > 0 {
		q.failReceive(q.takeReceive().id, verbs.IBV_WC_WR_FLUSH_ERR)
	}
	q.raiseLastWQE()
}

// raiseLastWQE promises that the CQ has all that the QP took from its SRQ.
func (q *qp) raiseLastWQE() {
	if q.lastWQEDue && len(q.held) == 0 {
		q.lastWQEDue = false
		q.raiseFailure(verbs.IBV_EVENT_QP_LAST_WQE_REACHED)
	}
}
