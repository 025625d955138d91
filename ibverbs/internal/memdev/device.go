package memdev

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// Config describes a device. The zero value is a well-behaved RoCE adapter with one port.
type Config struct {
	// Name defaults to mem0, mem1 and so on, on each host.
	Name string
	// Addr defaults to the first free address from 192.0.2.1.
	Addr netip.Addr
	// Quirks are acted out. The zero value stands for ExactDepth alone.
	Quirks     quirks.Quirks
	IWARP      bool
	InfiniBand *InfiniBand
	// Latency is how long a request of a send queue takes to start. A source
	// buffer that changes meanwhile is reported by [Network.Leaks].
	Latency time.Duration
	// Adjust may change what the device reports. It keeps to its limits on
	// queue depths, scatter entries, the MTU and the length of a message.
	Adjust func(*verbs.DeviceAttrEx, *verbs.PortAttr)
}

// Like returns the configuration that acts like one of [quirks.Providers].
func Like(provider string) (Config, error) {
	if !slices.Contains(quirks.Providers(), provider) {
		return Config{}, fmt.Errorf("unknown provider %q: choose from %s", provider, strings.Join(quirks.Providers(), ", "))
	}
	const release = 65
	return Config{Quirks: quirks.Of(provider, release), IWARP: slices.Contains([]string{"cxgb4", "erdma", "i40iw", "siw"}, provider)}, nil
}

// Device is an adapter. Its methods are those of a test: a program opens it through its [Host].
type Device struct {
	net    *Network
	host   *Host
	config Config
	codes  codes
	number int
	attr   verbs.DeviceAttrEx
	port   verbs.PortAttr
	gids   []verbs.GIDEntry
	pkeys  []uint16

	contexts []*context
	managed  *context // the connection manager's
	keys     keyTable
	counts   Counts
	freeQPNs []uint32

	interceptor
	observer func(Write)
	used     func(memory []byte, written bool)
	failures fifo[verbs.WCStatus]
	holders  []*qp // with held completions

	holding, paused, unreachable, dead, removed bool
}

const (
	onlyPort    = 1
	maxInline   = 1024
	compVectors = 4
)

// AddDevice plugs a device in.
func (h *Host) AddDevice(config Config) (*Device, error) {
	n := h.net
	n.lock()
	defer n.unlock()
	for i := 0; config.Name == ""; i++ {
		if name := fmt.Sprint("mem", i); h.named(name) == nil {
			config.Name = name
		}
	}
	for addr := netip.AddrFrom4([4]byte{192, 0, 2, 1}); !config.Addr.IsValid(); addr = addr.Next() {
		if n.owners[addr] == nil {
			config.Addr = addr
		}
	}
	config.Addr = config.Addr.Unmap()
	config.Quirks = cmp.Or(config.Quirks, quirks.Quirks{ExactDepth: true})
	if ib := config.InfiniBand; ib != nil {
		if err := checkPKeys(ib.PKeys); err != nil {
			return nil, err
		}
	}
	switch {
	case config.IWARP && config.InfiniBand != nil:
		return nil, errors.New("an iWARP device has no InfiniBand port")
	case config.Latency < 0:
		return nil, fmt.Errorf("the latency %v is negative", config.Latency)
	case h.named(config.Name) != nil:
		return nil, fmt.Errorf("the host has a device %q already", config.Name)
	case !config.Addr.IsGlobalUnicast() || config.Addr.Zone() != "":
		return nil, fmt.Errorf("%v is not a global unicast address", config.Addr)
	case n.owners[config.Addr] != nil:
		return nil, fmt.Errorf("%v is taken", config.Addr)
	}
	d := &Device{net: n, host: h, config: config, codes: codesOf(config.Quirks.Provider), number: len(n.devices) + 1}
	d.describe()
	d.setGIDs(d.firstGIDs())
	n.devices, h.devices = append(n.devices, d), append(h.devices, d)
	return d, nil
}

