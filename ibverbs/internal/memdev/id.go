package memdev

import (
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// id is an rdma_cm_id.
type id struct {
	host   *Host
	number uint64
	handle func(driver.ConnEvent) // nil once closed
	phase  phase
	class  uint8
	// datagrams puts it in the other port space.
	datagrams bool

	local, remote netip.AddrPort
	holdsPort     bool
	dev, far      *Device
	path          path

	own, peers offer
	peer       *id
	qp         *qp      // on iWARP, whose connection this is
	outbox     []func() // messages that wait for a way to the peer
	timer      *time.Timer
}

type phase uint8

const (
	idle phase = iota
	bound
	listening
	addressed
	routed
	dialling  // the request is sent
	answered  // the dialler has the response
	requested // the listening end has the request
	accepted  // and has sent its response
	connected
	ended
	closed
)

// step runs a verb that the given phases allow.
func (i *id) step(verb Verb, run func() error, phases ...phase) error {
	if err := i.host.intercept(verb); err != nil {
		return err
	}
	i.host.net.lock()
	defer i.host.net.unlock()
	if !slices.Contains(phases, i.phase) {
		return refuse(verb, syscall.EINVAL, "the connection's state does not allow it")
	}
	return run()
}

func (i *id) SetHandler(handle func(driver.ConnEvent)) {
	i.host.net.lock()
	defer i.host.net.unlock()
	i.handle = handle
}

func (i *id) SetTrafficClass(class uint8) error {
	return i.step(SetOption, func() error {
		i.class = class
		return nil
	}, idle, bound, addressed, requested)
}

func (i *id) Route() driver.Route {
	i.host.net.lock()
	defer i.host.net.unlock()
	route := driver.Route{Local: i.local, Remote: i.remote}
	if i.dev != nil {
		route.Context, route.Port = &i.dev.managedContext().raw, onlyPort
	}
	return route
}

// isWildcard is true of a loopback address too, as in the kernel.
func isWildcard(addr netip.Addr) bool { return addr.IsUnspecified() || addr.IsLoopback() }

// covers reports whether an identifier that is bound to one address gets what is sent to another.
func covers(bound, addr netip.Addr) bool {
	return bound == addr || bound == netip.IPv6Unspecified() || isWildcard(bound) && bound.Is4() == addr.Is4()
}

func (h *Host) taken(addr netip.Addr, port uint16, datagrams bool) bool {
	return slices.ContainsFunc(h.ports[port], func(other *id) bool {
		return other.datagrams == datagrams && (covers(other.local.Addr(), addr) || covers(addr, other.local.Addr()))
	})
}

// freePort returns 0 if there is none.
func (h *Host) freePort(addr netip.Addr, datagrams bool) uint16 {
	const first, count = 32768, 28232 // Linux's default range
	for range count {
		port := first + h.portsPicked
		if h.portsPicked = (h.portsPicked + 1) % count; !h.taken(addr, port, datagrams) {
			return port
		}
	}
	return 0
}

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

func (i *id) Bind(local netip.AddrPort) error {
	return i.step(BindAddr, func() error { return i.bind(BindAddr, plain(local.Addr()), local.Port()) }, idle)
}

func (i *id) bind(verb Verb, addr netip.Addr, port uint16) error {
	h := i.host
	d := h.net.owners[addr]
	switch {
	case !isWildcard(addr) && (d == nil || d.host != h):
		return refuse(verb, syscall.EADDRNOTAVAIL, "the host does not have %v", addr)
	case d != nil && d.removed:
		return refuse(verb, syscall.ENODEV, "the device of %v was removed", addr)
	case port == 0:
		if port = h.freePort(addr, i.datagrams); port == 0 {
			return refuse(verb, syscall.EADDRNOTAVAIL, "no port is free")
		}
	case h.taken(addr, port, i.datagrams):
		return refuse(verb, syscall.EADDRINUSE, "port %d is taken", port)
	}
	i.phase, i.local, i.dev, i.holdsPort = bound, netip.AddrPortFrom(addr, port), d, true
	h.ports[port] = append(h.ports[port], i)
	return nil
}

func (i *id) Listen(int) error {
	return i.step(Listen, func() error {
		i.phase = listening
		return nil
	}, bound)
}

func (i *id) ResolveAddr(local, remote netip.AddrPort) error {
	return i.step(ResolveAddr, func() error {
		if i.phase == idle {
			addr := plain(local.Addr())
			if !addr.IsValid() {
				addr = netip.IPv6Unspecified()
			}
			if err := i.bind(ResolveAddr, addr, local.Port()); err != nil {
				return err
			}
		}
		if errno := i.findPath(plain(remote.Addr()), remote.Port()); errno != 0 {
			i.tell(driver.ConnEvent{Kind: driver.Unreachable, Errno: errno})
			return nil
		}
		i.phase = addressed
		i.tell(driver.ConnEvent{Kind: driver.Resolved})
		return nil
	}, idle, bound)
}

// source returns the device's address from which to reach another, or the zero value.
func (d *Device) source(to netip.Addr) netip.Addr {
	for _, addr := range d.addrs() {
		if addr.Is4() == to.Is4() && addr.IsLinkLocalUnicast() == to.IsLinkLocalUnicast() {
			return addr
		}
	}
	return netip.Addr{}
}

// findPath picks the devices at both ends. A wildcard or a loopback address leads to the host's first.
func (i *id) findPath(to netip.Addr, port uint16) syscall.Errno {
	h, target := i.host, to
	if len(h.devices) == 0 {
		return syscall.ENODEV
	}
	if isWildcard(to) {
		target = h.devices[0].config.Addr
	}
	far := h.net.owners[target]
	if far == nil || far.removed {
		return syscall.EHOSTUNREACH
	}
	near, from := i.dev, i.local.Addr()
	if near == nil {
		candidates := append([]*Device{far}, h.devices...)
		found := slices.IndexFunc(candidates, func(d *Device) bool {
			return d.host == h && d.linkUp() && d.sharesNetwork(far) && d.source(target).IsValid()
		})
		if found < 0 {
			return syscall.ENETUNREACH
		}
		near = candidates[found]
		from = near.source(target)
	}
	if !near.online() || !far.online() || !near.sharesNetwork(far) || near.partitionWith(far) < 0 || from.Is4() != target.Is4() {
		return syscall.EHOSTUNREACH
	}
	i.dev, i.far, i.path = near, far, path{from: from, to: target}
	switch {
	case to.IsUnspecified():
		to = target
	case to.IsLoopback() && isWildcard(i.local.Addr()):
		from = to
	}
	i.local, i.remote = netip.AddrPortFrom(from, i.local.Port()), netip.AddrPortFrom(to, port)
	return 0
}

func (i *id) ResolveRoute() error {
	return i.step(ResolveRoute, func() error {
		i.phase = routed
		i.tell(driver.ConnEvent{Kind: driver.Resolved})
		return nil
	}, addressed)
}

func (i *id) Close() error {
	if err := i.host.intercept(DestroyID); err != nil {
		return err
	}
	i.host.net.lock()
	defer i.host.net.unlock()
	if i.phase == closed {
		return refuse(DestroyID, syscall.EINVAL, "it is destroyed already")
	}
	i.close()
	return nil
}

func (i *id) close() {
	i.handle = nil
	i.hangUp()
	i.phase = closed
	h, port := i.host, i.local.Port()
	delete(h.net.ids, i.number)
	if !i.holdsPort {
		return
	}
	if h.ports[port] = slices.DeleteFunc(h.ports[port], func(other *id) bool { return other == i }); len(h.ports[port]) == 0 {
		delete(h.ports, port)
	}
}
