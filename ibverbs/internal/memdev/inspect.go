package memdev

import (
	"slices"

	"github.com/genverbs/verbs"
)

// Counts is the work of a device since it was added.
type Counts struct {
	// Sends and Recvs are the requests that its queues accepted.
	Sends, Recvs uint64
	// Completions are those that were polled.
	Completions uint64
}

// Counts returns the device's counters.
func (d *Device) Counts() Counts {
	d.net.lock()
	defer d.net.unlock()
	return d.counts
}

// State returns a QP's true state, or IBV_QPS_UNKNOWN if the network has no such QP.
func (n *Network) State(qpn uint32) verbs.QPState {
	n.lock()
	defer n.unlock()
	if q := n.qps[qpn]; q != nil {
		return q.state
	}
	return verbs.IBV_QPS_UNKNOWN
}

// Write is the device's filling of a buffer of a receive, a read or an atomic.
type Write struct {
	QPN    uint32
	ID     uint64
	Memory []byte
}

// ObserveWrites has f called before each [Write], so that a test can see one
// that comes after its request has ended. f must not call into the network.
func (d *Device) ObserveWrites(f func(Write)) {
	d.net.lock()
	defer d.net.unlock()
	d.observer = f
}

// ObserveMemory has f called when the device has read a request's source, and
// when it has written a buffer or a peer's target. f must not call into the network.
func (d *Device) ObserveMemory(f func(memory []byte, written bool)) {
	d.net.lock()
	defer d.net.unlock()
	d.used = f
}

func (d *Device) use(buffers [][]byte, written bool) {
	if d.used == nil {
		return
	}
	for _, memory := range buffers {
		if len(memory) > 0 {
			d.used(memory, written)
		}
	}
}

// Frozen is a network in which nothing moves.
type Frozen struct{}

// Freeze runs f as the observers run: it may touch any registered memory, and must not call into the network.
func (n *Network) Freeze(f func(Frozen)) {
	n.lock()
	defer n.unlock()
	f(Frozen{})
}

// MayWrite reports whether the device has a request that could yet write to
// any of memory. Whoever ends such a request hands its buffer back too early.
// It looks at every request of the device.
func (d *Device) MayWrite(memory []byte) bool {
	d.net.lock()
	defer d.net.unlock()
	return Frozen{}.MayWrite(d, memory)
}

// MayWrite is [Device.MayWrite].
func (Frozen) MayWrite(d *Device, memory []byte) bool {
	if d.dead || len(memory) == 0 {
		return false
	}
	m := verbs.NewSGE(memory, 0)
	overlaps := func(s verbs.SGE) bool {
		return s.Length > 0 && s.Addr < m.Addr+uint64(m.Length) && m.Addr < s.Addr+uint64(s.Length)
	}
	mayFill := func(pd *domain, sges []verbs.SGE) bool {
		return slices.ContainsFunc(sges, func(s verbs.SGE) bool { return overlaps(s) && d.keys.find(s.LKey, pd) != nil })
	}
	mayReceive := func(r *recvQueue) bool {
		return r.posted.contains(func(posted *receive) bool { return mayFill(r.pd, posted.sges) })
	}
	mayLand := func(t *transfer) bool {
		return slices.ContainsFunc(t.buffers, func(buffer []byte) bool { return overlaps(verbs.NewSGE(buffer, 0)) })
	}
	for _, c := range d.contexts {
		for _, s := range c.srqs {
			if mayReceive(&s.recvQueue) {
				return true
			}
		}
		for _, q := range c.qps {
			mayFetch := func(r *request) bool { return r.op.fetches && mayFill(q.pd, r.sges) }
			if slices.ContainsFunc(q.transfers, mayLand) || q.state != verbs.IBV_QPS_ERR && (q.srq == nil && mayReceive(q.recvs) || q.sends.contains(mayFetch)) {
				return true
			}
		}
	}
	return false
}
