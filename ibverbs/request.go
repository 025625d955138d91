package ibverbs

import (
	"context"

	"github.com/genverbs/verbs"
)

// Request is a posted request that can be awaited by itself. Its completion
// comes only through [Request.Wait]; the CQ's other takers never see it.
type Request struct {
	tracker    tracker
	done       bool
	completion Completion
	err        error
}

func newRequest(cq *CQ, qp *QP, id uint64) *Request {
	r := new(Request)
	r.tracker.userID = func(uint32) uint64 { return id }
	r.tracker.complete = func(c Completion, _ uint32) {
		c.id = id
		r.done, r.completion, r.err = true, c, r.tracker.failure(c)
		r.tracker.finish()
	}
	cq.track(&r.tracker, qp)
	return r
}

// posted returns r, or forgets it if posting failed.
func (r *Request) posted(_ int, err error) (*Request, error) {
	if err != nil {
		r.tracker.abandon(err)
		return nil, err
	}
	return r, nil
}

// StartSend posts a request, always signalled, to be awaited.
func (qp *QP) StartSend(send Send) (*Request, error) {
	r := newRequest(qp.sendCQ, qp, send.ID)
	return r.posted(qp.postSend([]Send{send}, func(_ int, wr *verbs.SendWR) {
		wr.WRID = r.tracker.id(0)
		wr.SendFlags |= verbs.IBV_SEND_SIGNALED
	}))
}

// StartRecv posts a receive to be awaited.
func (qp *QP) StartRecv(recv Recv) (*Request, error) {
	r := newRequest(qp.recvCQ, qp, recv.ID)
	return r.posted(qp.recv.post([]Recv{recv}, &r.tracker))
}

// Wait returns the request's completion, with a [*CompletionError] if it
// failed. It polls the CQ itself, so nothing else needs to, and leaves other
// completions for their takers.
//
// When ctx ends the wait, the request is still outstanding and the device
// still owns its buffers. Wait may be called again, also after it succeeded.
func (r *Request) Wait(ctx context.Context) (Completion, error) {
	if err := r.tracker.await(ctx, func() bool { return r.done }); err != nil {
		return Completion{}, err
	}
	return r.completion, r.err
}
