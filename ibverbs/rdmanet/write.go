package rdmanet

import (
	"net"
	"os"
	"syscall"
)

// maxMessage bounds one request, so that the device can start while Write copies
// the rest, and Close sees a slow peer's progress.
const maxMessage = 256 << 10

// Write returns once all of p is on its way to memory that the peer has set
// aside, so it blocks while the peer's read buffer is full. Writes that overlap
// in time are not interleaved.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err = c.beginWrite(); err != nil {
		return 0, c.opError("write", err)
	}
	defer c.writers.release()
	for n < len(p) && err == nil {
		var sent int
		sent, err = c.writeSome(p[n:])
		n += sent
	}
	return n, c.opError("write", err)
}

// writeSome sends one message.
func (c *Conn) writeSome(p []byte) (n int, err error) {
	var h *half
	err = c.awaitWrite(func() bool {
		if n = min(len(p), c.room(), c.sendBuffer.most(), maxMessage); n <= slotSize {
			return n > 0
		}
		h = c.sendBuffer.find(n, c.outbox.completed)
		return h != nil
	})
	if err != nil {
		return 0, err
	}
	if n <= slotSize {
		return c.sent(n, c.outbox.smallData(p[:n], c.stream.Out.Take(n)))
	}
	copy(h.free().Bytes(), p[:n])
	return c.send(h, n)
}

// The methods below need c.mu.

// beginWrite waits for other writers. The caller must release c.writers.
func (c *Conn) beginWrite() error {
	if c.open {
		c.catchUp()
	}
	err := c.awaitWrite(func() bool { return !c.writers.busy })
	if err == nil {
		c.writers.busy = true
	}
	return err
}

// awaitWrite waits until ready, or until writing is no longer allowed.
func (c *Conn) awaitWrite(ready func() bool) error {
	for ; ; c.await(&c.writers) {
		switch {
		case !c.open:
			return net.ErrClosed
		case c.writers.expired:
			return os.ErrDeadlineExceeded
		case c.writeClosed, c.stream.Disconnected:
			return syscall.EPIPE
		case c.failure != nil:
			return c.failure
		case ready():
			return nil
		}
	}
}

// room returns the most that one message can carry now.
func (c *Conn) room() int {
	if c.muted || !c.outbox.fitsData() {
		return 0
	}
	return c.stream.Out.Room()
}

// send sends the first n free bytes of h, for which there is room.
func (c *Conn) send(h *half, n int) (int, error) {
	request, err := c.outbox.data(h.free().Slice(0, n), c.stream.Out.Take(n))
	h.spend(n, request)
	return c.sent(n, err)
}

// sent returns the result of posting n bytes.
func (c *Conn) sent(n int, err error) (int, error) {
	if c.fail(err); err != nil {
		return 0, c.failure
	}
	return n, nil
}
