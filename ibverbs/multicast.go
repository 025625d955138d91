package ibverbs

import (
	"net/netip"

	"github.com/genverbs/verbs"
)

// MulticastQPN is the [Endpoint.QPN] of every multicast group.
const MulticastQPN = 0xffffff

// AttachMulticast makes a UD QP receive what reaches its port for a group. The
// LID is 0 on RoCE. Making the network deliver the group's traffic is a
// separate step, which rdmacm.JoinMulticast takes.
func (qp *QP) AttachMulticast(gid netip.Addr, lid uint16) error {
	g := group{gid.Unmap(), lid}
	return during("attach to multicast group", qp.controlled(func() error {
		switch {
		case qp.transport.kind != verbs.IBV_QPT_UD:
			return invalid("the QP is %s, and only UD has multicast", qp.transport.name)
		case !g.gid.IsMulticast():
			return invalid("%v is not a multicast address", gid)
		case qp.hw.gone:
			return invalid("the QP has failed")
		}
		return qp.hw.attach(g)
	}))
}

// DetachMulticast undoes [QP.AttachMulticast]. Close does so for every group.
func (qp *QP) DetachMulticast(gid netip.Addr, lid uint16) error {
	g := group{gid.Unmap(), lid}
	return during("detach from multicast group", qp.controlled(func() error {
		if _, attached := qp.hw.groups[g]; !attached {
			return invalid("the QP is not attached to %v with LID %#x", gid, lid)
		}
		return qp.hw.detach(g)
	}))
}
