package rdmanet

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"
)

const (
	// closePatience is how long Close waits for a silent peer. It outlasts one
	// resend with the default timers, which comes after 537 ms.
	closePatience = 650 * time.Millisecond
	// backgroundPatience is how long the data is still offered to that peer.
	backgroundPatience = 30 * time.Second
	// Silence is counted in ticks, so that a pause of this process is not taken for it.
	closeTick = 50 * time.Millisecond
)

// CloseWrite ends this end's stream, and leaves the peer's open. The peer reads
// what was written, and then [io.EOF].
func (c *Conn) CloseWrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open {
		return c.opError("close", net.ErrClosed)
	}
	c.catchUp()
	c.writeClosed = true
	c.writers.wake()
	c.sendControl()
	if c.stream.Disconnected {
		return nil
	}
	return c.opError("close", c.failure)
}

// SetLinger sets how [Conn.Close] treats data that the peer has not
// acknowledged, in the manner of [net.TCPConn.SetLinger].
//
// If sec is negative, as by default, Close waits while the peer keeps answering,
// and then goes on in the background. If sec is 0, it discards the data and resets
// the connection. Otherwise it waits up to sec seconds, even for a silent peer,
// and then does the same.
func (c *Conn) SetLinger(sec int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open {
		return c.opError("set", net.ErrClosed)
	}
	c.linger = sec
	return nil
}

// Close ends the connection, and makes blocked calls return at once. It waits
// until what was written is in the peer's memory, so the program may then exit.
// That takes a round trip, whether or not the peer reads. Deadlines have no effect.
//
// If the connection has broken, or the peer is silent for 0.65 seconds, and not all
// data is acknowledged, the error matches [ErrUnacknowledged] and the cause. A silent
// peer can still get the data, for up to 30 seconds. Data for a peer that has itself
// closed is dropped without an error. [Conn.SetLinger] changes the wait.
//
// Any other Close waits for the first, and returns [net.ErrClosed].
func (c *Conn) Close() error {
	err := net.ErrClosed
	if c.link != nil {
		c.closeOnce.Do(func() { err = c.close() })
	}
	return c.opError("close", err)
}

func (c *Conn) close() error {
	c.mu.Lock()
	c.catchUp()
	if c.linger == 0 {
		c.stop(syscall.ECONNABORTED)
	}
	c.open = false
	c.readers.setDeadline(time.Time{})
	c.writers.setDeadline(time.Time{})
	c.readers.wake()
	c.writers.wake()
	c.sendControl()
	c.attendLater()
	c.mu.Unlock()

	released, result := make(chan error, 1), make(chan error, 1)
	go func() {
		<-c.stopped
		err := c.link.Close()
		c.releaseBudget()
		released <- err
	}()
	go c.watchClose(released, func(err error) {
		select {
		case result <- err:
		default: // Close has its result
		}
	})
	return <-result
}

// watchClose follows a closed connection until it is released. The first that
// it reports is the result of Close.
func (c *Conn) watchClose(released <-chan error, report func(error)) {
	ticker := time.NewTicker(closeTick)
	defer ticker.Stop()
	var last delivery
	for start, silence := time.Now(), time.Duration(0); ; {
		select {
		case err := <-released:
			report(errors.Join(c.loss(), err))
			return
		case <-ticker.C:
		}
		// The first tick cannot tell, and counts as silent.
		now := c.delivery()
		if silence += closeTick; now != last && last != (delivery{}) {
			silence = 0
		}
		last = now

		answer, expired := silence >= closePatience, silence >= backgroundPatience
		if c.linger > 0 {
			expired = time.Since(start).Seconds() >= float64(c.linger)
			answer = expired
		}
		if answer || now.acknowledgedByTCP {
			report(c.loss())
		}
		if expired {
			c.mu.Lock()
			c.stop(syscall.ETIMEDOUT)
			c.mu.Unlock()
		}
	}
}

// delivery is how far a closed connection has got. It changes when the peer answers.
type delivery struct {
	sampled   bool
	completed uint64
	// Soft-iWARP completes a request once TCP has it.
	inTCP             int
	acknowledgedByTCP bool
}

func (c *Conn) delivery() delivery {
	c.mu.Lock()
	d := delivery{sampled: true, completed: c.outbox.completed}
	allSent := c.sentDisconnect && c.outbox.outstanding() == 0
	c.mu.Unlock()
	var known bool
	d.inTCP, known = c.link.Unacknowledged()
	d.acknowledgedByTCP = allSent && known && d.inTCP == 0

	c.mu.Lock()
	defer c.mu.Unlock()
	c.acknowledgedByTCP = c.acknowledgedByTCP || d.acknowledgedByTCP
	return d
}

// loss returns an error unless the peer has all that was written, or has closed.
func (c *Conn) loss() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.outbox
	acknowledged := o.completed >= o.lastData
	if o.iwarp && o.lastData > 0 {
		// A peer hangs up when it has seen the end of both streams.
		ended := c.sentDisconnect || c.sentShutdown && c.stream.EOF
		acknowledged = c.acknowledgedByTCP || acknowledged && ended && errors.Is(c.failure, syscall.ECONNRESET)
	}
	switch {
	case acknowledged, c.stream.Disconnected:
		return nil
	case c.failure == nil:
		return fmt.Errorf("%w: %w", ErrUnacknowledged, syscall.ETIMEDOUT)
	}
	return fmt.Errorf("%w: %w", ErrUnacknowledged, c.failure)
}
