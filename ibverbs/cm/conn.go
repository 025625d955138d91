package cm

import (
	"context"
	"errors"
	"net/netip"
	"sync"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
)

// Conn is one end of a reliable connection. It must be closed, even after it
// has ended.
type Conn struct {
	id      *id
	passive bool
	life    context.Context // its cause is why the connection ended
	stop    context.CancelCauseFunc
	// progress carries each event that lets the handshake go on.
	progress chan struct{}
	close    func() error // runs once

	// Set before the Conn is handed out.
	local, remote netip.AddrPort
	port          uint8
	timers        verbs.QPAttr

	mu     sync.Mutex
	lease  *lease
	queues queues
	data   []byte
	// begun is set by Establish, answerable while the peer's last message can
	// be rejected, and established for good.
	begun, answerable, established bool
}

func newConn(passive bool) *Conn {
	c := &Conn{passive: passive, answerable: passive, progress: make(chan struct{}, 1)}
	c.life, c.stop = context.WithCancelCause(context.Background())
	c.close = sync.OnceValue(func() error {
		c.end(errClosed)
		return errors.Join(c.queues.close(), c.id.close())
	})
	return c
}

// QP returns the connection's queue pair. It takes receives at once, and sends
// when the connection is established.
func (c *Conn) QP() *ibverbs.QP { return c.queues.qp }

// CQ returns the completion queue of sends. It is also that of receives, unless
// [Config] gave them their own.
func (c *Conn) CQ() *ibverbs.CQ { return c.queues.qp.SendCQ() }

// PD returns the domain in which to register the connection's memory. Unless
// [Config] gave it, it closes with the connection, and its device is shared
// with other connections and must not be closed.
func (c *Conn) PD() *ibverbs.PD { return c.queues.qp.PD() }

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() netip.AddrPort { return c.local }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// PrivateData returns what the peer gave to [Conn.Establish], or nil before it
// has arrived. InfiniBand and RoCE pad it with zeros.
func (c *Conn) PrivateData() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.data
}

// Done is closed when the connection ends. Every request still posted then
// completes with [ibverbs.ErrFlushed], after those that had finished.
//
// As with TCP, a silent peer is noticed only by sending to it. A failed request
// is reported by its completion and does not close Done.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err returns why the connection ended, or nil if it has not: [ErrDisconnected],
// [ErrDeviceRemoved], the failure of the handshake, or after Disconnect or Close
// an error that matches [ibverbs.ErrClosed].
func (c *Conn) Err() error { return context.Cause(c.life) }

// Disconnect ends the connection and tells the peer, without waiting. Unlike
// Close it leaves the queues and memory in place, so that the completion of
// every outstanding request can be collected.
func (c *Conn) Disconnect() error {
	return c.abort(errClosed)
}

// Close ends the connection, tells the peer, and closes the queue pair and
// whatever else was made for the connection, with the memory in its domain.
// Outstanding requests are dropped.
func (c *Conn) Close() error { return c.close() }

func (c *Conn) end(cause error) { _ = c.abort(cause) }

// abort ends the connection. The first cause stands.
func (c *Conn) abort(cause error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return nil
	}
	// A peer on the same device may be the first to say that it has gone.
	if c.lease != nil && c.lease.removed.Load() {
		cause = ErrDeviceRemoved
	}
	// In this order, whoever sees a flush finds its cause in Err.
	c.stop(cause)
	var err error
	if c.queues.qp != nil {
		err = c.queues.qp.Abort()
	}
	c.hangUp()
	return err
}

// hangUp tells the peer, or answers its own notice. It needs c.mu. The kernel
// refuses these calls only when there is nobody left to tell.
func (c *Conn) hangUp() {
	_ = c.id.do(func(raw *rdmacm.CMID) error {
		if c.answerable {
			_ = rdmacm.Reject(raw, nil)
		}
		return rdmacm.Disconnect(raw)
	})
}

func (c *Conn) handle(e event) {
	err := e.failure()
	c.mu.Lock()
	switch e.kind {
	case rdmacm.RDMA_CM_EVENT_ADDR_RESOLVED, rdmacm.RDMA_CM_EVENT_ROUTE_RESOLVED:
		c.advance(err)
	case rdmacm.RDMA_CM_EVENT_CONNECT_RESPONSE:
		c.data, c.answerable = e.data, true
		c.advance(err)
	case rdmacm.RDMA_CM_EVENT_ESTABLISHED:
		if !c.passive {
			c.data = e.data // iWARP has no separate response
		}
		c.answerable, c.established = false, c.life.Err() == nil
		c.advance(err)
	case rdmacm.RDMA_CM_EVENT_DISCONNECTED:
		// It can overtake the handshake's last message, and only a peer that
		// was connected sends it: what that peer sent is waiting in the CQ.
		c.established = c.established || c.passive && c.life.Err() == nil
		c.answerable = false
	case rdmacm.RDMA_CM_EVENT_REJECTED:
		if c.passive || c.established {
			err = ErrDisconnected
		}
	}
	c.mu.Unlock()
	if err != nil {
		c.end(err)
	}
}

// advance wakes the handshake, unless err is about to end it. It needs c.mu.
func (c *Conn) advance(err error) {
	if c.life.Err() != nil {
		c.hangUp() // the peer went on after we gave up
	} else if err == nil {
		select {
		case c.progress <- struct{}{}:
		default:
		}
	}
}
