package address

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

// Source is ibverbs.Source.
type Source struct {
	Addr      netip.Addr
	Subnet    netip.Prefix
	Interface string
}

// String lists the fields that are set.
func (s Source) String() string {
	var parts []string
	if s.Addr.IsValid() {
		parts = append(parts, "address "+s.Addr.String())
	}
	if s.Subnet != (netip.Prefix{}) {
		parts = append(parts, "subnet "+s.Subnet.String())
	}
	if s.Interface != "" {
		parts = append(parts, fmt.Sprintf("interface %q", s.Interface))
	}
	return cmp.Or(strings.Join(parts, " and "), "any address")
}

// fit reports whether g suits. If an interface's name or address is the reason,
// on InfiniBand or iWARP, it returns that interface.
func (s Source) fit(g GID, l *links) (link string, fits bool) {
	holds := func(addr netip.Addr) bool {
		return (!s.Addr.IsValid() || addr == s.Addr.WithZone("").Unmap()) && (s.Subnet == netip.Prefix{} || s.Subnet.Contains(addr))
	}
	named := func(name string) bool {
		return cmp.Or(s.Interface, name) == name && cmp.Or(s.Addr.Zone(), name) == name
	}
	if g.Type != verbs.IBV_GID_TYPE_IB || named("") && holds(g.Addr) {
		return "", named(g.Interface) && holds(g.Addr)
	}
	o, found := l.ofHardware(g.Addr.As16(), func(name string) bool {
		return named(name) && (holds(g.Addr) || slices.ContainsFunc(l.addrsOf(name), holds))
	})
	return o.name, found
}

// maxIndex is the highest that a path can name.
const maxIndex = math.MaxUint8

// Best is ibverbs.Port.BestGID, among those that are wanted. It returns a place in gids, or -1.
func Best(gids []GID, wanted func(GID) bool) int {
	best := -1
	for i, g := range gids {
		if !g.Foreign && g.Index <= maxIndex && (best < 0 || g.merit() > gids[best].merit()) && wanted(g) {
			best = i
		}
	}
	return best
}

func (g GID) merit() int {
	if g.Type == verbs.IBV_GID_TYPE_IB {
		return score(flidOf(g.Addr) != 0)
	}
	return score(!g.Down, g.Type == verbs.IBV_GID_TYPE_ROCE_V2, g.Addr.IsGlobalUnicast(), g.Addr.Is4())
}

// score ranks by qualities, the weightiest first.
func score(qualities ...bool) (n int) {
	for _, has := range qualities {
		if n *= 2; has {
			n++
		}
	}
	return n
}

// Choice is a port, and its best address for a Source.
type Choice struct {
	Port Port
	gid  GID
	link string // by which the Source chose
	// usable means that there is such an address, or that the port needs none.
	usable bool
	source Source
	device string
}

// Active reports whether the port is.
func (c Choice) Active() bool { return c.Port.Attr.State == verbs.IBV_PORT_ACTIVE }

// TopRank is the rank of an active port with a routable address.
const TopRank = 1<<4 - 1

// Rank is higher for a choice that is more likely to reach a peer.
func (c Choice) Rank() int {
	if !c.usable {
		return score(c.Active())
	}
	return score(true, c.Active(), !c.gid.Down, c.gid.Type == verbs.IBV_GID_TYPE_IB || c.gid.Addr.IsGlobalUnicast())
}

// Survey returns the best choice on a port, or with number 0 on any, as things are now.
func (t *Table) Survey(number uint8, source Source) (Choice, error) {
	t.viewing.Lock()
	defer t.viewing.Unlock()
	clear(t.views)
	return t.survey(number, source)
}

