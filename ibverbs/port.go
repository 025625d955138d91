package ibverbs

import (
	"cmp"
	"net/netip"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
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
	// Index is its place in the port's table, which it may not keep.
	Index int
	// Addr is the GID. One that maps an IPv4 address is given as that address.
	Addr netip.Addr
	Type verbs.GIDType
	// Interface is its network interface, or "" if this namespace has none for it.
	Interface string
	// Foreign marks a RoCE address of another network namespace, such as a
	// container's host. All that share a device see one table.
	Foreign bool

	down bool // its interface
}

// BestGID picks the address most likely to reach a peer: one whose interface
// is up, then RoCE v2 before v1, routable before link-local, IPv4 before IPv6,
// on InfiniBand one with a floating LID, and the lowest index. It passes over foreign addresses, and indexes above 255,
// which no path can name. It reports false if that leaves none.
func (p Port) BestGID() (GID, bool) {
	gids := make([]address.GID, len(p.GIDs))
	for i, g := range p.GIDs {
		gids[i] = address.GID{Index: g.Index, Addr: g.Addr, Type: g.Type, Foreign: g.Foreign, Down: g.down}
	}
	if i := address.Best(gids, func(address.GID) bool { return true }); i >= 0 {
		return p.GIDs[i], true
	}
	return GID{}, false
}

// Interface returns the network interface of the port's first GID that has one
// in this namespace, or "". On InfiniBand that is the IPoIB interface.
func (p Port) Interface() string {
	for _, g := range p.GIDs {
		if g.Interface != "" {
			return g.Interface
		}
	}
	return ""
}

var (
	lanesOfWidth = map[uint8]uint64{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
	// megabitsOfSpeed is for one lane, from SDR to XDR.
	megabitsOfSpeed = map[uint32]uint64{1: 2500, 2: 5000, 4: 10000, 8: 10000, 16: 14000, 32: 25000, 64: 50000, 128: 100000, 256: 200000}
)

// Rate returns the link's nominal rate in bits a second, or false if it is unknown.
func (p Port) Rate() (uint64, bool) {
	rate := lanesOfWidth[p.Attr.ActiveWidth] * megabitsOfSpeed[cmp.Or(p.Attr.ActiveSpeedEx, uint32(p.Attr.ActiveSpeed))] * 1e6
	return rate, rate > 0
}

// Port queries a port. Number 0 selects the one that a QP gets by default: the
// first active one with a usable address, or else the nearest to that.
func (d *Device) Port(number uint8) (Port, error) {
	return use(d, func() (Port, error) {
		best, err := d.addresses.Survey(number, d.source)
		p := Port{Number: best.Port.Number, Attr: best.Port.Attr}
		for _, g := range best.Port.GIDs {
			p.GIDs = append(p.GIDs, GID{g.Index, g.Addr, g.Type, g.Interface, g.Foreign, g.Down})
		}
		return p, err
	})
}

// Source chooses a local address, and with it a port and a device. An address
// must fit every field that is set, so the zero Source takes any.
//
// On InfiniBand and iWARP a GID is not an IP address, and stands for those of
// its network interfaces too. An IPoIB interface brings its partition.
type Source struct {
	Addr netip.Addr
	// Subnet holds the address. Use 0.0.0.0/0 or ::/0 to choose an IP version.
	Subnet netip.Prefix
	// Interface is a name such as "eth0", or "eth0.100" for a VLAN.
	Interface string
}

// WithSource makes [Open] choose a device that has such an address, or refuse
// a named one that has none. It is also the default of [QPConfig.Source].
func WithSource(source Source) Option { return func(s *settings) { s.source = source } }

// String lists the fields that are set.
func (s Source) String() string { return address.Source(s).String() }

// Route is how packets travel to a peer.
type Route struct {
	// ServiceLevel, from 0 to 15, picks the lane on InfiniBand and the VLAN priority on RoCE.
	ServiceLevel uint8
	// TrafficClass is the IP type-of-service byte on RoCE.
	TrafficClass uint8
	// HopLimit is 64 by default.
	HopLimit uint8
	// FlowLabel has 20 bits, and spreads connections over a network's paths.
	FlowLabel uint32
}
