package ibverbs

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// SRQ is a receive queue that QPs share. Each receive completes in the RecvCQ
// of the QP that took it.
type SRQ struct {
	recv   recvQueue
	shared queue.Shared
	node   node
	hw     driver.SRQ
	depth  int
	// adopted means that the device's SRQ is the user's to destroy.
	adopted bool
	// check asks after the QPs, on a device where one can fail with no event.
	check *time.Timer

	// ringCQ is where all receives must complete, once it has had a RecvRing.
	// binding is held to set it, and for reading while a QP is made.
	ringCQ  atomic.Pointer[CQ]
	binding sync.RWMutex
}

// SRQConfig describes an SRQ.
type SRQConfig struct {
	// Depth is how many receives can be outstanding, 256 by default.
	Depth int
	// SGEs is how many buffers a receive can have, 1 by default.
	SGEs int
}

// CreateSRQ creates a shared receive queue, for [QPConfig.SRQ]. It calls ibv_create_srq.
func (pd *PD) CreateSRQ(config SRQConfig) (*SRQ, error) {
	s, err := use(pd, func() (*SRQ, error) { return pd.createSRQ(config) })
	return s, during("create SRQ", err)
}

func (pd *PD) createSRQ(config SRQConfig) (*SRQ, error) {
	d := pd.node.device
	limits := &d.attr.OrigAttr
	err := errors.Join(inRange("Depth", config.Depth, limits.MaxSRQWR), inRange("SGEs", config.SGEs, limits.MaxSRQSGE))
	if err != nil {
		return nil, err
	}
	if err := pd.registerEmpty(); err != nil {
		return nil, err
	}
	attr := verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: uint32(cmp.Or(config.Depth, 256)), MaxSGE: uint32(max(config.SGEs, 1))}}
	hw, err := d.driver.CreateSRQ(pd.raw, &attr)
	if err != nil {
		return nil, d.explain(err, FeatureSRQ)
	}
	return pd.newSRQ(hw, attr.Attr, false), nil
}

// newSRQ puts a device's SRQ into service. The PD is held.
func (pd *PD) newSRQ(hw driver.SRQ, attr verbs.SRQAttr, adopted bool) *SRQ {
	// The ledger also has the receives that QPs have taken, and all must fit in a CQ.
	d, limit := pd.node.device, 2*int(attr.MaxWR)
	if rules := d.cqRules(); rules.MaxSize > 0 {
		limit = min(limit, rules.Usable(rules.MaxSize))
	}
	s := &SRQ{hw: hw, depth: min(int(attr.MaxWR), limit), adopted: adopted}
	s.recv.pd, s.recv.SRQ, s.recv.Driver, s.recv.inGo = pd, hw.Raw, hw.Recvs, hw.Recvs != nil
	s.recv.copies = d.quirks.CopiesSmallReceives
	s.recv.need = LocalWrite | addressable | d.pinnedFor(transports[verbs.IBV_QPT_RC], verbs.IBV_ODP_SUPPORT_SRQ_RECV)
	s.shared.Init(&s.recv.Recv, queue.Rules{Depth: limit, SGEs: int(attr.MaxSGE)})
	if adopted {
		d.expose(s.shared.Expose)
	} else {
		d.chooseStack(&s.recv.Stack, quirks.Recv)
	}
	s.recv.Lock()
	if d.quirks.NoQPErrorEvent {
		s.check = time.AfterFunc(qpstate.CheckTimer.Delay(), s.checkMembers)
	}
	s.recv.Unlock()
	s.node.link(lifetime.Spec{Rank: rankSRQ, Destroy: s.destroy, Release: func() { s.recv.Refuse(ErrClosed) }}, pd)
	register(d, d.srqs, hw.Raw, s)
	if err := d.Err(); err != nil { // it failed before it knew of s
		s.recv.Refuse(err)
	}
	return s
}

// Depth returns how many receives the SRQ holds, which may be more than was asked for.
func (s *SRQ) Depth() int { return s.depth }

// PostRecv is [QP.PostRecv] for the shared queue. A receive that a QP takes
// with it as it fails or closes comes back flushed, once each of the other QPs
// has completed a later one. A DCT keeps no order, so with one that waits for
// the DCT's next Reset or its Close. It calls ibv_post_srq_recv.
func (s *SRQ) PostRecv(recvs ...Recv) (int, error) {
	if err := made(s); err != nil {
		return 0, err
	}
	s.recv.Lock()
	defer s.recv.Unlock()
	return s.recv.postAny(recvs, nil)
}

// SetLimit asks for one IBV_EVENT_SRQ_LIMIT_REACHED in [Device.Events], when
// fewer than limit receives are left.
func (s *SRQ) SetLimit(limit int) error {
	return during("set SRQ limit", do(s, func() error {
		if err := inRange("the limit", limit, s.Depth()); err != nil {
			return err
		}
		s.recv.Lock()
		defer s.recv.Unlock()
		return s.node.device.driver.SetSRQLimit(s.hw, uint32(limit))
	}))
}

// Close closes the SRQ and its QPs. Receives that were not taken are dropped.
func (s *SRQ) Close() error { return closeObject(s) }

func (s *SRQ) destroy() error {
	d := s.node.device
	s.shared.Close(s.node.endCause())
	if s.check != nil {
		s.check.Stop()
	}
	if unregister(d, d.srqs, s.hw.Raw); s.adopted {
		return nil
	}
	return d.destroyed(d.driver.DestroySRQ(s.hw))
}

// bindTo makes cq the one in which all the SRQ's receives complete, unless start fails.
func (s *SRQ) bindTo(cq *CQ, start func() error) error {
	s.binding.Lock()
	defer s.binding.Unlock()
	before := s.ringCQ.Load()
	elsewhere := before != nil && before != cq
	for _, member := range s.shared.Members(0) {
		elsewhere = elsewhere || qpOf(member).RecvCQ() != cq
	}
	if elsewhere {
		return invalid("some of the SRQ's receives complete in another CQ")
	}
	err := start()
	if err == nil {
		s.ringCQ.Store(cq)
	}
	return err
}

// admit runs create, which makes a QP whose receives complete in cq. s may be nil.
func (s *SRQ) admit(cq *CQ, create func() (*QP, error)) (*QP, error) {
	if s != nil {
		s.binding.RLock()
		defer s.binding.RUnlock()
		if ringCQ := s.ringCQ.Load(); ringCQ != nil && ringCQ != cq {
			return nil, invalid("RecvCQ is not the CQ of the SRQ's RecvRing")
		}
	}
	return create()
}

// checkMembers asks after some of the QPs, none of which has a receive of its own whose flush would tell.
func (s *SRQ) checkMembers() {
	const most = 64
	s.recv.Lock()
	if s.recv.Refusal() == nil {
		s.check.Reset(qpstate.CheckTimer.Delay())
	}
	s.recv.Unlock()
	for _, member := range s.shared.Members(most) {
		qpOf(member).checkState()
	}
}
