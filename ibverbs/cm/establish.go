package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// Establish completes the handshake of a connection from [Dialer.Resolve] or
// [Request.Open]. The peer may send as soon as it is called. It passes on up to
// 56 bytes of private data when dialling, and up to 196 when accepting.
//
// If the handshake fails or ctx is done, the connection ends and its receives
// are flushed. Once it has succeeded, ctx has no effect. On iWARP the kernel
// gives a listener 10 s to answer, after which only Dial and DialFunc try again.
func (c *Conn) Establish(ctx context.Context, privateData []byte) error {
	err := c.establish(ctx, privateData)
	if err == nil {
		return nil
	}
	if c.passive {
		return opError("accept", c.remote, err)
	}
	return opError("dial", c.remote, err)
}

func (c *Conn) establish(ctx context.Context, data []byte) error {
	if err := c.begin(ctx, data); err != nil {
		return err
	}
	return c.finish(ctx)
}

// attach takes up the device and the addresses that the kernel chose.
func (c *Conn) attach() error {
	route, lease, err := c.id.attach(func() { c.end(ErrDeviceRemoved) })
	c.local, c.remote, c.port = route.Local, route.Remote, route.Port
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
	c.keepAlive = config.KeepAlive
	queues, err := config.createQueues(c.lease.safe, c.port)
	c.mu.Lock()
	c.queues = queues
	c.mu.Unlock()
	if err == nil {
		conns.Store(queues.qp, c)
		go func() {
			select {
			case <-queues.qp.Done():
				c.followQP()
			case <-c.life.Done():
			}
		}()
	}
	if ended := c.Err(); ended != nil {
		return ended
	}
	return err
}

// begin sends this end's half of the handshake.
func (c *Conn) begin(ctx context.Context, data []byte) error {
	limit, send, explain := maxRequestData, driver.ID.Connect, dialError
	if c.passive {
		limit, send, explain = maxAcceptData, driver.ID.Accept, abandoned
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
		// Whoever reads shared queues may answer the peer's first message before finish has run.
		c.allowSends()
	}
	if c.lease.iWARP {
		// The kernel flushes the QP before it says that the connection has ended.
		hooks.Presume(c.queues.qp, ErrDisconnected)
	}
	params := driver.ConnParams{
		QPN: c.queues.qp.QPN(), SRQ: c.queues.sharedReceives,
		Retries: c.timers.RetryCnt, RNRRetries: c.timers.RNRRetry, Data: data,
	}
	c.mu.Lock()
	err := c.Err()
	if err == nil {
		err = c.id.do(func(raw driver.ID) error { return send(raw, params) })
	}
	// A rejection after an acceptance would leave the kernel resending the
	// latter, and Close waiting for that, for over a minute.
	c.answerable = c.answerable && err != nil
	c.mu.Unlock()
	if err != nil {
		return c.fail(explain(err))
	}
	return nil
}

// finish waits for the peer's half of the handshake.
func (c *Conn) finish(ctx context.Context) error {
	err := c.await(ctx)
	c.mu.Lock()
	established, reads := c.established, c.reads
	c.mu.Unlock()
	switch {
	case established && errors.Is(err, ErrDisconnected):
		err = nil
	case !established && err == nil:
		err = c.confirm()
	}
	if err != nil {
		return err
	}
	if !c.passive {
		c.allowSends()
	}
	c.watch(reads > 0)
	return nil
}

// allowSends tells the queue pair what it cannot find out, once the peer's half of the handshake is known.
func (c *Conn) allowSends() {
	c.mu.Lock()
	reads := c.reads
	c.mu.Unlock()
	if reads == 0 {
		hooks.RefuseReads(c.queues.qp)
	}
	if c.lease.iWARP {
		hooks.Connected(c.queues.qp)
	}
}

// confirm sends the last message of a dial on InfiniBand and RoCE.
func (c *Conn) confirm() (err error) {
	if err := c.ready(); err != nil {
		return c.fail(err)
	}
	c.mu.Lock()
	if err = c.Err(); err == nil {
		err = abandoned(c.id.do(driver.ID.Establish))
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
		err := c.id.do(func(raw driver.ID) (err error) {
			mask, err = raw.QPAttr(&attr)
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
		attr.AHAttr.GRH.TrafficClass = cmp.Or(c.trafficClass, attr.AHAttr.GRH.TrafficClass)
		if err := c.queues.qp.Modify(&attr, mask); err != nil {
			return err
		}
	}
	return nil
}
