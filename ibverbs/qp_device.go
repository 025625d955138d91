package ibverbs

import (
	"errors"
	"fmt"
	"net/netip"
	"sort"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// deviceQP is the device's side of a QP. The QP's control lock guards it, and
// the handle and gone change with its queues' locks held too.
type deviceQP struct {
	driver.QP
	device    *Device
	transport *transport
	// attr is what it was created from, and can be again.
	attr    verbs.QPInitAttrEx
	dcKey   uint64
	groups  map[group]struct{}
	applied verbs.QPState // by the last transition
	// gone means that it has been destroyed, or left to the user who made it.
	gone bool
	// adopted means that it is the user's to destroy, and lent that the user has its raw handle.
	adopted, lent bool
}

type group struct {
	gid netip.Addr
	lid uint16
}

var (
	toError = transition{verbs.QPAttr{QPState: verbs.IBV_QPS_ERR}, verbs.IBV_QP_STATE}
	toReset = transition{verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE}
)

func (h *deviceQP) flushes() bool { return h.attr.SendOpsFlags&verbs.IBV_QP_EX_WITH_FLUSH != 0 }

// create returns the capacities that the device gave.
func (h *deviceQP) create() (verbs.QPCap, error) {
	d, attr, needs := h.device, h.attr, []Feature{h.transport.feature}
	if h.flushes() {
		needs = append(needs, FeatureFlush)
	}
	hw, err := h.createFrom(&attr)
	if err != nil {
		return verbs.QPCap{}, d.explain(err, needs...)
	}
	h.QP, h.gone, h.applied = hw, false, verbs.IBV_QPS_RESET
	return attr.Cap, nil
}

func (h *deviceQP) createFrom(attr *verbs.QPInitAttrEx) (driver.QP, error) {
	if attr.QPType == QPTypeDCT {
		return h.device.driver.CreateDCT(attr, h.dcKey)
	}
	return h.device.driver.CreateQP(attr)
}

// blameCapacity finds by trial what was too much, where create has failed. No device
// reports its limit on inline data, and mlx5 counts its limit on depth in blocks
// of 64 bytes, of which a request takes several (mlx5_calc_sq_size).
func (h *deviceQP) blameCapacity(err error) error {
	asked := h.attr.Cap
	takes := func(depth, inline uint32) bool {
		attr := h.attr
		if attr.SRQ != nil {
			attr.SRQ, attr.Cap.MaxRecvWR, attr.Cap.MaxRecvSGE = nil, 1, 1
		}
		attr.Cap.MaxSendWR, attr.Cap.MaxInlineData = depth, inline
		return h.device.tryQP(attr) == nil
	}
	switch {
	case asked.MaxSendWR == 0 || !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.ENOMEM):
	case takes(1, asked.MaxInlineData):
		if most := sort.Search(int(asked.MaxSendWR), func(n int) bool { return !takes(uint32(n+1), asked.MaxInlineData) }); most < int(asked.MaxSendWR) {
			return fmt.Errorf("SendDepth is %d, and with this MaxInline and SendSGEs the device takes %d: %w", asked.MaxSendWR, most, err)
		}
	case asked.MaxInlineData > 0 && takes(1, 0):
		most := sort.Search(int(asked.MaxInlineData), func(n int) bool { return !takes(1, uint32(n+1)) })
		return fmt.Errorf("MaxInline is %d, and the device takes %d: %w", asked.MaxInlineData, most, err)
	}
	return err
}

// tryQP creates a QP and destroys it. It has a CQ of its own, since destroying a QP disturbs a poller.
func (d *Device) tryQP(attr verbs.QPInitAttrEx) error {
	cq, err := d.driver.CreateCQ(driver.CQConfig{Size: 1})
	if err != nil {
		return err
	}
	attr.SendCQ, attr.RecvCQ = cq.Raw, cq.Raw
	qp, err := d.driver.CreateQP(&attr)
	if err == nil {
		err = d.driver.DestroyQP(qp)
	}
	return errors.Join(err, d.driver.DestroyCQ(cq))
}

// modify is the bare verb.
func (h *deviceQP) modify(t transition) error {
	return h.device.driver.ModifyQP(h.QP, &t.attr, t.mask)
}

// state gives errors.ErrUnsupported if the device cannot tell. started means that the QP has left the reset state.
func (h *deviceQP) state(started bool) (verbs.QPState, error) {
	state, err := h.device.driver.QueryState(h.QP)
	if err == nil && state == verbs.IBV_QPS_RESET && started && h.device.quirks.MisreportsQPState {
		return verbs.IBV_QPS_UNKNOWN, errors.ErrUnsupported
	}
	return state, err
}

// apply makes a transition, and explains a refusal.
func (h *deviceQP) apply(t transition) error {
	err := h.modify(t)
	switch {
	case err == nil && t.mask&verbs.IBV_QP_STATE != 0:
		h.applied = t.attr.QPState
		return nil
	case err == nil:
		return nil
	case h.device.isGone(err):
		return h.device.failed(err)
	}
	from, queryErr := h.state(h.applied != verbs.IBV_QPS_RESET)
	if queryErr != nil {
		from = h.applied
	}
	return t.diagnose(h.transport, from, err)
}

// destroy calls poll to empty the CQs. The QP remembers its groups, for create's sake.
func (h *deviceQP) destroy(poll func()) error {
	d := h.device
	if h.gone {
		return nil
	}
	for g := range h.groups {
		_ = d.driver.DetachMcast(h.Raw, new(address.Raw(g.gid)), g.lid) // destroying fails in turn
	}
	unregister(d, d.qps, h.Raw)
	if !h.adopted {
		if d.quirks.PollsDestroyedQP { // so that no completion comes after the last poll
			_ = h.modify(toReset)
			poll()
		}
		if err := d.destroyed(d.driver.DestroyQP(h.QP)); err != nil {
			return err
		}
	}
	h.gone = true
	poll() // some devices flush as they destroy
	return nil
}

func (h *deviceQP) attach(g group) error {
	if err := h.device.driver.AttachMcast(h.Raw, new(address.Raw(g.gid)), g.lid); err != nil {
		return h.device.explain(err, FeatureMulticast)
	}
	if h.groups == nil {
		h.groups = map[group]struct{}{}
	}
	h.groups[g] = struct{}{}
	return nil
}

func (h *deviceQP) detach(g group) (err error) {
	if !h.gone {
		err = h.device.destroyed(h.device.driver.DetachMcast(h.Raw, new(address.Raw(g.gid)), g.lid))
	}
	if err == nil {
		delete(h.groups, g)
	}
	return err
}

// replace makes another QP in place of one that is gone.
func (h *deviceQP) replace() error {
	if _, err := h.create(); err != nil {
		return fmt.Errorf("replace the device's QP: %w", err)
	}
	var err error
	for g := range h.groups {
		err = errors.Join(err, h.attach(g))
	}
	return err
}
