package umad

import "net/netip"

// String gives g as the IPv6 address that it is, such as "fe80::1".
func (g GID) String() string { return netip.AddrFrom16(g.Raw()).String() }
