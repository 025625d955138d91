package ibverbs

import "slices"

var errEmptyChain = invalid("the chain is empty")

// SendChain is a chain of requests that is checked and translated once, to be
// posted many times. It holds nothing that needs closing.
type SendChain struct {
	queue *sendQueue
	list  sendList
	// closures is the PD's count when sends were last checked.
	closures uint64
	sends    []Send
}

// PrepareSend makes a chain. Each post reads the buffers anew, but inline data
// is copied now.
func (qp *QP) PrepareSend(sends ...Send) (*SendChain, error) {
	return use(qp, func() (*SendChain, error) {
		c := &SendChain{queue: &qp.send, sends: slices.Clone(sends)}
		for i := range c.sends {
			s := &c.sends[i]
			s.More, s.Inline = slices.Clone(s.More), slices.Clone(s.Inline)
		}
		c.queue.Lock()
		defer c.queue.Unlock()
		if err := c.check(); err != nil {
			return nil, err
		}
		return c, nil
	})
}

func (c *SendChain) check() error {
	return checkChain(c.queue.pd, &c.closures, len(c.sends), func() error { return c.list.build(c.queue, c.sends) })
}

func checkChain(pd *PD, checked *uint64, n int, build func() error) error {
	if n == 0 {
		return errEmptyChain
	}
	closures := pd.closures.Load()
	err := build()
	if err == nil {
		*checked = closures
	}
	return err
}

// Post is [QP.PostSend] for the chain.
func (c *SendChain) Post() (n int, err error) {
	if c == nil || c.queue == nil {
		return 0, notMade("SendChain")
	}
	q := c.queue
	q.Lock()
	if err = q.Refusal(); err == nil && c.closures != q.pd.closures.Load() {
		err = c.check()
	}
	if err == nil {
		n, err = q.postList(&c.list, nil, nil)
	}
	q.Unlock()
	return n, err
}

// RecvChain is a [SendChain] of receives.
type RecvChain struct {
	queue    *recvQueue
	list     recvList
	closures uint64
	recvs    []Recv
}

// PrepareRecv makes a chain of receives.
func (qp *QP) PrepareRecv(recvs ...Recv) (*RecvChain, error) {
	return use(qp, func() (*RecvChain, error) { return qp.recv.prepare(recvs) })
}

// PrepareRecv makes a chain of receives.
func (s *SRQ) PrepareRecv(recvs ...Recv) (*RecvChain, error) {
	return use(s, func() (*RecvChain, error) { return s.recv.prepare(recvs) })
}

func (q *recvQueue) prepare(recvs []Recv) (*RecvChain, error) {
	c := &RecvChain{queue: q, recvs: slices.Clone(recvs)}
	for i := range c.recvs {
		c.recvs[i].More = slices.Clone(c.recvs[i].More)
	}
	q.Lock()
	defer q.Unlock()
	if err := c.check(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *RecvChain) check() error {
	return checkChain(c.queue.pd, &c.closures, len(c.recvs), func() error { return c.list.build(c.queue, c.recvs) })
}

// Post is [QP.PostRecv] for the chain.
func (c *RecvChain) Post() (n int, err error) {
	if c == nil || c.queue == nil {
		return 0, notMade("RecvChain")
	}
	q := c.queue
	q.Lock()
	if err = q.Refusal(); err == nil && c.closures != q.pd.closures.Load() {
		err = c.check()
	}
	if err == nil {
		n, err = q.postList(&c.list, nil)
	}
	q.Unlock()
	return n, err
}
