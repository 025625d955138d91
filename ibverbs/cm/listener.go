package cm

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"sync"

	"github.com/genverbs/verbs/ibverbs"
)

// Listener waits for connections. Use either Accept or Next on it: Accept
// answers every request that arrives while it waits.
type Listener struct {
	id     id
	ip     netip.Addr // as asked for, and known before the first request
	addr   netip.AddrPort
	config ListenConfig
	life   context.Context // its cause is why the listener ended
	stop   context.CancelCauseFunc
	close  func() error // runs once

	arrivals    chan *Request // has room for the whole backlog
	established chan *Conn
	background  sync.WaitGroup

	mu sync.Mutex
	// backlog holds what is still the listener's to close: true for a request
	// that has no answer yet, false for one that Accept or Open is working on.
	backlog map[*Conn]bool
	// moving is set while the listener follows its address to another port.
	moving bool
	// held keeps each device that a request came from, to hear of its removal
	// while no connection is open.
	held map[*device]*lease
}

func newListener(h *host, ip netip.Addr, config ListenConfig) *Listener {
	l := &Listener{
		id:          id{host: h},
		ip:          ip,
		config:      config,
		arrivals:    make(chan *Request, cmp.Or(config.Backlog, defaultBacklog)),
		established: make(chan *Conn),
		backlog:     make(map[*Conn]bool),
		held:        make(map[*device]*lease),
	}
	l.life, l.stop = context.WithCancelCause(context.Background())
	l.close = sync.OnceValue(l.shut)
	return l
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() netip.AddrPort { return l.addr }

// Next returns the next request, for the caller to open or reject.
//
// The listener has ended if the error matches [ibverbs.ErrClosed] or
// [ErrDeviceRemoved]. A request that it cannot serve, such as for a lack of
// descriptors, is rejected and passed over: see [ListenConfig.OnReject].
func (l *Listener) Next(ctx context.Context) (*Request, error) {
	r, _, err := l.wait(ctx, nil)
	if err != nil {
		return nil, opError("accept", l.addr, err)
	}
	return r, nil
}

// Accept returns the next established connection. Handshakes run side by side,
// so a slow peer delays no other, and those that a peer gives up are passed
// over. One that outlasts ctx is kept for the next call. Errors are as for Next,
// but also say if the Config cannot work on the device.
func (l *Listener) Accept(ctx context.Context) (*Conn, error) {
	for {
		r, conn, err := l.wait(ctx, l.established)
		if conn != nil {
			return conn, nil
		}
		if err == nil {
			err = l.answer(r)
		}
		if err != nil {
			return nil, opError("accept", l.addr, err)
		}
	}
}

// Close stops listening and rejects every request that has not been opened.
// Connections that were handed out go on.
func (l *Listener) Close() error { return l.close() }

// lost reports whether a request failed through no fault of the listener's.
func lost(err error) bool {
	return errors.Is(err, ErrDisconnected) || errors.Is(err, ErrDeviceRemoved)
}

// report tells the user of a request that was rejected for err.
func (l *Listener) report(conn *Conn, err error) {
	if l.config.OnReject != nil && !lost(err) {
		l.config.OnReject(conn.remote, err)
	}
}

// wait returns a request, a connection from established, or an error.
func (l *Listener) wait(ctx context.Context, established <-chan *Conn) (*Request, *Conn, error) {
	for l.life.Err() == nil {
		select {
		case conn := <-established:
			return nil, conn, nil
		case r := <-l.arrivals:
			if r.err == nil {
				return r, nil, nil
			}
			_ = r.Reject(Shortage(r.err))
			l.report(r.conn, r.err)
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-l.life.Done():
		}
	}
	return nil, nil, context.Cause(l.life)
}

// answer accepts a request, and leaves the wait for its peer to a goroutine. It
// returns only those errors that every later request would meet too.
func (l *Listener) answer(r *Request) error {
	if err := l.claim(r.conn); err != nil {
		return err
	}
	err := r.conn.open(&l.config.Config)
	// With a wildcard the peer chose the device, so the fault is not the caller's.
	stray := errors.Is(err, errOtherDevice) && l.ip.IsUnspecified()
	unfit := !stray && (errors.Is(err, ibverbs.ErrInvalid) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, ibverbs.ErrClosed) || errors.Is(err, ibverbs.ErrDeviceFailed) && !l.ip.IsUnspecified() && !lost(err))
	if err == nil {
		err = r.conn.begin(l.life, nil)
	}
	if err != nil {
		reason := Shortage(err)
		if stray {
			reason = []byte(reasonOtherDevice)
		}
		_ = r.conn.reject(reason)
		l.settle(r.conn)
		if unfit || l.life.Err() != nil {
			return cmp.Or(context.Cause(l.life), err)
		}
		l.report(r.conn, err)
		return nil
	}
	go func() {
		defer l.settle(r.conn)
		if r.conn.finish(l.life) == nil {
			select {
			case l.established <- r.conn:
				return
			case <-l.life.Done():
			}
		}
		_ = r.conn.Close()
	}()
	return nil
}

func (l *Listener) shut() error {
	l.stop(errClosed)
	l.mu.Lock()
	backlog, held := l.backlog, l.held
	l.backlog, l.held = nil, nil
	l.mu.Unlock()

	var err error
	for conn, unanswered := range backlog {
		if unanswered {
			err = errors.Join(err, conn.Close())
		}
	}
	l.background.Wait()
	for _, lease := range held {
		err = errors.Join(err, lease.release())
	}
	return errors.Join(err, l.id.close())
}
