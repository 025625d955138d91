package verbs

import (
	"net/netip"
	"unsafe"

	"github.com/genverbs/verbs/ffi"
)

// String gives g as the IPv6 address that it is, such as "fe80::1" or "::ffff:192.0.2.1".
func (g GID) String() string {
	return netip.AddrFrom16(ffi.Load[[16]byte](unsafe.Pointer(&g))).String()
}
