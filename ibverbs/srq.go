package ibverbs

import (
	"cmp"
	"errors"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/queuelock"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// SRQ is a receive queue that QPs share. Each receive completes in the RecvCQ
// of the QP that took it.
type SRQ struct {
	recv recvQueue
	node node
	hw   driver.SRQ

	// mu comes after the locks of CQs. It guards the rest, and the poller's side of the ledger.
	mu queuelock.Mutex
	// qps has those that may hold a receive, and the least serial number that it can have.
	qps    map[*QP]uint64
	ringCQ *CQ // where all must complete, once it has had a RecvRing
	rings  map[*RecvRing]struct{}
	// Receives below taken have left the queue. Those below suspect may be in a QP that is gone.
	taken, suspect uint64
	checkTimer     *time.Timer
}

// SRQConfig describes an SRQ.
type SRQConfig struct {
	// Depth is how many receives can be outstanding, 256 by default.
	Depth int
	// SGEs is how many buffers a receive can have, 1 by default.
	SGEs int
}

// CreateSRQ creates a shared receive queue, for [QPConfig.SRQ].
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
	s := &SRQ{qps: map[*QP]uint64{}, rings: map[*RecvRing]struct{}{}}
	if s.hw, err = d.driver.CreateSRQ(pd.raw, &attr); err != nil {
		return nil, d.explain(err, FeatureSRQ)
	}
	s.recv.init(pd, &s.mu, attr.Attr.MaxWR, attr.Attr.MaxSGE)
	s.recv.srq, s.recv.recvs, s.recv.unordered, s.recv.callStack = s.hw.Raw, s.hw.Recvs, true, d.newCallStack(quirks.Recv)
	s.node.link(lifetime.Spec{Rank: rankSRQ, Destroy: s.destroy, Release: func() { s.recv.refuse(ErrClosed) }}, pd)
	register(d, d.srqs, s.hw.Raw, s)
	if err := d.Err(); err != nil { // it failed before it knew of s
		s.recv.refuse(err)
	}
	if d.quirks.NoQPErrorEvent {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.checkTimer = time.AfterFunc(silenceCheckDelay, s.checkMembers)
	}
	return s, nil
}

// Depth returns how many receives the SRQ holds, which may be more than was asked for.
func (s *SRQ) Depth() int { return s.recv.depth }

// PostRecv is [QP.PostRecv] for the shared queue. A receive that a QP takes
// with it as it fails or closes comes back flushed, once each of the other QPs
// has completed a later one.
func (s *SRQ) PostRecv(recvs ...Recv) (int, error) {
	if err := made(s); err != nil {
		return 0, err
	}
	return s.recv.post(recvs, nil)
}

// SetLimit asks for one IBV_EVENT_SRQ_LIMIT_REACHED in [Device.Events], when
// fewer than limit receives are left.
func (s *SRQ) SetLimit(limit int) error {
	return during("set SRQ limit", do(s, func() error {
		if err := inRange("the limit", limit, s.Depth()); err != nil {
			return err
		}
		s.recv.mu.Lock()
		defer s.recv.mu.Unlock()
		return s.node.device.driver.SetSRQLimit(s.hw, uint32(limit))
	}))
}

// Raw returns the SRQ's handle, or nil after Close and on [PathNative]. It has the effect of [QP.Raw].
func (s *SRQ) Raw() *verbs.SRQ {
	return exposedHandle(s, func() *verbs.SRQ { return unlessNative(s.hw.Raw, s.hw.Recvs != nil) })
}

// Close closes the SRQ and its QPs. Receives that were not taken are dropped.
func (s *SRQ) Close() error { return closeObject(s) }

func (s *SRQ) destroy() error {
	d := s.node.device
	s.recv.refuse(s.node.endCause())
	s.mu.Lock()
	cq := s.ringCQ
	if s.checkTimer != nil {
		s.checkTimer.Stop()
		s.checkTimer = nil
	}
	s.mu.Unlock()
	if cq != nil {
		cq.mu.Lock()
		delete(cq.ringSRQs, s)
		cq.mu.Unlock()
	}
	unregister(d, d.srqs, s.hw.Raw)
	return destroyed(d.driver.DestroySRQ(s.hw))
}
