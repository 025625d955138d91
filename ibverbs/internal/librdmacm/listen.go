package librdmacm

import (
	"encoding/binary"
	"errors"
	"math"
	"net/netip"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/rdmacm"
)

func (i *id) Bind(local netip.AddrPort) (err error) {
	// The kernel takes a loopback address for a wildcard, but Soft-iWARP then listens
	// on that address alone, and a dial to it goes to another: see ownAddress.
	if ip := local.Addr(); ip.IsLoopback() {
		i.loopback, local = ip, netip.AddrPortFrom(netip.IPv6Unspecified(), local.Port())
		if ip.Is4() {
			local = netip.AddrPortFrom(netip.IPv4Unspecified(), local.Port())
		}
	}
	if local.Addr() != netip.IPv6Unspecified() {
		return i.explainBind(local, i.channel.bind(i.raw, local))
	}
	on := binary.NativeEndian.AppendUint32(nil, 1)
	if err := i.channel.call(func() error {
		return rdmacm.SetOption(i.raw, rdmacm.RDMA_OPTION_ID, rdmacm.RDMA_OPTION_ID_AFONLY, on)
	}); err != nil {
		return err
	}
	if err := i.channel.bind(i.raw, local); err != nil || i.loopback.IsValid() {
		return i.explainBind(local, err)
	}
	if i.ipv4, err = i.channel.create(i, i.raw.PS); err != nil {
		return err
	}
	if i.trafficClass != 0 {
		if err := i.channel.setTrafficClass(i.ipv4, i.trafficClass); err != nil {
			return err
		}
	}
	local = netip.AddrPortFrom(netip.IPv4Unspecified(), i.Route().Local.Port())
	return i.explainBind(local, i.channel.bind(i.ipv4, local))
}

func (c *channel) bind(raw *rdmacm.CMID, local netip.AddrPort) error {
	sockaddr, err := toSockaddr(local)
	if err != nil {
		return err
	}
	err = c.call(func() error { return rdmacm.BindAddr(raw, sockaddr) })
	if errors.Is(err, syscall.ENODEV) && rdmacm.GetLocalAddr(raw).AddrPort().Port() != 0 { // the kernel has found the device
		return diagnoseDevice(err)
	}
	return err
}

// explainBind corrects the error of a call that took a local address. When a
// wildcard address and another want one port, the kernel says that the address
// is not available.
func (i *id) explainBind(local netip.AddrPort, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, syscall.EADDRNOTAVAIL) && local.Port() != 0 {
		if _, other := i.channel.deviceOf(local.Addr()); other == nil {
			return syscall.EADDRINUSE
		}
	}
	return diagnose(err)
}

// deviceOf binds an address for a moment, and returns its device if it has one.
func (c *channel) deviceOf(address netip.Addr) (name string, err error) {
	trial, err := c.create(nil, rdmacm.RDMA_PS_TCP)
	if err != nil {
		return "", err
	}
	if err = c.bind(trial, netip.AddrPortFrom(address, 0)); err == nil && trial.Verbs != nil {
		name, err = verbs.GetDeviceName(trial.Verbs.Device)
	}
	return name, errors.Join(err, c.destroy(trial))
}

// Listen asks for the kernel's largest backlog, because the kernel drops a
// request above it with no answer.
func (i *id) Listen(int) error {
	return i.channel.call(func() error {
		err := rdmacm.Listen(i.raw, math.MaxInt32)
		if err == nil && i.ipv4 != nil {
			err = rdmacm.Listen(i.ipv4, math.MaxInt32)
		}
		return err
	})
}
