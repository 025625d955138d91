package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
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
}

// Listen listens with the zero [ListenConfig].
func Listen(ctx context.Context, address string) (*Listener, error) {
	return new(ListenConfig).Listen(ctx, address)
}

// Listen waits for connections at host:port. An empty host is every IPv4 and
// IPv6 address of every device, and port 0 is a free port. RDMA's ports are
// apart from TCP's, except on iWARP. Only looking up the host obeys ctx.
func (c *ListenConfig) Listen(ctx context.Context, address string) (*Listener, error) {
	_, err := c.check()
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
	var failure error
	for _, local := range locals {
		l, err := c.listen(local)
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

func (c *ListenConfig) listen(local netip.AddrPort) (l *Listener, err error) {
	backlog := cmp.Or(c.Backlog, defaultBacklog)
	l = newListener(c.Config, backlog)
	if l.id, err = newID(l.handle); err != nil {
		return nil, err
	}
	if err := l.start(local, backlog); err != nil {
		_ = l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Listener) start(local netip.AddrPort, backlog int) (err error) {
	if l.addr, err = l.id.bind(local); err != nil {
		if limit := spareDescriptors(); limit != nil {
			return diagnose(err)
		}
		if errors.Is(err, syscall.ENODEV) || errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT) {
			return fmt.Errorf("%w has this address: %w", ibverbs.ErrNoDevice, err)
		}
		return err
	}
	if _, err := l.id.attach(func() { l.stop(ErrDeviceRemoved) }); err != nil {
		return err
	}
	return l.id.do(func(raw *rdmacm.CMID) error { return rdmacm.Listen(raw, int32(backlog)) })
}
