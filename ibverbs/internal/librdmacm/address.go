package librdmacm

import (
	"fmt"
	"iter"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
)

// toSockaddr returns nil for the zero address.
func toSockaddr(address netip.AddrPort) (*rdmacm.Sockaddr, error) {
	sockaddr, _, err := rdmacm.NewSockaddr(address)
	if err != nil {
		// As text, since ENODEV would be taken for a missing RDMA device.
		return nil, fmt.Errorf("%w: %s", ibverbs.ErrInvalid, err.Error())
	}
	return sockaddr, nil
}

// withZones completes the link-local addresses of an incoming connection, for
// which the kernel gives no interface.
func withZones(local, remote netip.AddrPort) (_, _ netip.AddrPort) {
	ip := local.Addr()
	if !ip.Is6() || !ip.IsLinkLocalUnicast() || ip.Zone() != "" {
		return local, remote
	}
	zone := linkOf(ip).Name
	return netip.AddrPortFrom(ip.WithZone(zone), local.Port()), netip.AddrPortFrom(remote.Addr().WithZone(zone), remote.Port())
}

// linkOf returns the interface that has an address, or the zero value.
func linkOf(ip netip.Addr) net.Interface {
	links, _ := net.Interfaces() // its callers do without
	for _, link := range links {
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			if prefix, ok := address.(*net.IPNet); ok && prefix.IP.Equal(ip.AsSlice()) {
				return link
			}
		}
	}
	return net.Interface{}
}

// addresses yields the machine's addresses that lead to a device, with its name.
func (c *channel) addresses() iter.Seq2[netip.Addr, string] {
	return func(yield func(netip.Addr, string) bool) {
		links, _ := net.Interfaces() // its callers have an error of their own for none
		for _, link := range slices.DeleteFunc(links, func(l net.Interface) bool { return l.Flags&net.FlagUp == 0 }) {
			all, _ := link.Addrs()
			for _, address := range all {
				if prefix, err := netip.ParsePrefix(address.String()); err == nil {
					if name, _ := c.deviceOf(prefix.Addr()); name != "" && !yield(prefix.Addr(), name) {
						return
					}
				}
			}
		}
	}
}

// ownAddress returns what stands in for a loopback address, to which the kernel
// finds no route on RoCE or iWARP. It is the dial's local address, if that has one.
func (c *channel) ownAddress(local netip.Addr, is4 bool) (netip.Addr, error) {
	if local.IsValid() && !local.IsUnspecified() && !local.IsLoopback() {
		return local, nil
	}
	for address := range c.addresses() {
		if address.Is4() == is4 && (is4 || !address.IsLinkLocalUnicast()) {
			return address, nil
		}
	}
	return netip.Addr{}, diagnoseDevice(fmt.Errorf("no device of this host has an address of that IP version: %w", syscall.ENODEV))
}
