package ibverbs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// failCQs ends the waits on some CQs, once they have taken what had completed.
// The error ends every other request too, so the QPs are stopped before anybody sees it.
func failCQs(cause error, cqs ...*CQ) {
	var qps []*QP
	failing := make(map[*CQ]bool, len(cqs))
	for _, cq := range cqs {
		failing[cq] = true
		cq.mu.Lock()
		if !cq.abandoned {
			cq.bufferAll()
			cq.abandoned, cq.plain = true, false
			qps = slices.AppendSeq(qps, maps.Values(cq.qps))
		}
		cq.mu.Unlock()
	}
	for _, qp := range qps {
		for _, q := range qp.queues() {
			if failing[q.cq] { // nobody would hear of another request
				q.refuse(cause)
			}
		}
		qp.stopNow(cause)
	}
	for _, cq := range cqs {
		cq.mu.Lock()
		if cq.failure == nil {
			cq.failure = cause
		}
		cq.mu.Unlock()
		cq.queue.Wake()
	}
}

func (cq *CQ) overrun() {
	failCQs(fmt.Errorf("%w (IBV_EVENT_CQ_ERR): its %d entries must cover every request that can be outstanding on its queues",
		ErrOverrun, cq.Size()), cq)
}

// notifier is a CQ as package drain sees it.
type notifier struct{ cq *CQ }

func (n notifier) Arm(solicitedOnly bool) error {
	cq, d := n.cq, n.cq.node.device
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if cq.abandoned || cq.failure != nil {
		return nil // its waiters are woken for the failure
	}
	// Other providers that lack it refuse, but siw accepts and then raises no event.
	if d.transport == verbs.IBV_TRANSPORT_IWARP && d.quirks.Lacks&quirks.SolicitedOnly != 0 {
		solicitedOnly = false
	}
	err := cq.arm(solicitedOnly)
	if err != nil && solicitedOnly { // waking too often is harmless
		err = cq.arm(false)
	} else if solicitedOnly && d.quirks.FailuresAreUnsolicited && cq.watchdog == nil {
		cq.watchdog = time.AfterFunc(watchdogPeriod, cq.lookForFailures)
	}
	if errors.Is(err, syscall.EIO) {
		return d.failed(err)
	}
	return err
}

func (cq *CQ) arm(solicitedOnly bool) error {
	if cq.hw.Completions != nil {
		return cq.hw.Completions.Arm(solicitedOnly)
	}
	stack := cq.stack
	if cq.node.device.direct&quirks.Arm == 0 {
		stack = nil
	}
	return verbs.ReqNotifyCQDirect(stack, cq.hw.Raw, solicitedOnly)
}

func (n notifier) Ack(events uint32) { n.cq.node.device.driver.AckCQEvents(n.cq.hw.Raw, events) }

// watchdogPeriod is how late a solicited-only waiter may hear of a failure that raises no event.
const watchdogPeriod = 50 * time.Millisecond

// lookForFailures polls in place of a waiter that the device would leave
// asleep. Arming for everything would end its reason to wait solicited-only.
func (cq *CQ) lookForFailures() {
	sleeping := cq.queue.HasWaiters()
	cq.mu.Lock()
	if sleeping {
		cq.bufferAll()
	}
	found := cq.newFailure
	cq.newFailure = false
	if !cq.gone {
		cq.watchdog.Reset(watchdogPeriod)
	}
	cq.mu.Unlock()
	if found {
		cq.queue.Wake()
	}
}
