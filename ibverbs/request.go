package ibverbs

import (
	"context"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// Request is a posted request, or a batch of them, that can be awaited by
// itself. Its completion comes only through [Request.Wait]; whoever else polls
// the CQ never sees it.
type Request struct {
	sink    queue.Sink
	qp      *QP
	cq      *CQ
	failure atomic.Pointer[CompletionError]
}

// requestSupply allocates Requests together, in blocks that grow with their use. A queue's lock guards it.
type requestSupply struct {
	block []Request
	used  int
}

func (s *requestSupply) next(qp *QP, cq *CQ) *Request {
	const largest = 32
	if s.used == len(s.block) {
		s.block, s.used = make([]Request, min(2*s.used+1, largest)), 0
	}
	r := &s.block[s.used]
	r.qp, r.cq = qp, cq
	s.used++
	return r
}

// StartSend posts a request, always signalled, to be awaited. It never blocks:
// see [QP.StartBatch] to wait for room.
func (qp *QP) StartSend(send Send) (*Request, error) {
	if qp == nil {
		return nil, notMade("QP")
	}
	q := &qp.send
	q.Lock()
	r := q.requests.next(qp, q.cq)
	n, err := q.post(oneOf(&send), &r.sink, nil)
	q.Unlock()
	if n == 0 {
		return nil, err
	}
	return r, nil
}

// StartRecv posts a receive to be awaited.
func (qp *QP) StartRecv(recv Recv) (*Request, error) {
	if qp == nil {
		return nil, notMade("QP")
	}
	q := &qp.recv
	q.Lock()
	r := q.requests.next(qp, qp.RecvCQ())
	n, err := q.post(oneOf(&recv), &r.sink)
	q.Unlock()
	if n == 0 {
		return nil, err
	}
	return r, nil
}

// Wait returns the request's completion, with a [*CompletionError] if it
// failed. For a batch that is the first failure, or else the last to complete.
// It polls the CQ itself, so nothing else needs to, and leaves other
// completions there.
//
// When ctx ends the wait, the request is still outstanding and the device
// still owns its buffers. Wait may be called again, also after it succeeded.
func (r *Request) Wait(ctx context.Context) (Completion, error) {
	if r == nil || r.qp == nil {
		return Completion{}, notMade("Request")
	}
	if r.sink.Outstanding() > 0 || ctx == nil {
		if err := r.cq.await(ctx, &r.sink.Signal, r.ended); err != nil {
			return Completion{}, err
		}
	}
	c := asCompletion(r.sink.Result())
	if c.status == verbs.IBV_WC_SUCCESS {
		return *c, nil
	}
	if r.failure.Load() == nil {
		err := explain(ctx, r.qp, c)
		if err.Cause == errUnexplained || ctx.Err() != nil && err.Cause == nil { // a later call may learn more
			return *c, err
		}
		r.failure.CompareAndSwap(nil, err)
	}
	return *c, r.failure.Load()
}

// ended is called with the CQ's lock held.
func (r *Request) ended() (bool, error) {
	if r.sink.Outstanding() == 0 {
		return true, nil
	}
	return false, r.sink.Dropped()
}
