package ibverbs

import (
	"net/netip"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
)

// MulticastQPN is the [Endpoint.QPN] of every multicast group.
const MulticastQPN = 0xffffff

type group struct {
	gid netip.Addr
	lid uint16
}

// AttachMulticast makes a UD QP receive what reaches its port for a group. The
// LID is 0 on RoCE. Making the network deliver the group's traffic is a
// separate step, which rdmacm.JoinMulticast takes.
func (qp *QP) AttachMulticast(gid netip.Addr, lid uint16) error {
	g := group{gid.Unmap(), lid}
	return during("attach to multicast group", qp.controlled(func() error {
		switch {
		case qp.kind != verbs.IBV_QPT_UD:
			return invalid("the QP is %v, and only UD has multicast", qp.kind)
		case !g.gid.IsMulticast():
			return invalid("%v is not a multicast address", gid)
		case qp.gone:
			return invalid("the QP has failed")
		}
		d := qp.node.device
		if err := d.driver.AttachMcast(qp.hw.Raw, new(address.Raw(g.gid)), lid); err != nil {
			return d.explain(err, FeatureMulticast)
		}
		qp.groups[g] = struct{}{}
		return nil
	}))
}

// DetachMulticast undoes [QP.AttachMulticast]. Close does so for every group.
func (qp *QP) DetachMulticast(gid netip.Addr, lid uint16) error {
	g := group{gid.Unmap(), lid}
	return during("detach from multicast group", qp.controlled(func() error {
		if _, attached := qp.groups[g]; !attached {
			return invalid("the QP is not attached to %v with LID %#x", gid, lid)
		}
		return qp.detach(g)
	}))
}

func (qp *QP) detach(g group) error {
	err := qp.node.device.destroyed(qp.node.device.driver.DetachMcast(qp.hw.Raw, new(address.Raw(g.gid)), g.lid))
	if err == nil {
		delete(qp.groups, g)
	}
	return err
}
