package ibverbs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// QPTypeSRD is the type of EFA's scalable reliable datagrams. Such a QP is
// addressed as a UD one is, and its requests complete in any order. See docs/efa.md.
const QPTypeSRD = driver.SRD

// QPConfig describes a QP.
type QPConfig struct {
	// Type is IBV_QPT_RC, the default, IBV_QPT_UC, IBV_QPT_UD or [QPTypeSRD].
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
	// Port is by default the first active one with an address that fits Source.
	Port uint8
	// Source narrows the choice of the QP's address, in place of [WithSource].
	Source Source
	// GIDIndex names the address by its present place in the port's table.
	GIDIndex *int
	// PKeyIndex selects the InfiniBand partition. With 0 and no GIDIndex, it is
	// that of the interface that Source names, or else the port's first full membership.
	PKeyIndex uint16
	// QKey is what datagrams for a UD or SRD QP must carry.
	QKey uint32
	// Flush allows [QP.PostFlush], by this QP and by its peer.
	Flush bool
	// RNRRetries is [ConnectConfig.RNRRetries] for an SRD QP. It needs [FeatureRNRRetry].
	RNRRetries int
}

const (
	defaultDepth = 64
	max24        = 1<<24 - 1
)

// CreateQP creates a queue pair that takes receives at once. A UD or SRD QP can
// send too; the others can after [QP.Connect].
func (pd *PD) CreateQP(config QPConfig) (*QP, error) {
	qp, err := use(pd, func() (*QP, error) {
		config.Type, config.RecvCQ = cmp.Or(config.Type, verbs.IBV_QPT_RC), cmp.Or(config.RecvCQ, config.SendCQ)
		if err := config.check(pd.node.device); err != nil {
			return nil, err
		}
		return useAll(config.queues(), func() (*QP, error) { return pd.createQP(config) })
	})
	return qp, during("create QP", err)
}

func (pd *PD) createQP(config QPConfig) (*QP, error) {
	d := pd.node.device
	capacity, err := config.capacity(&d.attr.OrigAttr)
	if err != nil {
		return nil, err
	}
	qp, err := pd.newQP(config, capacity)
	if err != nil {
		return nil, err
	}
	if err := qp.createOnDevice(config.Flush); err != nil {
		return nil, err
	}
	qp.prepare(config)
	qp.enrol()
	if err := qp.open(config.RNRRetries); err != nil {
		return nil, errors.Join(err, qp.Close())
	}
	return qp, nil
}

// newQP returns a QP that has an address, and nothing on the device.
func (pd *PD) newQP(config QPConfig, capacity verbs.QPCap) (*QP, error) {
	d := pd.node.device
	origin, err := d.addresses.Choose(address.Want{
		Port: config.Port, Source: address.Source(config.Source), GIDIndex: config.GIDIndex, PKeyIndex: config.PKeyIndex, Default: d.source,
	})
	if err != nil {
		return nil, err
	}
	return &QP{
		pd: pd, sendCQ: config.SendCQ, recvCQ: config.RecvCQ, srq: config.SRQ,
		kind: config.Type, capacity: capacity, origin: origin, groups: map[group]struct{}{},
	}, pd.registerEmpty()
}

// prepare sets up what follows from the device's QP.
func (qp *QP) prepare(config QPConfig) {
	limits, port := &qp.pd.node.device.attr.OrigAttr, Port{Number: qp.origin.Port, Attr: qp.origin.Attr}
	qp.endpoint = Endpoint{
		GID: qp.origin.GID.Addr, LID: port.Attr.LID, QPN: qp.hw.Raw.QPNum, PSN: rand.Uint32() & max24, QKey: config.QKey,
		MTU: port.Attr.ActiveMTU, MaxReads: uint8(min(limits.MaxQPRdAtom, math.MaxUint8)),
	}
	config.PKeyIndex = qp.origin.PKeyIndex
	qp.start = config.start(port.Number, limits)
	qp.state.changed = qp.logPhase
	qp.openQueues(port)
	qp.send.flushes = config.Flush
}

var featureOfType = map[verbs.QPType]Feature{
	verbs.IBV_QPT_RC: FeatureRC, verbs.IBV_QPT_UC: FeatureUC, verbs.IBV_QPT_UD: FeatureUD, QPTypeSRD: FeatureSRD,
}

// check leaves to the device what it refuses by itself.
func (c QPConfig) check(d *Device) error {
	if _, known := featureOfType[c.Type]; !known {
		return invalid("Type is %v, and package ibverbs has RC, UC, UD and SRD", c.Type)
	}
	if err := cmp.Or(d.owns("SendCQ", c.SendCQ), d.owns("RecvCQ", c.RecvCQ), c.checkRNRRetries(d)); err != nil {
		return err
	}
	if c.SRQ != nil {
		if err := cmp.Or(d.owns("SRQ", c.SRQ), c.SRQ.checkCQ(c.RecvCQ)); err != nil {
			return err
		}
	}
	switch {
	case c.Flush && c.Type != verbs.IBV_QPT_RC:
		return invalid("Flush needs an RC QP")
	case c.Flush && d.quirks.Release != 0 && d.quirks.Release < quirks.FlushRelease,
		c.Flush && d.quirks.Lacks&quirks.Flush == 0 && d.Supports(FeatureFlush) != nil: // the library takes it whatever the kernel
		return d.Supports(FeatureFlush)
	case c.Type == QPTypeSRD && !d.quirks.HasSRD:
		return d.Supports(FeatureSRD)
	case c.MaxInline > 0:
		return d.Supports(FeatureInline)
	}
	return nil
}

