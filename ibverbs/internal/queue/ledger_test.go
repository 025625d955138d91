package queue

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

func inBothOrders(t *testing.T, test func(*testing.T, *testCQ, *testQP)) {
	for name, unordered := range map[string]bool{"ordered": false, "unordered": true} {
		t.Run(name, func(t *testing.T) {
			cq, qp := oneQP(t, Rules{Depth: 4, Unordered: unordered})
			test(t, cq, qp)
		})
	}
}

func TestCompletionEndsItsOwnEntryOnce(t *testing.T) {
	inBothOrders(t, func(t *testing.T, cq *testCQ, qp *testQP) {
		var sink Sink
		all(qp.post(&sink, Entry{}))
		all(qp.post(nil, Entry{}))
		all(postRecvs(qp.Recv, nil, 0))
		qp.complete(&qp.received, broken, 0, 0)
		cq.expect(end{0, broken})
		assert.Equal(t, []int{2, 0, 1}, []int{qp.Send.Len(), qp.Recv.Len(), sink.Outstanding()})
		qp.complete(&qp.sent, success, 0, 1, 1, 0)
		cq.expect(end{0, success})
		assert.EqualValues(t, 1, sink.Ended())
		assert.Equal(t, []verbs.WCStatus{broken}, qp.heard)
	})
}

func TestStaleTokenDoesNotEndTheNextInItsSlot(t *testing.T) {
	inBothOrders(t, func(_ *testing.T, cq *testCQ, qp *testQP) {
		for i := range 20 {
			all(qp.post(nil, Entry{ID: uint64(i)}))
			for older := range i {
				qp.complete(&qp.sent, success, older)
				cq.expect()
			}
			qp.complete(&qp.sent, success, i)
			cq.expect(end{uint64(i), success})
		}
	})
}

func TestTokensWrap(t *testing.T) {
	inBothOrders(t, func(t *testing.T, cq *testCQ, qp *testQP) {
		const start = math.MaxUint32 - 4
		qp.Send.head.Store(start)
		qp.Send.tail.Store(start)
		qp.Send.next = start
		for i := 0; i < 12; i += 3 {
			all(qp.post(nil, numbered(1, 2, 3)...))
			qp.complete(&qp.sent, success, i, i+1)
			qp.complete(&qp.sent, broken, i+2)
			cq.expect(end{1, success}, end{2, success}, end{3, broken})
		}
		for _, token := range qp.sent.tokens {
			assert.Same(t, &qp.Send.Work, queueOf(token))
		}
	})
}

func TestCompletionFromBeforeADropOrACloseIsStale(t *testing.T) {
	inBothOrders(t, func(t *testing.T, cq *testCQ, qp *testQP) {
		var sink Sink
		all(qp.post(&sink, Entry{ID: 1}))
		qp.Locked(func() { qp.Drop(syscall.ECANCELED) })
		assert.Equal(t, syscall.ECANCELED, sink.Dropped())
		all(qp.post(nil, Entry{ID: 2}))
		qp.complete(&qp.sent, flushed, 0)
		cq.expect()

		qp.close()
		next := cq.newQP(1, Rules{Depth: 4}, nil)
		all(next.post(nil, numbered(3, 4)...))
		qp.complete(&qp.sent, flushed, 0, 1)
		cq.expect()
		assert.Empty(t, append(qp.heard, next.heard...))
		assert.Equal(t, 2, next.Send.Len())
	})
}

func TestUnorderedQueuePassesOverASlotThatStaysTaken(t *testing.T) {
	cq, qp := oneQP(t, Rules{Depth: 2, Unordered: true})
	all(qp.post(nil, Entry{ID: 100}))
	for i := 1; i < 20; i++ {
		all(qp.post(nil, Entry{ID: uint64(i)}))
		qp.complete(&qp.sent, success, i)
		cq.expect(end{uint64(i), success})
	}
	qp.complete(&qp.sent, success, 0)
	cq.expect(end{100, success})
}

