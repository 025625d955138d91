package rdmanet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
)

const defaultBacklog, maxBacklog = 128, 1 << 16

// ListenConfig holds options for listening. The zero value is ready to use.
type ListenConfig struct {
	// These are as in [Dialer], for each connection.
	ReadBuffer, WriteBuffer int
	KeepAlive               time.Duration
	// Backlog is how many connections are set up ahead of Accept, 128 by default.
	// Each has its buffers. Up to 1,024 more dials wait without any, and the rest
	// are refused.
	Backlog int
	// TrafficClass is as in [cm.ListenConfig].
	TrafficClass uint8
	// These are as in [Dialer].
	AckTimeout time.Duration
	Retries    int
	// TCPFallback also accepts TCP connections on the same port, and only those if
	// the host cannot listen with RDMA. See [IsRDMA]. An iWARP listener needs the
	// TCP port for itself, so there Listen fails with [syscall.EADDRINUSE].
	TCPFallback bool
	// OnReject, if set, is told of each peer that is turned away, and why. Calls may
	// overlap, and must not block or close the listener.
	OnReject func(peer netip.AddrPort, err error)
}

// Listen listens with the zero [ListenConfig].
func Listen(ctx context.Context, address string) (net.Listener, error) {
	return new(ListenConfig).Listen(ctx, address)
}

// Listen waits for connections at host:port. An empty host is every address of
// every RDMA device, and port 0 is a free port. Once it has returned, ctx has no
// effect.
//
// Accept returns a [*Conn], unless TCPFallback is set. It passes over peers that
// break the protocol or give up. If this host is short of locked memory or
// descriptors, the peer is rejected with the reason, and Accept goes on. Handshakes
// run side by side, so connections may come in another order than their dials
// returned.
func (c *ListenConfig) Listen(ctx context.Context, address string) (net.Listener, error) {
	if c.TCPFallback {
		return c.listenBoth(ctx, address)
	}
	return c.listenRDMA(ctx, address)
}

func (c *ListenConfig) listenRDMA(ctx context.Context, address string) (net.Listener, error) {
	s := settings{c.ReadBuffer, c.WriteBuffer, c.KeepAlive, c.AckTimeout, c.Retries}
	err := s.check()
	if c.Backlog < 0 || c.Backlog > maxBacklog {
		err = fmt.Errorf("%w: Backlog is %d, and must be from 0 to %d", ibverbs.ErrInvalid, c.Backlog, maxBacklog)
	}
	if err != nil {
		return nil, opError("listen", nil, err)
	}
	// cm checks the timers now, and not only when a peer dials.
	config := cm.ListenConfig{Config: s.link(s.sizes(defaultBuffer)), TrafficClass: c.TrafficClass, OnReject: c.OnReject}
	requests, err := config.Listen(ctx, address)
	if err != nil {
		return nil, err
	}
	l := &listener{
		requests: requests, addr: net.TCPAddrFromAddrPort(requests.Addr()), settings: s, budget: budgetOf(ctx), onReject: c.OnReject,
		places: make(chan struct{}, cmp.Or(c.Backlog, defaultBacklog)), arrivals: make(chan *Conn),
	}
	l.life, l.stop = context.WithCancelCause(context.Background())
	l.work.Go(l.run)
	return l, nil
}
