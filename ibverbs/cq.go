package ibverbs

import (
	"errors"
	"math"
	"sync"
	"syscall"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/drain"
	"github.com/genverbs/verbs/ibverbs/internal/provider"
)

// CQ is a completion queue. Any number of goroutines may take completions from
// it, and each completion goes to one of them.
type CQ struct {
	// mu guards the first group, and is held across every call on the C object.
	mu sync.Mutex
	// plain means that a poll is one classic call, with nothing before or after.
	plain bool
	lane
	raw                *verbs.CQ
	polls, completions uint64
	// backlog holds completions that left the device and have reached no caller.
	backlog fifo[Completion]
	// failure is what a poll returns once it finds nothing.
	failure error
	gone    bool // raw is no longer ours to call
	// inspect means that each completion is looked at before it is handed out.
	inspect   bool
	datagrams bool // some completions have a source
	mislabels bool // see provider.MislabelsInvalidation
	trackers  map[uint32]*tracker
	lastKey   uint32
	scratch   []Completion
	pollAttr  verbs.PollCQAttr
	qps       map[uint32]*QP // changed only with Device.life held for writing too

	node       node
	exposed    bool // guarded by Device.life
	ex         *verbs.CQEx
	timestamps bool
	size       int
	spin       time.Duration
	channel    *Channel
	queue      *drain.Queue[*CQ]
	// lead is held by the one awaiter of a tracker that waits on the CQ for all.
	lead chan struct{}
}

// CQStats counts what a CQ has done. While waiters are stalled, Arms minus
// Events is 1 if the CQ is armed and the device has had nothing to say.
type CQStats struct {
	// Polls counts the polls of the device, and Completions what they returned.
	Polls, Completions uint64
	// Arms counts the requests for an event, Events those read, and Acked those acknowledged.
	Arms, Events, Acked uint64
	// EmptyWakeups counts the times that a waiter woke and found nothing for it.
	EmptyWakeups uint64
	// FoundAfterArm counts the polls after arming that found work, for which
	// there might have been no event.
	FoundAfterArm uint64
}

// Stats returns the CQ's counters. It works after Close too.
func (cq *CQ) Stats() CQStats {
	s := cq.queue.Stats()
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return CQStats{
		Polls: cq.polls, Completions: cq.completions,
		Arms: s.Arms, Events: s.Events, Acked: s.Acked, EmptyWakeups: s.EmptyWakeups, FoundAfterArm: s.FoundAfterArm,
	}
}

// Size returns how many completions the CQ holds, which may be more than was asked for.
func (cq *CQ) Size() int { return cq.size }

// Extended reports whether the CQ is polled with the extended verbs.
func (cq *CQ) Extended() bool { return cq.ex != nil }

// Moderate makes the device hold back an event until count completions have
// arrived or period has passed. Zeros turn that off.
func (cq *CQ) Moderate(count int, period time.Duration) error {
	micros := int(period.Round(time.Microsecond).Microseconds())
	err := errors.Join(inRange("the count", count, math.MaxUint16), inRange("the period in µs", micros, math.MaxUint16))
	if err == nil && count > 1 && micros == 0 {
		err = invalid("a count needs a period, or the last completions of a burst raise no event")
	}
	if err == nil {
		err = cq.node.do(func() error {
			return verbs.ModifyCQ(cq.raw, &verbs.ModifyCQAttr{
				AttrMask: verbs.IBV_CQ_ATTR_MODERATE,
				Moderate: verbs.ModerateCQ{CQCount: uint16(count), CQPeriod: uint16(micros)},
			})
		})
	}
	return during("moderate CQ", err)
}

// Raw returns the CQ's handle, or nil after Close. From then on the CQ, and
// every queue linked to it through QPs, makes scheduler-aware calls. Leave
// arming and events to the CQ.
func (cq *CQ) Raw() *verbs.CQ { return exposedHandle(&cq.node, cq.raw, cq.expose) }

// RawEx is [CQ.Raw] for the extended handle, and nil if the CQ has none.
func (cq *CQ) RawEx() *verbs.CQEx { return exposedHandle(&cq.node, cq.ex, cq.expose) }

// Close closes the CQ and its QPs, and discards the completions that were not
// taken. Waiters get [ErrClosed].
func (cq *CQ) Close() error {
	d := cq.node.device
	d.life.Lock()
	defer d.life.Unlock()
	if err := cq.node.closeLocked(); err != nil {
		return err
	}
	return cq.channel.closeIfUnused()
}

func (cq *CQ) destroy(owned bool) error {
	d := cq.node.device
	return cq.queue.Detach(func() error {
		cq.mu.Lock()
		defer cq.mu.Unlock()
		if cq.node.closed {
			cq.discard()
		} else { // the device is being removed
			cq.salvage()
			cq.failure = d.Err()
		}
		cq.gone, cq.plain = true, false
		cq.demote()
		unregister(d, d.cqs, cq.raw)
		if !owned {
			return nil
		}
		return destroyed(verbs.DestroyCQ(cq.raw))
	})
}

func (cq *CQ) release() {
	cq.mu.Lock()
	cq.discard()
	cq.mu.Unlock()
	cq.queue.Remove()
}

func (cq *CQ) discard() { cq.backlog, cq.failure = fifo[Completion]{}, ErrClosed }

// fail ends the CQ's waits, once they have taken what is left.
func (cq *CQ) fail(err error) {
	cq.mu.Lock()
	if cq.failure == nil {
		cq.failure, cq.plain = err, false
	}
	cq.mu.Unlock()
	cq.queue.Stir()
}

// notifier is a CQ as package drain sees it.
type notifier struct{ cq *CQ }

func (n notifier) Arm(solicitedOnly bool) error {
	cq, d := n.cq, n.cq.node.device
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if cq.failure != nil {
		return nil // the next poll reports it
	}
	stack := cq.stack
	if d.direct&provider.Arm == 0 {
		stack = nil
	}
	err := verbs.ReqNotifyCQDirect(stack, cq.raw, solicitedOnly)
	if err != nil && solicitedOnly { // efa refuses, and waking too often is harmless
		err = verbs.ReqNotifyCQDirect(stack, cq.raw, false)
	}
	if errors.Is(err, syscall.EIO) {
		return d.failed(err)
	}
	return err
}

func (n notifier) Ack(events uint32) {
	_ = verbs.AckCQEvents(n.cq.raw, events) // fails only if the library lacks the symbol
}