func (t *Table) survey(number uint8, source Source) (best Choice, err error) {
	first, last := 1, max(int(t.ports), 1)
	if number != 0 {
		if err := t.CheckPort(number); err != nil {
			return best, err
		}
		first, last = int(number), int(number)
	}
	for n := first; n <= last && best.Rank() < TopRank; n++ {
		port, l, portErr := t.port(uint8(n))
		if err = cmp.Or(err, portErr); portErr != nil {
			continue
		}
		c := Choice{Port: port, source: source, device: t.device.Name(), usable: source == Source{} && !needsGID(&port.Attr)}
		if i := Best(port.GIDs, func(g GID) bool { _, fits := source.fit(g, l); return fits }); i >= 0 {
			c.link, _ = source.fit(port.GIDs[i], l)
			c.gid, c.usable = port.GIDs[i], true
		}
		if best.Port.Number == 0 || c.Rank() > best.Rank() {
			best = c
		}
	}
	if best.Port.Number == 0 {
		return best, err
	}
	return best, nil
}

// Err says why the port has no address for the Source, or is nil.
func (c Choice) Err() error {
	if c.usable {
		return nil
	}
	var local []netip.Addr
	var foreign, high int
	for _, g := range c.Port.GIDs {
		switch {
		case g.Foreign:
			foreign++
		case g.Index > maxIndex:
			high++
		case !slices.Contains(local, g.Addr):
			local = append(local, g.Addr)
		}
	}
	text := "has no GID: bring its network interface up, with an address"
	const listed = 8
	switch {
	case len(local) > listed:
		text = fmt.Sprintf("has no GID for %v, only %v and %d more", c.source, local[:listed], len(local)-listed)
	case len(local) > 0:
		text = fmt.Sprintf("has no GID for %v, only %v", c.source, local)
	case foreign > 0:
		text = fmt.Sprintf("has only GIDs of other network namespaces (%d): give this one an interface of the device, "+
			"such as a macvlan or a virtual function, or use the host's network", foreign)
	}
	if high > 0 {
		text += fmt.Sprintf("; %d lie above index %d, which no path can name: remove other addresses, and add these again", high, maxIndex)
	}
	return fmt.Errorf("%w: %s port %d %s", errs.ErrNoAddress, c.device, c.Port.Number, text)
}

// Want is the part of ibverbs.QPConfig that chooses an address.
type Want struct {
	Port      uint8
	Source    Source
	GIDIndex  *int
	PKeyIndex uint16
	// Default stands in for a zero Source.
	Default Source
}

// Origin is where a QP's packets come from. It never changes.
type Origin struct {
	Port uint8
	Attr verbs.PortAttr
	// GID has the index at which it was first seen.
	GID       GID
	PKeyIndex uint16
	table     *Table
}

// Choose returns the origin for a QP.
func (t *Table) Choose(want Want) (Origin, error) {
	if want.GIDIndex != nil && want.Source != (Source{}) {
		return Origin{}, errs.Invalid("both Source and GIDIndex are set")
	}
	t.viewing.Lock()
	defer t.viewing.Unlock()
	o, err := t.choose(want)
	if err != nil { // no refusal rests on an old view
		clear(t.views)
		return t.choose(want)
	}
	return o, nil
}

func (t *Table) choose(want Want) (Origin, error) {
	c, err := t.survey(want.Port, cmp.Or(want.Source, want.Default))
	if err != nil {
		return Origin{}, err
	}
	o := Origin{Port: c.Port.Number, Attr: c.Port.Attr, GID: c.gid, PKeyIndex: want.PKeyIndex, table: t}
	if want.GIDIndex == nil {
		if err = c.Err(); err == nil && want.PKeyIndex == 0 && o.Attr.LinkLayer == verbs.IBV_LINK_LAYER_INFINIBAND {
			o.PKeyIndex, err = t.partition(&c.Port, t.views[o.Port], c.link)
		}
		return o, err
	}
	i := slices.IndexFunc(c.Port.GIDs, func(g GID) bool { return g.Index == *want.GIDIndex })
	if i < 0 {
		return o, errs.Invalid("port %d has no GID at index %d", o.Port, *want.GIDIndex)
	}
	o.GID = c.Port.GIDs[i]
	return o, errs.InRange("the GID's index", o.GID.Index, maxIndex)
}
