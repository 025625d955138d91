package ibverbs

import (
	"context"

	"github.com/genverbs/verbs"
)

// MaxID is the highest ID that a request may have. Those above belong to this package.
const MaxID = 1<<63 - 1

// The ID of a tracked request is a mark, its tracker's key and a slot that the
// tracker chooses. The mark is more than one bit, so that what was posted
// through a raw handle is unlikely to carry it.
const (
	trackedMark = 0xfe5
	markShift   = 52
	slotBits    = 20
	slotMask    = 1<<slotBits - 1
)

func splitID(id uint64) (key, slot uint32, tracked bool) {
	return uint32(id >> slotBits), uint32(id & slotMask), id>>markShift == trackedMark
}

// tracker takes the completions of some requests out of a CQ's stream, whoever
// polls them. The CQ's lock guards it and is held for its callbacks.
type tracker struct {
	cq  *CQ
	qp  *QP // whose closing or reset abandons it; nil on an SRQ
	key uint32

	complete func(c Completion, slot uint32)
	userID   func(slot uint32) uint64

	abandoned error
	changed   broadcast
}

// track starts a tracker, whose callbacks are set.
func (cq *CQ) track(t *tracker, qp *QP) {
	if qp != nil {
		qp.watchForFailure() // the cause of a flush may come through its other CQ
	}
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if cq.trackers == nil {
		cq.trackers = map[uint32]*tracker{}
	}
	for cq.lastKey++; cq.trackers[cq.lastKey] != nil; {
		cq.lastKey++
	}
	t.cq, t.qp, t.key = cq, qp, cq.lastKey
	cq.trackers[t.key] = t
	cq.startInspecting()
}

func (t *tracker) id(slot uint32) uint64 {
	return trackedMark<<markShift | uint64(t.key)<<slotBits | uint64(slot&slotMask)
}

// finish stops the tracker. The CQ's lock is held.
func (t *tracker) finish() {
	if t.cq.trackers[t.key] == t {
		delete(t.cq.trackers, t.key)
	}
}

// abandonLocked fails the waits that are not yet satisfied. The caller then stirs the CQ.
func (t *tracker) abandonLocked(err error) {
	t.finish()
	t.abandoned = err
	t.changed.notify()
}

func (t *tracker) abandon(err error) {
	t.cq.mu.Lock()
	t.abandonLocked(err)
	t.cq.mu.Unlock()
	t.cq.queue.Stir()
}

// failure returns c's error, with the cause if it was flushed. The CQ's lock is held.
func (t *tracker) failure(c Completion) error {
	if c.status == verbs.IBV_WC_SUCCESS {
		return nil
	}
	err := &CompletionError{ID: c.id, QPN: c.qpn, Status: c.status, VendorErr: c.vendorErr}
	if qp := t.cq.qps[c.qpn]; qp != nil && c.status == verbs.IBV_WC_WR_FLUSH_ERR {
		err.Cause = qp.Err()
	}
	return err
}

// await polls the CQ until ready, which is called with the CQ's lock held,
// reports true. Only one awaiter at a time waits on the CQ, and wakes the
// others as their completions pass: else each event would wake them all.
func (t *tracker) await(ctx context.Context, ready func() bool) error {
	cq := t.cq
	if done, err := t.pump(ctx, ready); done || err != nil {
		return err
	}
	select {
	case cq.lead <- struct{}{}:
	default:
		if leads, err := t.follow(ctx, ready); !leads {
			return err
		}
	}
	defer func() { <-cq.lead }()
	return t.wait(ctx, ready)
}

// follow waits for ready, or until it has taken the lead.
func (t *tracker) follow(ctx context.Context, ready func() bool) (leads bool, err error) {
	for {
		t.cq.mu.Lock()
		changed := t.changed.channel()
		t.cq.mu.Unlock()
		if done, err := t.pump(ctx, ready); done || err != nil {
			return false, err
		}
		select {
		case <-changed:
		case t.cq.lead <- struct{}{}:
			return true, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// wait is await without taking turns, for a condition that any completion may change.
func (t *tracker) wait(ctx context.Context, ready func() bool) error {
	return t.cq.queue.Wait(ctx, t.cq.spin, true, func(*CQ) (bool, error) { return t.pump(ctx, ready) })
}

// pump polls until ready reports true or the device is empty. What it stashes
// needs no stir: a parked waiter had the CQ armed before that arrived.
func (t *tracker) pump(ctx context.Context, ready func() bool) (bool, error) {
	for {
		done, more, err := t.step(ready)
		if !more {
			return done, err
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
	}
}

func (t *tracker) step(ready func() bool) (done, more bool, err error) {
	t.cq.mu.Lock()
	defer t.cq.mu.Unlock()
	if ready() {
		return true, false, nil
	}
	if t.abandoned != nil {
		return false, false, t.abandoned
	}
	n, err := t.cq.stash()
	if n > 0 && ready() {
		return true, false, nil
	}
	return false, n > 0, err
}