func (s *SRQ) checkCQ(cq *CQ) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ringCQ != nil && s.ringCQ != cq {
		return invalid("RecvCQ is not the CQ of the SRQ's RecvRing")
	}
	return nil
}

// queues returns what the QP depends on, besides its PD.
func (c QPConfig) queues() []object {
	if c.SRQ != nil {
		return []object{c.SendCQ, c.RecvCQ, c.SRQ}
	}
	return []object{c.SendCQ, c.RecvCQ}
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

func (qp *QP) createOnDevice(flush bool) (err error) {
	d, needs := qp.pd.node.device, []Feature{featureOfType[qp.kind]}
	attr := verbs.QPInitAttrEx{
		SendCQ: qp.sendCQ.hw.Raw, RecvCQ: qp.recvCQ.hw.Raw, Cap: qp.capacity, QPType: qp.kind, PD: qp.pd.raw, CompMask: verbs.IBV_QP_INIT_ATTR_PD,
	}
	if qp.srq != nil {
		attr.SRQ = qp.srq.hw.Raw
	}
	if flush {
		attr.CompMask, attr.SendOpsFlags = attr.CompMask|verbs.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, verbs.IBV_QP_EX_WITH_FLUSH
		needs = append(needs, FeatureFlush)
	}
	qp.hw, err = d.driver.CreateQP(&attr)
	if err = d.explain(err, needs...); err != nil {
		if qp.capacity.MaxInlineData > 0 && !errors.Is(err, errors.ErrUnsupported) { // no device reports its limit
			return fmt.Errorf("%w (MaxInline of %d may be too much for the device)", err, qp.capacity.MaxInlineData)
		}
		return err
	}
	qp.capacity = attr.Cap
	return nil
}

func (qp *QP) takesDatagrams() bool { return qp.kind == verbs.IBV_QPT_UD || qp.kind == QPTypeSRD }

func (qp *QP) openQueues(port Port) {
	d, send, recv := qp.pd.node.device, &qp.send, &qp.recv
	send.initForQP(qp, qp.sendCQ, quirks.Send, qp.capacity.MaxSendWR, qp.capacity.MaxSendSGE)
	send.signalsAll = send.signalsAll || d.quirks.SignalsEverySend
	send.raw, send.sends, send.plain = qp.hw.Raw, qp.hw.Sends, !send.signalsAll && !d.quirks.ReadsUnsignaledLate && !d.quirks.OvertakesReads
	send.overtakesReads = d.quirks.OvertakesReads
	send.ops, send.longest = opsOf[qp.kind], uint64(cmp.Or(port.Attr.MaxMsgSz, longestBuffer))
	// These transports fail the connection for an operation that they lack.
	if d.transport == verbs.IBV_TRANSPORT_IWARP || qp.kind == QPTypeSRD {
		for op := range Op(len(opcodes)) {
			if d.lacking(op) != nil {
				send.ops &^= 1 << op
			}
		}
	}
	if qp.kind == verbs.IBV_QPT_UD {
		send.longest = 128 << port.Attr.ActiveMTU
	} else if qp.kind != QPTypeSRD {
		send.longestPlain = min(send.longest, longestBuffer)
	}
	depth := qp.capacity.MaxRecvWR
	if qp.srq != nil {
		depth = 0
	}
	recv.initForQP(qp, qp.recvCQ, quirks.Recv, depth, qp.capacity.MaxRecvSGE)
	recv.raw, recv.recvs = qp.hw.Raw, qp.hw.Recvs
	if qp.srq != nil {
		recv.refuseLocked(invalid("the QP takes its receives from an SRQ"))
	}
	if qp.hw.Poster != nil {
		send.sends, recv.recvs = postedByDriver{qp}, postedByDriver{qp}
	}
	if qp.kind == QPTypeSRD {
		send.unordered, recv.unordered, send.hider = true, true, send.newHider()
	}
	if send.checksForSilence {
		qp.checkTimer = time.AfterFunc(math.MaxInt64, qp.checkForSilence) // it must not fire before the QP is enrolled
		qp.checkTimer.Stop()
	}
}

// enrol makes a new QP known to all that it is linked to, which is held.
func (qp *QP) enrol() {
	d := qp.pd.node.device
	parents := append([]object{qp.pd}, QPConfig{SendCQ: qp.sendCQ, RecvCQ: qp.recvCQ, SRQ: qp.srq}.queues()...)
	qp.node.link(lifetime.Spec{Rank: rankQP, Destroy: qp.destroy, Release: qp.release}, parents...)
	exposed := qp.adopted
	if qp.srq != nil {
		exposed = qp.srq.join(qp) || exposed
	}
	qp.locked(func() {
		for _, cq := range qp.cqs() {
			cq.qps[qp.QPN()], exposed = qp, exposed || cq.exposed
			cq.account(qp, 1)
		}
		if qp.takesDatagrams() {
			qp.recvCQ.expectDatagrams()
		}
	})
	register(d, d.qps, qp.hw.Raw, qp)
	if qp.takesDatagrams() {
		qp.pd.addDatagramQP(qp)
	}
	if exposed {
		d.raw.Lock()
		defer d.raw.Unlock()
		qp.expose()
	}
}

// open takes a new QP as far as it can go without a peer.
func (qp *QP) open(rnrRetries int) error {
	steps := []transition{qp.start}
	if qp.takesDatagrams() {
		steps = append(steps, qp.datagramSteps(rnrRetries)...)
	}
	qp.control.Lock()
	defer qp.control.Unlock()
	// The device may have failed before it knew of the QP.
	return cmp.Or(qp.modify(steps...), qp.node.device.Err())
}
