package memdev

import (
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// request is a send queue's copy of a work request.
type request struct {
	id     uint64
	op     *operation
	flags  verbs.SendFlags
	imm    uint32 // or the key to invalidate
	length uint64
	sges   []verbs.SGE
	inline []byte
	remote verbs.SendWRAtomic // a flush has its length in CompareAdd, and its placement in Swap
	// A datagram's destination.
	path      *path
	qpn, qkey uint32
	dcKey     uint64
	bind      *verbs.SendWRBindMW
	flight
}

// operation is what an opcode means.
type operation struct {
	code       verbs.WROpcode
	completion verbs.WCOpcode
	feature    quirks.Features
	on         transports
	// access is what the peer's memory must allow.
	access verbs.AccessFlags
	// fetches: the result lands in the request's buffers. consumes: it takes a receive.
	fetches, consumes, imm bool
}

type transports uint8

const (
	onRC transports = 1 << iota
	onUC
	onUD
	onSRD
	onIWARP
	onDC

	onConnected = onRC | onUC | onIWARP
)

var operations = func() (table [verbs.IBV_WR_ATOMIC_WRITE + 1]operation) {
	const read, write, atomic = verbs.IBV_ACCESS_REMOTE_READ, verbs.IBV_ACCESS_REMOTE_WRITE, verbs.IBV_ACCESS_REMOTE_ATOMIC
	for _, op := range []operation{
		{code: verbs.IBV_WR_SEND, completion: verbs.IBV_WC_SEND, on: onConnected | onUD | onSRD | onDC, consumes: true},
		{code: verbs.IBV_WR_SEND_WITH_IMM, completion: verbs.IBV_WC_SEND, feature: quirks.SendImm, on: onConnected | onUD | onSRD | onDC, consumes: true, imm: true},
		{code: verbs.IBV_WR_SEND_WITH_INV, completion: verbs.IBV_WC_SEND, feature: quirks.SendInvalidate, on: onConnected, consumes: true},
		{code: verbs.IBV_WR_RDMA_WRITE, completion: verbs.IBV_WC_RDMA_WRITE, feature: quirks.Write, on: onConnected | onSRD | onDC, access: write},
		{
			code: verbs.IBV_WR_RDMA_WRITE_WITH_IMM, completion: verbs.IBV_WC_RDMA_WRITE, feature: quirks.Write | quirks.WriteImm,
			on: onConnected | onSRD | onDC, access: write, consumes: true, imm: true,
		},
		{code: verbs.IBV_WR_RDMA_READ, completion: verbs.IBV_WC_RDMA_READ, feature: quirks.Read, on: onRC | onIWARP | onSRD | onDC, access: read, fetches: true},
		{code: verbs.IBV_WR_ATOMIC_CMP_AND_SWP, completion: verbs.IBV_WC_COMP_SWAP, on: onRC | onDC, access: atomic, fetches: true},
		{code: verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, completion: verbs.IBV_WC_FETCH_ADD, on: onRC | onDC, access: atomic, fetches: true},
		{code: verbs.IBV_WR_LOCAL_INV, completion: verbs.IBV_WC_LOCAL_INV, on: onConnected},
		{code: verbs.IBV_WR_BIND_MW, completion: verbs.IBV_WC_BIND_MW, on: onConnected},
		{code: verbs.IBV_WR_FLUSH, completion: verbs.IBV_WC_FLUSH, on: onRC | onIWARP},
	} {
		table[op.code] = op
	}
	return table
}()

func (q *qp) transport() transports {
	switch {
	case q.dev.config.IWARP:
		return onIWARP
	case q.kind == verbs.IBV_QPT_RC:
		return onRC
	case q.kind == verbs.IBV_QPT_UC:
		return onUC
	case q.kind == verbs.IBV_QPT_UD:
		return onUD
	case isDC(q.kind):
		return onDC
	}
	return onSRD
}

func (q *qp) PostSend(chain *verbs.SendWR) (*verbs.SendWR, error) { return q.post(chain, false) }

func (c *context) PostFlush(handle driver.QP, f driver.Flush) error {
	wr := verbs.SendWR{WRID: f.ID, Opcode: verbs.IBV_WR_FLUSH, SendFlags: verbs.IBV_SEND_SIGNALED}
	wr.WR.SetAtomic(verbs.SendWRAtomic{RemoteAddr: f.Addr, RKey: f.Key, CompareAdd: f.Length, Swap: uint64(f.Placement)})
	return c.postOwn(handle, &wr)
}

// postOwn posts a request that has a verb of its own.
func (c *context) postOwn(handle driver.QP, wr *verbs.SendWR) error {
	c.net.lock()
	q, err := find(PostSend, c.qps, handle.Raw)
	c.net.unlock()
	if err == nil {
		_, err = q.post(wr, true)
	}
	return err
}

func (q *qp) post(chain *verbs.SendWR, own bool) (bad *verbs.SendWR, late error) {
	queuesFirst := q.quirks.QueuesWithoutBadWR
	if late = q.dev.intercept(PostSend); late != nil && !queuesFirst {
		return chain, late
	}
	q.net.lock()
	if q.destroyed {
		return chain, q.ctx.useAfterFree(PostSend)
	}
	defer q.net.unlock()
	switch failed := q.state >= verbs.IBV_QPS_SQE; {
	case q.losesPosts():
		return nil, late
	case q.state < verbs.IBV_QPS_RTS, failed && q.quirks.RefusesPostsAfterFailure:
		if late = q.refuseInState(PostSend); failed || !queuesFirst {
			return chain, late
		}
	case failed && !q.quirks.FlushNeedsModifyQP, q.state == verbs.IBV_QPS_SQE:
		q.flushDue = true
	}
	q.schedule()
	for wr := chain; wr != nil; wr = wr.Next {
		if err := q.enqueue(wr, own); err != nil {
			return wr, err
		}
	}
	return nil, late
}

func (q *qp) refuseInState(verb Verb) error {
	errno := syscall.EINVAL
	if q.state == verbs.IBV_QPS_ERR {
		errno = q.dev.codes.failedPost
	}
	return refuse(verb, errno, "the QP is in %v", q.state)
}

// losesPosts is siw's way of refusing: the post succeeds, and its requests never complete.
func (q *qp) losesPosts() bool {
	return q.state == verbs.IBV_QPS_ERR && q.quirks.RefusesPostsAfterFailure && q.dev.config.IWARP
}

func (q *qp) check(wr *verbs.SendWR, own bool) (*operation, error) {
	if uint(wr.Opcode) >= uint(len(operations)) {
		return nil, refuse(PostSend, syscall.EINVAL, "there is no opcode %d", wr.Opcode)
	}
	switch op := &operations[wr.Opcode]; {
	case op.on&q.transport() == 0, q.dev.lacks(op.feature), op.code == verbs.IBV_WR_FLUSH && (!own || !q.takesFlush):
		return nil, refuse(PostSend, syscall.EINVAL, "this %v QP has no %v", q.kind, wr.Opcode)
	case uint32(wr.NumSGE) > q.cap.MaxSendSGE, op.fetches && wr.NumSGE > q.dev.attr.OrigAttr.MaxSGERd:
		return nil, refuse(PostSend, syscall.EINVAL, "%d scatter entries are too many for %v", wr.NumSGE, wr.Opcode)
	case q.quirks.SignalsEverySend && !q.signalsAll && wr.SendFlags&verbs.IBV_SEND_SIGNALED == 0:
		return nil, refuse(PostSend, syscall.EINVAL, "the provider takes only signalled sends")
	case op.fetches && wr.NumSGE == 0 && q.quirks.NeedsRecvSGE:
		return nil, refuse(PostSend, syscall.EINVAL, "the provider needs a scatter entry")
	case op.fetches && wr.SendFlags&verbs.IBV_SEND_INLINE != 0:
		return nil, refuse(PostSend, syscall.EINVAL, "%v cannot be inline", wr.Opcode)
	case op.code == verbs.IBV_WR_BIND_MW && !own && (wr.BindMW().MW == nil || wr.BindMW().MW.Type != verbs.IBV_MW_TYPE_2):
		return nil, refuse(PostSend, syscall.EINVAL, "a request binds only a window of type 2")
	case q.dev.full(*q.sent.used, q.cap.MaxSendWR):
		return nil, errSendQueueFull
	default:
		return op, nil
	}
}

func (q *qp) enqueue(wr *verbs.SendWR, own bool) error {
	op, err := q.check(wr, own)
	if err != nil {
		return err
	}
	r := q.sends.extend()
	r.id, r.op, r.flags, r.imm = wr.WRID, op, wr.SendFlags, wr.InvalidateRKey()
	if err := q.fill(r, wr); err != nil {
		q.sends.n--
		return err
	}
	if q.dev.config.Latency > 0 {
		q.launch(r)
	}
	*q.sent.used++
	q.dev.counts.Sends++
	return nil
}

func (q *qp) fill(r *request, wr *verbs.SendWR) error {
	r.sges, r.length = copySGEs(r.sges, wr.SGList, wr.NumSGE)
	if q.signalsAll {
		r.flags |= verbs.IBV_SEND_SIGNALED
	}
	if q.dev.lacks(quirks.Inline) { // as on mana, which reads the data later, by its key
		r.flags &^= verbs.IBV_SEND_INLINE
	}
	if r.flags&verbs.IBV_SEND_INLINE != 0 {
		if r.length > uint64(q.cap.MaxInlineData) {
			return refuse(PostSend, syscall.EINVAL, "it has %d bytes inline, and the QP takes %d", r.length, q.cap.MaxInlineData)
		}
		r.inline = r.inline[:0]
		for i := range r.sges {
			// The caller keeps the memory alive, and has only its address to give.
			r.inline = append(r.inline, unsafe.Slice(*(**byte)(unsafe.Pointer(&r.sges[i].Addr)), r.sges[i].Length)...)
		}
	}
	switch {
	case r.op.access == verbs.IBV_ACCESS_REMOTE_ATOMIC, r.op.code == verbs.IBV_WR_FLUSH:
		r.remote = wr.WR.Atomic()
	case r.op.access != 0:
		target := wr.WR.RDMA()
		r.remote.RemoteAddr, r.remote.RKey = target.RemoteAddr, target.RKey
	case r.op.code == verbs.IBV_WR_BIND_MW:
		if r.bind == nil {
			r.bind = new(verbs.SendWRBindMW)
		}
		*r.bind = wr.BindMW()
	}
	if !q.addressed() {
		return nil
	}
	to := *driver.SRDTarget(wr)
	if q.kind == verbs.IBV_QPT_UD {
		to = wr.WR.UD()
	}
	ah := q.ctx.ahs[to.AH]
	if ah == nil || ah.pd != q.pd {
		return refuse(PostSend, syscall.EINVAL, "the address handle is nil, destroyed, or of another PD")
	}
	r.path, r.qpn, r.qkey = &ah.path, to.RemoteQPN, to.RemoteQKey
	if q.kind == driver.DCI {
		r.dcKey = *driver.DCKey(wr)
	}
	if r.qkey>>31 != 0 { // a controlled key stands for the QP's own
		r.qkey = q.attr.QKey
	}
	return nil
}
