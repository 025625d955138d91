package memdev

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/genverbs/verbs"
)

// InfiniBand describes a port that LIDs address. [Config.Addr] is then that of IPoIB.
type InfiniBand struct {
	// Subnet 0 has the default prefix and no router. Routers join all others,
	// and forward what is sent to the FLID in a port's GID 1.
	Subnet uint8
	// PKeys is the partition table. By default the port is a full member of the default partition.
	PKeys []uint16
}

const (
	// Each subnet numbers its ports from firstLID, so that a LID of another subnet names the wrong port.
	managerLID, firstLID = 1, 2
	firstFLID            = 0xbf00
	firstMulticastLID    = 0xc000
	permissiveLID        = 0xffff

	fullMember   = 0x8000
	defaultPKey  = 0xffff
	pkeyTableLen = 128
)

var errNotInfiniBand = errors.New("the port is not an InfiniBand one")

func (d *Device) infiniBand() bool { return d.config.InfiniBand != nil }
func (d *Device) flid() uint16     { return firstFLID + uint16(d.config.InfiniBand.Subnet) }

func isMulticastLID(lid uint16) bool { return lid >= firstMulticastLID && lid != permissiveLID }

// sharesSubnet is true of any two ports that are not InfiniBand ones.
func (d *Device) sharesSubnet(other *Device) bool {
	a, b := d.config.InfiniBand, other.config.InfiniBand
	return a == b || a != nil && b != nil && a.Subnet == b.Subnet
}

// sharesNetwork reports whether the two ports are of one kind, with a router between them if they need one.
func (d *Device) sharesNetwork(other *Device) bool {
	a, b := d.config.InfiniBand, other.config.InfiniBand
	return d.config.IWARP == other.config.IWARP && (d.sharesSubnet(other) || a != nil && b != nil && a.Subnet != 0 && b.Subnet != 0)
}

func (d *Device) lidTaken(lid uint16) bool {
	return slices.ContainsFunc(d.net.devices, func(other *Device) bool { return other != d && d.sharesSubnet(other) && other.port.LID == lid })
}

func (d *Device) describeInfiniBand() {
	p := &d.port
	p.LinkLayer, p.Flags, p.SMLID, p.GIDTblLen = verbs.IBV_LINK_LAYER_INFINIBAND, 0, managerLID, 8
	p.PKeyTblLen, d.attr.OrigAttr.MaxPKeys = pkeyTableLen, pkeyTableLen
	for p.LID = firstLID; d.lidTaken(p.LID); {
		p.LID++
	}
	if keys := d.config.InfiniBand.PKeys; len(keys) > 0 {
		d.pkeys = slices.Clone(keys)
	}
}

func (d *Device) infiniBandGIDs() []verbs.GIDEntry {
	gid := func(index int, prefix uint64) verbs.GIDEntry {
		var raw [16]byte
		binary.BigEndian.PutUint64(raw[:], prefix)
		binary.BigEndian.PutUint64(raw[8:], d.guid())
		return GID(index, netip.AddrFrom16(raw), verbs.IBV_GID_TYPE_IB)
	}
	subnet := uint64(d.config.InfiniBand.Subnet)
	if subnet == 0 {
		return []verbs.GIDEntry{gid(0, 0xfe80<<48)}
	}
	return []verbs.GIDEntry{gid(0, 0xfec0<<48|subnet), gid(1, 0xfec0<<48|uint64(d.flid())<<16|subnet)}
}

// localPath is a path with no global route.
func (d *Device) localPath(verb Verb, attr *verbs.AHAttr) (path, error) {
	if !d.infiniBand() {
		return path{}, refuse(verb, syscall.EINVAL, "RoCE needs a global route")
	}
	return path{lid: attr.DLID, level: attr.SL}, nil
}

// lidOf returns the LID by which this port knows another.
func (d *Device) lidOf(other *Device) uint16 {
	if d.sharesSubnet(other) {
		return other.port.LID
	}
	return other.flid()
}

