package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
)

// Establish completes the handshake of a connection from [Dialer.Resolve] or
// [Request.Open]. The peer may send as soon as it is called. It passes on up to
// 56 bytes of private data when dialling, and up to 196 when accepting.
//
// If the handshake fails or ctx is done, the connection ends and its receives
// are flushed. Once it has succeeded, ctx has no effect.
func (c *Conn) Establish(ctx context.Context, privateData []byte) error {
	err := c.begin(ctx, privateData)
	if err == nil {
		err = c.finish(ctx)
	}
	if err == nil {
		return nil
	}
	if c.passive {
		return opError("accept", c.remote, err)
	}
	return opError("dial", c.remote, err)
}

// attach takes up the device and the addresses that the kernel chose.
func (c *Conn) attach() error {
	err := c.id.do(func(raw *rdmacm.CMID) error {
		c.local, c.remote = fromSockaddr(rdmacm.GetLocalAddr(raw)), fromSockaddr(rdmacm.GetPeerAddr(raw))
		c.local, c.remote = withZones(c.local, c.remote)
		c.port = raw.PortNum
		return nil
	})
	if err != nil {
		return err
	}
	lease, err := c.id.attach(func() { c.end(ErrDeviceRemoved) })
	if err != nil {
		return err
	}
	if lease == nil {
		return ibverbs.ErrNoDevice
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lease = lease
	return nil
}

// open makes the queues of an attached connection.
func (c *Conn) open(config *Config) (err error) {
	if c.timers, err = config.check(); err != nil {
		return err
	}
	queues, err := config.createQueues(c.lease.safe, c.port)
	c.mu.Lock()
	c.queues = queues
	c.mu.Unlock()
	if ended := c.Err(); ended != nil {
		return ended
	}
	return err
}

// begin sends this end's half of the handshake.
func (c *Conn) begin(ctx context.Context, data []byte) error {
	limit, send := maxRequestData, rdmacm.Connect
	if c.passive {
		limit, send = maxAcceptData, rdmacm.Accept
	}
	if err := checkData(data, limit); err != nil {
		return err
	}
	c.mu.Lock()
	again := c.begun
	c.begun = true
	c.mu.Unlock()
	if again {
		return fmt.Errorf("%w: the handshake was started already", ibverbs.ErrInvalid)
	}

	if err := cmp.Or(c.Err(), ctx.Err()); err != nil {
		return c.fail(err)
	}
	if c.passive {
		if err := c.ready(); err != nil {
			return c.fail(err)
		}
	}
	param := rdmacm.ConnParam{
		ResponderResources: rdmacm.RDMA_MAX_RESP_RES,
		InitiatorDepth:     rdmacm.RDMA_MAX_INIT_DEPTH,
		RetryCount:         c.timers.RetryCnt,
		RNRRetryCount:      c.timers.RNRRetry,
		QPNum:              c.queues.qp.QPN(),
	}
	if c.queues.sharedReceives {
		param.SRQ = 1
	}
	param.SetPrivateData(data)
	c.mu.Lock()
	err := c.Err()
	if err == nil {
		err = c.id.do(func(raw *rdmacm.CMID) error { return send(raw, &param) })
	}
	// A rejection after an acceptance would leave the kernel resending the
	// latter, and Close waiting for that, for over a minute.
	c.answerable = c.answerable && err != nil
	c.mu.Unlock()
	if err != nil {
		if c.passive {
			err = abandoned(err)
		}
		return c.fail(err)
	}
	return nil
}

// finish waits for the peer's half of the handshake.
func (c *Conn) finish(ctx context.Context) error {
	err := c.await(ctx)
	c.mu.Lock()
	established := c.established
	c.mu.Unlock()
	if established && (err == nil || errors.Is(err, ErrDisconnected)) {
		return nil
	}
	if err != nil {
		return err
	}

	if err := c.ready(); err != nil {
		return c.fail(err)
	}
	c.mu.Lock()
	if err = c.Err(); err == nil {
		err = abandoned(c.id.do(rdmacm.Establish))
	}
	c.answerable, c.established = err != nil, err == nil
	c.mu.Unlock()
	if err != nil {
		return c.fail(err)
	}
	return nil
}

// await waits for the handshake's next step. It ends the connection if ctx is
// done first.
func (c *Conn) await(ctx context.Context) error {
	select {
	case <-c.progress:
		return nil
	case <-c.life.Done():
		return c.Err()
	case <-ctx.Done():
		return c.fail(ctx.Err())
	}
}

// fail ends the connection and returns the first cause.
func (c *Conn) fail(cause error) error {
	c.end(cause)
	return c.Err()
}

// ready takes the queue pair to RTS, with the attributes that the handshake
// agreed and this end's timers.
func (c *Conn) ready() error {
	limits := c.lease.safe.Attr().OrigAttr
	for _, state := range []verbs.QPState{verbs.IBV_QPS_INIT, verbs.IBV_QPS_RTR, verbs.IBV_QPS_RTS} {
		attr := verbs.QPAttr{QPState: state}
		var mask verbs.QPAttrMask
		err := c.id.do(func(raw *rdmacm.CMID) (err error) {
			mask, err = rdmacm.InitQPAttr(raw, &attr)
			return err
		})
		if err != nil {
			return abandoned(err)
		}
		if mask == 0 {
			continue // iWARP's kernel takes the last step itself
		}
		// The mask picks which of these count.
		attr.Timeout, attr.RetryCnt = c.timers.Timeout, c.timers.RetryCnt
		attr.RNRRetry, attr.MinRNRTimer = c.timers.RNRRetry, c.timers.MinRNRTimer
		attr.MaxDestRdAtomic = min(attr.MaxDestRdAtomic, uint8(min(limits.MaxQPRdAtom, math.MaxUint8)))
		attr.MaxRdAtomic = min(attr.MaxRdAtomic, uint8(min(limits.MaxQPInitRdAtom, math.MaxUint8)))
		if err := c.queues.qp.Modify(&attr, mask); err != nil {
			return err
		}
	}
	return nil
}

// abandoned names the error of a step in a handshake that the peer gave up.
// The kernel sends no event for a request that is not yet accepted.
func abandoned(err error) error {
	if errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("%w during the handshake: %w", ErrDisconnected, err)
	}
	return err
}
