package librdmacm

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// resolveLimit is the kernel's time, in milliseconds, for finding a neighbour
// and again for finding a path.
const resolveLimit = 5000

type id struct {
	channel *channel
	handle  func(driver.ConnEvent)
	raw     *rdmacm.CMID
	// ipv4 listens beside a raw that is bound to "::". One identifier for both
	// families resets IPv4's connections on iWARP.
	ipv4         *rdmacm.CMID
	trafficClass uint8
	loopback     netip.Addr       // that a listener asked for
	anyPort      bool             // the kernel chose the dialler's port
	group        *rdmacm.Sockaddr // that it has joined

	connecting sync.WaitGroup // a call of rdma_connect on iWARP
	dial       atomic.Pointer[pendingDial]
}

// pendingDial is an iWARP handshake that has had no answer.
type pendingDial struct{ answered chan struct{} }

func (i *id) deliver(e driver.ConnEvent) {
	if e.Kind == 0 {
		return
	}
	if e.Kind != driver.AddressChanged {
		if dial := i.dial.Swap(nil); dial != nil {
			close(dial.answered)
		}
	}
	i.handle(e)
}

func (i *id) SetHandler(handle func(driver.ConnEvent)) { i.handle = handle }

func (i *id) SetTrafficClass(class uint8) error {
	i.trafficClass = class
	return i.channel.setTrafficClass(i.raw, class)
}

func (c *channel) setTrafficClass(raw *rdmacm.CMID, class uint8) error {
	return c.call(func() error {
		return rdmacm.SetOption(raw, rdmacm.RDMA_OPTION_ID, rdmacm.RDMA_OPTION_ID_TOS, []byte{class})
	})
}

func (i *id) ResolveAddr(local, remote netip.AddrPort) error {
	if ip := remote.Addr(); ip.IsLoopback() || ip.IsUnspecified() {
		own, err := i.channel.ownAddress(local.Addr(), ip.Is4())
		if err != nil {
			return err
		}
		local, remote = netip.AddrPortFrom(own, local.Port()), netip.AddrPortFrom(own, remote.Port())
	}
	source, err := toSockaddr(local)
	if err != nil {
		return err
	}
	destination, err := toSockaddr(remote)
	if err != nil {
		return err
	}
	i.anyPort = local.Port() == 0
	return i.explainBind(local, i.channel.call(func() error { return rdmacm.ResolveAddr(i.raw, source, destination, resolveLimit) }))
}

func (i *id) ResolveRoute() error {
	// The kernel picks the port without asking TCP, and rdma_connect would fail.
	if local := rdmacm.GetLocalAddr(i.raw).AddrPort(); i.anyPort && isIWARP(i.raw) && tcpHolds(local) {
		return fmt.Errorf("TCP has port %d: %w", local.Port(), syscall.EADDRINUSE)
	}
	return i.channel.call(func() error { return rdmacm.ResolveRoute(i.raw, resolveLimit) })
}

func (i *id) Route() driver.Route {
	local, remote := withZones(rdmacm.GetLocalAddr(i.raw).AddrPort(), rdmacm.GetPeerAddr(i.raw).AddrPort())
	if i.loopback.IsValid() {
		local = netip.AddrPortFrom(i.loopback, local.Port())
	}
	return driver.Route{Local: local, Remote: remote, Context: i.raw.Verbs, Port: i.raw.PortNum}
}

func (i *id) QPAttr(attr *verbs.QPAttr) (mask verbs.QPAttrMask, err error) {
	err = i.channel.call(func() (err error) {
		mask, err = rdmacm.InitQPAttr(i.raw, attr)
		return err
	})
	if mask&verbs.IBV_QP_STATE == 0 {
		mask = 0 // iWARP names the port even when there is no move
	}
	return mask, err
}

func connParam(params driver.ConnParams) *rdmacm.ConnParam {
	param := &rdmacm.ConnParam{
		ResponderResources: rdmacm.RDMA_MAX_RESP_RES,
		InitiatorDepth:     rdmacm.RDMA_MAX_INIT_DEPTH,
		RetryCount:         params.Retries,
		RNRRetryCount:      params.RNRRetries,
		QPNum:              params.QPN,
	}
	if params.SRQ {
		param.SRQ = 1
	}
	param.SetPrivateData(params.Data)
	return param
}

func (i *id) Connect(params driver.ConnParams) error {
	connect := func() error { return rdmacm.Connect(i.raw, connParam(params)) }
	if !isIWARP(i.raw) {
		return i.channel.call(connect)
	}
	// siw makes its TCP connection inside the call, which can take minutes.
	params.Data = append([]byte(nil), params.Data...)
	i.dial.Store(&pendingDial{answered: make(chan struct{})})
	i.connecting.Add(1)
	go func() {
		err := i.channel.call(func() error { return uninterrupted(connect) })
		i.connecting.Done()
		if errors.Is(err, syscall.EADDRNOTAVAIL) {
			err = syscall.EADDRINUSE // TCP has a connection between these two ports
		}
		if err != nil {
			i.deliver(driver.ConnEvent{Kind: driver.Failed, Err: err})
		}
	}()
	return nil
}

func (i *id) Pending() <-chan struct{} {
	if dial := i.dial.Load(); dial != nil {
		return dial.answered
	}
	return nil
}

func (i *id) Socket() (func() (driver.Traffic, error), error) {
	if !isIWARP(i.raw) || !isSoftIWARP(i.raw.Verbs) {
		return nil, nil
	}
	route := i.Route()
	return tcpTraffic(route.Local, route.Remote)
}

func (i *id) Accept(params driver.ConnParams) error {
	return i.channel.call(func() error { return rdmacm.Accept(i.raw, connParam(params)) })
}

func (i *id) Reject(data []byte) error {
	return i.channel.call(func() error { return rdmacm.Reject(i.raw, data) })
}

func (i *id) Establish() error {
	return i.channel.call(func() error { return rdmacm.Establish(i.raw) })
}

func (i *id) Disconnect() error {
	if i.Pending() != nil {
		return syscall.EINVAL // the kernel would wait for the answer
	}
	return i.channel.call(func() error { return rdmacm.Disconnect(i.raw) })
}

func (i *id) Join(group netip.Addr, sendOnly bool) (err error) {
	attr := rdmacm.CMJoinMCAttrEx{CompMask: rdmacm.RDMA_CM_JOIN_MC_ATTR_ADDRESS | rdmacm.RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS}
	if sendOnly {
		attr.JoinFlags = rdmacm.RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
	}
	if attr.Addr, err = toSockaddr(netip.AddrPortFrom(group, 0)); err != nil {
		return err
	}
	if err = i.channel.call(func() error { return rdmacm.JoinMulticastEx(i.raw, &attr, 0) }); err == nil {
		i.group = attr.Addr
	}
	return err
}

func (i *id) Close() error {
	i.connecting.Wait()
	if i.group != nil {
		// This frees the library's record. If the kernel refuses, it leaves as it destroys.
		_ = i.channel.call(func() error { return rdmacm.LeaveMulticast(i.raw, i.group) })
	}
	err := errors.Join(i.channel.destroy(i.ipv4), i.channel.destroy(i.raw))
	i.channel.leave()
	return err
}
