package cm

import (
	"context"
	"fmt"

	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
)

func (l *Listener) handle(e event) {
	if e.request == nil {
		if err := e.failure(); err != nil {
			l.stop(err)
		}
		return
	}
	conn := newConn(true)
	conn.id, conn.data = e.request, e.data
	e.request.handle = conn.handle
	r := &Request{listener: l, conn: conn, err: conn.attach()}
	if !l.admit(r) {
		_ = conn.id.do(func(raw *rdmacm.CMID) error { return rdmacm.Reject(raw, []byte("not accepting connections")) })
		_ = conn.Close()
	}
}

// admit queues a request, unless the listener is full or has ended.
func (l *Listener) admit(r *Request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil || len(l.backlog) == cap(l.arrivals) {
		return false
	}
	if lease := r.conn.lease; lease != nil && l.held[lease.device] == nil {
		if extra := lease.extend(func() { l.drop(lease.device) }); extra != nil {
			l.held[lease.device] = extra
		}
	}
	l.backlog[r.conn] = true
	l.arrivals <- r
	return true
}

// drop gives up a device that is being removed.
func (l *Listener) drop(d *device) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lease := l.held[d]; lease != nil {
		delete(l.held, d)
		l.background.Go(func() { _ = lease.release() })
	}
}

// claim reserves the right to answer a request. Close waits until settle.
func (l *Listener) claim(conn *Conn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.backlog == nil {
		return context.Cause(l.life)
	}
	if !l.backlog[conn] {
		return fmt.Errorf("%w: the request was answered already", ibverbs.ErrInvalid)
	}
	l.backlog[conn] = false
	l.background.Add(1)
	return nil
}

// settle ends a claim, once the connection is closed or is its user's.
func (l *Listener) settle(conn *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.backlog, conn)
	l.background.Done()
}
