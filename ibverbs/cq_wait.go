package ibverbs

import (
	"context"
	"iter"
	"unsafe"

	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// batchSize is how many completions of one CQ a loop handles before another's turn.
const batchSize = 32

var (
	errNoContext = invalid("the context is nil")
	errNoHandler = invalid("the handler is nil")
)

// Poll moves the completions that are ready into buf, oldest first, and returns
// how many. It never blocks. Only buf[:n] is meaningful.
//
// A failed request is a completion like any other: see [Completion.Err]. An
// error here concerns the CQ, and comes only when no completion is left.
// [ErrOverrun] and [ErrDeviceFailed] end every request that has not completed,
// and [QP.Drain] says which those are.
func (cq *CQ) Poll(buf []Completion) (n int, err error) {
	// This is cq.core, which a nil cq must reach too, for the call to be inlined.
	return (*queue.CQ)(unsafe.Pointer(cq)).Poll(asWCs(buf))
}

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
	if ctx == nil {
		return 0, errNoContext
	}
	err = cq.queue.Wait(ctx, cq.spin, func(cq *CQ) (_ bool, err error) {
		n, err = cq.Poll(buf)
		return n > 0, err
	})
	return n, err
}

// await polls until ready, which is called with the CQ's lock held, reports true
// or fails. Whatever can change that wakes the signal.
func (cq *CQ) await(ctx context.Context, signal *queue.Signal, ready func() (bool, error)) error {
	if ctx == nil {
		return errNoContext
	}
	core := &cq.core
	if done, err := core.PollUntil(ctx, ready); done || err != nil {
		return err
	}
	topic := core.Subscribe(signal)
	defer core.Unsubscribe(signal)
	return cq.queue.Await(ctx, cq.spin, topic, core, func(*CQ) (bool, error) { return core.PollUntil(ctx, ready) })
}

// Batches yields the completions as [CQ.Wait] puts them in buf. Each batch is
// the loop's, and is valid until the next. Unless the loop is left early, the
// sequence ends with one error.
func (cq *CQ) Batches(ctx context.Context, buf []Completion) iter.Seq2[[]Completion, error] {
	return func(yield func([]Completion, error) bool) {
		for {
			n, err := 0, contextErr(ctx)
			if err == nil {
				n, err = cq.Wait(ctx, buf)
			}
			if !yield(buf[:n], err) || err != nil {
				return
			}
		}
	}
}

// Drain calls handle for each completion, in order, until handle returns an
// error, ctx is done or the CQ fails or is closed. It returns that error.
//
// A completion stays in the CQ until handle is given it, however Drain ends, by
// a panic too. handle may call any method, including Close.
func (cq *CQ) Drain(ctx context.Context, handle func(Completion) error) (err error) {
	if handle == nil {
		return errNoHandler
	}
	for one := make([]Completion, 1); err == nil; {
		if err = cq.next(ctx, one); err == nil {
			err = handle(one[0])
		}
	}
	return err
}

// Completions is [CQ.Drain] as an iterator. Unless the loop is left early, the
// sequence ends with one error.
func (cq *CQ) Completions(ctx context.Context) iter.Seq2[Completion, error] {
	return func(yield func(Completion, error) bool) {
		for one := make([]Completion, 1); ; {
			if err := cq.next(ctx, one); err != nil {
				yield(Completion{}, err)
				return
			}
			if !yield(one[0], nil) {
				return
			}
		}
	}
}

// next looks at ctx first: Wait does not while there is work, and a busy CQ always has some.
func (cq *CQ) next(ctx context.Context, one []Completion) error {
	found, err := false, contextErr(ctx)
	if err == nil && cq != nil {
		found, err = cq.core.TakeOne(asWCs(one))
	}
	if err == nil && !found {
		_, err = cq.Wait(ctx, one)
	}
	return err
}

func contextErr(ctx context.Context) error {
	if ctx == nil {
		return errNoContext
	}
	return ctx.Err()
}