// Host returns the machine that has the device.
func (d *Device) Host() *Host { return d.host }

// Name returns the name that opens the device.
func (d *Device) Name() string { return d.config.Name }

// Addr returns the address that the device was added with.
func (d *Device) Addr() netip.Addr { return d.config.Addr }

func (d *Device) guid() uint64                       { return 0x020000fffe000000 | uint64(d.number) }
func (d *Device) lacks(feature quirks.Features) bool { return d.config.Quirks.Lacks&feature != 0 }
func (d *Device) linkUp() bool                       { return d.port.State == verbs.IBV_PORT_ACTIVE }
func (d *Device) online() bool                       { return d.linkUp() && !d.unreachable && !d.dead }

// full reports whether a work queue has no place left. One whose depth is not exact has a place more than it reports.
func (d *Device) full(used, depth uint32) bool {
	return used > depth || used == depth && d.config.Quirks.ExactDepth
}

// The most bytes in a request, and in an SRD send.
const (
	maxMessage = 1 << 30
	maxSRDSend = 8928
)

func (d *Device) describe() {
	const many = 1 << 20
	a := &d.attr.OrigAttr
	*a = verbs.DeviceAttr{
		NodeGUID: ffi.ToBE64(d.guid()), SysImageGUID: ffi.ToBE64(d.guid()), MaxMRSize: 1 << 47, PageSizeCap: 0xfffff000,
		MaxQP: many, MaxQPWR: 1 << 15, MaxSGE: 32, MaxSGERd: 32, MaxCQ: many, MaxCQE: 1<<22 - 1, MaxMR: many, MaxPD: many, MaxMW: many,
		MaxAH: many, MaxSRQ: many, MaxSRQWR: 1 << 15, MaxSRQSGE: 32, MaxQPRdAtom: 16, MaxQPInitRdAtom: 16, MaxResRdAtom: 16 * many,
		MaxMcastGrp: many, MaxMcastQPAttach: many, MaxTotalMcastQPAttach: many, AtomicCap: verbs.IBV_ATOMIC_HCA, MaxPKeys: 1, PhysPortCnt: 1,
		DeviceCapFlags: verbs.IBV_DEVICE_PORT_ACTIVE_EVENT | verbs.IBV_DEVICE_SYS_IMAGE_GUID | verbs.IBV_DEVICE_RC_RNR_NAK_GEN |
			verbs.IBV_DEVICE_MEM_WINDOW | verbs.IBV_DEVICE_MEM_WINDOW_TYPE_2B | verbs.IBV_DEVICE_MEM_MGT_EXTENSIONS,
	}
	copy(a.FWVer[:], "in memory")
	d.port = verbs.PortAttr{
		State: verbs.IBV_PORT_ACTIVE, PhysState: physLinkUp, MaxMTU: verbs.IBV_MTU_4096, ActiveMTU: verbs.IBV_MTU_4096,
		GIDTblLen: 256, MaxMsgSz: maxMessage, PKeyTblLen: 1, MaxVLNum: 1, ActiveWidth: 2, ActiveSpeed: 32,
		PortCapFlags: verbs.IBV_PORT_CM_SUP, LinkLayer: verbs.IBV_LINK_LAYER_ETHERNET, Flags: verbs.IBV_QPF_GRH_REQUIRED,
	}
	if d.config.IWARP {
		a.MaxSGERd, a.AtomicCap, a.MaxMcastGrp, d.port.Flags = 1, verbs.IBV_ATOMIC_NONE, 0, 0
		a.DeviceCapFlags &^= verbs.IBV_DEVICE_RC_RNR_NAK_GEN
	}
	if d.pkeys = []uint16{defaultPKey}; d.infiniBand() {
		d.describeInfiniBand()
	}
	if d.lacks(quirks.RC) {
		a.AtomicCap = verbs.IBV_ATOMIC_NONE
	}
	if d.lacks(quirks.RC) && d.config.Quirks.HasSRD {
		d.port.MaxMsgSz = maxSRDSend
	}
	d.attr.DeviceCapFlagsEx, d.attr.PhysPortCntEx = uint64(a.DeviceCapFlags)|driver.FlushCapabilities, 1
	if d.config.Adjust != nil {
		d.config.Adjust(&d.attr, &d.port)
	}
}