func TestWhatACompletionSaysOfEarlierRequests(t *testing.T) {
	for name, c := range map[string]struct {
		rules  Rules
		first  Flags
		status verbs.WCStatus
		want   []end
	}{
		"a success shows theirs":           {first: Unsignaled, status: success, want: []end{{2, success}}},
		"so does a failure":                {first: Unsignaled, status: broken, want: []end{{2, broken}}},
		"and a flush that did not list it": {first: Unsignaled, status: flushed, want: []end{{2, flushed}}},
		"unless the device never does": {
			rules: Rules{DropsUnsignaledFlushes: true}, first: Unsignaled, status: flushed, want: []end{{1, flushed}, {2, flushed}},
		},
		"one whose completion is missing is flushed": {status: flushed, want: []end{{1, flushed}, {2, flushed}}},
	} {
		t.Run(name, func(t *testing.T) {
			c.rules.Depth = 4
			cq, qp := oneQP(t, c.rules)
			all(qp.post(nil, Entry{ID: 1, Flags: c.first}, Entry{ID: 2}))
			qp.complete(&qp.sent, c.status, 1)
			cq.expect(c.want...)
			assert.Zero(t, qp.Send.Len())
		})
	}
}

func TestRequestThatIsSignalledForTheDeviceShowsOnlyItsFailure(t *testing.T) {
	cq, qp := oneQP(t, Rules{Depth: 4})
	all(qp.post(nil, Entry{ID: 1, Flags: Unsignaled | MustSignal}, Entry{ID: 2, Flags: Unsignaled | MustSignal}))
	assert.Equal(t, []bool{true, true}, qp.sent.signalled)
	qp.complete(&qp.sent, success, 0)
	qp.complete(&qp.sent, broken, 1)
	cq.expect(end{2, broken})
}

func TestSuccessWaitsForAnOlderRead(t *testing.T) {
	for read, later := range map[verbs.WCStatus]verbs.WCStatus{success: success, broken: flushed} {
		cq, qp := oneQP(t, Rules{Depth: 4, OvertakesReads: true})
		all(qp.post(nil, Entry{ID: 1, Flags: Read | MustSignal}, Entry{ID: 2}, Entry{ID: 3}))
		qp.complete(&qp.sent, success, 1, 2)
		cq.expect()
		qp.complete(&qp.sent, read, 0)
		cq.expect(end{1, read}, end{2, later}, end{3, later})
	}
}

func TestLastPlaceIsForASignalledRequest(t *testing.T) {
	_, qp := oneQP(t, Rules{Depth: 3})
	quiet := Entry{Flags: Unsignaled}
	n, err := qp.post(nil, quiet, quiet, quiet)
	assert.Equal(t, 2, n)
	require.ErrorIs(t, err, errs.ErrQueueFull)
	all(qp.post(nil, Entry{}))
}

func TestCompletionKeepsItsPlaceUntilItIsTaken(t *testing.T) {
	inBothOrders(t, func(t *testing.T, cq *testCQ, qp *testQP) {
		all(qp.post(nil, numbered(1, 2, 3, 4)...))
		qp.complete(&qp.sent, success, 0, 1)
		qp.Poll()
		_, err := qp.post(nil, Entry{})
		require.ErrorIs(t, err, errs.ErrQueueFull)
		all(qp.post(new(Sink), Entry{})) // which adds nothing to the backlog
		cq.expect(end{1, success}, end{2, success})
		all(qp.post(nil, Entry{}))
	})
}

func TestAPlaceThatWasTakenIsFreeWhileAnotherPollerBuffers(t *testing.T) {
	inBothOrders(t, func(t *testing.T, cq *testCQ, qp *testQP) {
		var stop atomic.Bool
		var poller sync.WaitGroup
		defer poller.Wait()
		defer stop.Store(true)
		poller.Go(func() {
			for !stop.Load() {
				qp.Poll()
			}
		})
		all(postRecvs(qp.Recv, nil, 1, 2, 3, 4))
		qp.complete(&qp.received, success, 0)
		for i := range 100_000 {
			n, err := cq.Poll(make([]verbs.WC, 1))
			require.NoError(t, err)
			require.Equal(t, 1, n)
			qp.complete(&qp.received, success, i+1)
			_, err = postRecvs(qp.Recv, nil, 0)
			require.NoError(t, err)
		}
	})
}

