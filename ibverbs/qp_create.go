package ibverbs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/provider"
)

// QPConfig describes a QP.
type QPConfig struct {
	// Type is IBV_QPT_RC, the default, IBV_QPT_UC or IBV_QPT_UD.
	Type verbs.QPType
	// SendCQ is required. RecvCQ is the same by default.
	SendCQ, RecvCQ *CQ
	// SRQ supplies the receives, in place of a queue of the QP's own.
	SRQ *SRQ
	// SendDepth and RecvDepth are how many requests can be outstanding, 64 by default.
	SendDepth, RecvDepth int
	// SendSGEs and RecvSGEs are how many buffers a request can have, 1 by default.
	SendSGEs, RecvSGEs int
	// MaxInline is how many bytes [Send.Inline] can have.
	MaxInline int
	// Port is the first active one by default.
	Port uint8
	// GIDIndex overrides [Port.BestGID] as the QP's address.
	GIDIndex *int
	// PKeyIndex selects the partition.
	PKeyIndex uint16
	// QKey is what datagrams for a UD QP must carry.
	QKey uint32
	// Flush allows [QP.PostFlush], by this QP and by its peer.
	Flush bool
}

const (
	defaultDepth = 64
	max24        = 1<<24 - 1
)

// CreateQP creates a queue pair that takes receives at once. A UD QP can send
// too; the others can after [QP.Connect].
func (pd *PD) CreateQP(config QPConfig) (*QP, error) {
	qp, err := useAlone(&pd.node, func() (*QP, error) { return pd.createQP(config) })
	return qp, during("create QP", err)
}

func (pd *PD) createQP(config QPConfig) (*QP, error) {
	d := pd.node.device
	config.Type, config.RecvCQ = cmp.Or(config.Type, verbs.IBV_QPT_RC), cmp.Or(config.RecvCQ, config.SendCQ)
	capacity, err := config.capacity(&d.attr.OrigAttr)
	if err := cmp.Or(err, config.check(pd)); err != nil {
		return nil, err
	}
	port, err := d.port(config.Port)
	if err != nil {
		return nil, err
	}
	qp := &QP{
		pd: pd, sendCQ: config.SendCQ, recvCQ: config.RecvCQ, srq: config.SRQ,
		kind: config.Type, capacity: capacity, groups: map[group]struct{}{},
	}
	if qp.origin, err = config.origin(port); err != nil {
		return nil, err
	}
	if err := qp.createRaw(config.Flush); err != nil {
		return nil, err
	}
	qp.endpoint = Endpoint{
		GID: qp.origin.gid.Addr, LID: port.Attr.LID, QPN: qp.raw.QPNum, PSN: rand.Uint32() & max24, QKey: config.QKey,
		MTU: port.Attr.ActiveMTU, MaxReads: uint8(min(d.attr.OrigAttr.MaxQPRdAtom, math.MaxUint8)),
	}
	qp.start = config.start(port.Number, &d.attr.OrigAttr)
	qp.openQueues(port)
	qp.enrol()
	if err := qp.open(); err != nil {
		return nil, errors.Join(err, qp.node.closeLocked())
	}
	return qp, nil
}

func (c QPConfig) check(pd *PD) error {
	switch d := pd.node.device; {
	case c.Type != verbs.IBV_QPT_RC && c.Type != verbs.IBV_QPT_UC && c.Type != verbs.IBV_QPT_UD:
		return invalid("Type is %v, and package ibverbs has RC, UC and UD", c.Type)
	case c.SendCQ == nil:
		return invalid("SendCQ is nil")
	case c.SendCQ.node.device != d || c.RecvCQ.node.device != d:
		return invalid("a CQ belongs to another device")
	case c.SendCQ.node.closed || c.RecvCQ.node.closed || c.SRQ != nil && c.SRQ.node.device == d && c.SRQ.node.closed:
		return ErrClosed
	case c.SRQ != nil && c.SRQ.node.device != d:
		return invalid("the SRQ belongs to another device")
	case c.SRQ != nil && c.SRQ.ringCQ != nil && c.SRQ.ringCQ != c.RecvCQ:
		return invalid("RecvCQ is not the CQ of the SRQ's RecvRing")
	case c.Flush && c.Type != verbs.IBV_QPT_RC:
		return invalid("Flush needs an RC QP")
	case c.Flush && d.provider.LacksFlush():
		return fmt.Errorf("flush: %w: it needs rdma-core 45, and this is %d", errors.ErrUnsupported, d.provider.Release)
	}
	return nil
}

func (c QPConfig) capacity(limits *verbs.DeviceAttr) (verbs.QPCap, error) {
	capacity := verbs.QPCap{
		MaxSendWR: uint32(cmp.Or(c.SendDepth, defaultDepth)), MaxSendSGE: uint32(max(c.SendSGEs, 1)), MaxInlineData: uint32(c.MaxInline),
	}
	if c.SRQ == nil {
		capacity.MaxRecvWR, capacity.MaxRecvSGE = uint32(cmp.Or(c.RecvDepth, defaultDepth)), uint32(max(c.RecvSGEs, 1))
	}
	return capacity, errors.Join(
		inRange("SendDepth", c.SendDepth, limits.MaxQPWR), inRange("RecvDepth", c.RecvDepth, limits.MaxQPWR),
		inRange("SendSGEs", c.SendSGEs, limits.MaxSGE), inRange("RecvSGEs", c.RecvSGEs, limits.MaxSGE),
		inRange("MaxInline", c.MaxInline, 0),
	)
}

