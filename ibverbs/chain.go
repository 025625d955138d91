package ibverbs

import (
	"slices"

	"github.com/genverbs/verbs"
)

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
	c := &SendChain{queue: &qp.send, sends: slices.Clone(sends)}
	for i := range c.sends {
		s := &c.sends[i]
		s.More, s.Inline = slices.Clone(s.More), slices.Clone(s.Inline)
	}
	if err := qp.node.while(c.check); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *SendChain) check() error {
	if len(c.sends) == 0 {
		return errEmptyChain
	}
	closures := c.queue.pd.closures.Load()
	err := c.list.build(c.queue, c.sends)
	if err == nil {
		c.closures = closures
	}
	return err
}

// Post is [QP.PostSend] for the chain.
func (c *SendChain) Post() (n int, err error) {
	q := c.queue
	q.mu.Lock()
	if q.refusal != nil || c.closures != q.pd.closures.Load() || c.list.quiet {
		n, err = c.postSlow()
	} else if bad, failure := verbs.PostSendDirect(q.stack, q.raw, &c.list.wrs[0]); bad != nil || failure != nil {
		n, err = q.stopped(c.list.wrs, bad, failure)
	} else {
		n, q.unsignaled = len(c.sends), 0
	}
	q.mu.Unlock()
	return n, err
}

func (c *SendChain) postSlow() (int, error) {
	q := c.queue
	err := q.reconsider()
	if err == nil && c.closures != q.pd.closures.Load() {
		err = c.check()
	}
	if err != nil {
		return 0, err
	}
	return q.submit(&c.list)
}

// RecvChain is a [SendChain] of receives.
type RecvChain struct {
	queue    *recvQueue
	list     recvList
	closures uint64
	recvs    []Recv
}

// PrepareRecv makes a chain of receives.
func (qp *QP) PrepareRecv(recvs ...Recv) (*RecvChain, error) { return qp.recv.prepare(&qp.node, recvs) }

// PrepareRecv makes a chain of receives.
func (s *SRQ) PrepareRecv(recvs ...Recv) (*RecvChain, error) { return s.recv.prepare(&s.node, recvs) }

func (q *recvQueue) prepare(owner *node, recvs []Recv) (*RecvChain, error) {
	c := &RecvChain{queue: q, recvs: slices.Clone(recvs)}
	for i := range c.recvs {
		c.recvs[i].More = slices.Clone(c.recvs[i].More)
	}
	if err := owner.while(c.check); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *RecvChain) check() error {
	if len(c.recvs) == 0 {
		return errEmptyChain
	}
	closures := c.queue.pd.closures.Load()
	err := c.list.build(c.queue, c.recvs)
	if err == nil {
		c.closures = closures
	}
	return err
}

// Post is [QP.PostRecv] for the chain.
func (c *RecvChain) Post() (n int, err error) {
	q := c.queue
	q.mu.Lock()
	if q.refusal != nil || c.closures != q.pd.closures.Load() || q.lazy || q.raw == nil {
		n, err = c.postSlow()
	} else if bad, failure := verbs.PostRecvDirect(q.stack, q.raw, &c.list.wrs[0]); bad != nil || failure != nil {
		n, err = indexOf(c.list.wrs, bad), q.postError(failure)
	} else {
		n = len(c.recvs)
	}
	q.mu.Unlock()
	return n, err
}

func (c *RecvChain) postSlow() (int, error) {
	q := c.queue
	err := q.refusal
	if err == nil && c.closures != q.pd.closures.Load() {
		err = c.check()
	}
	if err != nil {
		return 0, err
	}
	return q.submit(c.list.wrs)
}
