package ibverbs

import (
	"cmp"
	"context"
	"math/bits"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/ledger"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/queuelock"
)

// SendWindow posts on a QP with back-pressure, and asks for a completion only
// now and then. Those completions come only to the window, which polls the CQ
// itself. Its first failure is returned by every later call.
type SendWindow struct {
	node        node
	qp          *QP
	size, every int
	// turn is held by the one caller that posts, and guards unsignaled.
	turn       *queuelock.Turn
	unsignaled int

	// Guarded by the CQ's lock.
	owner owner
	// requests is a ring with each request from done up to posted. Those numbers are its claims' IDs.
	requests     []windowRequest
	posted, done uint64
	completed    uint64
	failure      *Completion
}

type windowRequest struct {
	id uint64
	// filler marks a request that is posted only for its completion.
	filler, succeeded bool
}

// SendWindowConfig describes a [SendWindow].
type SendWindowConfig struct {
	// Size is how many requests may be outstanding. By default it is all that
	// the send queue and its CQ hold. The window waits for room that others on
	// the QP are using.
	Size int
	// SignalEvery is how many requests share a completion: a quarter of Size by default.
	SignalEvery int
}

// CreateSendWindow creates a window, which closes with the QP.
func (qp *QP) CreateSendWindow(config SendWindowConfig) (*SendWindow, error) {
	w, err := use(qp, func() (*SendWindow, error) {
		size := cmp.Or(config.Size, min(qp.send.depth, qp.sendCQ.Size()))
		if err := cmp.Or(inRange("Size", size, qp.send.depth), inRange("SignalEvery", config.SignalEvery, size)); err != nil {
			return nil, err
		}
		w := &SendWindow{
			qp: qp, every: cmp.Or(config.SignalEvery, max(size/4, 1)), size: size, turn: queuelock.NewTurn(),
			requests: make([]windowRequest, 1<<bits.Len(uint(size-1))),
		}
		w.owner = owner{cq: qp.sendCQ, topic: &qp.send.progress, end: w.end, userID: func(n uint64) uint64 { return w.request(n).id }}
		forget := qp.remember(&w.owner)
		w.node.link(lifetime.Spec{Rank: rankHelper, Release: func() {
			forget()
			qp.sendCQ.mu.Lock()
			defer qp.sendCQ.mu.Unlock()
			w.owner.drop(ErrClosed)
		}}, qp)
		return w, nil
	})
	return w, during("create send window", err)
}

// Post posts requests in order, waiting for room as needed, and returns how
// many were accepted. It decides which are signalled.
func (w *SendWindow) Post(ctx context.Context, sends ...Send) (n int, err error) {
	if err := w.takeTurn(ctx); err != nil {
		return 0, err
	}
	defer w.turn.End()
	return w.postAll(ctx, sends, false)
}

// Ready waits until there is room for one more request. A sole poster that
// cycles through Size buffers may then fill the next.
func (w *SendWindow) Ready(ctx context.Context) error {
	if err := made(w); err != nil {
		return err
	}
	return w.await(ctx, func() bool { return w.room() > 0 })
}

// Sync waits until all that was posted has completed. If the last request was
// not signalled it posts an empty write, which the peer's QP must allow, as
// those of this package and of librdmacm do.
func (w *SendWindow) Sync(ctx context.Context) error {
	err := w.takeTurn(ctx)
	if err != nil {
		return err
	}
	if w.unsignaled > 0 && !w.qp.node.device.quirks.SignalsEverySend {
		_, err = w.postAll(ctx, []Send{{Op: OpWrite}}, true)
	}
	goal := w.posted // only the turn's holder changes it
	w.turn.End()
	if err != nil {
		return err
	}
	return w.await(ctx, func() bool { return w.done >= goal })
}

// Completed returns how many requests are known to have succeeded. They are the
// first so many that were posted, and their buffers are free. It polls the CQ.
func (w *SendWindow) Completed() uint64 {
	if made(w) != nil {
		return 0
	}
	cq := w.owner.cq
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if w.done < w.posted && w.owner.dropped == nil {
		cq.bufferAll()
	}
	return w.completed
}

