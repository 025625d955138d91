package promise

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/genverbs/verbs/ibverbs"
)

// consume takes a ring's messages until it ends, and holds each for a while, whatever becomes of its QP.
func (w *world) consume(random *rand.Rand, ring *ibverbs.RecvRing, shared bool) {
	for patience := time.Millisecond; ; patience += patience / 4 {
		ctx, cancel := context.WithTimeout(context.Background(), upTo(random, patience))
		m, err := ring.Next(ctx)
		cancel()
		_, ofOneQP := errors.AsType[*ibverbs.CompletionError](err)
		switch {
		case err == nil:
			w.hold(m, upTo(random, 4*time.Millisecond))
		case errors.Is(err, ibverbs.ErrClosed), errors.Is(err, ibverbs.ErrOverrun), errors.Is(err, ibverbs.ErrDeviceFailed):
			return
		case !errors.Is(err, context.DeadlineExceeded) && (!shared || !ofOneQP):
			return
		}
	}
}

func (w *world) hold(m ibverbs.Message, d time.Duration) {
	var held []byte
	w.locked(func() {
		held = bytes.Clone(m.Data)
		switch sender := w.stamped(held); {
		case sender == nil || !sender.arrived:
			w.faultf("a ring gave %q, which nobody sent", held)
		case sender.consumed:
			w.faultf("doubled in a ring: %v", sender)
		default:
			sender.consumed = true
			w.ended++
		}
	})
	time.Sleep(d)
	w.locked(func() {
		if !bytes.Equal(held, m.Data) {
			w.faultf("a message changed before its release, from %q to %q", held, m.Data)
		}
	})
	_ = m.Release()
}
