package rdmanet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/genverbs/verbs/ibverbs"
)

const (
	// headStart is how long RDMA may take before TCP is tried beside it. A host
	// without RDMA drops the request, so silence is the usual refusal.
	headStart = 500 * time.Millisecond
	// portTries bounds the search for a port that is free for both.
	portTries = 10
	// acceptPause is the wait after TCP's accept has failed for a shortage.
	acceptPause = 50 * time.Millisecond
)

// IsRDMA reports whether conn is a [*Conn], or wraps one that its NetConn method
// returns, as a [crypto/tls.Conn] does. Otherwise TCPFallback has given a [*net.TCPConn].
func IsRDMA(conn net.Conn) bool {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return IsRDMA(wrapper.NetConn())
	}
	_, ok := conn.(*Conn)
	return ok
}

// errIWARP ends a dial with TCPFallback before its handshake, which would be
// written into whatever service has the TCP port. Soft-iWARP in Linux 6.1 can
// crash the kernel on that service's answer.
var errIWARP = errors.New("on iWARP, TCPFallback uses TCP alone")

// dialEither returns the first of RDMA and TCP to connect.
func (d *Dialer) dialEither(ctx context.Context, network, address string) (net.Conn, error) {
	race, stop := context.WithCancel(ctx)
	defer stop()
	var (
		rdma    *Conn
		rdmaErr error
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if rdma, rdmaErr = d.dialRDMA(race, network, address); rdmaErr == nil || errors.Is(rdmaErr, ibverbs.ErrInvalid) {
			stop()
		}
	}()
	select {
	case <-done:
	case <-time.After(headStart):
	}

	tcp, tcpErr := d.dialTCP(race, network, address)
	if tcpErr == nil {
		go func() {
			if <-done; rdmaErr == nil {
				_ = rdma.Close() // nothing was written
			}
		}()
		return tcp, nil
	}
	switch <-done; {
	case rdmaErr == nil:
		return rdma, nil
	case ctx.Err() != nil:
		return nil, dialError(nil, ctx.Err())
	case race.Err() != nil:
		return nil, rdmaErr
	}
	e := opError("dial", nil, rdmaErr)
	e.Err = fmt.Errorf("%w; and %w", e.Err, tcpErr)
	return nil, e
}

func (d *Dialer) dialTCP(ctx context.Context, name, address string) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: d.KeepAlive}
	if d.LocalAddr.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(d.LocalAddr)
	}
	if name == network {
		name = "tcp"
	}
	return dialer.DialContext(ctx, name, address)
}

// listenBoth listens with TCP, and on the same port with RDMA if the host can.
func (c *ListenConfig) listenBoth(ctx context.Context, address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, opError("listen", nil, err)
	}
	for try := 1; ; try++ {
		tcp, err := (&net.ListenConfig{KeepAlive: c.KeepAlive}).Listen(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		rdma, err := c.listenRDMA(ctx, net.JoinHostPort(host, strconv.Itoa(tcp.Addr().(*net.TCPAddr).Port)))
		taken := errors.Is(err, syscall.EADDRINUSE)
		switch {
		case err == nil:
			return newDualListener(rdma, tcp), nil
		case !taken && !errors.Is(err, ibverbs.ErrInvalid):
			return newDualListener(tcp), nil
		}
		if _ = tcp.Close(); !taken {
			return nil, err
		}
		if port != "" && port != "0" || try == portTries {
			e := opError("listen", nil, err)
			e.Err = fmt.Errorf("%w; on iWARP, whose ports are TCP's, TCPFallback cannot share one: "+
				"listen on one port without it, and on another with net.Listen", e.Err)
			return nil, e
		}
	}
}

// dualListener accepts from an RDMA listener, if there is one, and a TCP listener.
// It outlives the RDMA device.
type dualListener struct {
	parts    []net.Listener
	arrivals chan net.Conn
	life     context.Context
	stop     context.CancelFunc
	work     sync.WaitGroup
}

func newDualListener(parts ...net.Listener) *dualListener {
	l := &dualListener{parts: parts, arrivals: make(chan net.Conn)}
	l.life, l.stop = context.WithCancel(context.Background())
	for _, part := range parts {
		l.work.Go(func() { l.forward(part) })
	}
	return l
}

func (l *dualListener) forward(part net.Listener) {
	_, rdma := part.(*listener)
	for l.life.Err() == nil {
		conn, err := part.Accept()
		switch {
		case err == nil:
			select {
			case l.arrivals <- conn:
			case <-l.life.Done():
				reset(conn)
			}
		case rdma, errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptPause)
		}
	}
}

func (l *dualListener) Addr() net.Addr { return l.parts[len(l.parts)-1].Addr() }

func (l *dualListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrivals:
		return conn, nil
	case <-l.life.Done():
		return nil, opError("accept", l.Addr(), net.ErrClosed)
	}
}

func (l *dualListener) Close() (err error) {
	l.stop()
	for _, part := range l.parts {
		if next := part.Close(); err == nil {
			err = next
		}
	}
	l.work.Wait()
	return err
}
