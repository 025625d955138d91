package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// PacketConfig describes a [PacketConn]. The zero value is ready to use.
type PacketConfig struct {
	// These are as in [Config], but the queue pair is UD, and the connection
	// manager decides its Q_Key too. The ring's size is that of the longest payload.
	PD       *ibverbs.PD
	QP       ibverbs.QPConfig
	CQ       ibverbs.CQConfig
	RecvRing RingConfig
	// TrafficClass is the IP type-of-service byte on RoCE, and picks the service
	// level on InfiniBand, for the peers and groups that are resolved.
	TrafficClass uint8
}

// PacketConn is a UD queue pair at an IP address and port, in librdmacm's port
// space RDMA_PS_UDP. It answers the peers that resolve that address. iWARP has
// no datagrams.
type PacketConn struct {
	id           id
	trafficClass uint8
	life         context.Context // its cause is why it ended
	stop         context.CancelCauseFunc
	close        func() error // runs once

	// Set before the PacketConn is handed out.
	addr netip.AddrPort

	mu     sync.Mutex
	queues queues
	groups map[*Group]struct{}
}

// ListenPacket listens with the zero [PacketConfig].
func ListenPacket(ctx context.Context, address string) (*PacketConn, error) {
	return new(PacketConfig).Listen(ctx, address)
}

// Listen makes a queue pair at host:port. A queue pair has one address, so the
// host must be that of a device. Port 0 is a free port. The ports are apart from
// UDP's, and from those of connections. Only looking up the host obeys ctx.
func (c *PacketConfig) Listen(ctx context.Context, address string) (*PacketConn, error) {
	h, err := hostOf(ctx)
	var locals []netip.AddrPort
	if err == nil {
		locals, err = lookup(ctx, address, netip.IPv4Unspecified())
	}
	if err != nil {
		return nil, opError("listen", netip.AddrPort{}, err)
	}
	return firstOnDevice(locals, func(local netip.AddrPort) (*PacketConn, error) { return c.listen(h, local) })
}

// Dial is Listen on a free port of the address that the routing table gives for
// a peer, and then [PacketConn.Resolve].
func (c *PacketConfig) Dial(ctx context.Context, address string) (p *PacketConn, peer *ibverbs.AH, err error) {
	h, err := hostOf(ctx)
	if err != nil {
		return nil, nil, opError("dial", netip.AddrPort{}, err)
	}
	peer, err = firstToAnswer(ctx, address, func(ctx context.Context, remote netip.AddrPort) (*ibverbs.AH, error) {
		local, err := sourceFor(ctx, h, remote)
		if err != nil {
			return nil, err
		}
		if p, err = c.listen(h, netip.AddrPortFrom(local, 0)); err != nil {
			return nil, err
		}
		peer, err := p.resolve(ctx, remote)
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
		return peer, nil
	})
	if err != nil {
		return nil, nil, err
	}
	return p, peer, nil
}

func sourceFor(ctx context.Context, h *host, remote netip.AddrPort) (local netip.Addr, err error) {
	q, err := startQuery(context.Background(), h, 0)
	if err != nil {
		return local, err
	}
	defer func() { err = errors.Join(err, q.close()) }()
	if _, err := q.step(ctx, func(raw driver.ID) error { return raw.ResolveAddr(netip.AddrPort{}, remote) }); err != nil {
		return local, err
	}
	err = q.id.do(func(raw driver.ID) error {
		local = raw.Route().Local.Addr()
		return nil
	})
	return local, err
}

func (c *PacketConfig) listen(h *host, local netip.AddrPort) (*PacketConn, error) {
	config := Config{PD: c.PD, QP: c.QP, CQ: c.CQ, RecvRing: c.RecvRing}
	if cmp.Or(c.QP.Type, verbs.IBV_QPT_UD) != verbs.IBV_QPT_UD || c.QP.QKey != 0 {
		return nil, fmt.Errorf("%w: QP sets a type other than UD, or a Q_Key, which the connection manager decides", ibverbs.ErrInvalid)
	}
	config.QP.Type = 0
	if _, err := config.check(); err != nil {
		return nil, err
	}
	p := &PacketConn{id: id{host: h, packets: true}, trafficClass: c.TrafficClass, groups: make(map[*Group]struct{})}
	p.life, p.stop = context.WithCancelCause(context.Background())
	p.close = sync.OnceValue(p.shut)
	if err := p.start(local, config); err != nil {
		return nil, errors.Join(portInUse(err), p.Close())
	}
	return p, nil
}

