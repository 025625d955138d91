package rdmanet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet/internal/rsocket"
)

const (
	// handshakeLimit is how long a peer may take to answer, and crowdedLimit how
	// long it may while another waits for its place in the backlog.
	handshakeLimit = 30 * time.Second
	crowdedLimit   = 2 * time.Second
)

var errStalled = fmt.Errorf("%w: the peer left its handshake unfinished for %v, or for %v while others waited",
	syscall.ETIMEDOUT, handshakeLimit, crowdedLimit)

// listener completes handshakes in the background, as a kernel does for TCP.
type listener struct {
	requests *cm.Listener
	addr     net.Addr
	settings settings
	budget   *budget
	onReject func(netip.AddrPort, error) // may be nil

	life   context.Context // its cause is why the listener ended
	stop   context.CancelCauseFunc
	closed atomic.Bool
	work   sync.WaitGroup
	// places has a token for each request from its handshake until Accept.
	places   chan struct{}
	arrivals chan *Conn
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrivals:
		return conn, nil
	case <-l.life.Done():
		return nil, opError("accept", l.addr, context.Cause(l.life))
	}
}

// Close resets the connections that have not been accepted. The others go on.
func (l *listener) Close() error {
	if l.closed.Swap(true) {
		return opError("close", l.addr, net.ErrClosed)
	}
	l.stop(net.ErrClosed)
	l.work.Wait()
	if err := l.requests.Close(); err != nil {
		return opError("close", l.addr, err)
	}
	return nil
}

// run starts a handshake for each request. When one has waited crowdedLimit for
// a place, it tells the handshakes that are under way.
func (l *listener) run() {
	crowded := make(chan struct{})
	for {
		request, peer, ok := l.next()
		for ok && !l.takePlace() {
			close(crowded)
			crowded, ok = make(chan struct{}), l.life.Err() == nil
		}
		if !ok {
			return
		}
		notice := crowded
		l.work.Go(func() {
			defer func() { <-l.places }()
			l.answer(request, peer, notice)
		})
	}
}

// next returns the next valid request, or false if the listener has ended.
func (l *listener) next() (*cm.Request, rsocket.Hello, bool) {
	for l.life.Err() == nil {
		switch request, err := l.requests.Next(l.life); {
		case err == nil:
			peer, err := rsocket.ParseHello(request.PrivateData())
			if err == nil {
				return request, peer, true
			}
			_ = request.Reject([]byte(err.Error())) // fails only if the peer has gone
			l.rejected(request, err)
		case l.life.Err() != nil, errors.Is(err, cm.ErrDeviceRemoved), errors.Is(err, net.ErrClosed):
			l.stop(err)
		}
	}
	return nil, rsocket.Hello{}, false
}

// takePlace reports false if no place came free in time.
func (l *listener) takePlace() bool {
	select {
	case l.places <- struct{}{}:
		return true
	case <-time.After(crowdedLimit):
	case <-l.life.Done():
	}
	return false
}

func (l *listener) answer(request *cm.Request, peer rsocket.Hello, crowded <-chan struct{}) {
	z, release := l.budget.take(l.settings)
	h, ok := l.establish(request, peer, z, crowded)
	if !ok {
		release()
		return
	}
	conn := h.start(peer, true, release)
	select {
	case l.arrivals <- conn:
	case <-l.life.Done():
		reset(conn)
	}
}

func (l *listener) establish(request *cm.Request, peer rsocket.Hello, z sizes, crowded <-chan struct{}) (handshake, bool) {
	link, err := request.Open(l.settings.link(z))
	if err != nil {
		if !errors.Is(err, cm.ErrDisconnected) {
			l.rejected(request, err)
		}
		return handshake{}, false
	}
	// Claiming the peer's byte order spares it all swapping, which librdmacm
	// cannot do on iWARP.
	h, err := prepare(link, z, peer.Order)
	if err != nil {
		if link.Err() == nil {
			l.rejected(request, err)
		}
		_ = link.Reject(cm.Shortage(err)) // fails only if the peer has gone
		return handshake{}, false
	}
	// The peer's time starts here, however long this end took to make its buffers.
	ctx, cancel := context.WithTimeout(l.life, handshakeLimit)
	defer cancel()
	defer time.AfterFunc(crowdedLimit, func() {
		select {
		case <-crowded:
			cancel()
		case <-ctx.Done():
		}
	}).Stop()
	if err := link.Establish(ctx, h.hello()); err != nil {
		if errors.Is(err, ctx.Err()) && l.life.Err() == nil {
			l.rejected(request, errStalled)
		}
		_ = link.Close()
		return handshake{}, false
	}
	return h, true
}

func (l *listener) rejected(request *cm.Request, err error) {
	if l.onReject != nil {
		l.onReject(request.RemoteAddr(), err)
	}
}

// reset ends a connection, of RDMA or TCP, that was never accepted.
func reset(conn net.Conn) {
	_ = conn.(interface{ SetLinger(sec int) error }).SetLinger(0)
	_ = conn.Close()
}
