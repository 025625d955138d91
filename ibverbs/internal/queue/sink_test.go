package queue

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

func TestSinkEndsWithItsLastRequestAndKeepsTheFirstFailure(t *testing.T) {
	cq, qp := oneQP(t, Rules{Depth: 8})
	var sink Sink
	all(qp.post(&sink, numbered(1, 2, 3, 4)...))
	assert.Equal(t, []bool{false, false, false, true}, qp.sent.signalled)
	qp.complete(&qp.sent, broken, 1)
	cq.expect()
	assert.True(t, sink.Stopped())
	assert.Equal(t, 2, sink.Outstanding())
	qp.complete(&qp.sent, flushed, 3)
	cq.expect()
	assert.Zero(t, sink.Outstanding())
	assert.Equal(t, end{2, broken}, end{sink.Result().WRID, sink.Result().Status})
}

func newWindow(qp *testQP, ids ...uint64) *Sink {
	window := new(Sink)
	window.InitWindow(qp.Send, len(ids))
	all(qp.postList(requestsOf(numbered(ids...)), window, &Pace{Every: 1}))
	return window
}

func TestWindowCountsUpToItsFirstFailure(t *testing.T) {
	for _, closed := range []bool{false, true} {
		inBothOrders(t, func(t *testing.T, cq *testCQ, qp *testQP) {
			window := newWindow(qp, 1, 2, 3)
			if closed {
				qp.Locked(func() { window.Drop(errs.ErrClosed) })
			}
			qp.complete(&qp.sent, success, 0)
			qp.complete(&qp.sent, broken, 1)
			qp.complete(&qp.sent, success, 2) // as a datagram QP can
			cq.expect()
			assert.EqualValues(t, 1, window.Ended(), "closed: %v", closed)
		})
	}
}

func TestWindowOfAnUnorderedQueueCountsInOrder(t *testing.T) {
	cq, qp := oneQP(t, Rules{Depth: 4, Unordered: true})
	window := newWindow(qp, 1, 2, 3)
	for _, step := range [][2]int{{2, 0}, {0, 1}, {1, 3}} {
		qp.complete(&qp.sent, success, step[0])
		cq.expect()
		assert.EqualValues(t, step[1], window.Ended())
	}
}

func TestRingKeepsEachCompletion(t *testing.T) {
	inBothOrders(t, func(t *testing.T, cq *testCQ, qp *testQP) {
		var ring Sink
		ring.InitRing()
		all(postRecvs(qp.Recv, &ring, 1, 2, 3))
		qp.complete(&qp.received, success, 0, 1)
		qp.complete(&qp.received, broken, 2)
		cq.expect()
		var got []end
		for ring.Arrived().Len() > 0 {
			wc := ring.Arrived().Pop()
			got = append(got, end{wc.WRID, wc.Status})
		}
		assert.Equal(t, []end{{1, success}, {2, success}, {3, broken}}, got)
		assert.False(t, ring.Stopped())
	})
}

func TestLoanLastsUntilItsLastRequestHasEnded(t *testing.T) {
	cq, qp := oneQP(t, Rules{Depth: 4})
	var loan Loan
	r := requestsOf([]Entry{{Flags: HasUses | Unsignaled}, {Flags: HasUses}, {Flags: HasUses}})
	r.Uses = []Use{{7, &loan}, {7, &loan}, {7, &loan}}
	all(qp.postList(r, nil, nil))
	idle := 0
	loan.WhenIdle(func() { idle++ })
	qp.complete(&qp.sent, success, 1)
	cq.expect(end{0, success})
	assert.Zero(t, idle)
	assert.True(t, qp.Send.UsesKey(7))
	qp.Locked(qp.Flush)
	assert.Equal(t, 1, idle)
	assert.False(t, qp.Send.UsesKey(7))
}

// A poller may stop between its two steps, while the buffer is put back, lent and posted again.
func TestLateReleaseDoesNotEndTheNextLoan(t *testing.T) {
	var loan Loan
	loan.users.Add(1)
	idle := false
	loan.WhenIdle(func() { idle = true })
	loan.becomeIdle()
	assert.False(t, idle)
	loan.release()
	assert.True(t, idle)
}

func TestLoanBecomesIdleOnceWhoeverIsLast(t *testing.T) {
	const rounds = 2000
	var loan Loan
	var idle atomic.Int32
	for range rounds {
		loan.users.Add(1)
		var poller sync.WaitGroup
		poller.Go(loan.release)
		runtime.Gosched()
		loan.WhenIdle(func() { idle.Add(1) })
		poller.Wait()
	}
	assert.EqualValues(t, rounds, idle.Load())
}
