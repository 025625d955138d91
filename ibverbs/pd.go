package ibverbs

import (
	"sync/atomic"

	"github.com/genverbs/verbs"
)

// PD is a protection domain: a QP can use only the memory of its own.
type PD struct {
	node node
	raw  *verbs.PD
	// closures counts the regions and address handles that were closed, so that
	// a prepared chain knows when to check its own again.
	closures atomic.Uint64
	// datagramQPs may be using an address handle. Device.life guards it.
	datagramQPs map[*QP]struct{}
}

// AllocPD creates a protection domain.
func (d *Device) AllocPD() (*PD, error) {
	pd, err := use(&d.node, func() (*PD, error) {
		raw, err := verbs.AllocPD(d.raw)
		if err != nil {
			return nil, err
		}
		pd := &PD{raw: raw, datagramQPs: map[*QP]struct{}{}}
		pd.node.link(rankPD, func() error { return destroyed(verbs.DeallocPD(raw)) }, &d.node)
		return pd, nil
	})
	return pd, during("allocate PD", err)
}

// Device returns the device that the domain is on.
func (pd *PD) Device() *Device { return pd.node.device }

// Close closes the domain and all that was made from it.
func (pd *PD) Close() error { return pd.node.close() }

// Raw returns the domain's handle, or nil after Close.
func (pd *PD) Raw() *verbs.PD { return handle(&pd.node, pd.raw) }
