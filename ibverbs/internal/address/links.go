package address

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// links is a view of a namespace's interfaces, for one goroutine at a time. It asks for
// each thing once, when it is first needed. Read the GIDs before that, since an
// address reaches its interface before it reaches the table.
type links struct {
	system driver.System
	list   func() ([]net.Interface, error)
	addrs  map[string][]netip.Addr
}

func newLinks(system driver.System) *links {
	return &links{system: system, list: sync.OnceValues(system.Interfaces), addrs: map[string][]netip.Addr{}}
}

// owner is what is known of a GID's interface. The zero value is nothing.
type owner struct {
	name string
	// foreign means that it is in another namespace.
	foreign bool
	down    bool
}

func (l *links) find(match func(*net.Interface) bool) (owner, bool) {
	all, _ := l.list()
	for i := range all {
		if link := &all[i]; match(link) {
			return owner{name: link.Name, down: link.Flags&net.FlagUp == 0}, true
		}
	}
	return owner{}, false
}

// ofRoCE takes the index that the kernel gives with a GID. That counts within
// the GID's own namespace, so the interface here must have the address too.
func (l *links) ofRoCE(gid netip.Addr, index int) owner {
	if index == 0 {
		return owner{}
	}
	if _, err := l.list(); err != nil { // a sandbox may forbid netlink
		return owner{}
	}
	o, found := l.find(func(link *net.Interface) bool {
		return link.Index == index && (gid == defaultGID(link.HardwareAddr) || slices.Contains(l.addrsOf(link.Name), gid))
	})
	o.foreign = !found
	return o
}

// defaultGID is what a RoCE port has even with IPv6 turned off.
func defaultGID(mac net.HardwareAddr) netip.Addr {
	if len(mac) != 6 {
		return netip.Addr{}
	}
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}

// ofHardware is for iWARP, whose GID starts with the MAC address, and for
// InfiniBand, where IPoIB's hardware address ends with the port's GUID. VLANs
// and partitions have their parent's, so it returns the first that is wanted.
func (l *links) ofHardware(gid [16]byte, wanted func(name string) bool) (owner, bool) {
	return l.find(func(link *net.Interface) bool {
		a := link.HardwareAddr
		return (len(a) == 6 && bytes.HasPrefix(gid[:], a) || len(a) == 20 && bytes.HasSuffix(a, gid[8:])) && wanted(link.Name)
	})
}

// addrsOf returns the IP addresses of an interface.
func (l *links) addrsOf(name string) []netip.Addr {
	addrs, known := l.addrs[name]
	if !known {
		all, _ := l.list()
		if i := slices.IndexFunc(all, func(link net.Interface) bool { return link.Name == name }); i >= 0 {
			addrs, _ = l.system.Addrs(&all[i]) // it has gone since it was listed
		}
		l.addrs[name] = addrs
	}
	return addrs
}
