package emulated

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

// RouterLID is the LID of the router between InfiniBand subnets, in each of them.
const RouterLID = 0xb000

// Port is the settings of a port. Its tables have up to 8 entries.
type Port struct {
	InfiniBand, Down bool
	// LID is 0 until a subnet manager, at SMLID, has brought an InfiniBand port up.
	LID, SMLID uint16
	// The first GID's prefix is an InfiniBand port's subnet.
	GIDs  []GID
	PKeys []uint16
}

// GID is an entry of a port's table. The zero value is an empty slot.
type GID struct {
	// An IPv4 address stands for its mapped form.
	Addr   netip.Addr
	RoCEv1 bool
}

// RoCE returns the port that an adapter starts with.
func RoCE() Port {
	return Port{GIDs: []GID{{Addr: netip.MustParseAddr("fe80::1")}, {Addr: netip.MustParseAddr("192.0.2.1")}}, PKeys: []uint16{0xffff}}
}

// InfiniBand returns an active port in the default subnet and partition, whose GUID
// ends in its LID. As on an adapter, its second slot has the prefix and no GUID.
func InfiniBand(lid uint16) Port {
	gid := [16]byte{0xfe, 0x80, 8: 0x02, 14: byte(lid >> 8), 15: byte(lid)}
	return Port{
		InfiniBand: true, LID: lid, SMLID: 1, PKeys: []uint16{0xffff},
		GIDs: []GID{{Addr: netip.AddrFrom16(gid)}, {Addr: netip.MustParseAddr("fe80::")}},
	}
}

// sysfsPath is read before a test can change the variable.
var sysfsPath = os.Getenv("SYSFS_PATH")

// current is what this process's sysfs says.
var current = sync.OnceValue(func() *host {
	return Adapters[slices.IndexFunc(Adapters, func(a Adapter) bool { return strings.HasPrefix(Active(), a.Name+"-") })].newHost()
})

// change edits the host until the test ends.
func change(tb testing.TB, edit func(*host)) {
	tb.Helper()
	Device(tb)
	h := current()
	apply := func(to host) {
		if *h = to; h.write(sysfsPath) != nil {
			tb.Errorf("cannot write %s", sysfsPath)
		} else if h.devices > 0 {
			call(library.Symbol("emulated_load_ports"))
		}
	}
	before, after := *h, *h
	after.ports = slices.Clone(h.ports)
	edit(&after)
	apply(after)
	tb.Cleanup(func() { apply(before) })
}

// SetPorts gives the adapter one or two ports until the test ends. An open device
// gets the events for what has changed, and must keep its ports' number and link layers.
func SetPorts(tb testing.TB, ports ...Port) {
	tb.Helper()
	change(tb, func(h *host) { h.ports = slices.Clone(ports) })
}

// LinkDown takes the first port down until up is called or the test ends. Both raise their event.
func LinkDown(tb testing.TB) (up func()) {
	tb.Helper()
	change(tb, func(h *host) { h.ports[0].Down = true })
	return func() { change(tb, func(h *host) { h.ports[0].Down = false }) }
}

// SetDevices has the adapter appear as count devices until the test ends, and returns their names.
func SetDevices(tb testing.TB, count int) (names []string) {
	tb.Helper()
	change(tb, func(h *host) { h.devices = count })
	for i := range count {
		names = append(names, current().name(i))
	}
	return names
}