// The physical states of a port.
const (
	physDisabled = 3
	physLinkUp   = 5
)

// firstGIDs is Soft-RoCE's table: a link-local entry, and then the address. An iWARP port has only its MAC address.
func (d *Device) firstGIDs() []verbs.GIDEntry {
	if d.infiniBand() {
		return d.infiniBandGIDs()
	}
	var raw [16]byte
	if d.config.IWARP {
		binary.BigEndian.PutUint64(raw[:], 0x02<<56|uint64(d.number)<<16)
		return []verbs.GIDEntry{GID(0, netip.AddrFrom16(raw), verbs.IBV_GID_TYPE_IB)}
	}
	raw[0], raw[1] = 0xfe, 0x80
	binary.BigEndian.PutUint64(raw[8:], d.guid())
	return []verbs.GIDEntry{GID(0, netip.AddrFrom16(raw), verbs.IBV_GID_TYPE_ROCE_V2), GID(1, d.config.Addr, verbs.IBV_GID_TYPE_ROCE_V2)}
}

// GID returns an entry for [Device.SetGIDs].
func GID(index int, addr netip.Addr, kind verbs.GIDType) verbs.GIDEntry {
	return verbs.GIDEntry{GID: gidOf(addr), GIDIndex: uint32(index), PortNum: onlyPort, GIDType: kind}
}

func gidOf(addr netip.Addr) (gid verbs.GID) {
	gid.SetRaw(addr.As16())
	return gid
}

func addrOf(gid *verbs.GID) netip.Addr { return netip.AddrFrom16(gid.Raw()).Unmap() }

// GIDs returns the port's table.
func (d *Device) GIDs() []verbs.GIDEntry {
	d.net.lock()
	defer d.net.unlock()
	return slices.Clone(d.gids)
}

// SetGIDs replaces the port's table, and raises IBV_EVENT_GID_CHANGE.
// Traffic from and to an address that has left the table is lost.
func (d *Device) SetGIDs(entries ...verbs.GIDEntry) error {
	d.net.lock()
	defer d.net.unlock()
	for _, e := range entries {
		if owner := d.net.owners[addrOf(&e.GID)]; owner != nil && owner != d {
			return fmt.Errorf("%v is taken", addrOf(&e.GID))
		}
	}
	d.setGIDs(entries)
	d.raise(verbs.IBV_EVENT_GID_CHANGE, onlyPort)
	d.net.reroute()
	return nil
}

func (d *Device) setGIDs(entries []verbs.GIDEntry) {
	for _, addr := range d.owned() {
		delete(d.net.owners, addr)
	}
	d.gids = slices.SortedFunc(slices.Values(entries), func(a, b verbs.GIDEntry) int { return cmp.Compare(a.GIDIndex, b.GIDIndex) })
	for _, addr := range d.owned() {
		d.net.owners[addr] = d
	}
}

// owned returns the addresses that lead to the device.
func (d *Device) owned() []netip.Addr {
	addrs := d.addrs()
	for _, e := range d.gids {
		if d.infiniBand() {
			addrs = append(addrs, addrOf(&e.GID))
		}
	}
	return addrs
}

// addrs returns the device's IP addresses.
func (d *Device) addrs() (addrs []netip.Addr) {
	for _, e := range d.gids {
		if d.config.IWARP || d.infiniBand() {
			return []netip.Addr{d.config.Addr}
		}
		addrs = append(addrs, addrOf(&e.GID))
	}
	return addrs
}