// leadsTo reports whether packets on a path from this port arrive at another.
func (d *Device) leadsTo(p *path, to *Device) bool {
	switch owners := d.net.owners; {
	case !d.sharesNetwork(to), d.infiniBand() && p.lid != d.lidOf(to):
		return false
	case p.global():
		return owners[p.from] == d && owners[p.to] == to
	}
	return d.infiniBand() && d.sharesSubnet(to)
}

// routeTo returns the attributes that the connection manager gives for a path between two IP addresses.
func (d *Device) routeTo(far *Device, p path, class uint8) verbs.AHAttr {
	attr := verbs.AHAttr{IsGlobal: 1, PortNum: onlyPort, GRH: verbs.GlobalRoute{DGID: gidOf(p.to), HopLimit: 64, TrafficClass: class}}
	if d.infiniBand() {
		if attr.DLID = d.lidOf(far); d.sharesSubnet(far) || len(far.gids) == 0 {
			return verbs.AHAttr{PortNum: onlyPort, DLID: attr.DLID}
		}
		attr.GRH.DGID = far.gids[0].GID
	}
	for _, e := range d.gids {
		if addrOf(&e.GID) == p.from {
			attr.GRH.SGIDIndex = uint8(e.GIDIndex)
		}
	}
	return attr
}

// pkeysMatch is the standard's rule: one partition, and at least one full member.
func pkeysMatch(a, b uint16) bool {
	return a&^fullMember != 0 && a&^fullMember == b&^fullMember && (a|b)&fullMember != 0
}

func (q *qp) pkey() uint16 {
	if i := int(q.attr.PKeyIndex); i < len(q.dev.pkeys) {
		return q.dev.pkeys[i]
	}
	return 0
}

func (c *context) QueryPKey(port uint8, index uint16) (uint16, error) {
	return create(c, QueryPort, func() (key uint16, _ error) {
		if int(index) < len(c.dev.pkeys) {
			key = c.dev.pkeys[index]
		}
		return key, checkPort(QueryPort, port)
	})
}

// partitionWith returns the index of the lowest partition in which two ports can talk, or -1.
func (d *Device) partitionWith(far *Device) int {
	best := -1
	for i, key := range d.pkeys {
		shared := slices.ContainsFunc(far.pkeys, func(other uint16) bool { return pkeysMatch(key, other) })
		if shared && (best < 0 || key&^fullMember < d.pkeys[best]&^fullMember) {
			best = i
		}
	}
	return best
}

func checkPKeys(keys []uint16) error {
	if len(keys) > pkeyTableLen {
		return fmt.Errorf("%d P_Keys, and the table holds %d", len(keys), pkeyTableLen)
	}
	return nil
}

// manage runs an act of the subnet manager, and raises its events.
func (d *Device) manage(act func() error, events ...verbs.EventType) error {
	d.net.lock()
	defer d.net.unlock()
	if !d.infiniBand() {
		return errNotInfiniBand
	}
	if err := act(); err != nil {
		return err
	}
	for _, kind := range events {
		d.raise(kind, onlyPort)
	}
	d.net.reroute()
	return nil
}

// SetLID gives the port another LID. What is sent to the old one is lost.
func (d *Device) SetLID(lid uint16) error {
	return d.manage(func() error {
		if lid < firstLID || lid >= firstFLID || d.lidTaken(lid) {
			return fmt.Errorf("the LID %#x is taken, or not from %#x to %#x", lid, firstLID, firstFLID-1)
		}
		d.port.LID = lid
		return nil
	}, verbs.IBV_EVENT_LID_CHANGE)
}

// SetPKeys replaces the partition table. A QP keeps its index, whatever is there now.
func (d *Device) SetPKeys(keys ...uint16) error {
	return d.manage(func() error {
		err := checkPKeys(keys)
		if err == nil {
			d.pkeys = slices.Clone(keys)
		}
		return err
	}, verbs.IBV_EVENT_PKEY_CHANGE)
}

// ChangeManager has a standby subnet manager take the port over. Traffic goes on.
func (d *Device) ChangeManager() error {
	return d.manage(func() error { return nil }, verbs.IBV_EVENT_SM_CHANGE, verbs.IBV_EVENT_CLIENT_REREGISTER)
}
