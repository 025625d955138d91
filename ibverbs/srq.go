package ibverbs

import (
	"cmp"
	"errors"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/provider"
)

// SRQ is a receive queue that QPs share. Each receive completes in the RecvCQ
// of the QP that took it.
type SRQ struct {
	recv recvQueue
	node node
	raw  *verbs.SRQ

	// Guarded by Device.life.
	exposed bool
	qps     map[*QP]struct{}
	ringCQ  *CQ // where all must complete, once it has had a RecvRing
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
	s, err := use(&pd.node, func() (*SRQ, error) {
		d := pd.node.device
		limits := &d.attr.OrigAttr
		if err := errors.Join(inRange("Depth", config.Depth, limits.MaxSRQWR), inRange("SGEs", config.SGEs, limits.MaxSRQSGE)); err != nil {
			return nil, err
		}
		attr := verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: uint32(cmp.Or(config.Depth, 256)), MaxSGE: uint32(max(config.SGEs, 1))}}
		raw, err := verbs.CreateSRQ(pd.raw, &attr)
		if err != nil {
			return nil, err
		}
		s := &SRQ{raw: raw, qps: map[*QP]struct{}{}}
		s.recv.init(pd, nil, provider.Recv, attr.Attr.MaxWR, attr.Attr.MaxSGE)
		s.recv.srq = raw
		s.node.release = func() { s.recv.stop(ErrClosed) }
		s.node.link(rankSRQ, s.destroy, &pd.node)
		register(d, d.srqs, raw, s)
		if err := d.Err(); err != nil { // it failed before it knew of s
			s.recv.stop(err)
		}
		return s, nil
	})
	return s, during("create SRQ", err)
}

// Depth returns how many receives the SRQ holds, which may be more than was asked for.
func (s *SRQ) Depth() int { return s.recv.depth }

// PostRecv is [QP.PostRecv] for the shared queue.
func (s *SRQ) PostRecv(recvs ...Recv) (int, error) { return s.recv.post(recvs, nil) }

// SetLimit asks for one IBV_EVENT_SRQ_LIMIT_REACHED in [Device.Events], when
// fewer than limit receives are left.
func (s *SRQ) SetLimit(limit int) error {
	return during("set SRQ limit", s.node.while(func() error {
		if err := inRange("the limit", limit, s.Depth()); err != nil {
			return err
		}
		return verbs.ModifySRQ(s.raw, &verbs.SRQAttr{SRQLimit: uint32(limit)}, verbs.IBV_SRQ_LIMIT)
	}))
}

// Raw returns the SRQ's handle, or nil after Close. It has the effect of [QP.Raw].
func (s *SRQ) Raw() *verbs.SRQ { return exposedHandle(&s.node, s.raw, s.expose) }

// Close closes the SRQ and its QPs. Receives that were not taken are dropped.
func (s *SRQ) Close() error { return s.node.close() }

func (s *SRQ) destroy() error {
	d := s.node.device
	s.recv.mu.Lock()
	s.recv.end(s.node.usable())
	s.recv.mu.Unlock()
	unregister(d, d.srqs, s.raw)
	return destroyed(verbs.DestroySRQ(s.raw))
}
