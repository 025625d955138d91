package address

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

// Route is ibverbs.Route.
type Route struct {
	ServiceLevel uint8
	TrafficClass uint8
	HopLimit     uint8
	FlowLabel    uint32
}

// Path returns the way to the peer that has a GID, a LID or both.
func (o *Origin) Path(gid netip.Addr, lid uint16, route Route) (attr verbs.AHAttr, err error) {
	gid = gid.Unmap()
	global := needsGID(&o.Attr) || gid.IsValid() && (lid == 0 || !sameSubnet(o.GID.Addr, gid))
	switch {
	case route.ServiceLevel > 15:
		return attr, errs.Invalid("ServiceLevel is %d, and the most is 15", route.ServiceLevel)
	case route.FlowLabel >= 1<<20:
		return attr, errs.Invalid("FlowLabel %#x has more than 20 bits", route.FlowLabel)
	case global && (!gid.IsValid() || gid.IsUnspecified()):
		return attr, errs.Invalid("the peer has no GID, which port %d needs", o.Port)
	case !global && lid == 0:
		return attr, errs.Invalid("the peer has neither a LID nor a GID")
	case global && o.GID.Type == verbs.IBV_GID_TYPE_ROCE_V2 && gid.Is4() != o.GID.Addr.Is4():
		return attr, errs.Invalid("the peer's GID %v and this QP's %v are of different IP versions; choose with QPConfig.Source", gid, o.GID.Addr)
	}
	if flid := flidOf(gid); flid != 0 && flidOf(o.GID.Addr) != 0 && o.GID.Type == verbs.IBV_GID_TYPE_IB && !sameSubnet(o.GID.Addr, gid) {
		lid = flid
	}
	attr = verbs.AHAttr{DLID: lid, SL: route.ServiceLevel, PortNum: o.Port}
	if global {
		index, err := o.locate()
		if err != nil {
			return attr, err
		}
		attr.IsGlobal = 1
		attr.GRH = verbs.GlobalRoute{
			DGID: Raw(gid), SGIDIndex: index,
			FlowLabel: route.FlowLabel, TrafficClass: route.TrafficClass, HopLimit: cmp.Or(route.HopLimit, 64),
		}
	}
	return attr, nil
}

// Refused adds the cause to the device's refusal of a path from [Origin.Path].
func (o *Origin) Refused(err error) error {
	if _, gone := o.locate(); gone != nil {
		return fmt.Errorf("%w: %w", gone, err)
	}
	// The kernel gives ETIMEDOUT even when it has no route.
	if errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH) {
		return fmt.Errorf("%w: %v has no route to the peer, or no answer from its next hop; check `ip route get` and `ip neigh`: %w",
			errs.ErrUnreachable, o.GID.Addr, err)
	}
	return err
}

// locate returns the index that the address has at present.
func (o *Origin) locate() (uint8, error) {
	t := o.table
	if !t.isRoCE(&o.Attr) { // the subnet manager may change a prefix, but an index keeps its GUID
		return uint8(o.GID.Index), nil
	}
	entries, err := t.device.QueryGIDs(o.Port, &o.Attr)
	if err != nil || slices.ContainsFunc(entries, func(e verbs.GIDEntry) bool {
		return int(e.GIDIndex) == o.GID.Index && addrOf(&e.GID) == o.GID.Addr && e.GIDType == o.GID.Type
	}) {
		return uint8(o.GID.Index), err
	}
	t.viewing.Lock()
	defer t.viewing.Unlock()
	port, _, err := t.port(o.Port)
	if err != nil {
		return 0, err
	}
	// A link-local address may be on several VLANs.
	i := Best(port.GIDs, func(g GID) bool {
		return g.Addr == o.GID.Addr && g.Type == o.GID.Type && (g.Addr.IsGlobalUnicast() || g.Interface == o.GID.Interface)
	})
	if i < 0 {
		return 0, gone(o.GID.Addr, o.Port)
	}
	return uint8(port.GIDs[i].Index), nil
}

func gone(addr netip.Addr, port uint8) error {
	return fmt.Errorf("%w: %v has left the GID table of port %d", errs.ErrAddressGone, addr, port)
}
