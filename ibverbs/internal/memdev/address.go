package memdev

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"syscall"

	"github.com/genverbs/verbs"
)

// path is where packets go.
type path struct {
	from, to        netip.Addr
	class, hopLimit uint8
	flow            uint32
	// On InfiniBand lid is where they go first, and a path within the subnet needs no addresses.
	lid   uint16
	level uint8
}

func (p *path) global() bool { return p.to.IsValid() }

type addressHandle struct {
	raw verbs.AH
	pd  *domain
	path
}

func (d *Device) path(verb Verb, attr *verbs.AHAttr) (p path, err error) {
	if err := checkPort(verb, attr.PortNum); err != nil {
		return p, err
	}
	i := slices.IndexFunc(d.gids, func(e verbs.GIDEntry) bool { return e.GIDIndex == uint32(attr.GRH.SGIDIndex) })
	switch {
	case attr.IsGlobal == 0:
		return d.localPath(verb, attr)
	case i < 0:
		return p, refuse(verb, syscall.ENODATA, "the port has no GID %d", attr.GRH.SGIDIndex)
	}
	p = path{addrOf(&d.gids[i].GID), addrOf(&attr.GRH.DGID), attr.GRH.TrafficClass, attr.GRH.HopLimit, attr.GRH.FlowLabel, attr.DLID, attr.SL}
	if p.to.IsUnspecified() || p.from.Is4() != p.to.Is4() && !p.to.IsMulticast() {
		return p, refuse(verb, syscall.EINVAL, "there is no route from %v to %v", p.from, p.to)
	}
	return p, nil
}

// lookup returns the QP that a path from this device leads to, whatever its state, or nil.
func (d *Device) lookup(p *path, qpn uint32) *qp {
	if q := d.net.qps[qpn]; q != nil && d.online() && q.dev.online() && d.leadsTo(p, q.dev) {
		return q
	}
	return nil
}

func (c *context) CreateAH(raw *verbs.PD, attr *verbs.AHAttr) (*verbs.AH, error) {
	return createIn(c, CreateAH, raw, func(pd *domain) (*verbs.AH, error) { return c.newAH(pd, attr) })
}

func (c *context) newAH(pd *domain, attr *verbs.AHAttr) (*verbs.AH, error) {
	if c.dev.config.IWARP {
		return nil, refuse(CreateAH, syscall.EOPNOTSUPP, "iWARP has no datagrams")
	}
	p, err := c.dev.path(CreateAH, attr)
	if err != nil {
		return nil, err
	}
	ah := &addressHandle{raw: verbs.AH{Context: &c.raw, PD: &pd.raw}, pd: pd, path: p}
	c.ahs[&ah.raw] = ah
	return &ah.raw, nil
}

func (c *context) DestroyAH(raw *verbs.AH) error {
	return destroy(c, DestroyAH, c.ahs, raw, func(ah *addressHandle) error {
		ah.pd.users--
		return nil
	})
}

const grhSize = 40

// writeHeader gives a datagram RoCE v2's header: that of IPv6, or that of IPv4 in the last 20 bytes.
// InfiniBand's is like the first, and without a global route its bytes are not defined.
func (p *path) writeHeader(h *[grhSize]byte, length uint64, infiniBand bool) {
	const udp, overhead = 17, 8 + 12 + 8 + 4 // UDP, BTH, DETH, ICRC
	if !p.global() {
		copy(h[:], "no routing header came with this message")
		return
	}
	*h = [grhSize]byte{}
	if !p.from.Is4() || !p.to.Is4() {
		binary.BigEndian.PutUint32(h[:], 6<<28|uint32(p.class)<<20|p.flow)
		binary.BigEndian.PutUint16(h[4:], uint16(length+overhead))
		h[6], h[7] = udp, p.hopLimit
		*(*[16]byte)(h[8:]), *(*[16]byte)(h[24:]) = p.from.As16(), p.to.As16()
		if infiniBand {
			const bth = 0x1b
			h[6] = bth
			binary.BigEndian.PutUint16(h[4:], uint16(length+overhead-8))
		}
		return
	}
	ip := h[20:]
	ip[0], ip[1], ip[8], ip[9] = 0x45, p.class, p.hopLimit, udp
	binary.BigEndian.PutUint16(ip[2:], uint16(20+length+overhead))
	*(*[4]byte)(ip[12:]), *(*[4]byte)(ip[16:]) = p.from.As4(), p.to.As4()
	var sum uint32
	for i := 0; i < len(ip); i += 2 {
		sum += uint32(binary.BigEndian.Uint16(ip[i:]))
	}
	sum = sum&0xffff + sum>>16
	binary.BigEndian.PutUint16(ip[10:], ^uint16(sum+sum>>16))
}
