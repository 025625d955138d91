package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/genverbs/verbs/ibverbs"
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

// firstOnDevice listens on the first of the addresses that a device has.
func firstOnDevice[T any](locals []netip.AddrPort, listen func(netip.AddrPort) (*T, error)) (*T, error) {
	var failure error
	for _, local := range locals {
		l, err := listen(local)
		if err == nil {
			return l, nil
		}
		if !errors.Is(err, ibverbs.ErrNoDevice) {
			return nil, opError("listen", local, err)
		}
		failure = cmp.Or(failure, opError("listen", local, err))
	}
	return nil, failure
}

// firstToAnswer dials the addresses of host:port in turn, until one is neither
// unreachable nor refused.
func firstToAnswer[T any](ctx context.Context, address string, dial func(netip.AddrPort) (*T, error)) (*T, error) {
	remotes, err := lookup(ctx, address)
	if err != nil {
		return nil, opError("dial", netip.AddrPort{}, err)
	}
	var failure error
	for _, remote := range remotes {
		switch c, err := dial(remote); {
		case err == nil:
			return c, nil
		case errors.Is(err, ErrUnreachable):
			failure = cmp.Or(failure, opError("dial", remote, err))
		case errors.Is(err, ErrRefused):
			failure = opError("dial", remote, err)
		default:
			return nil, opError("dial", remote, err)
		}
	}
	return nil, failure
}

func sameFamily(local, remote netip.AddrPort) error {
	if ip := local.Addr().Unmap(); ip.IsValid() && ip.Is4() != remote.Addr().Is4() {
		return fmt.Errorf("%w: the local address %v is of another family", ErrUnreachable, ip)
	}
	return nil
}
