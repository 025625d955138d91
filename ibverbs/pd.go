package ibverbs

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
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

	// datagramQPs may be using an address handle.
	mu          sync.Mutex
	datagramQPs map[*QP]struct{}
}

// AllocPD creates a protection domain.
func (d *Device) AllocPD() (*PD, error) {
	pd, err := use(d, func() (*PD, error) {
		raw, err := d.driver.AllocPD()
		if err != nil {
			return nil, err
		}
		pd := &PD{raw: raw, datagramQPs: map[*QP]struct{}{}}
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

func (pd *PD) addDatagramQP(qp *QP) {
	pd.mu.Lock()
	defer pd.mu.Unlock()
	pd.datagramQPs[qp] = struct{}{}
}

func (pd *PD) forgetDatagramQP(qp *QP) {
	pd.mu.Lock()
	defer pd.mu.Unlock()
	delete(pd.datagramQPs, qp)
}

// waitForDatagramPosts returns once no post that began earlier can be reading an address handle.
func (pd *PD) waitForDatagramPosts() {
	pd.mu.Lock()
	qps := slices.Collect(maps.Keys(pd.datagramQPs))
	pd.mu.Unlock()
	for _, qp := range qps {
		qp.send.waitForPost()
	}
}
