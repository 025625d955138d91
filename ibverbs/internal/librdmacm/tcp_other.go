//go:build !linux

package librdmacm

import (
	"errors"
	"net/netip"

	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

func uninterrupted(f func() error) error { return f() }

func tcpTraffic(_, _ netip.AddrPort) (func() (driver.Traffic, error), error) {
	return nil, errors.ErrUnsupported
}

func tcpHolds(netip.AddrPort) bool { return false }
