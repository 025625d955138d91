package cm

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
)

const network = "rdma"

// netAddr puts an address in a [net.OpError].
type netAddr struct{ netip.AddrPort }

func (netAddr) Network() string { return network }

// lookup turns host:port into at least one address. An empty host gives the
// given wildcards, and is an error without any. Loopback addresses come last,
// since Debian lists one first for a host's own name, and other hosts lack it.
func lookup(ctx context.Context, address string, wildcards ...netip.Addr) ([]netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return nil, err
	}
	hosts := wildcards
	if literal, err := netip.ParseAddr(host); err == nil {
		hosts = []netip.Addr{literal} // the resolver would drop a zone
	} else if host != "" {
		if hosts, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	if len(hosts) == 0 {
		return nil, &net.AddrError{Err: "missing host in address", Addr: address}
	}
	addresses := make([]netip.AddrPort, len(hosts))
	for i, host := range hosts {
		addresses[i] = netip.AddrPortFrom(host.Unmap(), uint16(port))
	}
	slices.SortStableFunc(addresses, func(a, b netip.AddrPort) int { return cmp.Compare(rank(a.Addr()), rank(b.Addr())) })
	return addresses, nil
}

func rank(ip netip.Addr) int {
	if !ip.IsLoopback() {
		return 0
	}
	return ip.BitLen() // more hosts have IPv4 on a device
}
