package cm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

const (
	// orderlyLimit is how long an iWARP connection gets to close in order.
	orderlyLimit = 100 * time.Millisecond
	// eventLag is how long the manager's event may come after the device's.
	eventLag = 100 * time.Millisecond
)

// Conn is one end of a reliable connection. It must be closed, even after it
// has ended.
type Conn struct {
	id      id
	passive bool
	life    context.Context // its cause is why the connection ended
	stop    context.CancelCauseFunc
	// progress carries each event that lets the handshake go on.
	progress  chan struct{}
	close     func() error                                   // runs once
	socket    func() (func() (driver.Traffic, error), error) // runs once, when established
	following sync.WaitGroup                                 // a call of followQP

	// Set before the Conn is handed out.
	local, remote netip.AddrPort
	port          uint8
	timers        verbs.QPAttr
	keepAlive     time.Duration
	trafficClass  uint8 // a listener's

	mu     sync.Mutex
	lease  *lease
	queues queues
	data   []byte
	reads  uint8 // how many the peer serves at once
	// begun is set by Establish, answerable while the peer's last message can
	// be rejected, and established for good.
	begun, answerable, established bool
	// hungUp, if set, is closed when the kernel has ended the connection.
	hungUp chan struct{}
}

func newConn(h *host, passive bool) *Conn {
	c := &Conn{id: id{host: h}, passive: passive, answerable: passive, progress: make(chan struct{}, 1)}
	c.life, c.stop = context.WithCancelCause(context.Background())
	c.close, c.socket = sync.OnceValue(c.shut), sync.OnceValues(c.id.socket)
	return c
}

// conns maps each *ibverbs.QP of an open connection to its *Conn.
var conns sync.Map

// ConnOf returns the connection that has a queue pair, or nil if there is none
// or it has been closed. With [ibverbs.Completion.QP] it leads from a completion
// or a message on shared queues to its connection.
func ConnOf(qp *ibverbs.QP) *Conn {
	found, _ := conns.Load(qp)
	c, _ := found.(*Conn)
	return c
}

func (c *Conn) shut() error {
	_ = c.Disconnect()
	c.following.Wait()
	conns.Delete(c.queues.qp)
	if answered := c.id.pending(); answered != nil {
		go func() {
			<-answered
			_ = c.release()
		}()
		return nil
	}
	return c.release()
}

func (c *Conn) release() error {
	err := c.queues.close()
	c.mu.Lock()
	told := c.established
	c.mu.Unlock()
	if told && c.lease.setWatch(&c.id) {
		return errors.Join(err, c.id.detach())
	}
	return errors.Join(err, c.id.close())
}

// QP returns the connection's queue pair. It takes receives at once, and sends
// when the connection is established.
func (c *Conn) QP() *ibverbs.QP { return c.queues.qp }

// CQ returns the completion queue of sends. It is also that of receives, unless
// [Config] gave them their own.
func (c *Conn) CQ() *ibverbs.CQ { return c.queues.qp.SendCQ() }

// PD returns the domain in which to register the connection's memory. Unless
// [Config] gave it, it closes with the connection. Its device is then shared with
// other connections and must not be closed. The device stays open for as long as
// anything that you make on it does.
func (c *Conn) PD() *ibverbs.PD { return c.queues.qp.PD() }

// RecvRing returns the ring that [Config.RecvRing] asked for, or else nil.
func (c *Conn) RecvRing() *ibverbs.RecvRing { return c.queues.ring }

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

// Unacknowledged returns how many bytes Soft-iWARP has given to TCP that the peer
// has not acknowledged. Its sends complete before that. ok is false on other
// devices, without the kernel's module tcp_diag, and when there is no connection.
func (c *Conn) Unacknowledged() (bytes int, ok bool) {
	c.mu.Lock()
	connected := c.established && c.life.Err() == nil
	c.mu.Unlock()
	if !connected {
		return 0, false
	}
	socket, _ := c.socket()
	if socket == nil {
		return 0, false
	}
	traffic, err := socket()
	return traffic.Unacknowledged, err == nil
}

// Done is closed when the connection ends. Every request still posted then
// completes with [ibverbs.ErrFlushed], after those that had finished. The error
// of a ring, a window or a [ibverbs.Request] also matches the cause.
//
// Whatever fails, aborts, resets or closes the QP ends the connection, and the
// peer is told. A request's failure is known once its CQ has been polled. As
// with TCP, a silent peer is noticed only by sending to it, or through
// [Config.KeepAlive].
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err returns why the connection ended, or nil if it has not: [ErrDisconnected],
// [ErrPeerSilent], [ErrDeviceRemoved], the failure of the handshake or of the QP,
// or an error that matches [ibverbs.ErrClosed] if this program ended it.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Disconnect ends the connection and tells the peer, without waiting for its
// program. Unlike Close it leaves the queues and memory in place, so that the
// completion of every outstanding request can be collected. Both may wait as
// [ibverbs.QP.Err] does, if the local address is being removed.
func (c *Conn) Disconnect() error {
	c.mu.Lock()
	qp := c.queues.qp
	c.mu.Unlock()
	if qp != nil && c.life.Err() == nil {
		// If a removed address failed the QP, Err returns when that has left the GID
		// table. To hang up before then would stop Soft-RoCE's manager for good.
		_ = qp.Err()
	}
	return c.abort(errClosed)
}

