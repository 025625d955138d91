package ibverbstest

import (
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// Network is hosts that reach each other, and nothing else. Make one with [NewNetwork].
type Network struct {
	net *memdev.Network

	mu        sync.Mutex
	uninstall func()
	closed    bool
}

// NewNetwork returns a network with no hosts.
func NewNetwork() *Network { return &Network{net: memdev.NewNetwork(1)} }

// AddHost adds a machine with one device, mem0. Without options that is a
// RoCE adapter, at the first free address from 192.0.2.1.
func (n *Network) AddHost(options ...Option) (*Host, error) {
	var s settings
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	device, err := n.add(s)
	if err != nil {
		return nil, fmt.Errorf("add in-memory host: %w", err)
	}
	return &Host{network: n, device: device}, nil
}

func (n *Network) add(s settings) (_ *memdev.Device, err error) {
	if n.closed {
		return nil, errClosed
	}
	var config memdev.Config
	if s.provider != "" {
		if config, err = memdev.Like(s.provider); err != nil {
			return nil, invalid(err)
		}
	}
	if s.mtu > verbs.IBV_MTU_4096 {
		return nil, invalid(fmt.Errorf("the MTU is %d, and not one of verbs.IBV_MTU_256 to verbs.IBV_MTU_4096", uint32(s.mtu)))
	}
	if config.Addr, config.Latency, config.InfiniBand = s.addr, s.latency, s.infiniBand; s.mtu != 0 {
		config.Adjust = func(_ *verbs.DeviceAttrEx, port *verbs.PortAttr) { port.ActiveMTU = s.mtu }
	}
	device, err := n.net.AddHost().AddDevice(config)
	return device, invalid(err)
}

// Close stops every device, and undoes [Host.Install]. Its error lists the
// devices, listeners and connections that were still open, and a buffer that
// changed in flight: see [Latency].
func (n *Network) Close() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil
	}
	if n.closed = true; n.uninstall != nil {
		n.uninstall()
	}
	if err := n.net.Close(); err != nil {
		return fmt.Errorf("leaks in the in-memory network:\n%w", err)
	}
	return nil
}

// Option changes a new host.
type Option func(*settings)

type settings struct {
	provider   string
	addr       netip.Addr
	mtu        verbs.MTU
	latency    time.Duration
	infiniBand *memdev.InfiniBand
}

// Provider makes the device act like one of [Providers]: it lacks what that
// lacks, and fails in the same ways. An iWARP provider, such as siw, brings
// that transport: only package cm connects its QPs, and a message that finds
// no receive ends the connection. The empty name is the default device.
func Provider(name string) Option { return func(s *settings) { s.provider = name } }

// Providers returns the names that [Provider] takes, which are rdma-core's.
func Providers() []string { return quirks.Providers() }

// Addr gives the host an IPv4 or IPv6 address.
func Addr(addr netip.Addr) Option { return func(s *settings) { s.addr = addr } }

// MTU sets the active MTU of the device's port, which is otherwise 4096.
func MTU(mtu verbs.MTU) Option { return func(s *settings) { s.mtu = mtu } }

// Latency makes each request of the host's send queues take that long: its data
// moves only then. A program that reads a buffer too early finds the old bytes.
// One that changes a source buffer in flight fails the test, or [Network.Close].
func Latency(d time.Duration) Option { return func(s *settings) { s.latency = d } }

// InfiniBand makes the port an InfiniBand one, with the next free LID of a
// subnet. The host's address is then that of IPoIB, for package cm. Subnet 0
// has the default prefix and no router, and routers join all the others.
// Without P_Keys the port is a full member of the default partition.
func InfiniBand(subnet uint8, pkeys ...uint16) Option {
	return func(s *settings) { s.infiniBand = &memdev.InfiniBand{Subnet: subnet, PKeys: pkeys} }
}
