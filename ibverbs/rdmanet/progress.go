package rdmanet

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/rdmanet/internal/rsocket"
)

// unattended is the longest that completions lie in the CQ while no call is blocked.
const unattended = 10 * time.Millisecond

// poller is the right to take the connection's completions. A blocked Read or
// Write has it if it can, so that its completion wakes no other goroutine first.
// While none is blocked, a goroutine in the background grants credits and notices
// the end. The connection's lock guards it.
type poller struct {
	// busy is set while the holder waits on the CQ, without the lock.
	busy  bool
	batch [32]ibverbs.Completion
	// ctx is replaced only after an interruption, so that a wait allocates nothing.
	ctx    context.Context
	cancel context.CancelFunc

	// blocked counts the calls that wait for the holder.
	blocked    int
	background side
	// timer runs attend. While busy is clear it is set, or attend is running.
	timer    *time.Timer
	timerSet bool
}

// attend takes completions in the background, until a call can take over.
func (c *Conn) attend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &c.poller
	if p.timerSet = false; p.busy {
		return
	}
	for c.failure == nil {
		if c.poll(&p.background); p.blocked > 0 {
			c.attendLater()
			return
		}
	}
}

// drain ends a connection that has failed, and takes what arrived before.
func (c *Conn) drain() {
	defer close(c.stopped)
	_ = c.link.Disconnect() // a device that refuses has failed already
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.poller.busy {
		c.poller.background.changed.Wait()
	}
	c.poller.timer.Stop()
	c.catchUp()
	c.drained = true
	c.readers.changed.Broadcast()
}

// The methods below need c.mu.

// await returns when what a call of that side waits for may have happened.
func (c *Conn) await(s *side) {
	if p := &c.poller; p.busy || c.failure != nil {
		p.blocked++
		s.changed.Wait()
		p.blocked--
		return
	}
	c.poll(s)
	c.attendLater()
}

// attendLater leaves a running timer alone, since each change may cost a system call.
func (c *Conn) attendLater() {
	switch p := &c.poller; {
	case c.failure != nil:
	case !c.open:
		// No timer: net/http holds a mutex during Close, which stops the clock of testing/synctest.
		go c.attend()
	case !p.timerSet:
		p.timerSet = true
		p.timer.Reset(unattended)
	}
}

// poll waits for completions and applies them, unless s is woken first. Receives
// are always posted, so any end of the connection shows as a failed completion.
func (c *Conn) poll(s *side) {
	p := &c.poller
	if p.ctx == nil || p.ctx.Err() != nil {
		p.ctx, p.cancel = context.WithCancel(context.Background())
	}
	p.busy, s.interrupt = true, p.cancel
	c.mu.Unlock()
	n, err := c.link.CQ().Wait(p.ctx, p.batch[:])
	c.mu.Lock()
	p.busy, s.interrupt = false, nil
	if errors.Is(err, p.ctx.Err()) {
		err = nil
	}
	c.handle(p.batch[:n], err)
}

// catchUp applies the completions that are there, unless someone waits for them.
func (c *Conn) catchUp() {
	p := &c.poller
	for n := len(p.batch); !p.busy && (n == len(p.batch) || n > 0 && c.failure != nil); {
		var err error
		if n, err = c.link.CQ().Poll(p.batch[:]); n > 0 || err != nil {
			c.handle(p.batch[:n], err)
		}
	}
}

// handle applies completions, and then err. It wakes everyone, as one of them
// may have to poll next.
func (c *Conn) handle(batch []ibverbs.Completion, err error) {
	for _, completion := range batch {
		switch {
		case completion.Err() != nil:
			c.fail(completion.Err())
		case completion.IsRecv():
			c.receive(completion)
		default:
			c.outbox.completed = completion.ID()
		}
	}
	c.fail(err)
	c.sendControl()
	c.wake()
}

func (c *Conn) wake() {
	c.readers.wake()
	c.writers.wake()
	c.poller.background.wake()
}

func (c *Conn) receive(completion ibverbs.Completion) {
	if c.drained {
		return
	}
	c.muted = false
	m, err := c.inbox.message(completion, c.outbox.peer.Order)
	if err == nil {
		err = c.stream.Handle(m)
	}
	if err != nil {
		// What follows a bad message means nothing.
		c.stop(err)
		c.failure, c.drained = err, true
	} else if c.failure == nil {
		c.fail(c.inbox.post(completion.ID()))
	}
}

// sendControl sends the control messages that are due, as far as the queue has
// room, and hangs up once all is said.
func (c *Conn) sendControl() {
	c.spillUnread()
	for c.failure == nil && !c.muted && !c.sentDisconnect && !c.stream.Disconnected && c.outbox.fitsControl() {
		switch {
		case !c.open:
			c.sentDisconnect = true
			c.fail(c.outbox.control(rsocket.Disconnect))
		case c.writeClosed && !c.sentShutdown:
			c.sentShutdown = true
			c.fail(c.outbox.control(rsocket.Shutdown))
		case c.stream.EOF:
			return
		default:
			update, due := c.stream.In.NextUpdate()
			if !due {
				return
			}
			c.fail(c.outbox.update(update))
		}
	}
	// An iWARP completion is no acknowledgement, so there the end that closed
	// first waits for the other to hang up.
	finished := !c.open && (c.stream.Disconnected || c.sentDisconnect && c.outbox.outstanding() == 0)
	if c.outbox.iwarp {
		finished = c.stream.Disconnected
	}
	if finished {
		c.stop(net.ErrClosed)
	}
}

// fail ends the connection for an error of the device, unless err is nil.
func (c *Conn) fail(err error) {
	if err == nil {
		return
	}
	// A flush or a refused post only follows from something else. A request that
	// failed by itself is the cause, even if a flush has overtaken it.
	_, completed := errors.AsType[*ibverbs.CompletionError](err)
	isCause := completed && !errors.Is(err, ibverbs.ErrFlushed)
	switch {
	case isCause && (c.failure == nil || errors.Is(c.failure, ibverbs.ErrFlushed)):
		cause := broken(err)
		c.stop(cause)
		c.failure = cause
	case c.failure == nil:
		c.stop(broken(cmp.Or(c.link.Err(), c.link.QP().Err(), err)))
	}
}

// stop ends the connection, unless it has ended.
func (c *Conn) stop(cause error) {
	if c.failure == nil {
		c.failure = cause
		c.wake()
		go c.drain()
	}
}
