package ibverbs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
)

// PD is a protection domain: a QP can use only the memory of its own.
type PD struct {
	node node
	raw  *verbs.PD
	// closures counts the regions and address handles that were closed, so that
	// a prepared chain knows when to check its own again.
	closures atomic.Uint64
	// empty is a scatter entry of no bytes, on a device that needs one.
	empty atomic.Pointer[verbs.SGE]

	// copies means that it has had a QP for which a poll may copy to a buffer, whatever its key.
	copies atomic.Bool

	// qps may be using its memory or its address handles, some through an SRQ.
	mu  sync.Mutex
	qps map[*QP]struct{}
}

// AllocPD creates a protection domain.
func (d *Device) AllocPD() (*PD, error) {
	pd, err := use(d, func() (*PD, error) {
		raw, err := d.driver.AllocPD()
		if err != nil {
			return nil, err
		}
		pd := &PD{raw: raw, qps: map[*QP]struct{}{}}
		pd.node.link(lifetime.Spec{Rank: rankPD, Destroy: func() error { return d.destroyed(d.driver.DeallocPD(raw)) }}, d)
		return pd, nil
	})
	return pd, during("allocate PD", err)
}

// Device returns the device that the domain is on.
func (pd *PD) Device() *Device { return pd.node.device }

// Close closes the domain and all that was made from it.
func (pd *PD) Close() error { return closeObject(pd) }

// Raw returns the domain's handle, or nil after Close.
func (pd *PD) Raw() *verbs.PD { return handle(pd, func() *verbs.PD { return pd.raw }) }

// is reports whether raw is the domain or a parent domain of it, which has the same handle.
func (pd *PD) is(raw *verbs.PD) bool {
	return raw != nil && raw.Context == pd.raw.Context && raw.Handle == pd.raw.Handle
}

func (pd *PD) addUser(qp *QP) {
	pd.mu.Lock()
	defer pd.mu.Unlock()
	if pd.qps[qp] = struct{}{}; qp.send.copies {
		pd.copies.Store(true)
	}
}

func (pd *PD) forgetUser(qp *QP) {
	pd.mu.Lock()
	defer pd.mu.Unlock()
	delete(pd.qps, qp)
}

func (pd *PD) users() []*QP {
	pd.mu.Lock()
	defer pd.mu.Unlock()
	return slices.Collect(maps.Keys(pd.qps))
}

// waitForDatagramPosts returns once no post that began earlier can be reading an address handle.
func (pd *PD) waitForDatagramPosts() {
	for _, qp := range pd.users() {
		if qp.takesDatagrams() {
			qp.send.AwaitPost()
		}
	}
}

var errRegionClosed = errors.New("a region was closed while a request had one of its buffers")

// stopUsersOf comes before a deregistration that would not keep the device from a request's buffer.
func (pd *PD) stopUsersOf(mr *MR) {
	h := &pd.node.device.quirks
	if mr.private || !h.OutlivesReset && !pd.copies.Load() {
		return
	}
	for _, qp := range pd.users() {
		if (h.OutlivesReset || qp.send.copies) && qp.usesKey(mr.lkey) {
			qp.stopNow(errRegionClosed)
		}
	}
}

// awaitPeersOf follows a deregistration that does not wait for the segment of a peer's write that is being placed.
func (pd *PD) awaitPeersOf(mr *MR) {
	d := pd.node.device
	if !d.quirks.OutlivesReset || mr.access&RemoteWrite == 0 {
		return
	}
	live := slices.DeleteFunc(pd.users(), func(qp *QP) bool { return qp.state.Phase() >= qpstate.Stopped })
	if len(live) == 0 {
		return
	}
	if err := d.driver.AwaitPlacement(); err != nil {
		for _, qp := range live {
			qp.stopNow(fmt.Errorf("a region was closed while a peer may have been writing it: %w", err))
		}
	}
}

// registerEmpty gives the PD a valid entry of no bytes, on a device that needs one. The PD is held.
func (pd *PD) registerEmpty() error {
	if !pd.node.device.quirks.NeedsRecvSGE || pd.empty.Load() != nil {
		return nil
	}
	mr, err := pd.register(make([]byte, cacheLine), pd.node.device.sinkAccess(LocalWrite), nil)
	if err == nil {
		pd.empty.Store(&verbs.SGE{Addr: mr.addr, LKey: mr.lkey})
	}
	return err
}
