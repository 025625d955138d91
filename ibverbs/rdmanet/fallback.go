package rdmanet

import (
	"context"
	"errors"
	"fmt"
	"net"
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
		stop()
	}
	switch <-done; {
	case tcpErr == nil:
		if rdmaErr == nil {
			reset(rdma) // nothing was written
		}
		return tcp, nil
	case rdmaErr == nil:
		return rdma, nil
	}
	e := opError("dial", nil, rdmaErr)
	switch deadline, bounded := ctx.Deadline(); {
	case ctx.Err() != nil:
		e.Err = ctx.Err()
	case bounded && !time.Now().Before(deadline): // package net has its own timer for it
		e.Err = context.DeadlineExceeded
	case race.Err() == nil:
		e.Err = fmt.Errorf("%w; and %w", e.Err, tcpErr)
	}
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

// listenBoth listens with RDMA if the host can, and with TCP. RDMA chooses the
// address, since of a name's addresses package net may take one that no device has.
func (c *ListenConfig) listenBoth(ctx context.Context, address string) (net.Listener, error) {
	tcpConfig := net.ListenConfig{KeepAlive: c.KeepAlive}
	for try := 1; ; try++ {
		rdma, err := c.listenRDMA(ctx, address)
		if errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, ibverbs.ErrInvalid) {
			return nil, err
		}
		if err != nil {
			tcp, err := tcpConfig.Listen(ctx, "tcp", address)
			if err != nil {
				return nil, err
			}
			return newDualListener(tcp), nil
		}
		tcp, err := tcpConfig.Listen(ctx, "tcp", rdma.Addr().String())
		if err == nil {
			return newDualListener(rdma, tcp), nil
		}
		if _ = rdma.Close(); !errors.Is(err, syscall.EADDRINUSE) {
			return nil, err
		}
		if _, port, _ := net.SplitHostPort(address); port != "" && port != "0" || try == portTries {
			e := opError("listen", nil, err)
			e.Err = fmt.Errorf("%w for TCP; on iWARP, whose ports are TCP's, TCPFallback cannot share one: "+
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

func (l *dualListener) Addr() net.Addr { return l.parts[0].Addr() }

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