// Close ends the window and leaves the QP open. What was posted still runs.
func (w *SendWindow) Close() error { return closeObject(w) }

func (w *SendWindow) takeTurn(ctx context.Context) error {
	if err := made(w); err != nil {
		return err
	}
	if ctx == nil {
		return errNoContext
	}
	return w.turn.Take(ctx)
}

// await waits for ready, which is called with the CQ's lock held, or a failure.
func (w *SendWindow) await(ctx context.Context, ready func() bool) error {
	var failure *Completion
	err := w.owner.await(ctx, func() bool {
		failure = w.failure
		return failure != nil || w.owner.dropped == nil && ready()
	})
	if err == nil && failure != nil {
		return w.qp.explain(*failure)
	}
	return err
}

func (w *SendWindow) postAll(ctx context.Context, sends []Send, filler bool) (n int, err error) {
	for n < len(sends) && err == nil {
		ended := w.qp.send.ledger.Ended()
		var accepted int
		accepted, err = w.postSome(ctx, sends[n:], filler)
		if n += accepted; isQueueFull(err) {
			err = w.awaitQueue(ctx, ended, err)
		}
	}
	return n, err
}

// awaitQueue waits until one more request has left the QP's send queue. It
// returns full if none is due to.
func (w *SendWindow) awaitQueue(ctx context.Context, ended uint64, full error) error {
	l := &w.qp.send.ledger
	if err := w.owner.awaitAny(ctx, func() bool { return l.Ended() != ended || l.All(ledger.Unsignaled) }); err != nil {
		return err
	}
	if l.Ended() == ended {
		return full
	}
	return nil
}

// postSome waits for room in the window, and posts as many requests as then fit.
func (w *SendWindow) postSome(ctx context.Context, sends []Send, filler bool) (int, error) {
	var first uint64
	err := w.await(ctx, func() bool {
		room := w.room()
		if room == 0 {
			return false
		}
		// Before the post, as the completions may be polled before it returns.
		first, sends = w.posted, sends[:min(room, len(sends))]
		for i := range sends {
			*w.request(w.posted) = windowRequest{id: sends[i].ID, filler: filler}
			w.posted++
		}
		return true
	})
	if err != nil {
		return 0, err
	}
	// A datagram QP has no request that could serve as a filler.
	q, signalLast := &w.qp.send, filler || w.qp.takesDatagrams()
	var run int // of unsignalled requests in the queue, whoever posted them
	n, err := q.postClaimed(sends, &w.owner, func(i int, wr *verbs.SendWR) {
		if i == 0 {
			run = q.unsignaled
		}
		wr.WRID = first + uint64(i)
		wr.SendFlags &^= verbs.IBV_SEND_SIGNALED
		if run++; (w.unsignaled+i+1)%w.every == 0 || run >= q.depth || signalLast && i == len(sends)-1 {
			wr.SendFlags, run = wr.SendFlags|verbs.IBV_SEND_SIGNALED, 0
		}
	})
	if w.unsignaled = (w.unsignaled + n) % w.every; signalLast && n == len(sends) {
		w.unsignaled = 0
	}
	if n < len(sends) {
		w.retract(len(sends) - n)
	}
	return n, err
}

// retract gives back the room of requests that were not accepted.
func (w *SendWindow) retract(n int) {
	w.owner.cq.mu.Lock()
	defer w.owner.cq.mu.Unlock()
	w.posted -= uint64(n)
	w.owner.topic.Signal()
}

// The rest is called with the CQ's lock held.

func (w *SendWindow) room() int { return w.size - int(w.posted-w.done) }

func (w *SendWindow) request(n uint64) *windowRequest {
	return &w.requests[n&uint64(len(w.requests)-1)]
}

func (w *SendWindow) end(c Completion, _ bool) {
	if c.status == verbs.IBV_WC_SUCCESS {
		w.request(c.id).succeeded = true
	} else if w.failure == nil {
		w.failure = new(w.owner.asUserSees(c))
	}
	for ; w.done < w.posted && w.request(w.done).succeeded; w.done++ {
		if !w.request(w.done).filler {
			w.completed++
		}
	}
}
