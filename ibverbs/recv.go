package ibverbs

import "github.com/genverbs/verbs"

// Recv is room for one message. Its buffers need [LocalWrite], and are the
// device's until it completes. The zero Recv takes an empty message, or the
// immediate value of a write.
type Recv struct {
	// ID comes back in the completion. It is at most [MaxID].
	ID uint64
	// Buffer is filled first, and then More.
	Buffer Buffer
	More   []Buffer
}

// PostRecv posts a chain of receives, and returns how many the queue accepted.
// Errors are as for [QP.PostSend].
func (qp *QP) PostRecv(recvs ...Recv) (int, error) { return qp.recv.post(recvs, nil) }

// recvQueue is the receive queue of a QP, or an SRQ.
type recvQueue struct {
	workQueue
	srq  *verbs.SRQ
	lazy bool // see provider.FlushesLazily
	list recvList
}

// post posts receives. Those of a tracker have their slot as their ID.
func (q *recvQueue) post(recvs []Recv, t *tracker) (n int, err error) {
	q.mu.Lock()
	switch wrs := q.list.wrs; {
	case q.refusal != nil || len(recvs) == 0:
		err = q.refusal
	case t == nil && len(recvs) == len(wrs) && translatePlainRecvs(wrs, recvs, q.pd) == len(wrs): // the common case
		n, err = q.submit(wrs)
	default:
		n, err = q.postLocked(recvs, t)
	}
	q.mu.Unlock()
	return n, err
}

func (q *recvQueue) postLocked(recvs []Recv, t *tracker) (int, error) {
	l := &q.list
	if err := l.build(q, recvs); err != nil {
		return 0, err
	}
	if t != nil {
		for i := range l.wrs {
			l.wrs[i].WRID = t.id(uint32(l.wrs[i].WRID))
		}
	}
	return q.submit(l.wrs)
}

func (q *recvQueue) submit(wrs []verbs.RecvWR) (n int, err error) {
	var bad *verbs.RecvWR
	if q.qp != nil {
		bad, err = verbs.PostRecvDirect(q.stack, q.raw, &wrs[0])
	} else {
		bad, err = verbs.PostSRQRecvDirect(q.stack, q.srq, &wrs[0])
	}
	// Unlike a load, the swap cannot overtake the post. So this flushes the
	// receives, or else whoever notes the failure does.
	if q.lazy && q.qp.failed.CompareAndSwap(true, true) {
		q.qp.flushAgain()
	}
	if bad != nil || err != nil {
		return indexOf(wrs, bad), q.postError(err)
	}
	return len(wrs), nil
}
