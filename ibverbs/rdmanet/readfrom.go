package rdmanet

import "io"

// ReadFrom sends what r gives until [io.EOF], reading it straight into the memory
// that the device sends from. [io.Copy] uses it.
func (c *Conn) ReadFrom(r io.Reader) (total int64, err error) {
	if !c.lending.TryLock() {
		// A second loan could leave nothing for Write.
		return io.Copy(struct{ io.Writer }{c}, r)
	}
	defer c.lending.Unlock()
	for err == nil {
		var n int
		n, err = c.readSomeFrom(r)
		total += int64(n)
	}
	if err == io.EOF {
		err = nil
	}
	return total, err
}

// readSomeFrom sends the result of one Read. Other writers go on while r blocks.
func (c *Conn) readSomeFrom(r io.Reader) (sent int, err error) {
	h, room, err := c.borrow()
	if err != nil {
		return 0, c.opError("write", err)
	}
	defer c.giveBack(h)
	n, readErr := r.Read(room)
	if n < 0 || n > len(room) {
		return 0, badCount("Read", n, len(room))
	}
	if n > 0 {
		if sent, err = c.sendBorrowed(h, n); err != nil {
			return sent, c.opError("write", err)
		}
	}
	return sent, readErr
}

func (c *Conn) borrow() (h *half, room []byte, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.awaitWrite(func() bool {
		h = c.sendBuffer.find(c.sendBuffer.most()/2, c.outbox.completed)
		return h != nil
	})
	if err != nil {
		return nil, nil, err
	}
	h.lent = true
	return h, h.free().Bytes(), nil
}

func (c *Conn) giveBack(h *half) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h.lent = false
	c.writers.wake()
}

func (c *Conn) sendBorrowed(h *half, size int) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err = c.beginWrite(); err != nil {
		return 0, err
	}
	defer c.writers.release()
	for n < size && err == nil {
		if err = c.awaitWrite(func() bool { return c.room() > 0 }); err == nil {
			var sent int
			sent, err = c.send(h, min(size-n, c.room(), maxMessage))
			n += sent
		}
	}
	return n, err
}
