package rdmanet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet/internal/rsocket"
)

// Dialer holds options for connecting. The zero value is ready to use.
type Dialer struct {
	// ReadBuffer is how many bytes the peer can write before this end reads, and
	// WriteBuffer how many can be on their way. Each is from 1 KiB to 512 MiB, and
	// is locked memory for as long as the connection is open.
	//
	// The default is 128 KiB. As RLIMIT_MEMLOCK runs short, new connections lock
	// less, down to 4 KiB each, and keep their unread bytes on the heap.
	ReadBuffer, WriteBuffer int
	// KeepAlive is the time within which a peer that has stopped answering is
	// noticed, 15 seconds by default. A negative value turns the probes off.
	KeepAlive time.Duration
	// LocalAddr, if set, is the address to dial from, and so picks the device.
	LocalAddr netip.AddrPort
	// DialTimeout, if set, bounds each dial as a deadline of its context does.
	DialTimeout time.Duration
	// TrafficClass is as in [cm.Dialer]. It does not apply to TCPFallback's connections.
	TrafficClass uint8
	// AckTimeout and Retries are the Timeout and Retries of [cm.Config]. A stream
	// with data on its way outlasts an outage of AckTimeout × (Retries+1), by default
	// 3.8 seconds, if KeepAlive is at least twice that. On iWARP they have no effect.
	AckTimeout time.Duration
	Retries    int
	// TCPFallback dials with TCP if RDMA fails, or has not connected within half a
	// second. The connection is then a [*net.TCPConn]: see [IsRDMA].
	//
	// On iWARP it always uses TCP, since a handshake would go into any service that
	// has the TCP port. Dial an iWARP listener without it.
	TCPFallback bool
}

// Dial connects to a listener at host:port, with the zero [Dialer]. Once it has
// returned, ctx has no effect. A host that takes packets and never answers can
// hold it for over a minute, so give ctx a deadline.
func Dial(ctx context.Context, address string) (*Conn, error) {
	return new(Dialer).dialRDMA(ctx, network, address)
}

// Dial is like the function [Dial], and fits grpc.WithContextDialer. The
// connection is a [*Conn], unless TCPFallback is set.
func (d *Dialer) Dial(ctx context.Context, address string) (net.Conn, error) {
	return d.DialContext(ctx, network, address)
}

// DialContext is like [Dialer.Dial], and fits [net/http.Transport.DialContext].
// The network is "rdma" or "tcp", which mean the same, or "tcp4" or "tcp6" for
// one version of IP.
func (d *Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if _, known := wildcards[network]; !known {
		return nil, dialError(nil, net.UnknownNetworkError(network))
	}
	if d.DialTimeout < 0 {
		return nil, dialError(nil, fmt.Errorf("%w: DialTimeout is %v", ibverbs.ErrInvalid, d.DialTimeout))
	}
	if d.DialTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.DialTimeout)
		defer cancel()
	}
	if d.TCPFallback {
		return d.dialEither(ctx, network, address)
	}
	c, err := d.dialRDMA(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// wildcards has the local address that holds a dial to each network.
var wildcards = map[string]netip.AddrPort{
	network: {},
	"tcp":   {},
	"tcp4":  netip.AddrPortFrom(netip.IPv4Unspecified(), 0),
	"tcp6":  netip.AddrPortFrom(netip.IPv6Unspecified(), 0),
}

func (d *Dialer) dialRDMA(ctx context.Context, network, address string) (_ *Conn, err error) {
	s := settings{d.ReadBuffer, d.WriteBuffer, d.KeepAlive, d.AckTimeout, d.Retries}
	if err := s.check(); err != nil {
		return nil, dialError(nil, err)
	}
	z, release := budgetOf(ctx).take(s)
	defer func() {
		if err != nil {
			release()
		}
	}()
	dialer := cm.Dialer{Config: s.link(z), LocalAddr: cmp.Or(d.LocalAddr, wildcards[network]), TrafficClass: d.TrafficClass}
	var h handshake
	link, err := dialer.DialFunc(ctx, address, func(link *cm.Conn) (_ []byte, err error) {
		if d.TCPFallback && isIWARP(link) {
			return nil, errIWARP
		}
		h, err = prepare(link, z, rsocket.NativeOrder())
		return h.hello(), err
	})
	if err != nil {
		return nil, dialError(nil, err)
	}
	peer, err := rsocket.ParseHello(link.PrivateData())
	if err != nil {
		return nil, dialError(net.TCPAddrFromAddrPort(link.RemoteAddr()), errors.Join(err, link.Close()))
	}
	return h.start(peer, false, release), nil
}
