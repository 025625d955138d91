package ibverbs

import (
	"context"
	"iter"

	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// ChannelCompletion is a completion and the CQ that it came from.
type ChannelCompletion struct {
	Completion
	CQ *CQ
}

// search is one call's look at a channel's CQs.
type search struct {
	buf []Completion
	cq  *CQ
	n   int
}

func (s *search) poll(cq *CQ) (bool, error) {
	n, err := cq.Poll(s.buf)
	if n == 0 && ownError(cq, err) == nil {
		return false, nil
	}
	s.cq, s.n = cq, n
	return n > 0, err
}

// ownError filters a poll's error. A closed CQ is about to leave the channel,
// and a failed device is reported by the channel once all its CQs are empty.
func ownError(cq *CQ, err error) error {
	if err == nil || err == ErrClosed || err == cq.node.device.Err() {
		return nil
	}
	return err
}

func (c *Channel) check(buf []Completion) error {
	if len(buf) == 0 {
		return queue.ErrNoBuffer
	}
	return made(c)
}

// Poll is [CQ.Poll] for the next of the channel's CQs that has completions,
// which it returns. The CQs take turns.
func (c *Channel) Poll(buf []Completion) (*CQ, int, error) {
	if err := c.check(buf); err != nil {
		return nil, 0, err
	}
	s := search{buf: buf}
	_, err := c.queues.Poll(s.poll)
	return s.cq, s.n, err
}

// Wait is [CQ.Wait] for whichever of the channel's CQs has completions, which
// it returns. A busy CQ cannot starve the others. A cancelled wait may leave
// completions for the next call, and loses none.
//
// A CQ that has overrun is returned with its error, in turn with the others,
// until it is closed.
func (c *Channel) Wait(ctx context.Context, buf []Completion) (*CQ, int, error) {
	if err := c.check(buf); err != nil {
		return nil, 0, err
	}
	if ctx == nil {
		return nil, 0, errNoContext
	}
	s := search{buf: buf}
	err := c.queues.Wait(ctx, c.spin, s.poll)
	return s.cq, s.n, err
}

// Drain is [CQ.Drain] for all the channel's CQs.
func (c *Channel) Drain(ctx context.Context, handle func(*CQ, Completion) error) error {
	if handle == nil {
		return errNoHandler
	}
	for next, err := range c.Completions(ctx) {
		if err == nil {
			err = handle(next.CQ, next.Completion)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Completions is [CQ.Completions] for all the channel's CQs. If the final error
// concerns one CQ, it comes with that CQ.
func (c *Channel) Completions(ctx context.Context) iter.Seq2[ChannelCompletion, error] {
	return func(yield func(ChannelCompletion, error) bool) {
		var cq *CQ
		for one, turns := make([]Completion, 1), 0; ; turns-- {
			found, err := false, contextErr(ctx)
			if err != nil {
				cq = nil
			} else if turns > 0 {
				found, err = cq.core.TakeOne(asWCs(one))
				err = ownError(cq, err)
			}
			if err == nil && !found {
				cq, _, err = c.Wait(ctx, one)
				turns = batchSize
			}
			if err != nil {
				yield(ChannelCompletion{CQ: cq}, err)
				return
			}
			if !yield(ChannelCompletion{one[0], cq}, nil) {
				return
			}
		}
	}
}
