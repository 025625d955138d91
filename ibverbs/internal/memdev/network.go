// Package memdev is an RDMA device in memory, behind the interfaces of package driver.
//
// One mutex guards a whole [Network]. A call changes state and schedules the
// QPs that this concerns, and they run before the mutex is released. So without
// [Config.Latency] a request that can be carried out is complete when its post
// returns, and no QP's work is ever entered from another's. Timers exist only
// while a request is in flight or waits for a peer, and goroutines only for watches and for the
// connection manager's events.
package memdev

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// Network is devices that reach each other.
type Network struct {
	mu      sync.Mutex
	changed sync.Cond // an asynchronous event was acknowledged, or a host has delivered its events
	ready   fifo[*qp]
	random  *rand.Rand

	devices []*Device
	owners  map[netip.Addr]*Device
	qps     map[uint32]*qp
	lastQPN uint32
	groups  map[netip.Addr][]*qp
	watches map[*watch]struct{}
	misuse  error

	ids, unsent map[uint64]*id // unsent has those with a message that waits
	lastID      uint64
	dispatchers int

	// The memory of the request in progress.
	local, remote [][]byte
	header        [grhSize]byte
}

// NewNetwork returns an empty network. The seed decides the order of SRD's completions.
func NewNetwork(seed uint64) *Network {
	n := &Network{
		random: rand.New(rand.NewPCG(seed, 0)), lastQPN: firstQPN - 1,
		owners: map[netip.Addr]*Device{}, qps: map[uint32]*qp{}, groups: map[netip.Addr][]*qp{}, watches: map[*watch]struct{}{},
		ids: map[uint64]*id{}, unsent: map[uint64]*id{},
	}
	n.changed.L = &n.mu
	return n
}

func (n *Network) lock() { n.mu.Lock() }

func (n *Network) unlock() {
	n.runReady()
	n.mu.Unlock()
}

func (n *Network) runReady() {
	for n.ready.len() > 0 {
		q := n.ready.take()
		q.scheduled = false
		q.run()
	}
}

// reroute makes every QP and every handshake look for its peer again.
func (n *Network) reroute() {
	for _, q := range sortedValues(n.qps) {
		q.peer = nil
		q.schedule()
	}
	for _, i := range sortedValues(n.unsent) {
		i.deliver()
	}
}

// sortedValues keeps the order of a map out of a seeded run.
func sortedValues[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// Host is one machine, with its connection manager.
type Host struct {
	driver.Slot
	interceptor
	net     *Network
	devices []*Device
	system  atomic.Pointer[System]

	ports       map[uint16][]*id
	portsPicked uint16
	notices     fifo[notice]
	dispatching bool
}

// AddHost adds a machine with no device.
func (n *Network) AddHost() *Host { return &Host{net: n, ports: map[uint16][]*id{}} }

// Devices lists the devices that have not been removed.
func (h *Host) Devices() (infos []driver.Info, err error) {
	h.net.lock()
	defer h.net.unlock()
	for _, d := range h.devices {
		infos = append(infos, driver.Info{Name: d.config.Name, GUID: d.guid()})
	}
	return infos, nil
}

// Device returns the device of that name, or nil.
func (h *Host) Device(name string) *Device {
	h.net.lock()
	defer h.net.unlock()
	return h.named(name)
}

func (h *Host) named(name string) *Device {
	if i := slices.IndexFunc(h.devices, func(d *Device) bool { return d.config.Name == name }); i >= 0 {
		return h.devices[i]
	}
	return nil
}

// Open opens a device.
func (h *Host) Open(name string) (driver.Device, error) {
	d := h.Device(name)
	if d == nil {
		return nil, refuse(OpenDevice, syscall.ENODEV, "there is no %q", name)
	}
	if err := d.enter(OpenDevice); err != nil {
		return nil, err
	}
	defer h.net.unlock()
	return d.open(), nil
}
