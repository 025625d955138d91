package memdev

import (
	"bytes"
	"encoding/binary"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// noReceive is the answer to a message that finds none.
const noReceive = verbs.IBV_WC_RNR_RETRY_EXC_ERR

// respond takes a request whose own memory is in net.local, and returns the
// status for its sender, or noReceive.
func (q *qp) respond(from *qp, r *request) verbs.WCStatus {
	ours, theirs := q.attr.PathMTU, from.attr.PathMTU
	// A write needs its receive only for the last packet, which has the immediate value.
	var early uint64
	if r.op.access != 0 && r.length > 0 && (q.kind == verbs.IBV_QPT_RC || q.kind == verbs.IBV_QPT_UC) && !q.dev.config.IWARP {
		early = (r.length - 1) &^ (mtuBytes(ours) - 1)
	}
	starved := r.op.consumes && !q.hasReceive()
	switch {
	case starved && early == 0:
		return noReceive
	case ours != theirs && r.length > mtuBytes(min(ours, theirs)):
		return q.reject(verbs.IBV_WC_REM_INV_REQ_ERR)
	case r.op.code == verbs.IBV_WR_FLUSH:
		return q.respondToFlush(r)
	case r.op.access == 0:
		return q.receive(from, r)
	case q.kind != driver.SRD && (q.attr.QPAccessFlags&r.op.access == 0 || r.op.fetches && q.kind != driver.DCT && q.attr.MaxDestRdAtomic == 0),
		r.op.access == verbs.IBV_ACCESS_REMOTE_ATOMIC && r.remote.RemoteAddr%8 != 0:
		return q.reject(verbs.IBV_WC_REM_INV_REQ_ERR)
	}
	memory := q.exposed(&r.remote, r.length, r.op.access)
	if memory == nil && r.length > 0 { // an empty request's key is not looked at
		if r.op.consumes && early == 0 && q.dev.codes.takesRecvFirst && (q.kind == verbs.IBV_QPT_RC || q.srq != nil) {
			q.failReceive(q.takeReceive().id, verbs.IBV_WC_REM_ACCESS_ERR)
		}
		return q.reject(verbs.IBV_WC_REM_ACCESS_ERR)
	}
	n := q.net
	if r.op.access == verbs.IBV_ACCESS_REMOTE_ATOMIC {
		memory = applyAtomic(r, memory, n.header[:8])
	}
	if n.remote = append(n.remote[:0], memory); r.op.fetches {
		from.scatter(r.id, n.local[1:], n.remote)
		return success
	}
	if starved {
		copy(memory[:early], bytes.Join(n.local, nil))
		return noReceive
	}
	copyAll(n.remote, n.local)
	q.dev.use(n.remote, true)
	if r.op.consumes {
		q.completeReceive(q.takeReceive().id, verbs.IBV_WC_RECV_RDMA_WITH_IMM, r.length, from, r)
	}
	return success
}

func applyAtomic(r *request, word, result []byte) []byte {
	copy(result, word)
	switch old := binary.NativeEndian.Uint64(word); {
	case r.op.code == verbs.IBV_WR_ATOMIC_FETCH_AND_ADD:
		binary.NativeEndian.PutUint64(word, old+r.remote.CompareAdd)
	case old == r.remote.CompareAdd:
		binary.NativeEndian.PutUint64(word, r.remote.Swap)
	}
	return result
}

// exposed returns the memory that a peer may reach through this QP, or nil.
func (q *qp) exposed(target *verbs.SendWRAtomic, length uint64, access verbs.AccessFlags) []byte {
	g := q.dev.keys.find(target.RKey, q.pd)
	if g != nil && g.window != nil && g.window.qp != nil && g.window.qp != q {
		return nil
	}
	return g.slice(target.RemoteAddr, length, access)
}

func (q *qp) respondToFlush(r *request) verbs.WCStatus {
	var access verbs.AccessFlags
	if verbs.PlacementType(r.remote.Swap)&verbs.IBV_FLUSH_GLOBAL != 0 {
		access |= verbs.IBV_ACCESS_FLUSH_GLOBAL
	}
	if verbs.PlacementType(r.remote.Swap)&verbs.IBV_FLUSH_PERSISTENT != 0 {
		access |= verbs.IBV_ACCESS_FLUSH_PERSISTENT
	}
	if q.exposed(&r.remote, r.remote.CompareAdd, access) == nil {
		return q.reject(verbs.IBV_WC_REM_ACCESS_ERR)
	}
	return success
}

// reject refuses a request that took no receive. Only an RC QP fails of that.
func (q *qp) reject(status verbs.WCStatus) verbs.WCStatus {
	switch {
	case q.kind != verbs.IBV_QPT_RC:
	case status == verbs.IBV_WC_REM_ACCESS_ERR:
		q.failWith(verbs.IBV_EVENT_QP_ACCESS_ERR)
	default:
		q.failWith(verbs.IBV_EVENT_QP_REQ_ERR)
	}
	return status
}

func (q *qp) receive(from *qp, r *request) verbs.WCStatus {
	var w *window
	if r.op.code == verbs.IBV_WR_SEND_WITH_INV {
		if w = q.invalidatable(r.imm); w == nil || w.qp != q {
			return q.reject(verbs.IBV_WC_REM_INV_REQ_ERR)
		}
	}
	n := q.net
	length := r.length + uint64(len(n.local[0]))
	if length > q.recvs.posted.at(0).length {
		return q.receiveTooLong()
	}
	buffer := q.takeReceive()
	var ok bool
	if n.remote, ok = q.dev.keys.resolve(n.remote[:0], q.recvs.pd, buffer.sges, length, verbs.IBV_ACCESS_LOCAL_WRITE); !ok {
		return q.refuseMessage(buffer, q.dev.codes.badRecv)
	}
	q.scatter(buffer.id, n.remote, n.local)
	if w != nil {
		w.unbind()
	}
	q.completeReceive(buffer.id, verbs.IBV_WC_RECV, length, from, r)
	return success
}

func (q *qp) receiveTooLong() verbs.WCStatus {
	switch codes := &q.dev.codes; {
	case q.kind != verbs.IBV_QPT_UD || codes.longDatagram == failsQP:
		return q.refuseMessage(q.takeReceive(), codes.shortRecv)
	case codes.longDatagram == failsRecv:
		q.failReceive(q.takeReceive().id, codes.shortRecv.receiver)
	case q.srq != nil:
		q.failReceive(q.takeReceive().id, verbs.IBV_WC_REM_INV_REQ_ERR)
	}
	return success
}

// refuseMessage fails a receive, and with it any QP but SRD and a DCT.
func (q *qp) refuseMessage(buffer *receive, statuses statusPair) verbs.WCStatus {
	if q.failReceive(buffer.id, statuses.receiver); q.kind != driver.SRD {
		q.fail()
	}
	return statuses.sender
}

// scatter is the only way in which the device writes to a request's buffers.
func (q *qp) scatter(id uint64, buffers, data [][]byte) {
	if observe := q.dev.observer; observe != nil {
		for _, memory := range buffers {
			observe(Write{QPN: q.raw.QPNum, ID: id, Memory: memory})
		}
	}
	copyAll(buffers, data)
	q.dev.use(buffers, true)
}
