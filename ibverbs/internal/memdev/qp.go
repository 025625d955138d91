package memdev

import (
	"cmp"
	"syscall"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

const (
	firstQPN = 0x11
	mask24   = 1<<24 - 1
)

type qp struct {
	raw    verbs.QP // its State is what the library last set
	net    *Network
	dev    *Device
	ctx    *context
	quirks *quirks.Quirks
	pd     *domain
	srq    *srq
	kind   verbs.QPType
	cap    verbs.QPCap
	groups int
	dcKey  uint64 // a DCT's

	signalsAll, takesFlush bool

	state   verbs.QPState
	started bool // it has left RESET once
	attr    verbs.QPAttr
	path    path
	peer    *qp // a cache of where path leads
	// failed is the connection manager's. It is called once, when the QP fails, is reset or is destroyed.
	failed func()

	sends       fifo[request] // not yet carried out
	unsignaled  uint32        // carried out since the last completion
	recvs       *recvQueue
	sent, recvd *account
	held        []entry

	// transfers outlive a reset. arrival and landing are the timers of the first request and the first transfer.
	transfers        []*transfer
	arrival, landing *time.Timer

	waiting
	callers []*qp // wait for this QP to change, or to have a receive

	scheduled, starved, flushDue, lastWQEDue, heard, destroyed bool
}

var qpFeatures = map[verbs.QPType]quirks.Features{verbs.IBV_QPT_RC: quirks.RC, verbs.IBV_QPT_UC: quirks.UC, verbs.IBV_QPT_UD: quirks.UD}

func (d *Device) hasType(kind verbs.QPType) bool {
	feature, known := qpFeatures[kind]
	if d.config.IWARP && kind != verbs.IBV_QPT_RC {
		return false
	}
	return known && !d.lacks(feature) || kind == driver.SRD && d.config.Quirks.HasSRD || isDC(kind) && d.config.Quirks.HasDC
}

func (d *Device) checkQP(attr *verbs.QPInitAttrEx) error {
	most, c := &d.attr.OrigAttr, attr.Cap
	if attr.SRQ != nil || attr.QPType == driver.DCI {
		c.MaxRecvWR, c.MaxRecvSGE = 0, 0
	}
	switch {
	case !d.hasType(attr.QPType):
		return refuse(CreateQP, syscall.EOPNOTSUPP, "the device has no %v", attr.QPType)
	case attr.SendOpsFlags&verbs.IBV_QP_EX_WITH_FLUSH != 0 && (d.lacks(quirks.Flush) || attr.QPType != verbs.IBV_QPT_RC):
		return refuse(CreateQP, syscall.EOPNOTSUPP, "the device has no flush on %v", attr.QPType)
	case max(c.MaxSendWR, c.MaxRecvWR) > uint32(most.MaxQPWR), max(c.MaxSendSGE, c.MaxRecvSGE) > uint32(most.MaxSGE), c.MaxInlineData > maxInline:
		return refuse(CreateQP, syscall.EINVAL, "the most is %d requests, %d scatter entries and %d bytes inline", most.MaxQPWR, most.MaxSGE, maxInline)
	}
	c.MaxSendSGE = max(c.MaxSendSGE, 1)
	attr.Cap = c
	return nil
}

func (c *context) CreateQP(attr *verbs.QPInitAttrEx) (driver.QP, error) {
	if attr.QPType == driver.DCT {
		return driver.QP{}, refuse(CreateQP, syscall.EINVAL, "a DCT needs its key")
	}
	return c.createQP(attr, 0)
}

func (c *context) createQP(attr *verbs.QPInitAttrEx, dcKey uint64) (driver.QP, error) {
	return createIn(c, CreateQP, attr.PD, func(pd *domain) (made driver.QP, err error) {
		sendCQ, sendErr := find(CreateQP, c.cqs, attr.SendCQ)
		recvCQ, recvErr := find(CreateQP, c.cqs, attr.RecvCQ)
		if err := cmp.Or(sendErr, recvErr, c.dev.checkQP(attr)); err != nil {
			return made, err
		}
		q := &qp{
			net: c.net, dev: c.dev, ctx: c, quirks: &c.dev.config.Quirks, pd: pd, kind: attr.QPType, cap: attr.Cap, dcKey: dcKey,
			signalsAll: attr.SQSigAll != 0, takesFlush: attr.SendOpsFlags&verbs.IBV_QP_EX_WITH_FLUSH != 0,
		}
		if attr.SRQ != nil {
			if q.srq, err = find(CreateQP, c.srqs, attr.SRQ); err != nil {
				return made, err
			}
			q.srq.qps++
		}
		q.raw = verbs.QP{
			Context: &c.raw, QPContext: attr.QPContext, PD: attr.PD, SendCQ: attr.SendCQ, RecvCQ: attr.RecvCQ, SRQ: attr.SRQ,
			QPType: attr.QPType,
		}
		if isDC(q.kind) {
			q.raw.QPType = verbs.IBV_QPT_DRIVER
		}
		if q.kind != driver.DCT {
			q.number()
		}
		q.start(sendCQ, recvCQ)
		sendCQ.qps++
		recvCQ.qps++
		c.qps[&q.raw] = q
		return driver.QP{Raw: &q.raw, Sends: q, Recvs: q, MaxRDMASize: maxMessage}, nil
	})
}

func (q *qp) number() {
	q.raw.QPNum = q.dev.nextQPN()
	q.net.qps[q.raw.QPNum] = q
}

// nextQPN numbers QPs across the network, so that mistaking a peer's number for one's own never works.
// A device first uses the number that it freed last, so that a stale one names a new QP.
func (d *Device) nextQPN() uint32 {
	n := d.net
	for len(d.freeQPNs) > 0 {
		last := len(d.freeQPNs) - 1
		qpn := d.freeQPNs[last]
		if d.freeQPNs = d.freeQPNs[:last]; n.qps[qpn] == nil {
			return qpn
		}
	}
	for {
		if n.lastQPN++; n.lastQPN == multicastQPN {
			n.lastQPN = firstQPN
		}
		if n.qps[n.lastQPN] == nil {
			return n.lastQPN
		}
	}
}

// start gives the QP empty queues, in the reset state.
func (q *qp) start(sendCQ, recvCQ *cq) {
	q.state, q.attr, q.path, q.peer = verbs.IBV_QPS_RESET, verbs.QPAttr{}, path{}, nil
	q.sends, q.unsignaled, q.held = fifo[request]{}, 0, nil
	q.flushDue, q.lastWQEDue, q.heard, q.stuck = false, false, false, false
	if q.srq != nil {
		q.recvs = &q.srq.recvQueue
	} else {
		q.recvs = &recvQueue{pd: q.pd, used: new(uint32), depth: q.cap.MaxRecvWR, sges: q.cap.MaxRecvSGE}
	}
	q.sent, q.recvd = &account{cq: sendCQ, used: new(uint32)}, &account{cq: recvCQ, used: q.recvs.used}
	if q.kind == driver.SRD {
		q.attr.Timeout, q.attr.RetryCnt, q.attr.RNRRetry, q.attr.MinRNRTimer = 14, 7, forever, 12
	}
}

// reset forgets what is outstanding, without completions. A held completion
// counts as outstanding, except that an SRQ is told what became of its receive.
func (q *qp) reset() {
	for i := range q.held {
		if e := &q.held[i]; q.srq != nil && e.account == q.recvd {
			e.account.cq.add(e)
		}
	}
	if q.quirks.DropsCompletionsOnReset || q.kind == driver.DCT {
		q.sent.drop()
		q.recvd.drop()
	}
	q.start(q.sent.cq, q.recvd.cq)
	q.stopped()
}

// stopped tells those concerned that the QP no longer sends or answers.
func (q *qp) stopped() {
	q.endWait()
	q.wakeCallers()
	if failed := q.failed; failed != nil {
		q.failed = nil
		failed()
	}
}

func (c *context) DestroyQP(handle driver.QP) error {
	return destroy(c, DestroyQP, c.qps, handle.Raw, func(q *qp) error {
		if err := inUse(DestroyQP, q.groups, "multicast groups"); err != nil {
			return err
		}
		q.reset()
		q.halt()
		q.destroyed = true
		if qpn := q.raw.QPNum; qpn != 0 {
			c.dev.freeQPNs = append(c.dev.freeQPNs, qpn)
			delete(c.net.qps, qpn)
		}
		q.pd.users--
		q.sent.cq.qps--
		q.recvd.cq.qps--
		if q.srq != nil {
			q.srq.qps--
		}
		return nil
	})
}

func (c *context) QueryState(handle driver.QP) (verbs.QPState, error) {
	state := verbs.IBV_QPS_UNKNOWN
	err := with(c, QueryQP, c.qps, handle.Raw, func(q *qp) error {
		if state = q.state; q.quirks.MisreportsQPState {
			state = verbs.IBV_QPS_RESET
		}
		return nil
	})
	return state, err
}

func (c *context) QueryQP(raw *verbs.QP, attr *verbs.QPAttr, init *verbs.QPInitAttr) (found driver.QP, err error) {
	err = with(c, QueryQP, c.qps, raw, func(q *qp) error {
		*attr, *init, found = q.attr, verbs.QPInitAttr{Cap: q.cap}, driver.QP{Raw: raw, Sends: q, Recvs: q}
		if attr.QPState = q.state; q.quirks.MisreportsQPState {
			attr.QPState = verbs.IBV_QPS_RESET
		}
		if q.signalsAll {
			init.SQSigAll = 1
		}
		return nil
	})
	return found, err
}

func (q *qp) datagrams() bool { return q.kind == verbs.IBV_QPT_UD || q.kind == driver.SRD }
func (q *qp) reliable() bool {
	return q.kind == verbs.IBV_QPT_RC || q.kind == driver.SRD || isDC(q.kind)
}

// addressed reports whether each request names its destination.
func (q *qp) addressed() bool { return q.datagrams() || isDC(q.kind) }

// receiving reports whether the QP takes packets.
func (q *qp) receiving() bool { return q.state >= verbs.IBV_QPS_RTR && q.state != verbs.IBV_QPS_ERR }
