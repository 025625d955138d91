package ibverbs

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/genverbs/verbs"
)

// Port is the state of a port when it was queried.
type Port struct {
	// Number counts from 1.
	Number uint8
	Attr   verbs.PortAttr
	// GIDs are the port's addresses, by index.
	GIDs []GID
}

// GID is one address of a port.
type GID struct {
	// Index is its place in the port's table.
	Index int
	// Addr is the GID. One that maps an IPv4 address is given as that address.
	Addr netip.Addr
	Type verbs.GIDType
}

// BestGID picks the address most likely to reach a peer: RoCE v2 before v1,
// then routable before link-local, then IPv4 before IPv6, then the lowest
// index. It reports false if the port has none.
func (p Port) BestGID() (GID, bool) {
	if len(p.GIDs) == 0 {
		return GID{}, false
	}
	return slices.MaxFunc(p.GIDs, func(a, b GID) int { return a.merit() - b.merit() }), true
}

func (g GID) merit() (merit int) {
	if g.Type == verbs.IBV_GID_TYPE_IB {
		return 0
	}
	for _, good := range []bool{g.Type == verbs.IBV_GID_TYPE_ROCE_V2, g.Addr.IsGlobalUnicast(), g.Addr.Is4()} {
		if merit *= 2; good {
			merit++
		}
	}
	return merit
}

func (p Port) gid(index int) (GID, bool) {
	if i := slices.IndexFunc(p.GIDs, func(g GID) bool { return g.Index == index }); i >= 0 {
		return p.GIDs[i], true
	}
	return GID{}, false
}

// needsGID reports whether every packet from the port must carry a global route.
func (p Port) needsGID() bool {
	return p.Attr.LinkLayer == verbs.IBV_LINK_LAYER_ETHERNET || p.Attr.Flags&verbs.IBV_QPF_GRH_REQUIRED != 0
}

// Port queries a port. Number 0 selects the first active one, or else port 1.
func (d *Device) Port(number uint8) (Port, error) {
	return use(&d.node, func() (Port, error) { return d.port(number) })
}

func (d *Device) port(number uint8) (p Port, err error) {
	count := d.attr.OrigAttr.PhysPortCnt
	if number > count {
		return Port{}, invalid("%s has no port %d: it has %d", d.name, number, count)
	}
	p.Number = max(number, 1)
	if err := verbs.QueryPort(d.raw, p.Number, &p.Attr); err != nil {
		return Port{}, err
	}
	for other := 2; number == 0 && p.Attr.State != verbs.IBV_PORT_ACTIVE && other <= int(count); other++ {
		var attr verbs.PortAttr
		if verbs.QueryPort(d.raw, uint8(other), &attr) == nil && attr.State == verbs.IBV_PORT_ACTIVE {
			p.Number, p.Attr = uint8(other), attr
		}
	}
	if p.GIDs, err = d.gids(p); err != nil {
		return Port{}, fmt.Errorf("GIDs of %s port %d: %w", d.name, p.Number, err)
	}
	return p, nil
}

func (d *Device) gids(p Port) (gids []GID, err error) {
	entries := make([]verbs.GIDEntry, 32)
	n, err := verbs.QueryGIDTable(d.raw, entries, 0)
	const mostEntries = 1 << 17
	for errors.Is(err, syscall.EINVAL) && len(entries) < mostEntries { // too short
		entries = make([]verbs.GIDEntry, 8*len(entries))
		n, err = verbs.QueryGIDTable(d.raw, entries, 0)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return d.gidsOneByOne(p), nil
	} else if err != nil {
		return nil, err
	}
	for _, e := range entries[:n] {
		if e.PortNum == uint32(p.Number) {
			gids = append(gids, GID{Index: int(e.GIDIndex), Addr: gidAddr(&e.GID), Type: e.GIDType})
		}
	}
	return gids, nil
}

// gidsOneByOne serves libraries before release 32. They read a file for each of
// up to a thousand slots, so the result is kept until the table changes.
func (d *Device) gidsOneByOne(p Port) []GID {
	d.mu.Lock()
	defer d.mu.Unlock()
	gids, known := d.oldGIDs[p.Number]
	if known {
		return slices.Clone(gids)
	}
	for index := range p.Attr.GIDTblLen {
		var raw verbs.GID
		if verbs.QueryGID(d.raw, p.Number, index, &raw) != nil || raw.Global().InterfaceID == 0 {
			continue // an empty slot
		}
		gid := GID{Index: int(index), Addr: gidAddr(&raw), Type: verbs.IBV_GID_TYPE_IB}
		if p.Attr.LinkLayer == verbs.IBV_LINK_LAYER_ETHERNET {
			gid.Type = verbs.IBV_GID_TYPE_ROCE_V1 // all that a kernel without the file has
			text, _ := os.ReadFile(fmt.Sprintf("/sys/class/infiniband/%s/ports/%d/gid_attrs/types/%d", d.name, p.Number, index))
			if strings.HasPrefix(string(text), "RoCE v2") {
				gid.Type = verbs.IBV_GID_TYPE_ROCE_V2
			}
		}
		gids = append(gids, gid)
	}
	if d.oldGIDs == nil {
		d.oldGIDs = map[uint8][]GID{}
	}
	d.oldGIDs[p.Number] = slices.Clone(gids)
	return gids
}

func (d *Device) forgetGIDs() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.oldGIDs)
}

func gidAddr(gid *verbs.GID) netip.Addr { return netip.AddrFrom16(gid.Raw()).Unmap() }

func rawGID(addr netip.Addr) (gid verbs.GID) {
	gid.SetRaw(addr.As16())
	return gid
}
