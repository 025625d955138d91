package memdev

import (
	"cmp"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

const success = verbs.IBV_WC_SUCCESS

func (q *qp) schedule() {
	if !q.scheduled {
		q.scheduled = true
		q.net.ready.push(q)
	}
}

// run carries out requests until one has to wait.
func (q *qp) run() {
	if q.dev.dead {
		return
	}
	q.land()
	for q.state == verbs.IBV_QPS_RTS && q.sends.len() > 0 && !q.stuck && !q.dev.paused {
		if q.kind == driver.SRD && q.cause == success {
			q.sends.swap(0, q.net.random.IntN(q.arrived()))
		}
		r := q.sends.at(0)
		if q.dev.config.Latency > 0 && q.inFlight(r) {
			break
		}
		q.land()
		status := q.execute(r)
		if status == notYet {
			break
		}
		q.endWait()
		q.sends.pop()
		q.completeSend(r, status)
		if status != success {
			q.failSend(status)
		}
	}
	if q.flushDue && len(q.transfers) == 0 {
		q.flush()
	}
}

// arrived counts the first requests that are no longer in flight, and at least one.
func (q *qp) arrived() int {
	if q.dev.config.Latency == 0 {
		return q.sends.len()
	}
	n, now := 1, time.Now()
	for n < q.sends.len() && !q.sends.at(n).due.After(now) {
		n++
	}
	return n
}

// execute returns a request's status, or notYet.
func (q *qp) execute(r *request) verbs.WCStatus {
	if q.dev.failures.len() > 0 {
		return q.dev.failures.take()
	}
	switch r.op.code {
	case verbs.IBV_WR_BIND_MW:
		if !q.bind(r.bind) {
			return verbs.IBV_WC_MW_BIND_ERR
		}
		return success
	case verbs.IBV_WR_LOCAL_INV:
		w := q.invalidatable(r.imm)
		if w == nil {
			return q.dev.codes.badInvalidate
		}
		w.unbind()
		return success
	}
	if status := q.resolveLocal(r); status != success {
		return status
	}
	if q.checkSource(r); !r.op.fetches {
		q.dev.use(q.net.local, false)
	}
	if q.kind == verbs.IBV_QPT_UD {
		q.sendDatagram(r)
		return success
	}
	to := q.destination(r)
	if to != nil && r.admitted != nil {
		to.straggle(r)
	}
	switch {
	case q.accepts(to, r) && min(r.length, mtuBytes(q.attr.PathMTU)) <= mtuBytes(to.dev.port.ActiveMTU): // or its port drops the packets
		return q.transmit(to, r)
	case q.reliable():
		return q.awaitAnswer(to)
	}
	return success
}

// resolveLocal puts a request's own memory in net.local.
func (q *qp) resolveLocal(r *request) verbs.WCStatus {
	n, longest := q.net, uint64(q.dev.port.MaxMsgSz)
	if q.kind == driver.SRD && r.op.access != 0 {
		longest = maxMessage
	}
	if q.kind == verbs.IBV_QPT_UD {
		longest = mtuBytes(q.dev.port.ActiveMTU)
	}
	if r.length > longest || r.op.access == verbs.IBV_ACCESS_REMOTE_ATOMIC && r.length != 8 {
		return verbs.IBV_WC_LOC_LEN_ERR
	}
	// The first entry is for a datagram's routing header.
	if n.local = append(n.local[:0], nil); r.flags&verbs.IBV_SEND_INLINE != 0 {
		n.local = append(n.local, r.inline)
		return success
	}
	var access verbs.AccessFlags
	if r.op.fetches {
		if access = verbs.IBV_ACCESS_LOCAL_WRITE; q.dev.config.IWARP && q.quirks.ReadNeedsRemoteWrite {
			access |= verbs.IBV_ACCESS_REMOTE_WRITE
		}
	}
	var ok bool
	if n.local, ok = q.dev.keys.resolve(n.local, q.pd, r.sges, r.length, access); !ok {
		return verbs.IBV_WC_LOC_PROT_ERR
	}
	return success
}

func mtuBytes(mtu verbs.MTU) uint64 { return 128 << mtu }

func (q *qp) destination(r *request) *qp {
	if q.addressed() {
		return q.dev.lookup(r.path, r.qpn)
	}
	if q.peer == nil || q.peer.destroyed {
		q.peer = q.dev.lookup(&q.path, q.attr.DestQPNum)
	}
	return q.peer
}

// accepts reports whether to takes this QP's packets, and whether its answers come back.
func (q *qp) accepts(to *qp, r *request) bool {
	switch {
	case to == nil || !to.receiving() || !pkeysMatch(q.pkey(), to.pkey()):
		return false
	case q.kind == driver.DCI:
		return to.kind == driver.DCT && r.dcKey == to.dcKey
	case to.kind != q.kind:
		return false
	case q.datagrams():
		return r.qkey == to.attr.QKey
	case q.kind == verbs.IBV_QPT_RC && (to.attr.DestQPNum != q.raw.QPNum || to.attr.RQPSN != q.attr.SQPSN):
		return false
	}
	if q.dev.infiniBand() {
		return to.dev.leadsTo(&to.path, q.dev)
	}
	return to.path.to == q.path.from && to.path.from == q.path.to
}

func (q *qp) transmit(to *qp, r *request) verbs.WCStatus {
	if to.state == verbs.IBV_QPS_RTR && !to.heard && !to.addressed() {
		to.heard = true
		to.ctx.raise(event{Type: verbs.IBV_EVENT_COMM_EST, QP: &to.raw})
	}
	iwarp := q.dev.config.IWARP
	to.land()
	status := to.respond(q, r)
	switch {
	case status != noReceive:
	case iwarp:
		to.failWith(verbs.IBV_EVENT_QP_FATAL)
	case q.reliable():
		return q.awaitReceive(to)
	}
	if q.kind == verbs.IBV_QPT_RC && status == success {
		q.attr.SQPSN = (q.attr.SQPSN + 1) & mask24
		to.attr.RQPSN = q.attr.SQPSN
	}
	// On iWARP a send or a write is complete once TCP has it, and its failure only ends the connection.
	if !q.reliable() || iwarp && !r.op.fetches {
		return success
	}
	if status != success && r.op.fetches {
		return cmp.Or(q.dev.codes.refusedRead, status)
	}
	return status
}

func (q *qp) sendDatagram(r *request) {
	n := q.net
	r.path.writeHeader(&n.header, r.length, q.dev.infiniBand())
	n.local[0] = n.header[:]
	deliver := func(to *qp) {
		if q.accepts(to, r) && to.recvs.posted.len() > 0 {
			to.respond(q, r)
		}
	}
	if !r.path.to.IsMulticast() {
		deliver(q.dev.lookup(r.path, r.qpn))
	} else if r.qpn == multicastQPN && q.dev.online() && (!q.dev.infiniBand() || isMulticastLID(r.path.lid)) {
		for _, member := range n.groups[r.path.to] {
			if member.dev.online() && q.dev.sharesSubnet(member.dev) {
				deliver(member)
			}
		}
	}
}
