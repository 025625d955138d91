package ibverbs

import (
	"context"
	"errors"
	"iter"
)

// batchSize is how many completions are polled at once into a buffer of ours.
const batchSize = 32

// Wait is like [CQ.Poll], but blocks until there is at least one completion.
//
// It returns ctx's error only if there is none, so a cancelled wait loses
// nothing. It is also ended by [ErrClosed], [ErrOverrun] and [ErrDeviceFailed].
func (cq *CQ) Wait(ctx context.Context, buf []Completion) (int, error) {
	if n, err := cq.Poll(buf); n > 0 || err != nil {
		return n, err
	}
	return cq.block(ctx, buf)
}

func (cq *CQ) block(ctx context.Context, buf []Completion) (n int, err error) {
	err = cq.queue.Wait(ctx, cq.spin, false, func(cq *CQ) (_ bool, err error) {
		n, err = cq.Poll(buf)
		return n > 0, err
	})
	return n, err
}

// Drain calls handle for each completion, in order, until handle returns an
// error, ctx is done or the CQ fails or is closed. It returns that error.
//
// However it ends, by a panic too, completions that handle has not been given
// stay in the CQ. handle may call any method, including Close.
func (cq *CQ) Drain(ctx context.Context, handle func(Completion) error) error {
	wait := func(ctx context.Context, buf []Completion) (*CQ, int, error) {
		n, err := cq.Wait(ctx, buf)
		return cq, n, err
	}
	_, err := deliver(ctx, wait, func(_ *CQ, c Completion) error { return handle(c) })
	return err
}

// Completions is [CQ.Drain] as an iterator. Unless the loop is left early, the
// sequence ends with one error.
func (cq *CQ) Completions(ctx context.Context) iter.Seq2[Completion, error] {
	return func(yield func(Completion, error) bool) {
		err := cq.Drain(ctx, func(c Completion) error { return stopUnless(yield(c, nil)) })
		if err != errStopped {
			yield(Completion{}, err)
		}
	}
}

var errStopped = errors.New("the loop was left")

func stopUnless(more bool) error {
	if more {
		return nil
	}
	return errStopped
}

// deliver feeds handle from wait. It returns the error that ended it, and the
// CQ that wait blamed, if any.
func deliver(
	ctx context.Context, wait func(context.Context, []Completion) (*CQ, int, error), handle func(*CQ, Completion) error,
) (*CQ, error) {
	var cq *CQ
	var rest []Completion
	defer func() {
		if len(rest) > 0 {
			cq.putBack(rest)
		}
	}()
	buf := make([]Completion, batchSize)
	// Wait does not look at ctx while there is work, and a busy CQ always has some.
	for ctx.Err() == nil {
		from, n, err := wait(ctx, buf)
		if err != nil {
			return from, err
		}
		for cq, rest = from, buf[:n]; len(rest) > 0; {
			c := rest[0]
			rest = rest[1:]
			if err := handle(cq, c); err != nil {
				return nil, err
			}
		}
	}
	return nil, ctx.Err()
}

// putBack returns completions that were polled and not delivered.
func (cq *CQ) putBack(rest []Completion) {
	cq.mu.Lock()
	if cq.failure != ErrClosed {
		cq.backlog.pushFront(rest)
		cq.plain = false
	}
	cq.mu.Unlock()
	cq.queue.Stir() // their event is long gone
}
