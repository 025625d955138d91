package queue

import (
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

// sharing returns an SRQ with the receives 0 to 3, a member with the rules, and another.
func sharing(t *testing.T, rules Rules) (cq *testCQ, srq *testSRQ, a, b *testQP) {
	cq, srq = newCQ(t, 64, CQRules{}), newSRQ(t, 8)
	all(postRecvs(&srq.queue, nil, 0, 1, 2, 3))
	return cq, srq, cq.newQP(1, rules, srq), cq.newQP(2, Rules{}, srq)
}

func TestLostReceiveIsFlushedOnceEveryMemberIsPastIt(t *testing.T) {
	cq, srq, a, b := sharing(t, Rules{})
	cq.newQP(3, Rules{}, srq).close()
	assert.Equal(t, 1, srq.Doubts())
	a.complete(&srq.device, success, 1)
	cq.expect(end{1, success})
	b.complete(&srq.device, success, 2)
	cq.expect(end{2, success}, end{0, flushed})
	assert.Equal(t, 1, srq.queue.Len())
}

func TestSuspectedReceiveMayStillComplete(t *testing.T) {
	cq, srq, a, b := sharing(t, Rules{})
	cq.newQP(3, Rules{}, srq).close()
	a.complete(&srq.device, success, 1)
	b.complete(&srq.device, success, 0, 2)
	cq.expect(end{1, success}, end{0, success}, end{2, success})
}

// A DCT takes messages from many initiators at once, and a short one can pass a long one.
func TestUnorderedMemberIsNeverPastAReceive(t *testing.T) {
	cq, srq, a, b := sharing(t, Rules{Unordered: true})
	b.close()
	a.complete(&srq.device, success, 1)
	cq.expect(end{1, success})
	a.complete(&srq.device, success, 0)
	cq.expect(end{0, success})
}

func TestMemberThatLeavesCleanlyRaisesNoDoubt(t *testing.T) {
	cq, srq, a, b := sharing(t, Rules{})
	b.Locked(func() { srq.Leave(&b.Pair, true) })
	a.complete(&srq.device, success, 1)
	cq.expect(end{1, success})
	assert.Zero(t, srq.Doubts())
}

func TestFailureOfASharedReceiveIsItsQPs(t *testing.T) {
	cq, srq, a, b := sharing(t, Rules{})
	b.complete(&srq.device, broken, 0)
	cq.expect(end{0, broken})
	assert.Empty(t, a.heard)
	assert.Len(t, b.heard, 1)
}

// The SRQ's locks do not guard a ring's waiters: the race detector is the judge.
func TestRefusedPostOnAnSRQLeavesItsRingsWaitersAlone(t *testing.T) {
	cq, srq := newCQ(t, 8, CQRules{}), newSRQ(t, 8)
	var ring Sink
	ring.InitRing()
	srq.device.refusal = syscall.ENOMEM
	var waiter sync.WaitGroup
	waiter.Go(func() {
		cq.Subscribe(&ring.Signal)
		cq.Unsubscribe(&ring.Signal)
	})
	n, _ := postRecvs(&srq.queue, &ring, 1)
	waiter.Wait()
	assert.Zero(t, n+ring.Outstanding())
}

func TestExposingAnSRQDuringAPollLosesNothing(t *testing.T) {
	cq, srq, a, _ := sharing(t, Rules{})
	a.complete(&srq.device, success, 0)
	var exposing sync.WaitGroup
	exposing.Go(srq.Expose)
	cq.expect(end{0, success})
	exposing.Wait()
	a.complete(&srq.device, success, 1)
	cq.expect(end{1, success})
}
