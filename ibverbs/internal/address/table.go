// Package address chooses a port and a GID, makes the path to a peer, and
// watches for the loss of a local address.
package address

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

// Table has the addresses of one device, and the bindings to them.
type Table struct {
	device driver.Identity
	ports  uint8

	// open is held to read the device by callers that do not keep it open.
	open   sync.RWMutex
	closed bool

	viewing sync.Mutex
	views   map[uint8]*view

	mu       sync.Mutex
	bindings map[*entry]struct{}
	changes  uint64
}

// New returns the table of a device that has so many ports.
func New(device driver.Identity, ports uint8) *Table {
	return &Table{device: device, ports: ports, views: map[uint8]*view{}, bindings: map[*entry]struct{}{}}
}

// Close comes before the device's own. A [Binding] may be used afterwards.
func (t *Table) Close() {
	t.open.Lock()
	defer t.open.Unlock()
	t.closed = true
}

// Port is the state of a port.
type Port struct {
	Number uint8
	Attr   verbs.PortAttr
	// GIDs may be shared, and must not be changed.
	GIDs []GID
}

// GID is ibverbs.GID.
type GID struct {
	Index     int
	Addr      netip.Addr
	Type      verbs.GIDType
	Interface string
	Foreign   bool
	// Down means that it needs an interface that is.
	Down bool
}

// view is a port's GIDs with their interfaces, which take two netlink dumps to
// find. It holds until the port has an event or another GID table.
type view struct {
	entries []verbs.GIDEntry
	gids    []GID
	links   *links
	// partitions has P_Key indexes by interface.
	partitions map[string]uint16
	expires    time.Time
}

// viewLife bounds how long a view misses a change that the device does not
// report, such as a VLAN that goes down.
const viewLife = time.Second

// CheckPort refuses a number that the device lacks.
func (t *Table) CheckPort(number uint8) error {
	if number == 0 || number > t.ports {
		return errs.Invalid("%s has no port %d: it has %d", t.device.Name(), number, t.ports)
	}
	return nil
}

// port needs t.viewing. It always asks for the attributes, since the MTU changes with no event.
func (t *Table) port(number uint8) (p Port, _ *links, err error) {
	p.Number = number
	if err := t.device.QueryPort(number, &p.Attr); err != nil {
		return Port{}, nil, err
	}
	entries, err := t.device.QueryGIDs(number, &p.Attr)
	if err != nil {
		return Port{}, nil, fmt.Errorf("GIDs of %s port %d: %w", t.device.Name(), number, err)
	}
	v := t.views[number]
	if v == nil || !slices.Equal(v.entries, entries) || time.Now().After(v.expires) {
		v = t.newView(&p.Attr, entries)
		t.views[number] = v
	}
	p.GIDs = v.gids
	return p, v.links, nil
}

func (t *Table) newView(port *verbs.PortAttr, entries []verbs.GIDEntry) *view {
	v := &view{entries: entries, links: newLinks(t.device.System()), partitions: map[string]uint16{}, expires: time.Now().Add(viewLife)}
	for _, e := range entries {
		// An unused slot of InfiniBand's has the subnet's prefix, and the kernel lists it.
		if port.LinkLayer == verbs.IBV_LINK_LAYER_INFINIBAND && e.GID.Global().InterfaceID == 0 {
			continue
		}
		g := GID{Index: int(e.GIDIndex), Addr: addrOf(&e.GID), Type: e.GIDType}
		var o owner
		if t.isRoCE(port) {
			o = v.links.ofRoCE(g.Addr, int(e.NdevIfindex))
		} else {
			o, _ = v.links.ofHardware(e.GID.Raw(), func(string) bool { return true })
		}
		// Verbs on InfiniBand need no IPoIB.
		g.Interface, g.Foreign, g.Down = o.name, o.foreign, o.down && port.LinkLayer != verbs.IBV_LINK_LAYER_INFINIBAND
		v.gids = append(v.gids, g)
	}
	return v
}

func (t *Table) isRoCE(port *verbs.PortAttr) bool {
	return port.LinkLayer == verbs.IBV_LINK_LAYER_ETHERNET && t.device.Transport() != verbs.IBV_TRANSPORT_IWARP
}

// needsGID reports whether every packet from a port must carry a global route.
func needsGID(port *verbs.PortAttr) bool {
	return port.LinkLayer == verbs.IBV_LINK_LAYER_ETHERNET || port.Flags&verbs.IBV_QPF_GRH_REQUIRED != 0
}

func addrOf(gid *verbs.GID) netip.Addr { return netip.AddrFrom16(gid.Raw()).Unmap() }

// Raw returns an address as a GID.
func Raw(addr netip.Addr) (gid verbs.GID) {
	gid.SetRaw(addr.As16())
	return gid
}
