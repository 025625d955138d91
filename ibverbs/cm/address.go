package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/genverbs/verbs/ibverbs"
)

const network = "rdma"

// netAddr puts an address in a [net.OpError].
type netAddr struct{ netip.AddrPort }

func (netAddr) Network() string { return network }

// lookup turns host:port into at least one address. An empty host gives the
// given wildcards. Loopback addresses come last, since Debian lists one first
// for a host's own name, and other hosts lack it.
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

// firstToAnswer dials the addresses of host:port in turn. An empty host is this one.
func firstToAnswer[T any](ctx context.Context, address string, dial func(context.Context, netip.AddrPort) (*T, error)) (*T, error) {
	remotes, err := lookup(ctx, address, netip.IPv4Unspecified(), netip.IPv6Unspecified())
	if err != nil {
		return nil, opError("dial", netip.AddrPort{}, err)
	}
	return inTurn(ctx, remotes, dial)
}

// inTurn goes on while addresses are unreachable or have no listener. One that
// is silent for its share of the time goes to the back, as its listener may be slow.
func inTurn[T any](ctx context.Context, remotes []netip.AddrPort, dial func(context.Context, netip.AddrPort) (*T, error)) (*T, error) {
	var failure error
	for ; len(remotes) > 0; remotes = remotes[1:] {
		remote := remotes[0]
		turn, cancel := share(ctx, len(remotes))
		c, err := dial(turn, remote)
		outOfTurn := errors.Is(err, turn.Err()) && ctx.Err() == nil
		cancel()
		switch {
		case err == nil:
			return c, nil
		case outOfTurn:
			remotes = append(remotes, remote)
		case errors.Is(err, ErrUnreachable):
			failure = cmp.Or(failure, opError("dial", remote, err))
		case errors.Is(err, ErrRefused), isUnexplained(err):
			failure = opError("dial", remote, err)
		default:
			return nil, opError("dial", remote, err)
		}
	}
	return nil, failure
}

// share returns a context with one of n parts of the time that is left, as in package net.
func share(ctx context.Context, n int) (context.Context, context.CancelFunc) {
	const least = 2 * time.Second
	deadline, ok := ctx.Deadline()
	if !ok || n == 1 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, max(time.Until(deadline)/time.Duration(n), least))
}

func sameFamily(local, remote netip.AddrPort) error {
	if ip := local.Addr().Unmap(); ip.IsValid() && ip.Is4() != remote.Addr().Is4() {
		return fmt.Errorf("%w: the local address %v is of another family", ErrUnreachable, ip)
	}
	return nil
}
