package ibverbs

import (
	"errors"
	"sync/atomic"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/drain"
	"github.com/genverbs/verbs/ibverbs/internal/ledger"
	"github.com/genverbs/verbs/ibverbs/internal/pollex"
	"github.com/genverbs/verbs/ibverbs/internal/queuelock"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// workQueue is what send and receive queues have in common.
type workQueue struct {
	// mu is held across every post. It guards the first group, and the poster's side of the ledger.
	mu queuelock.Mutex
	// plain means that the queue itself needs nothing but the common case of a post.
	plain bool
	// refusal is what a post returns, or nil while the queue is open.
	refusal error
	callStack
	exposed bool // changed with the poller's lock held too

	pd          *PD
	qp          *QP // nil in an SRQ, like cq
	cq          *CQ
	depth, sges int
	// unordered marks a queue whose requests complete in any order.
	unordered bool
	// overtakesReads marks a send queue of a device with that quirk.
	overtakesReads bool
	// checksForSilence: see QP.checkSoon.
	checksForSilence bool
	key              uint64

	ledger ledger.Ledger[owner]

	// poller is the CQ's lock, or an SRQ's own. It guards the rest, and its side of the ledger.
	poller           *queuelock.Mutex
	progress         drain.Topic // of any request's end
	failures         failureCount
	dropped          uint64
	failedSinceReset bool
	early            fifo[early]
}

var queueKeys atomic.Uint64

func (q *workQueue) init(pd *PD, poller *queuelock.Mutex, depth, sges uint32) {
	q.pd, q.poller, q.depth, q.sges, q.key, q.plain = pd, poller, int(depth), max(int(sges), 1), queueKeys.Add(1), true
	if q.qp != nil && pd.node.device.quirks.ExactDepth {
		q.ledger.Init(q.depth)
	} else { // the device says when it is full
		q.ledger.Init(2 * q.depth)
	}
}

func (q *workQueue) initForQP(qp *QP, cq *CQ, verb quirks.Verbs, depth, sges uint32) {
	d := qp.pd.node.device
	q.qp, q.cq, q.checksForSilence = qp, cq, d.quirks.NoQPErrorEvent && d.quirks.FlushNeedsModifyQP
	q.init(qp.pd, &cq.mu, depth, sges)
	// A direct call must not spin on the lock that the poller of an extended CQ
	// holds for a whole batch, least of all where the collector can park it.
	mayMeetPoller := cq.hw.Ex != nil && (!pollex.InOneCall || d.quirks.PostLocksCQ && cq.hw.Unlocked == nil)
	if depth > 0 && cq.hw.Completions == nil && !mayMeetPoller {
		q.callStack = d.newCallStack(verb)
	}
}

// refuse makes all later posts fail.
func (q *workQueue) refuse(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.refuseLocked(cause)
}

// waitForPost returns once a post that is in progress has.
func (q *workQueue) waitForPost() {
	q.mu.Lock()
	defer q.mu.Unlock()
}

// The rest is called with the queue's lock held.

func (q *workQueue) refuseLocked(cause error) {
	if q.plain = false; q.refusal != ErrClosed {
		q.refusal = cause
	}
	q.freeStack()
}

// room returns how many of n requests may be staged.
func (q *workQueue) room(n int) int {
	if q.ledger.Room() < n && !q.pd.node.device.quirks.ExactDepth {
		q.retireCompleted()
	}
	return min(n, q.ledger.Room())
}

// retireCompleted frees the entries that the device is done with.
func (q *workQueue) retireCompleted() {
	if q.cq != nil && !q.exposed {
		q.cq.mu.Lock()
		defer q.cq.mu.Unlock()
		q.cq.bufferAll()
	}
}

// stage writes the i'th next entry, and returns the ID for the device.
func (q *workQueue) stage(i int, id uint64, flags ledger.Flags, o *owner) uint64 {
	if o == nil {
		q.ledger.Stage(i, id, flags)
		return id
	}
	q.ledger.Stage(i, q.claimID(i), flags)
	q.ledger.StageClaim(i, ledger.Claim[owner]{Owner: o, ID: id})
	return q.claimID(i)
}

// devicePost gives the device the first n staged requests, and returns how many it took.
type devicePost func(n int) (int, error)

// commit accepts as many as it can of n staged requests, out of want.
func (q *workQueue) commit(n, want int, claimed bool, post devicePost) (int, error) {
	local := q.qp != nil && q.qp.takesPostsLocally(claimed)
	recorded := claimed || local || !q.exposed
	n, full := q.publish(n, claimed, recorded)
	if full == nil && n < want {
		full = ErrQueueFull
	}
	switch {
	case n == 0:
	case local:
		q.keepLocal(n)
	default:
		accepted, err := post(n)
		if accepted < n || err != nil {
			if accepted, err = q.refused(n, accepted, recorded, err); err != nil {
				return accepted, err
			}
		}
		q.posted()
	}
	return n, full
}

func (q *workQueue) publish(n int, claimed, recorded bool) (_ int, err error) {
	if q.cq != nil && q.cq.rationed.Load() {
		q.cq.mu.Lock()
		defer q.cq.mu.Unlock()
		n, err = q.cq.ration(n, claimed)
	}
	if recorded {
		q.ledger.Publish(n)
	}
	return n, err
}

// posted follows a post that the device took.
func (q *workQueue) posted() {
	if q.checksForSilence {
		q.qp.checkSoon()
	}
	if q.exposed && q.qp != nil && q.qp.state.phase() == phaseFailed {
		q.qp.flushAgain()
	}
}

// keepLocal has the newest n requests flushed from the ledger, in their turn.
func (q *workQueue) keepLocal(n int) {
	q.cq.mu.Lock()
	for i := max(q.ledger.Len()-n, 0); i < q.ledger.Len(); i++ {
		q.ledger.Mark(i, ledger.Local)
	}
	q.flushLocal()
	q.cq.mu.Unlock()
	q.cq.queue.Wake()
}

// refused accounts for a post of n requests that the device did not simply
// accept. Those that it refused because the QP has failed are flushed instead.
func (q *workQueue) refused(n, accepted int, recorded bool, err error) (int, error) {
	d := q.pd.node.device
	full := err == nil || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.ENOSPC)
	if qp := q.qp; qp != nil && recorded {
		failed := qp.state.phase() >= phaseFailed
		if !full && !failed {
			state, unknown := qp.deviceState()
			if unknown != nil { // then only a completion can tell
				qp.pollForFailure()
			}
			failed = qp.state.phase() >= phaseFailed || state == verbs.IBV_QPS_ERR || accepted == n && (unknown != nil || state != verbs.IBV_QPS_RTS) && destroyed(err) != nil
		}
		// A doorbell that fails leaves requests in a queue that nobody will run.
		if accepted == n && !failed {
			qp.fail(err)
		} else if failed {
			qp.fail(nil)
			q.keepLocal(n - accepted)
			return n, nil
		}
	}
	if recorded {
		q.poller.Lock()
		q.ledger.Retract(n - accepted)
		q.poller.Unlock()
	}
	switch {
	case full:
		return accepted, ErrQueueFull
	case errors.Is(err, syscall.EIO):
		return accepted, d.failed(err)
	}
	return accepted, err
}

// acceptedOf returns how many requests of a chain a provider took. siw may
// report nothing but the request at which it stopped.
func acceptedOf[WR verbs.SendWR | verbs.RecvWR](wrs []WR, bad *WR, err error) int {
	if bad == nil && err == nil {
		return len(wrs)
	}
	for i := range wrs {
		if &wrs[i] == bad {
			return i
		}
	}
	return 0
}