// Close ends the connection, tells the peer, and closes the queue pair and
// whatever else was made for the connection, with the memory in its domain.
// Outstanding requests are dropped. If the notice to the peer is lost, it is sent
// again in the background, for up to two minutes while the process lasts.
//
// The kernel cannot take back an iWARP dial. If one has had no answer, Close
// returns at once, and these objects are closed when the dial ends.
func (c *Conn) Close() error { return c.close() }

func (c *Conn) end(cause error) { _ = c.abort(cause) }

// followQP ends the connection after its queue pair.
func (c *Conn) followQP() {
	c.mu.Lock()
	if c.life.Err() != nil {
		c.mu.Unlock()
		return
	}
	c.following.Add(1)
	defer c.following.Done()
	qp, accepting := c.queues.qp, c.lease.iWARP && c.begun && !c.established
	c.mu.Unlock()

	cause := qp.Err() // which may wait, as in Disconnect
	// The manager may yet say that the device was removed, or that the peer had connected.
	if accepting || errors.Is(qp.PD().Device().Err(), ibverbs.ErrDeviceFailed) {
		select {
		case <-c.life.Done():
		case <-time.After(eventLag):
		}
	}
	switch {
	case cause == nil:
		cause = errQPClosed
	case c.lease.iWARP, failedAtPeer(cause):
		cause = twofoldError{cause}
	}
	c.end(cause)
}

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
	} else if qp := c.queues.qp; qp != nil && errors.Is(cause, ErrDisconnected) && errors.Is(qp.PD().Device().Err(), ibverbs.ErrDeviceFailed) {
		cause = qp.PD().Device().Err() // on iWARP, stopping the QP disconnects
	}
	// In this order, whoever sees a flush finds its cause in Err.
	c.stop(cause)
	var err error
	switch qp := c.queues.qp; {
	case qp == nil, cause == errQPClosed:
	case cause == errClosed:
		c.hangUpInOrder()
		err = qp.Abort() // it is not closed yet, so its errors must not say so
	default:
		err = hooks.Abort(qp, cause)
	}
	c.hangUp()
	return err
}

// hangUpInOrder lets the kernel close an iWARP connection before its QP fails,
// for which irdma resets TCP (irdma_modify_qp). It needs c.mu, and lets go of it.
func (c *Conn) hangUpInOrder() {
	if !c.lease.iWARP || !c.established {
		return
	}
	hooks.Presume(c.queues.qp, errHungUp)
	hungUp := make(chan struct{})
	c.hungUp = hungUp
	c.hangUp()
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-hungUp:
	case <-time.After(orderlyLimit):
	}
}

// hangUp tells the peer, or answers its own notice. It needs c.mu.
func (c *Conn) hangUp() {
	if !c.passive && !c.begun {
		return
	}
	if c.answerable {
		var reason []byte
		if c.passive {
			reason = Shortage(c.Err())
		}
		_ = c.id.do(func(raw driver.ID) error { return raw.Reject(reason) }) // refused only if there is nobody to tell
	}
	c.id.disconnect(c.established && !c.lease.iWARP)
}

func (c *Conn) handle(e driver.ConnEvent) {
	err := failure(e)
	c.mu.Lock()
	switch e.Kind {
	case driver.Resolved:
		c.advance()
	case driver.ConnectResponse:
		c.data, c.reads, c.answerable = e.Data, e.Reads, true
		c.advance()
	case driver.Established:
		if !c.passive {
			c.data, c.reads = e.Data, e.Reads // iWARP has no separate response
		}
		c.answerable, c.established = false, c.life.Err() == nil
		c.advance()
	case driver.Disconnected:
		// It can overtake the handshake's last message, and only a peer that
		// was connected sends it: what that peer sent is waiting in the CQ.
		c.established = c.established || c.passive && c.begun && c.life.Err() == nil
		c.answerable = false
		if c.hungUp != nil {
			close(c.hungUp)
			c.hungUp = nil
		}
	case driver.Rejected, driver.Refused:
		if c.passive || c.established {
			err = ErrDisconnected
		}
	case driver.Unreachable:
		// The kernel also sends it when the peer's neighbour entry changes or fails
		// (cma_netevent_callback). The QP shows whether the peer still answers.
		if c.established {
			err = nil
		} else if c.begun && !c.passive && c.lease.iWARP && e.Errno == syscall.ETIMEDOUT {
			err = fmt.Errorf("%w: %w: %w", ErrUnreachable, errSlowListener, e.Errno)
		}
	case driver.AddressChanged:
		// Adapters that are bonded in hardware carry the connection on.
		if c.queues.qp != nil {
			hooks.Presume(c.queues.qp, errAddressMoved)
		}
	}
	c.mu.Unlock()
	if err != nil {
		c.end(err)
	}
}

// advance wakes the handshake. It needs c.mu.
func (c *Conn) advance() {
	if c.life.Err() != nil {
		c.hangUp() // the peer went on after we gave up
		return
	}
	select {
	case c.progress <- struct{}{}:
	default:
	}
}
