package ibverbs

import (
	"cmp"
	"context"

	"github.com/genverbs/verbs"
)

// SendWindow posts on a QP with back-pressure, and asks for a completion only
// now and then. Those completions come only to the window, which polls the CQ
// itself. Its first failure is returned by every later call.
type SendWindow struct {
	node  node
	qp    *QP
	every int
	// turn is held by the one caller that posts, and guards unsignaled.
	turn       chan struct{}
	unsignaled int

	// Guarded by the CQ's lock.
	tracker tracker
	// ids is a ring with the ID of each request from done up to posted.
	ids          []uint64
	posted, done uint64
	completed    uint64
	failure      error
}

// fillerID marks a request that is posted only for its completion.
const fillerID = MaxID + 1

// SendWindowConfig describes a [SendWindow].
type SendWindowConfig struct {
	// Size is how many requests may be outstanding. By default it is all that
	// the send queue and its CQ hold; leave room if others post on the QP too.
	Size int
	// SignalEvery is how many requests share a completion: a quarter of Size by default.
	SignalEvery int
}

// CreateSendWindow creates a window, which closes with the QP.
func (qp *QP) CreateSendWindow(config SendWindowConfig) (*SendWindow, error) {
	w, err := use(&qp.node, func() (*SendWindow, error) {
		most := min(qp.send.depth, slotMask)
		size := cmp.Or(config.Size, min(most, qp.sendCQ.size))
		if err := cmp.Or(inRange("Size", size, most), inRange("SignalEvery", config.SignalEvery, size)); err != nil {
			return nil, err
		}
		w := &SendWindow{qp: qp, every: cmp.Or(config.SignalEvery, max(size/4, 1)), turn: make(chan struct{}, 1), ids: make([]uint64, size)}
		w.tracker.complete = w.complete
		w.tracker.userID = func(slot uint32) uint64 { return *w.id(w.sequence(slot)) &^ fillerID }
		qp.sendCQ.track(&w.tracker, qp)
		w.node.release = func() { w.tracker.abandon(ErrClosed) }
		w.node.link(rankHelper, nil, &qp.node)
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
	defer w.endTurn()
	for n < len(sends) && err == nil {
		var accepted int
		accepted, err = w.postSome(ctx, sends[n:], false)
		n += accepted
	}
	return n, err
}

// Ready waits until there is room for one more request. A sole poster that
// cycles through Size buffers may then fill the next.
func (w *SendWindow) Ready(ctx context.Context) error {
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
	if w.unsignaled > 0 {
		_, err = w.postSome(ctx, []Send{{Op: OpWrite}}, true)
	}
	goal := w.posted // only the turn's holder changes it
	w.endTurn()
	if err != nil {
		return err
	}
	return w.await(ctx, func() bool { return w.done >= goal })
}

// Completed returns how many requests are known to have succeeded. They are the
// first so many that were posted, and their buffers are free.
func (w *SendWindow) Completed() uint64 {
	w.tracker.cq.mu.Lock()
	defer w.tracker.cq.mu.Unlock()
	return w.completed
}

// Close ends the window and leaves the QP open. What was posted still runs.
func (w *SendWindow) Close() error { return w.node.close() }

func (w *SendWindow) takeTurn(ctx context.Context) error {
	select {
	case w.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case w.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *SendWindow) endTurn() { <-w.turn }

// await waits for ready, which is called with the CQ's lock held, or a failure.
func (w *SendWindow) await(ctx context.Context, ready func() bool) (failure error) {
	err := w.tracker.await(ctx, func() bool {
		failure = cmp.Or(w.failure, w.tracker.abandoned)
		return failure != nil || ready()
	})
	return cmp.Or(err, failure)
}

// postSome waits for room, and posts as many requests as then fit.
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
			if *w.id(w.posted) = sends[i].ID; filler {
				*w.id(w.posted) = fillerID
			}
			w.posted++
		}
		return true
	})
	if err != nil {
		return 0, err
	}
	// UD has no request that could serve as a filler.
	signalLast := filler || w.qp.kind == verbs.IBV_QPT_UD
	n, err := w.qp.postSend(sends, func(i int, wr *verbs.SendWR) {
		wr.WRID = w.tracker.id(uint32(first) + uint32(i))
		wr.SendFlags &^= verbs.IBV_SEND_SIGNALED
		if (w.unsignaled+i+1)%w.every == 0 || signalLast && i == len(sends)-1 {
			wr.SendFlags |= verbs.IBV_SEND_SIGNALED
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
	cq := w.tracker.cq
	cq.mu.Lock()
	w.posted -= uint64(n)
	w.tracker.changed.notify()
	cq.mu.Unlock()
	cq.queue.Stir()
}

// The rest is called with the CQ's lock held.

func (w *SendWindow) room() int { return len(w.ids) - int(w.posted-w.done) }

func (w *SendWindow) id(sequence uint64) *uint64 { return &w.ids[sequence%uint64(len(w.ids))] }

// sequence returns the outstanding request whose number ends in slot.
func (w *SendWindow) sequence(slot uint32) uint64 { return w.done + (uint64(slot)-w.done)&slotMask }

// complete also settles the requests before c's, which would have had
// completions of their own if they had failed.
func (w *SendWindow) complete(c Completion, slot uint32) {
	if w.failure != nil {
		return
	}
	end := w.sequence(slot)
	c.id = w.tracker.userID(slot)
	if w.failure = w.tracker.failure(c); w.failure == nil {
		end++
	}
	for ; w.done < end; w.done++ {
		if *w.id(w.done) != fillerID {
			w.completed++
		}
	}
}
