package ibverbs

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/provider"
)

// workQueue is what send and receive queues have in common.
type workQueue struct {
	// mu guards the queue, and is held across every post.
	mu *sync.Mutex
	// refusal is what a post returns, or nil while the queue is open.
	refusal error
	lane
	qp          *QP // nil, like raw, in an SRQ
	raw         *verbs.QP
	pd          *PD
	depth, sges int
	gone        bool // the C object is not ours to call
	own         sync.Mutex
}

func (q *workQueue) init(pd *PD, cq *CQ, verb provider.Verbs, depth, sges uint32) {
	q.mu, q.pd, q.depth, q.sges = &q.own, pd, int(depth), max(int(sges), 1)
	q.lane = pd.node.device.newLane(verb)
	// A post may spin on the CQ's lock in the provider, which the poller of an
	// extended CQ holds between calls, where the collector can park it.
	if cq != nil && cq.ex != nil {
		q.mu = &cq.mu
	}
}

// stop refuses all later posts.
func (q *workQueue) stop(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.refusal != ErrClosed {
		q.refusal = cause
	}
}

// end is stop for a queue that is about to be destroyed. The lock is held.
func (q *workQueue) end(cause error) {
	q.refusal, q.gone = cause, true
	q.demote()
}

// outwait returns once a post that is in progress has.
func (q *workQueue) outwait() {
	q.mu.Lock()
	defer q.mu.Unlock()
}

// postError gives each provider's way of failing one meaning. siw reports
// nothing but the request at which it stopped.
func (q *workQueue) postError(err error) error {
	switch {
	case err == nil || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.ENOSPC):
		return ErrQueueFull
	case errors.Is(err, syscall.EIO):
		return q.pd.node.device.failed(err)
	}
	return err
}

// longestBuffer is what a scatter entry can express on every device.
const longestBuffer = 1<<31 - 1

// serves is [Buffer.check] without the reasons, and small enough to be inlined.
func (mr *MR) serves(pd *PD, need Access) bool {
	return mr.pd == pd && !mr.closed.Load() && need&^mr.access == 0
}

func (b *Buffer) describe(sge *verbs.SGE) {
	sge.Addr, sge.Length, sge.LKey = b.addr(), uint32(b.length), b.mr.lkey
}

// gather checks a request's buffers and describes them in sges. It leaves out
// the empty ones, as some devices take a length of 0 for 2 GiB.
func (q *workQueue) gather(sges []verbs.SGE, first *Buffer, more []Buffer, need Access) (n int32, length uint64, err error) {
	for i := -1; i < len(more); i++ {
		b := first
		if i >= 0 {
			b = &more[i]
		}
		switch err := b.check(q.pd, need); {
		case err != nil:
			return 0, 0, err
		case b.length == 0:
			continue
		case b.length > longestBuffer:
			return 0, 0, invalid("a buffer has %d bytes, and the most is %d", b.length, longestBuffer)
		case int(n) == q.sges:
			return 0, 0, invalid("it has more buffers than the %d that the queue takes", q.sges)
		}
		b.describe(&sges[n])
		n, length = n+1, length+uint64(b.length)
	}
	return n, length, nil
}

func badID(id uint64) error { return invalid("ID %#x is above MaxID", id) }

// inRequest says which request of a chain err is about.
func inRequest(i int, id uint64, err error) error {
	return fmt.Errorf("request %d at index %d: %w", id, i, err)
}
