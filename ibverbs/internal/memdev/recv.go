package memdev

import (
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

type receive struct {
	id     uint64
	sges   []verbs.SGE
	length uint64
}

// recvQueue belongs to a QP or is an SRQ's.
type recvQueue struct {
	pd          *domain
	posted      fifo[receive]
	used        *uint32
	depth, sges uint32
}

func (r *recvQueue) post(d *Device, chain *verbs.RecvWR) (*verbs.RecvWR, error) {
	for wr := chain; wr != nil; wr = wr.Next {
		switch {
		case uint32(wr.NumSGE) > r.sges:
			return wr, refuse(PostRecv, syscall.EINVAL, "it has %d scatter entries, and the queue takes %d", wr.NumSGE, r.sges)
		case wr.NumSGE == 0 && d.config.Quirks.NeedsRecvSGE:
			return wr, refuse(PostRecv, syscall.EINVAL, "the provider needs a scatter entry")
		case d.full(*r.used, r.depth):
			return wr, errRecvQueueFull
		}
		slot := r.posted.extend()
		slot.id = wr.WRID
		slot.sges, slot.length = copySGEs(slot.sges, wr.SGList, wr.NumSGE)
		*r.used++
		d.counts.Recvs++
	}
	return nil, nil
}

func copySGEs(room []verbs.SGE, first *verbs.SGE, n int32) (sges []verbs.SGE, length uint64) {
	sges = room[:0]
	for _, sge := range unsafe.Slice(first, n) {
		sges, length = append(sges, sge), length+uint64(sge.Length)
	}
	return sges, length
}

func (q *qp) PostRecv(chain *verbs.RecvWR) (bad *verbs.RecvWR, err error) {
	if err := q.dev.intercept(PostRecv); err != nil {
		return chain, err
	}
	q.net.lock()
	if q.destroyed {
		return chain, q.ctx.useAfterFree(PostRecv)
	}
	defer q.net.unlock()
	switch {
	case q.srq != nil:
		return chain, refuse(PostRecv, syscall.EINVAL, "the QP receives from an SRQ")
	case q.kind == driver.DCI:
		return chain, refuse(PostRecv, syscall.EINVAL, "a DCI has no receive queue")
	case q.losesPosts():
		return nil, nil
	case q.state == verbs.IBV_QPS_RESET, q.state == verbs.IBV_QPS_ERR && q.quirks.RefusesPostsAfterFailure:
		return chain, q.refuseInState(PostRecv)
	}
	bad, err = q.recvs.post(q.dev, chain)
	if q.state == verbs.IBV_QPS_ERR && !q.quirks.FlushNeedsModifyQP {
		q.scheduleFlush()
	}
	q.wakeCallers()
	return bad, err
}

// hasReceive reports whether a message would find a receive. If not, the next post wakes the QP's callers.
func (q *qp) hasReceive() bool {
	if q.recvs.posted.len() > 0 {
		return true
	}
	if q.srq != nil && !q.starved {
		q.starved = true
		q.srq.starved.push(q)
	}
	return false
}

func (q *qp) takeReceive() *receive {
	r := q.recvs.posted.pop()
	if s := q.srq; s != nil && uint32(s.posted.len()) < s.limit {
		s.limit = 0
		s.ctx.raise(event{Type: verbs.IBV_EVENT_SRQ_LIMIT_REACHED, SRQ: &s.raw})
	}
	return r
}

type srq struct {
	raw verbs.SRQ
	recvQueue
	ctx       *context
	limit     uint32
	qps       int
	starved   fifo[*qp]
	destroyed bool
}

func (c *context) CreateSRQ(raw *verbs.PD, attr *verbs.SRQInitAttr) (driver.SRQ, error) {
	return createIn(c, CreateSRQ, raw, func(pd *domain) (driver.SRQ, error) {
		a, most := &attr.Attr, &c.dev.attr.OrigAttr
		if a.MaxWR == 0 || a.MaxWR > uint32(most.MaxSRQWR) || a.MaxSGE > uint32(most.MaxSRQSGE) {
			return driver.SRQ{}, refuse(CreateSRQ, syscall.EINVAL, "it takes 1 to %d requests of at most %d scatter entries", most.MaxSRQWR, most.MaxSRQSGE)
		}
		a.MaxSGE = max(a.MaxSGE, 1)
		s := &srq{ctx: c, raw: verbs.SRQ{Context: &c.raw, SRQContext: attr.SRQContext, PD: raw}}
		s.recvQueue = recvQueue{pd: pd, used: new(uint32), depth: a.MaxWR, sges: a.MaxSGE}
		c.srqs[&s.raw] = s
		return driver.SRQ{Raw: &s.raw, Recvs: s}, nil
	})
}

func (c *context) SetSRQLimit(handle driver.SRQ, limit uint32) error {
	return with(c, ModifySRQ, c.srqs, handle.Raw, func(s *srq) error {
		if limit > s.depth {
			return refuse(ModifySRQ, syscall.EINVAL, "the limit %d is more than the depth %d", limit, s.depth)
		}
		s.limit = limit
		return nil
	})
}

func (c *context) DestroySRQ(handle driver.SRQ) error {
	return destroy(c, DestroySRQ, c.srqs, handle.Raw, func(s *srq) error {
		if err := inUse(DestroySRQ, s.qps, "QPs"); err != nil {
			return err
		}
		s.destroyed = true
		s.pd.users--
		return nil
	})
}

func (s *srq) PostRecv(chain *verbs.RecvWR) (bad *verbs.RecvWR, err error) {
	c := s.ctx
	if err := c.dev.intercept(PostRecv); err != nil {
		return chain, err
	}
	c.net.lock()
	if s.destroyed {
		return chain, c.useAfterFree(PostRecv)
	}
	defer c.net.unlock()
	bad, err = s.post(c.dev, chain)
	// One QP at a time, so that a post wakes no more of them than it can serve.
	for s.posted.len() > 0 && s.starved.len() > 0 {
		q := s.starved.take()
		q.starved = false
		q.wakeCallers()
		c.net.runReady()
	}
	return bad, err
}
