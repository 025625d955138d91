package rdmanet

import (
	"io"
	"net"
	"os"
)

// Read waits for data and returns what has arrived. All of that comes before
// [io.EOF], if the peer closed, or before the error of a broken connection.
func (c *Conn) Read(p []byte) (int, error) {
	data, err := c.beginRead(len(p) > 0)
	if len(data) == 0 {
		return 0, c.opError("read", err)
	}
	n := copy(p, data)
	c.endRead(n)
	return n, nil
}

// WriteTo writes the stream to w until [io.EOF], straight from the memory that
// the peer wrote. [io.Copy] uses it.
func (c *Conn) WriteTo(w io.Writer) (total int64, err error) {
	for {
		data, err := c.beginRead(true)
		if err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, c.opError("read", err)
		}
		n, err := c.passTo(w, data)
		if total += int64(n); err != nil {
			return total, err
		}
	}
}

// passTo ends the read even if w panics.
func (c *Conn) passTo(w io.Writer, data []byte) (n int, err error) {
	defer func() { c.endRead(n) }()
	// The peer can fill the other half meanwhile.
	data = data[:min(len(data), max(len(c.ring), c.spillLimit)/2)]
	written, err := w.Write(data[:len(data):len(data)])
	if written < 0 || written > len(data) {
		return 0, badCount("Write", written, len(data))
	}
	if written < len(data) && err == nil {
		err = io.ErrShortWrite
	}
	return written, err
}

// beginRead waits for unread bytes, which are the caller's alone until endRead.
// If none are wanted, it only checks that reading is allowed.
func (c *Conn) beginRead(wanted bool) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; c.open; c.await(&c.readers) {
		switch offset, n := c.stream.In.Unread(); {
		case !wanted:
			return nil, nil
		case c.readers.expired:
			return nil, os.ErrDeadlineExceeded
		case c.readers.busy:
		case c.spill.Len() > 0:
			c.readers.busy = true
			return c.spill.Bytes(), nil
		case n > 0:
			c.readers.busy = true
			return c.ring[offset:][:n], nil
		case c.stream.EOF:
			return nil, io.EOF
		case c.drained:
			return nil, c.failure
		}
	}
	return nil, net.ErrClosed
}

func (c *Conn) endRead(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.spill.Len() > 0 {
		c.spill.Next(n)
	} else {
		c.stream.In.Consume(n)
	}
	c.readers.release()
	c.sendControl()
}

// spillUnread empties a shrunken ring before it holds the peer up, so that as much
// can be written ahead of Read as with the default. It needs c.mu.
func (c *Conn) spillUnread() {
	for c.spill.Len() < c.spillLimit && !c.readers.busy && c.stream.In.HalfFull() {
		offset, n := c.stream.In.Unread()
		c.spill.Write(c.ring[offset:][:n])
		c.stream.In.Consume(n)
	}
}
