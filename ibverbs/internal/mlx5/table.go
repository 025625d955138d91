package mlx5

import "sync/atomic"

// queuePair has those of a QP's queues that are native. The rest are nil.
type queuePair struct {
	number         uint32
	send           *SendQueue
	recv           *RecvQueue
	shared         *sharedQueue
	sendCQ, recvCQ *completionQueue
	domain         *domain
}

// qpTable finds a QP by its 24-bit number, with no lock.
type qpTable [1 << 12]atomic.Pointer[qpPage]

type qpPage [1 << 12]atomic.Pointer[queuePair]

func (t *qpTable) find(number uint32) *queuePair {
	if page := t[number>>12&0xfff].Load(); page != nil {
		return page[number&0xfff].Load()
	}
	return nil
}

func (t *qpTable) add(qp *queuePair) {
	page := &t[qp.number>>12]
	if page.Load() == nil {
		page.CompareAndSwap(nil, new(qpPage))
	}
	page.Load()[qp.number&0xfff].Store(qp)
}

// remove leaves a newer QP alone, which may have the number already.
func (t *qpTable) remove(qp *queuePair) {
	t[qp.number>>12].Load()[qp.number&0xfff].CompareAndSwap(qp, nil)
}