func TestRequestsThatTheDeviceRefusesAreTakenBack(t *testing.T) {
	inBothOrders(t, func(t *testing.T, cq *testCQ, qp *testQP) {
		var sink Sink
		qp.received.refusal, qp.received.takes = syscall.ENOMEM, 1
		n, err := postRecvs(qp.Recv, &sink, 1, 2, 3)
		require.ErrorIs(t, err, errs.ErrQueueFull)
		assert.Equal(t, []int{1, 1, 1}, []int{n, qp.Recv.Len(), sink.Outstanding()})
		qp.received.refusal = nil
		all(postRecvs(qp.Recv, nil, 4))
		qp.complete(&qp.received, success, 0, 1)
		cq.expect(end{4, success})
		assert.Zero(t, sink.Outstanding())
	})
}

func TestRequestsOfAFailedQPAreFlushedInTheirTurn(t *testing.T) {
	cq, qp := oneQP(t, Rules{Depth: 4})
	qp.sent.refusal, qp.sent.takes = syscall.EIO, 1
	all(qp.post(nil, numbered(1, 2)...))
	qp.sent.refusal = nil
	all(qp.post(nil, Entry{ID: 3}))
	assert.Len(t, qp.sent.tokens, 1)
	cq.expect()
	qp.complete(&qp.sent, flushed, 0)
	cq.expect(end{1, flushed}, end{2, flushed}, end{3, flushed})

	wakes := cq.wakes
	all(qp.post(nil, Entry{ID: 4}))
	assert.Greater(t, cq.wakes, wakes, "no event announces this one")
	cq.expect(end{4, flushed})
}

func TestExposedQueueGivesTheDeviceTheUsersIDs(t *testing.T) {
	inBothOrders(t, func(t *testing.T, cq *testCQ, qp *testQP) {
		all(qp.post(nil, Entry{ID: 1}))
		qp.Expose()
		id := qp.sent.tokens[0] << 8 >> 8 // a token but for its prefix
		all(qp.post(nil, Entry{ID: id}))
		assert.Equal(t, id, qp.sent.tokens[1])
		qp.complete(&qp.sent, success, 1, 0)
		cq.expect(end{id, success}, end{1, success})
	})
}

func TestPosterAndPollerShareALedger(t *testing.T) {
	const requests = 2000
	cq, qp := oneQP(t, Rules{Depth: 4})
	var poster sync.WaitGroup
	defer poster.Wait()
	poster.Go(func() {
		for i := 0; i < requests; runtime.Gosched() {
			if n, _ := qp.post(nil, Entry{ID: uint64(i)}); n == 1 {
				qp.complete(&qp.sent, success, i)
				i++
			}
		}
	})
	wrong := 0
	for next, buf := uint64(0), make([]verbs.WC, 2); next < requests; runtime.Gosched() {
		if next%3 == 0 {
			qp.Poll()
		}
		n, _ := cq.Poll(buf)
		for _, wc := range buf[:n] {
			if next++; wc.WRID != next-1 {
				wrong++
			}
		}
	}
	assert.Zero(t, wrong)
}

func TestClosedQueuesLeaveTheRegistry(t *testing.T) {
	pages := func() (n int) {
		for i := range registry.pages {
			if registry.pages[i].Load() != nil {
				n++
			}
		}
		return n
	}
	cq, before := newCQ(t, 8, CQRules{}), pages()
	for range 2 << pageBits {
		cq.newQP(1, Rules{Depth: 1}, nil).close()
	}
	assert.Equal(t, before, pages())
	assert.Empty(t, cq.pairs)
}

func TestKeysWrapPastThoseInUse(t *testing.T) {
	cq := newCQ(t, 8, CQRules{})
	registry.last = keyMask - 1
	first := cq.newQP(1, Rules{Depth: 1}, nil)
	registry.last = keyMask - 1
	second := cq.newQP(2, Rules{Depth: 1}, nil)
	assert.Equal(t, []uint32{2, 4}, []uint32{first.Send.key(), second.Send.key()})
}
