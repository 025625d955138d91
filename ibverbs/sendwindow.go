package ibverbs

import (
	"cmp"
	"context"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
	"github.com/genverbs/verbs/ibverbs/internal/queuelock"
)

// SendWindow posts on a QP with back-pressure, and asks for a completion only
// now and then. Those completions come only to the window, which polls the CQ
// itself. Its first failure is returned by every later call.
type SendWindow struct {
	sink  queue.Sink
	queue *sendQueue
	pace  queue.Pace // the queue's lock guards it
	size  int
	// turn keeps the requests of one call together.
	turn   *queuelock.Turn
	closed chan struct{}
	qp     *QP
	node   node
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
		q, depth := &qp.send, int(qp.Cap().MaxSendWR)
		if qp.transport.ops == 0 {
			return nil, invalid("a %s has no send queue", qp.transport.name)
		}
		size := cmp.Or(config.Size, min(depth, q.cq.Size()))
		if err := cmp.Or(inRange("Size", size, depth), inRange("SignalEvery", config.SignalEvery, size)); err != nil {
			return nil, err
		}
		w := &SendWindow{qp: qp, queue: q, size: size, turn: queuelock.NewTurn(), closed: make(chan struct{})}
		// Without an empty write, Sync could not end a run.
		w.pace = queue.Pace{Every: cmp.Or(config.SignalEvery, max(size/4, 1)), Last: !qp.transport.takesEmptyWrite()}
		if !w.pace.Last {
			q.paced.Store(true)
		}
		w.sink.InitWindow(&q.Send, size)
		q.Attach(&w.sink)
		w.node.link(lifetime.Spec{Rank: rankHelper, Release: w.release}, qp)
		return w, nil
	})
	return w, during("create send window", err)
}

// Post posts requests in order, waiting for room as needed, and returns how
// many were accepted. It decides which are signalled.
func (w *SendWindow) Post(ctx context.Context, sends ...Send) (n int, err error) {
	if w != nil && w.queue != nil && ctx != nil && len(sends) == 1 {
		q := w.queue
		if q.Lock(); w.room() > 0 && !w.sink.Stopped() && w.turn.Free() && q.turn.Free() {
			if n, err = q.post(sends, &w.sink, &w.pace); err == nil || err != ErrQueueFull {
				q.Unlock()
				return n, err
			}
		}
		q.Unlock()
	}
	return w.postAll(ctx, sends)
}

func (w *SendWindow) postAll(ctx context.Context, sends []Send) (n int, err error) {
	if err := w.takeTurn(ctx); err != nil {
		return 0, err
	}
	defer w.turn.End()
	for q := w.queue; n < len(sends) && err == nil; {
		if w.room() <= 0 || w.sink.Stopped() {
			err = w.Ready(ctx)
			continue
		}
		var accepted int
		accepted, err = q.whenRoom(ctx, &w.sink, w.closed, func() (int, error) {
			return q.post(sends[n:min(n+w.room(), len(sends))], &w.sink, &w.pace)
		})
		n, err = n+accepted, after(n, err)
	}
	return n, err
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
// those of this package and of librdmacm do. That write counts in the window's Size.
func (w *SendWindow) Sync(ctx context.Context) error {
	err := w.takeTurn(ctx)
	if err != nil {
		return err
	}
	q := w.queue
	q.Lock()
	goal, unsignaled := w.sink.Posted(), w.pace.Unsignaled()
	q.Unlock()
	if unsignaled && w.sink.Ended() < goal {
		err = w.endRun(ctx)
	}
	if w.turn.End(); err != nil {
		return err
	}
	return w.await(ctx, func() bool { return w.sink.Ended() >= goal })
}

// endRun makes sure that a completion is due for all that was posted. It has the turn.
func (w *SendWindow) endRun(ctx context.Context) error {
	if w.room() <= 0 {
		if err := w.Ready(ctx); err != nil {
			return err
		}
	}
	_, err := w.queue.whenRoom(ctx, &w.sink, w.closed, func() (int, error) {
		if w.room() <= 0 { // a pool has just ended the run
			return 0, nil
		}
		return w.queue.signalRun(&w.sink)
	})
	return err
}

// Completed returns how many requests are known to have succeeded. They are the
// first so many that were posted, and their buffers are free. It polls the CQ.
func (w *SendWindow) Completed() uint64 {
	if made(w) != nil {
		return 0
	}
	if w.sink.Outstanding() > 0 && w.queue.cq.droppedBy(&w.sink) == nil {
		w.queue.cq.bufferAll()
	}
	return w.sink.Ended()
}

// Close ends the window and leaves the QP open. What was posted still runs.
func (w *SendWindow) Close() error { return closeObject(w) }

func (w *SendWindow) release() {
	close(w.closed)
	w.queue.cq.closeSink(&w.queue.Work, &w.sink)
}

func (w *SendWindow) room() int { return w.size - w.sink.Places() }

func (w *SendWindow) takeTurn(ctx context.Context) error {
	if err := made(w); err != nil {
		return err
	}
	if ctx == nil {
		return errNoContext
	}
	return w.turn.Take(ctx, w.closed)
}

// await waits for ready, or for a failure.
func (w *SendWindow) await(ctx context.Context, ready func() bool) error {
	failed := false
	err := w.queue.cq.await(ctx, &w.sink.Signal, func() (bool, error) {
		if failed = w.sink.Result().Status != verbs.IBV_WC_SUCCESS; failed || w.sink.Dropped() == nil {
			return failed || ready(), nil
		}
		return false, w.sink.Dropped()
	})
	if err == nil && failed {
		return explain(ctx, w.qp, asCompletion(w.sink.Result()))
	}
	return err
}
