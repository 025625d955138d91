package ibverbs

import (
	"cmp"
	secure "crypto/rand"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/pollex"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
	"github.com/genverbs/verbs/ibverbs/internal/queuelock"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// QPConfig describes a QP.
type QPConfig struct {
	// Type is IBV_QPT_RC, the default, IBV_QPT_UC, IBV_QPT_UD, [QPTypeSRD], [QPTypeDCI] or [QPTypeDCT].
	Type verbs.QPType
	// SendCQ is required. RecvCQ is the same by default. A DCT needs either.
	SendCQ, RecvCQ *CQ
	// SRQ supplies the receives, in place of a queue of the QP's own.
	SRQ *SRQ
	// SendDepth and RecvDepth are how many requests can be outstanding, 64 by default.
	SendDepth, RecvDepth int
	// SendSGEs and RecvSGEs are how many buffers a request can have, 1 by default.
	SendSGEs, RecvSGEs int
	// MaxInline is how many bytes [Send.Inline] can have, 32 by default if the device has [FeatureInline].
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
	// DCKey is what requests for a DCT must carry. By default it is random.
	DCKey uint64
	// DC has the settings of a DCI or a DCT, which are never connected. Both must have the same MTU.
	DC ConnectConfig
	// NoScatterToCQE tells [PD.AdoptQP] that the QP was created with
	// MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE, as those of CreateQP are.
	NoScatterToCQE bool
}

const (
	defaultDepth = 64
	// defaultInline is within every known adapter's limit, and makes no mlx5 entry longer.
	defaultInline = 32
	max24         = 1<<24 - 1
)

// CreateQP creates a queue pair that takes receives at once. A UD, SRD or DCI QP can
// send too; RC and UC can after [QP.Connect]. It calls ibv_create_qp and ibv_modify_qp.
func (pd *PD) CreateQP(config QPConfig) (*QP, error) {
	qp, err := use(pd, func() (*QP, error) {
		config.Type, config.RecvCQ = cmp.Or(config.Type, verbs.IBV_QPT_RC), cmp.Or(config.RecvCQ, config.SendCQ)
		if t := transports[config.Type]; t != nil && t.adoptedOnly {
			return nil, invalid("Type is %v: create such a QP through package verbs, and call AdoptQP", config.Type)
		}
		if config.Type == QPTypeDCT {
			config.SendCQ, config.DCKey = cmp.Or(config.SendCQ, config.RecvCQ), cmp.Or(config.DCKey, randomKey())
		}
		return pd.makeQP(config, func(qp *QP) error { return qp.create(config) })
	})
	return qp, during("create QP", err)
}

func randomKey() uint64 {
	var key [8]byte
	_, _ = secure.Read(key[:]) // it never fails
	return binary.BigEndian.Uint64(key[:])
}

// makeQP calls complete for a QP that has an address, and nothing on the device, while all that it depends on is held.
func (pd *PD) makeQP(config QPConfig, complete func(*QP) error) (*QP, error) {
	d := pd.node.device
	if err := config.check(d); err != nil {
		return nil, err
	}
	return useAll(config.queues(), func() (*QP, error) {
		return config.SRQ.admit(config.RecvCQ, func() (_ *QP, err error) {
			t := transports[config.Type]
			qp := &QP{pd: pd, recvCQ: config.RecvCQ, srq: config.SRQ, transport: t, timers: config.DC, hw: deviceQP{device: d, transport: t, dcKey: config.DCKey}}
			qp.timers.RNRRetries = cmp.Or(config.RNRRetries, config.DC.RNRRetries)
			qp.send = sendQueue{state: &qp.state, pd: pd, cq: config.SendCQ, transport: t, turn: queuelock.NewTurn(), signalsAll: d.quirks.SignalsEverySend}
			qp.recv = recvQueue{state: &qp.state, pd: pd}
			qp.send.copies, qp.recv.copies = d.quirks.CopiesSmallReceives, d.quirks.CopiesSmallReceives
			qp.origin, err = d.addresses.Choose(address.Want{
				Port: config.Port, Source: address.Source(config.Source), GIDIndex: config.GIDIndex, PKeyIndex: config.PKeyIndex, Default: d.source,
			})
			if t.kind == verbs.IBV_QPT_RAW_PACKET && errors.Is(err, ErrNoAddress) { // its frames have their own
				err = nil
			}
			if err = cmp.Or(err, pd.registerEmpty()); err != nil {
				return nil, err
			}
			if err = complete(qp); err == nil {
				return qp, nil
			}
			if made(qp) == nil {
				err = errors.Join(err, qp.Close())
			}
			return nil, err
		})
	})
}

// check leaves to the device what it refuses by itself.
func (c QPConfig) check(d *Device) error {
	t := transports[c.Type]
	if t == nil {
		return invalid("Type is %v, and package ibverbs has RC, UC, UD, SRD and DC, and adopts XRC and raw packet QPs", c.Type)
	}
	if err := cmp.Or(d.owns("SendCQ", c.SendCQ), d.owns("RecvCQ", c.RecvCQ)); err != nil {
		return err
	}
	switch {
	case c.SRQ != nil && d.owns("SRQ", c.SRQ) != nil:
		return d.owns("SRQ", c.SRQ)
	case c.RNRRetries != 0 && c.Type != QPTypeSRD:
		return invalid("RNRRetries is for SRD, and an RC or DC QP takes it in ConnectConfig")
	case c.DCKey != 0 && c.Type != QPTypeDCT:
		return invalid("DCKey is for a DCT, and a DCI takes it from the Endpoint in CreateAH")
	case c.DC != ConnectConfig{} && t.feature != FeatureDC:
		return invalid("DC is for a DCI or a DCT")
	case c.Type == QPTypeSRD && !d.quirks.HasSRD, t.feature == FeatureDC && !d.quirks.HasDC:
		return d.Supports(t.feature)
	case c.Type == QPTypeDCT && c.SRQ == nil:
		return invalid("a DCT needs an SRQ")
	case t.noReceives && c.SRQ != nil:
		return invalid("a DCI receives nothing, so it takes no SRQ")
	case c.RNRRetries > mostRetries:
		return invalid("RNRRetries is %d, and the most is %d", c.RNRRetries, mostRetries)
	case c.RNRRetries != 0 && d.Supports(FeatureRNRRetry) != nil:
		return d.Supports(FeatureRNRRetry)
	case c.Flush && c.Type != verbs.IBV_QPT_RC:
		return invalid("Flush needs an RC QP")
	case c.Flush && d.quirks.Release != 0 && d.quirks.Release < quirks.FlushRelease,
		c.Flush && d.quirks.Lacks&quirks.Flush == 0 && d.Supports(FeatureFlush) != nil: // the library takes it whatever the kernel
		return d.Supports(FeatureFlush)
	case c.MaxInline > 0:
		return d.Supports(FeatureInline)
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
	var capacity verbs.QPCap
	t := transports[c.Type]
	if t.ops != 0 {
		capacity = verbs.QPCap{MaxSendWR: uint32(cmp.Or(c.SendDepth, defaultDepth)), MaxSendSGE: uint32(max(c.SendSGEs, 1)), MaxInlineData: uint32(c.MaxInline)}
	}
	if c.SRQ == nil && !t.noReceives {
		capacity.MaxRecvWR, capacity.MaxRecvSGE = uint32(cmp.Or(c.RecvDepth, defaultDepth)), uint32(max(c.RecvSGEs, 1))
	}
	return capacity, errors.Join(
		inRange("SendDepth", c.SendDepth, limits.MaxQPWR), inRange("RecvDepth", c.RecvDepth, limits.MaxQPWR),
		inRange("SendSGEs", c.SendSGEs, limits.MaxSGE), inRange("RecvSGEs", c.RecvSGEs, limits.MaxSGE),
		inRange("MaxInline", c.MaxInline, 0),
	)
}

// create makes the device's QP, where its CQs have room for it.
func (qp *QP) create(config QPConfig) error {
	capacity, err := config.capacity(&qp.hw.device.attr.OrigAttr)
	if err != nil {
		return err
	}
	sendRoom, recvRoom, err := qp.reserve(capacity)
	if err != nil {
		return err
	}
	attr := &qp.hw.attr
	*attr = verbs.QPInitAttrEx{
		SendCQ: sendRoom.Device().Raw, RecvCQ: recvRoom.Device().Raw, Cap: capacity, QPType: config.Type, PD: qp.pd.raw, CompMask: verbs.IBV_QP_INIT_ATTR_PD,
	}
	if qp.srq != nil {
		attr.SRQ = qp.srq.hw.Raw
	}
	if config.Flush {
		attr.CompMask, attr.SendOpsFlags = attr.CompMask|verbs.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, verbs.IBV_QP_EX_WITH_FLUSH
	}
	if config.MaxInline == 0 && qp.transport.ops != 0 && qp.hw.device.Supports(FeatureInline) == nil {
		attr.Cap.MaxInlineData = defaultInline
	}
	// No device reports its limit on inline data.
	if qp.capacity, err = qp.hw.create(); errors.Is(err, syscall.EINVAL) && attr.Cap != capacity {
		attr.Cap = capacity
		qp.capacity, err = qp.hw.create()
	}
	if err == nil {
		if err := qp.enrol(config, sendRoom, recvRoom); err != nil {
			return err
		}
		return qp.controlled(qp.open)
	}
	sendRoom.Cancel()
	recvRoom.Cancel()
	return qp.hw.blameCapacity(err)
}

func (qp *QP) reserve(capacity verbs.QPCap) (send, recv *queue.Reservation, err error) {
	if qp.srq != nil {
		qp.queues.Shared = &qp.srq.shared
	}
	if send, err = qp.send.cq.reserve(capacity.MaxSendWR, nil); err != nil {
		return nil, nil, err
	}
	if recv, err = qp.recvCQ.reserve(capacity.MaxRecvWR, qp.queues.Shared); err != nil {
		send.Cancel()
	}
	return send, recv, err
}

// enrol sets up what follows from the device's QP, and makes the QP known to all that it is linked to.
func (qp *QP) enrol(config QPConfig, sendRoom, recvRoom *queue.Reservation) (err error) {
	d, t := qp.hw.device, qp.transport
	qp.endpoint.Store(&Endpoint{
		GID: qp.origin.GID.Addr, LID: qp.origin.Attr.LID, QKey: config.QKey, DCKey: config.DCKey,
		PSN: rand.Uint32() & max24, MTU: qp.origin.Attr.ActiveMTU, MaxReads: uint8(min(d.attr.OrigAttr.MaxQPRdAtom, math.MaxUint8)),
	})
	qp.start = qp.startFrom(config)
	qp.state.Init(qp.act, func(s qpstate.State) { d.logState(qp.QPN(), s) })
	if qp.srq != nil || t.noReceives {
		qp.capacity.MaxRecvWR = 0
	}
	if t.ops == 0 {
		qp.capacity.MaxSendWR = 0
	}
	send := queue.Rules{
		Depth: int(qp.capacity.MaxSendWR), SGEs: int(qp.capacity.MaxSendSGE), Unordered: t.unordered,
		ReportsPosts: d.quirks.NoQPErrorEvent && d.quirks.FlushNeedsModifyQP,
		SignalsAll:   qp.send.signalsAll, RefusesUnsignaled: d.quirks.SignalsEverySend, OvertakesReads: d.quirks.OvertakesReads,
		DropsUnsignaledFlushes: d.quirks.DropsUnsignaledFlushes, QueuesWithoutBadWR: d.quirks.QueuesWithoutBadWR,
	}
	recv := queue.Rules{Depth: int(qp.capacity.MaxRecvWR), SGEs: int(qp.capacity.MaxRecvSGE), Unordered: t.unordered, ReportsPosts: send.ReportsPosts}
	qp.queues.Send, qp.queues.Recv = &qp.send.Send, &qp.recv.Recv
	qp.queues.Init(queueOwner{qp}, send, recv, sendRoom, recvRoom)
	qp.send.describe(&qp.origin.Attr, qp.hw.QP, qp.capacity.MaxInlineData)
	qp.send.cq.chooseStack(&qp.send.Stack, quirks.Send)
	qp.recv.need = LocalWrite | addressable | d.pinnedFor(t, verbs.IBV_ODP_SUPPORT_RECV)
	switch {
	case t.noReceives:
		qp.recv.Refuse(invalid("a %s has no receive queue", t.name))
	case qp.srq != nil:
		qp.recv.Refuse(invalid("the QP takes its receives from an SRQ"))
	default:
		qp.recvCQ.chooseStack(&qp.recv.Stack, quirks.Recv)
	}
	if t.header > 0 {
		qp.receives().servedUD.Store(true)
	} else {
		qp.receives().servedOthers.Store(true)
	}
	if t.ops == 0 {
		qp.send.Refuse(invalid("a %s has no send queue", t.name))
	}
	qp.node.link(lifetime.Spec{Rank: rankQP, Destroy: qp.destroy, Release: func() { qp.refuse(ErrClosed) }}, append([]object{qp.pd}, config.queues()...)...)
	var exposed bool
	qp.queues.Locked(func() {
		qp.fit()
		if exposed, err = qp.join(); t.takesDatagrams() {
			qp.recvCQ.core.ExpectDatagrams()
		}
	})
	qp.pd.addUser(qp)
	qp.receives().pd.addUser(qp)
	if exposed || qp.hw.adopted {
		d.expose(qp.queues.Expose)
	}
	return err
}

// chooseStack puts a work queue of the CQ on the direct path, if it can be. A
// direct call must not spin on the lock that the poller of an extended CQ holds
// for a whole batch, least of all where the collector can park it.
func (cq *CQ) chooseStack(stack *queue.Stack, verb quirks.Verbs) {
	d := cq.node.device
	mayMeetPoller := cq.hw.Ex != nil && (!pollex.InOneCall || d.quirks.PostLocksCQ && cq.hw.Unlocked == nil)
	if cq.hw.Completions == nil && !mayMeetPoller {
		d.chooseStack(stack, verb)
	}
}

// fit limits the queues to the room that their CQs have. The queues are locked.
func (qp *QP) fit() {
	qp.queues.Fit()
	qp.capacity.MaxSendWR, qp.capacity.MaxRecvWR = uint32(qp.send.Limit()), uint32(qp.recv.Limit())
}

// join has the queues use the device's QP from its start, with a new PSN, so
// that no packet of an earlier connection passes for one of the next. The queues are locked.
func (qp *QP) join() (exposed bool, err error) {
	d, endpoint := qp.hw.device, qp.Endpoint()
	endpoint.QPN, endpoint.PSN = qp.hw.Raw.QPNum, (endpoint.PSN+max24/4+rand.Uint32N(max24/2))&max24
	qp.endpoint.Store(&endpoint)
	qp.send.attach(qp.hw.QP)
	qp.recv.attach(qp.hw.QP)
	register(d, d.qps, qp.hw.Raw, qp)
	return qp.queues.Join(endpoint.QPN)
}

// startFrom allows the peer all that the device can do, and leaves refusing to the regions.
func (qp *QP) startFrom(config QPConfig) transition {
	access := qp.transport.access
	if qp.hw.device.attr.OrigAttr.AtomicCap == verbs.IBV_ATOMIC_NONE {
		access &^= RemoteAtomic
	}
	if config.Flush {
		access |= RemoteFlushGlobal | RemoteFlushPersistent
	}
	return transition{
		verbs.QPAttr{
			QPState: verbs.IBV_QPS_INIT, PortNum: qp.origin.Port, PKeyIndex: qp.origin.PKeyIndex, QKey: config.QKey, QPAccessFlags: verbs.AccessFlags(access),
		},
		verbs.IBV_QP_STATE | qp.transport.required(verbs.IBV_QPS_RESET, verbs.IBV_QPS_INIT),
	}
}

// open takes a QP that was reset as far as it can go without a peer. The control lock is held.
func (qp *QP) open() error {
	// The device may have failed before it knew of the QP.
	return cmp.Or(qp.makeReady(qp.start), qp.node.device.Err())
}

// makeReady makes the first transitions, and then those from INIT on if the QP needs no peer for them.
func (qp *QP) makeReady(first ...transition) (err error) {
	var rest []transition
	if qp.transport.ready != nil {
		if rest, err = qp.transport.ready(qp); err != nil {
			return err
		}
	}
	return qp.modify(append(first, rest...)...)
}
