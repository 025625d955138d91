package ibverbs

import (
	"net/netip"

	"github.com/genverbs/verbs"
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
	return during("attach to multicast group", qp.node.do(func() error {
		switch {
		case qp.kind != verbs.IBV_QPT_UD:
			return invalid("the QP is %v, and only UD has multicast", qp.kind)
		case !g.gid.IsMulticast():
			return invalid("%v is not a multicast address", gid)
		}
		if err := verbs.AttachMcast(qp.raw, new(rawGID(g.gid)), lid); err != nil {
			return err
		}
		qp.groups[g] = struct{}{}
		return nil
	}))
}

// DetachMulticast undoes [QP.AttachMulticast]. Close does so for every group.
func (qp *QP) DetachMulticast(gid netip.Addr, lid uint16) error {
	g := group{gid.Unmap(), lid}
	return during("detach from multicast group", qp.node.do(func() error {
		if _, attached := qp.groups[g]; !attached {
			return invalid("the QP is not attached to %v with LID %#x", gid, lid)
		}
		return qp.detach(g)
	}))
}

func (qp *QP) detach(g group) error {
	err := destroyed(verbs.DetachMcast(qp.raw, new(rawGID(g.gid)), g.lid))
	if err == nil {
		delete(qp.groups, g)
	}
	return err
}
