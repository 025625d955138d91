package ibverbs

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
)

var errNoBuffer = invalid("the buffer for completions is empty")

// Poll moves the completions that are ready into buf, oldest first, and returns
// how many. It never blocks. Only buf[:n] is meaningful.
//
// A failed request is a completion like any other: see [Completion.Err]. An
// error here concerns the CQ, and comes only when no completion is left.
// [ErrOverrun] and [ErrDeviceFailed] end every request that has not completed,
// and [QP.Drain] says which those are.
func (cq *CQ) Poll(buf []Completion) (n int, err error) {
	if len(buf) == 0 {
		return 0, errNoBuffer
	}
	if cq == nil {
		return 0, made(cq)
	}
	cq.mu.Lock()
	switch {
	case !cq.plain:
		n, err = cq.pollCarefully(buf)
		cq.mu.Unlock()
		return n, err
	case cq.hw.Completions != nil: // this is pollDevice, less a call
		n, err = cq.hw.Completions.Poll(asWCs(buf))
	case cq.extended != nil:
		n, err = cq.extended.Poll(cq.stack, asWCs(buf))
	default:
		n, err = verbs.PollCQDirect(cq.stack, cq.hw.Raw, asWCs(buf))
	}
	cq.polls, cq.completions = cq.polls+1, cq.completions+uint64(n) // for Stats
	if r := &cq.recent; n == 0 || n == 1 && r.qp != nil && r.isLike(&buf[0]) && r.ledger.RetireNext(buf[0].id) {
		cq.mu.Unlock()
		return n, err
	}
	if retired := cq.retire(buf[:n]); retired < n {
		if n = cq.routeRest(buf, retired, n); n == 0 {
			n, err = cq.pollCarefully(buf)
		}
	}
	cq.mu.Unlock()
	return n, err
}

// The rest is called with cq.mu held.

func (cq *CQ) pollDevice(buf []Completion) (n int, err error) {
	switch {
	case cq.hw.Completions != nil:
		n, err = cq.hw.Completions.Poll(asWCs(buf))
	case cq.extended != nil:
		n, err = cq.extended.Poll(cq.stack, asWCs(buf))
	default:
		n, err = verbs.PollCQDirect(cq.stack, cq.hw.Raw, asWCs(buf))
	}
	cq.polls, cq.completions = cq.polls+1, cq.completions+uint64(n) // for Stats
	return n, err
}

func (cq *CQ) pollCarefully(buf []Completion) (int, error) {
	d := cq.node.device
	if d == nil {
		return 0, made(cq)
	}
	cq.followFailures()
	if n := cq.takeBuffered(buf); n > 0 {
		return n, nil
	}
	cq.plain = !d.quirks.MislabelsInvalidation && cq.watchers == 0 && !cq.abandoned && !cq.gone
	for {
		n, err := cq.fetch(buf)
		if n == 0 {
			return 0, err
		}
		if n = cq.routeRest(buf, cq.retireUnlessWatched(buf[:n]), n); n > 0 {
			return n, nil
		}
	}
}

// routeRest routes buf[retired:n], and fills buf up with what that left for the CQ's takers.
func (cq *CQ) routeRest(buf []Completion, retired, n int) int {
	if retired == n {
		return n
	}
	cq.route(buf[retired:n])
	return retired + cq.takeBuffered(buf[retired:])
}

func (cq *CQ) takeBuffered(buf []Completion) int {
	n := cq.buffer.Take(buf)
	if n > 0 {
		cq.updateRationing()
	}
	return n
}

// fetch polls the device. It returns completions or an error, never both.
func (cq *CQ) fetch(buf []Completion) (n int, err error) {
	if cq.gone {
		return 0, cq.failure
	}
	n, err = cq.pollDevice(buf)
	if cq.node.device.quirks.MislabelsInvalidation {
		for i := range buf[:n] {
			buf[i].flags = fixInvalidateFlag(buf[i].flags)
		}
	}
	switch {
	case n > 0:
		return n, nil
	case cq.abandoned:
		return 0, cq.failure
	}
	return 0, err
}

func fixInvalidateFlag(flags verbs.WCFlags) verbs.WCFlags {
	if flags&verbs.IBV_WC_IP_CSUM_OK != 0 {
		return flags&^verbs.IBV_WC_IP_CSUM_OK | verbs.IBV_WC_WITH_INV
	}
	return flags
}

// bufferBatch polls the device on nobody's behalf, and returns how many completions it took.
func (cq *CQ) bufferBatch() (int, error) {
	// Posts on a QP stop at the limit. Only raw handles and SRQs get this far.
	if limit := 4 * cq.bufferLimit(); cq.buffer.Len() > max(limit, fixedCQSize) && !cq.abandoned {
		return 0, fmt.Errorf("%w: nobody has taken %d of its completions", ErrOverrun, cq.buffer.Len())
	}
	if cq.scratch == nil {
		cq.scratch = make([]Completion, batchSize)
	}
	n, err := cq.fetch(cq.scratch)
	retired := cq.retireUnlessWatched(cq.scratch[:n])
	cq.push(cq.scratch[:retired]...)
	cq.route(cq.scratch[retired:n])
	return n, err
}

// bufferAll empties the device's CQ, before a verb that may drop what it holds.
func (cq *CQ) bufferAll() {
	for taken := 0; taken <= cq.room.size; {
		n, err := cq.bufferBatch() // the CQ's own pollers meet any error
		stale := err != nil && cq.node.device.quirks.UnsafeReset && cq.failure == nil && !errors.Is(err, ErrOverrun)
		if n == 0 && !stale {
			return
		}
		taken += max(n, 1) // the failed poll took a destroyed QP's completion
	}
}

// push leaves completions for the CQ's takers. One from the device needs no
// wake-up: a parked waiter had the CQ armed before it arrived.
func (cq *CQ) push(completions ...Completion) {
	if len(completions) > 0 && cq.failure != ErrClosed {
		cq.buffer.Push(completions...)
		cq.plain = false
		cq.updateRationing()
	}
}