func (c QPConfig) origin(port Port) (origin, error) {
	o := origin{port: port.Number, needsGID: port.needsGID()}
	var found bool
	if c.GIDIndex == nil {
		if o.gid, found = port.BestGID(); !found && o.needsGID {
			return o, fmt.Errorf("port %d has no GID: is its network interface up, with an address?", port.Number)
		}
	} else if o.gid, found = port.gid(*c.GIDIndex); !found {
		return o, invalid("port %d has no GID at index %d", port.Number, *c.GIDIndex)
	}
	return o, inRange("the GID's index", o.gid.Index, math.MaxUint8)
}

// start allows the peer all that the device can do, and leaves refusing to the regions.
func (c QPConfig) start(port uint8, limits *verbs.DeviceAttr) transition {
	t := transition{
		attr: verbs.QPAttr{QPState: verbs.IBV_QPS_INIT, PortNum: port, PKeyIndex: c.PKeyIndex, QKey: c.QKey},
		mask: verbs.IBV_QP_STATE | required(c.Type, verbs.IBV_QPS_RESET, verbs.IBV_QPS_INIT),
	}
	access := RemoteWrite
	if c.Type == verbs.IBV_QPT_RC {
		if access |= RemoteRead; limits.AtomicCap != verbs.IBV_ATOMIC_NONE {
			access |= RemoteAtomic
		}
	}
	if c.Flush {
		access |= RemoteFlushGlobal | RemoteFlushPersistent
	}
	t.attr.QPAccessFlags = verbs.AccessFlags(access)
	return t
}

func (qp *QP) createRaw(flush bool) (err error) {
	attr := verbs.QPInitAttrEx{
		SendCQ: qp.sendCQ.raw, RecvCQ: qp.recvCQ.raw, Cap: qp.capacity, QPType: qp.kind, PD: qp.pd.raw, CompMask: verbs.IBV_QP_INIT_ATTR_PD,
	}
	if qp.srq != nil {
		attr.SRQ = qp.srq.raw
	}
	if flush {
		attr.CompMask, attr.SendOpsFlags = attr.CompMask|verbs.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, verbs.IBV_QP_EX_WITH_FLUSH
	}
	if qp.raw, err = verbs.CreateQPEx(qp.pd.node.device.raw, &attr); err != nil {
		if qp.capacity.MaxInlineData > 0 && !errors.Is(err, errors.ErrUnsupported) { // no device reports its limit
			return fmt.Errorf("%w (MaxInline of %d may be too much for the device)", err, qp.capacity.MaxInlineData)
		}
		return err
	}
	qp.capacity = attr.Cap
	if flush {
		if qp.ex, err = verbs.QPToQPEx(qp.raw); err != nil {
			return errors.Join(fmt.Errorf("flush: %w: %w", errors.ErrUnsupported, err), verbs.DestroyQP(qp.raw))
		}
	}
	return nil
}

func (qp *QP) openQueues(port Port) {
	qp.send.init(qp.pd, qp.sendCQ, provider.Send, qp.capacity.MaxSendWR, qp.capacity.MaxSendSGE)
	qp.send.qp, qp.send.raw, qp.send.refusal = qp, qp.raw, errNotConnected
	qp.send.ops, qp.send.longest = opsOf[qp.kind], uint64(cmp.Or(port.Attr.MaxMsgSz, longestBuffer))
	if qp.kind == verbs.IBV_QPT_UD {
		qp.send.longest = 128 << port.Attr.ActiveMTU
	} else {
		qp.send.longestPlain = min(qp.send.longest, longestBuffer)
	}
	qp.recv.init(qp.pd, qp.recvCQ, provider.Recv, qp.capacity.MaxRecvWR, qp.capacity.MaxRecvSGE)
	qp.recv.qp, qp.recv.raw, qp.recv.lazy = qp, qp.raw, qp.pd.node.device.provider.FlushesLazily()
	if qp.srq != nil {
		qp.recv.end(invalid("the QP takes its receives from an SRQ"))
	}
}

// enrol makes a new QP known to all that it is linked to.
func (qp *QP) enrol() {
	d, parents := qp.pd.node.device, []*node{&qp.pd.node}
	exposed := false
	if qp.srq != nil {
		parents, exposed = append(parents, &qp.srq.node), qp.srq.exposed
		qp.srq.qps[qp] = struct{}{}
	}
	for _, cq := range qp.cqs() {
		parents, exposed = append(parents, &cq.node), exposed || cq.exposed
	}
	qp.node.release = qp.release
	qp.node.link(rankQP, qp.destroy, parents...)
	qp.locked(func() {
		for _, cq := range qp.cqs() {
			cq.qps[qp.QPN()] = qp
		}
		qp.recvCQ.datagrams = qp.recvCQ.datagrams || qp.kind == verbs.IBV_QPT_UD
	})
	register(d, d.qps, qp.raw, qp)
	if qp.kind == verbs.IBV_QPT_UD {
		qp.pd.datagramQPs[qp] = struct{}{}
	}
	if qp.recv.lazy {
		qp.watchForFailure()
	}
	if exposed {
		qp.expose()
	}
}

// open takes a new QP as far as it can go without a peer.
func (qp *QP) open() error {
	steps := []transition{qp.start}
	if qp.kind == verbs.IBV_QPT_UD {
		steps = append(steps, qp.stepsToReady(verbs.QPAttr{SQPSN: qp.endpoint.PSN})...)
	}
	// The device may have failed before it knew of the QP.
	return cmp.Or(qp.modify(steps...), qp.node.device.Err())
}
