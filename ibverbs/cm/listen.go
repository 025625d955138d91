package cm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

const (
	defaultBacklog = 1024
	maxBacklog     = 1 << 16 // librdmacm tracks no more identifiers than this
)

// ListenConfig holds options for listening. The zero value is ready to use.
type ListenConfig struct {
	// Config is for the connections that [Listener.Accept] makes.
	Config
	// Backlog is how many requests may wait to be answered, 1024 by default.
	// Any more are rejected.
	Backlog int
	// TrafficClass is the IP type-of-service byte of what accepted connections
	// send. Zero is the dialler's on RoCE, and the system's default on iWARP.
	TrafficClass uint8
	// OnReject, if set, is told of each peer that [Listener.Accept] or
	// [Listener.Next] could not serve, and why. It is called by that call.
	OnReject func(peer netip.AddrPort, err error)
}

// Listen listens with the zero [ListenConfig].
func Listen(ctx context.Context, address string) (*Listener, error) {
	return new(ListenConfig).Listen(ctx, address)
}

// Listen waits for connections at host:port. An empty host is every IPv4 and
// IPv6 address of every device, and port 0 is a free port. RDMA's ports are
// apart from TCP's, except on iWARP. A port that is taken gives
// [syscall.EADDRINUSE]. Only looking up the host obeys ctx.
//
// Of a name's addresses it takes the first that a device has. A loopback address
// is the last choice, and serves only this host.
func (c *ListenConfig) Listen(ctx context.Context, address string) (*Listener, error) {
	h, err := hostOf(ctx)
	if err == nil {
		_, err = c.check()
	}
	if c.Backlog < 0 || c.Backlog > maxBacklog {
		err = fmt.Errorf("%w: a backlog of %d is not from 0 to %d", ibverbs.ErrInvalid, c.Backlog, maxBacklog)
	}
	if err != nil {
		return nil, opError("listen", netip.AddrPort{}, err)
	}
	locals, err := lookup(ctx, address, netip.IPv6Unspecified(), netip.IPv4Unspecified())
	if err != nil {
		return nil, opError("listen", netip.AddrPort{}, err)
	}
	return firstOnDevice(locals, func(local netip.AddrPort) (*Listener, error) { return c.listen(h, local) })
}

func (c *ListenConfig) listen(h *host, local netip.AddrPort) (l *Listener, err error) {
	h.lingering.evict(local.Port())
	for range portTries {
		l = newListener(h, local.Addr(), *c)
		if l.addr, err = l.start(local); err == nil {
			return l, nil
		}
		_ = l.Close()
		if local.Port() != 0 || !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return nil, portInUse(err)
}

// start returns the address that the listener is bound to.
func (l *Listener) start(local netip.AddrPort) (netip.AddrPort, error) {
	if err := l.id.open(l.handle); err != nil {
		return local, err
	}
	if err := l.id.setTrafficClass(l.config.TrafficClass); err != nil {
		return local, err
	}
	if err := l.id.bindToListen(local); err != nil {
		return local, err
	}
	route, _, err := l.id.attach(func() { l.stop(ErrDeviceRemoved) })
	if err != nil {
		return local, err
	}
	return route.Local, l.id.do(func(raw driver.ID) error { return raw.Listen(cap(l.arrivals)) })
}

// follow listens again after a bond has moved the address to another port,
// since requests would no longer reach the old identifier.
func (l *Listener) follow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil || l.moving {
		return
	}
	l.moving = true
	l.background.Go(func() {
		var bound netip.AddrPort
		err := l.id.do(func(raw driver.ID) error {
			bound = raw.Route().Local
			return nil
		})
		if err = errors.Join(err, l.id.close()); err == nil {
			_, err = l.start(bound)
		}
		if err != nil {
			l.stop(fmt.Errorf("%w: %w: %w", errClosed, errAddressMoved, err))
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.moving = false
	})
}
