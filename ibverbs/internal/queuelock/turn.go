package queuelock

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

// Turn is a lock whose wait can be cancelled. Only a contender touches its channel.
type Turn struct {
	// wanting counts the holder and those who wait.
	wanting atomic.Int32
	handed  chan struct{}
}

// NewTurn returns a turn that is free.
func NewTurn() *Turn { return &Turn{handed: make(chan struct{}, 1)} }

// Free reports whether nobody has the turn.
func (t *Turn) Free() bool { return t.wanting.Load() == 0 }

// Take waits for the turn, in the order of the calls. If it must wait, it gives
// up when ctx ends, and with ErrClosed when closed, which may be nil, is closed.
func (t *Turn) Take(ctx context.Context, closed <-chan struct{}) error {
	if t.wanting.Add(1) == 1 {
		return nil
	}
	select {
	case <-t.handed:
		return nil
	case <-closed:
		t.withdraw()
		return errs.ErrClosed
	case <-ctx.Done():
	}
	t.withdraw()
	return ctx.Err()
}

// withdraw leaves the count. If nobody else is in it, the last holder is handing
// the turn over. A newcomer may get that first, so withdraw must not block.
func (t *Turn) withdraw() {
	for ; ; runtime.Gosched() {
		if n := t.wanting.Load(); n > 1 && t.wanting.CompareAndSwap(n, n-1) {
			return
		}
		select {
		case <-t.handed:
			t.End()
			return
		default:
		}
	}
}

// End passes the turn on.
func (t *Turn) End() {
	if t.wanting.Add(-1) > 0 {
		t.handed <- struct{}{}
	}
}
