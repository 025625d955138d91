package ibverbs

import "fmt"

const (
	defaultCQSize = 256
	// fixedCQSize is the default on a device that cannot resize a CQ.
	fixedCQSize = 1024
)

// room keeps a CQ from overrunning, and its buffer bounded. The CQ's lock guards it.
type room struct {
	size int
	// protected marks a CQ whose size the user left to us. It grows with its
	// queues, and where it cannot, their posts are rationed.
	protected, oversubscribed bool
	// need is the most completions that its queues can have outstanding, and peak the most ever.
	need, peak int
	srqs       map[*SRQ]int // counts their QPs
	// inFlight is at least what is outstanding, while the CQ is oversubscribed.
	inFlight int
}

var (
	errUntaken = fmt.Errorf("%w: its CQ is full of completions that nobody has taken; take them, or post through a SendWindow", ErrQueueFull)
	errSmallCQ = fmt.Errorf("%w: its CQ has no room for more completions and cannot grow; set CQConfig.Size", ErrQueueFull)
)

func (cq *CQ) protect() {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	cq.room.protected = true
	cq.makeRoom()
}

// The rest is called with the CQ's lock held.

// account adds a QP's queues to what the CQ must hold, or with a sign of -1 takes them off.
func (cq *CQ) account(qp *QP, sign int) {
	r := &cq.room
	for _, q := range qp.queuesOn(cq) {
		r.need += sign * q.ledger.Limit()
	}
	if s := qp.srq; s != nil && qp.recvCQ == cq {
		before := r.srqs[s]
		if r.srqs[s] += sign; before == 0 || r.srqs[s] == 0 {
			r.need += sign * s.recv.depth
		}
		if r.srqs[s] == 0 {
			delete(r.srqs, s)
		}
	}
	r.peak = max(r.peak, r.need)
	cq.makeRoom()
}

func (cq *CQ) makeRoom() {
	d, r := cq.node.device, &cq.room
	size := max(r.need, 2*r.size)
	if most := int(d.attr.OrigAttr.MaxCQE); most > 0 {
		size = min(size, most)
	}
	if r.protected && r.need > r.size && size > r.size && !d.quirks.FixedCQSize && !cq.gone {
		// A CQ that cannot grow is rationed instead.
		if d.driver.ResizeCQ(cq.hw, size) == nil {
			r.size = int(cq.hw.Raw.CQE)
		}
	}
	if over := r.protected && r.need > r.size; over != r.oversubscribed {
		r.oversubscribed, r.inFlight = over, r.size // so that the next post counts
	}
	cq.updateRationing()
}

// bufferLimit is how many completions may be buffered before posts are refused.
func (cq *CQ) bufferLimit() int { return max(cq.room.size, cq.room.peak) }

func (cq *CQ) updateRationing() {
	if rationed := cq.room.oversubscribed || cq.buffer.Len() >= cq.bufferLimit(); rationed != cq.rationed.Load() {
		cq.rationed.Store(rationed)
	}
}

// ration returns how many of n requests the CQ has room for, and why not all.
func (cq *CQ) ration(n int, claimed bool) (int, error) {
	r := &cq.room
	if !claimed && cq.buffer.Len() >= cq.bufferLimit() {
		return 0, errUntaken
	}
	if !r.oversubscribed {
		return n, nil
	}
	if r.inFlight+n > r.size {
		r.inFlight = 0
		for _, qp := range cq.qps {
			for _, q := range qp.queuesOn(cq) {
				r.inFlight += q.ledger.Len()
			}
		}
	}
	allowed := max(min(n, r.size-r.inFlight), 0)
	if r.inFlight += allowed; allowed < n {
		return allowed, errSmallCQ
	}
	return n, nil
}