func (p *PacketConn) start(local netip.AddrPort, config Config) error {
	if ip := local.Addr(); ip.IsUnspecified() || ip.IsLoopback() {
		return fmt.Errorf("%w has this address, and a datagram QP is on one device", ibverbs.ErrNoDevice)
	}
	if err := p.id.open(p.handle); err != nil {
		return err
	}
	if err := p.id.bindToListen(local); err != nil {
		return err
	}
	route, lease, err := p.id.attach(func() { p.end(ErrDeviceRemoved) })
	if err != nil {
		return err
	}
	if err := lease.safe.Supports(ibverbs.FeatureUD); err != nil {
		return err
	}
	p.addr = route.Local

	attr, port := verbs.QPAttr{QPState: verbs.IBV_QPS_INIT}, verbs.PortAttr{}
	if err := p.id.do(func(raw driver.ID) error {
		_, err := raw.QPAttr(&attr)
		return cmp.Or(err, lease.driver.QueryPort(route.Port, &port))
	}); err != nil {
		return err
	}
	config.QP.Type, config.QP.QKey = verbs.IBV_QPT_UD, attr.QKey
	if port.LinkLayer == verbs.IBV_LINK_LAYER_ETHERNET {
		config.QP.Source.Addr = local.Addr()
	} else {
		config.QP.GIDIndex, config.QP.PKeyIndex = new(0), attr.PKeyIndex
	}
	queues, err := config.createQueues(lease.safe, route.Port)
	p.mu.Lock()
	p.queues = queues
	p.mu.Unlock()
	if err := cmp.Or(context.Cause(p.life), err); err != nil {
		return err
	}
	return p.id.do(func(raw driver.ID) error { return raw.Listen(defaultBacklog) })
}

// handle tells a peer the QP's number. The kernel keeps nothing for the peer, and
// one that missed the answer asks again.
func (p *PacketConn) handle(e driver.ConnEvent) {
	switch e.Kind {
	case driver.ConnectRequest:
		e.Request.SetHandler(func(driver.ConnEvent) {})
		p.mu.Lock()
		qp := p.queues.qp
		p.mu.Unlock()
		select {
		case <-qp.Done():
		default:
			_ = e.Request.Accept(driver.ConnParams{QPN: qp.QPN()})
		}
		_ = e.Request.Close() // which refuses a request that has no answer
	case driver.DeviceRemoved, driver.Failed:
		p.end(failure(e))
	}
}

func (p *PacketConn) end(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stop(cause); p.queues.qp != nil {
		_ = hooks.Abort(p.queues.qp, cause) // a QP that refuses has ended already
	}
}

// QP returns the queue pair. Its Done and Err tell of a failure, such as [ErrDeviceRemoved].
func (p *PacketConn) QP() *ibverbs.QP { return p.queues.qp }

// CQ is as [Conn.CQ].
func (p *PacketConn) CQ() *ibverbs.CQ { return p.queues.qp.SendCQ() }

// PD is as [Conn.PD].
func (p *PacketConn) PD() *ibverbs.PD { return p.queues.qp.PD() }

// RecvRing returns the ring that [PacketConfig.RecvRing] asked for, or else nil.
func (p *PacketConn) RecvRing() *ibverbs.RecvRing { return p.queues.ring }

// LocalAddr returns the address at which peers resolve the queue pair.
func (p *PacketConn) LocalAddr() netip.AddrPort { return p.addr }

// Resolve asks the peer at host:port for its queue pair, and returns the handle
// for [ibverbs.Send.To]. The handle is the caller's to close, and lasts as long
// as the PD at most. Errors are as for [Dialer.Dial].
func (p *PacketConn) Resolve(ctx context.Context, address string) (*ibverbs.AH, error) {
	return firstToAnswer(ctx, address, func(ctx context.Context, remote netip.AddrPort) (*ibverbs.AH, error) { return p.resolve(ctx, remote) })
}

func (p *PacketConn) resolve(ctx context.Context, remote netip.AddrPort) (*ibverbs.AH, error) {
	local := netip.AddrPortFrom(p.addr.Addr(), 0)
	if err := sameFamily(local, remote); err != nil {
		return nil, err
	}
	q, err := startQuery(p.life, p.id.host, p.trafficClass)
	if err != nil {
		return nil, err
	}
	defer func() { _ = q.close() }() // the answer stands
	var peer driver.Destination
	for _, start := range []func(driver.ID) error{
		func(raw driver.ID) error { return raw.ResolveAddr(local, remote) },
		driver.ID.ResolveRoute,
		func(raw driver.ID) error { return raw.Connect(driver.ConnParams{QPN: p.QP().QPN()}) },
	} {
		if peer, err = q.step(ctx, start); err != nil {
			return nil, err
		}
	}
	return p.createAH(peer)
}

func (p *PacketConn) createAH(to driver.Destination) (*ibverbs.AH, error) {
	peer, route := ibverbs.Endpoint{LID: to.Path.DLID, QPN: to.QPN, QKey: to.QKey}, ibverbs.Route{ServiceLevel: to.Path.SL}
	if header := &to.Path.GRH; to.Path.IsGlobal != 0 {
		peer.GID = netip.AddrFrom16(header.DGID.Raw()).Unmap()
		route.HopLimit, route.FlowLabel = header.HopLimit, header.FlowLabel
		route.TrafficClass = cmp.Or(header.TrafficClass, p.trafficClass) // the kernel leaves it out for a group
	}
	ah, err := p.QP().CreateAH(peer, route)
	if err != nil {
		return nil, cmp.Or(context.Cause(p.life), err)
	}
	return ah, nil
}

// Close leaves every group, and closes the queue pair and whatever else was made
// for it, with the memory and the handles in its domain.
func (p *PacketConn) Close() error { return p.close() }

func (p *PacketConn) shut() (err error) {
	p.stop(errClosed)
	p.mu.Lock()
	groups := p.groups
	p.groups = nil
	p.mu.Unlock()
	for g := range groups {
		err = errors.Join(err, g.Close())
	}
	return errors.Join(err, p.queues.close(), p.id.close())
}
