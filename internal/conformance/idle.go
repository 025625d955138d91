package conformance

import (
	"context"
	"runtime"
	"slices"
	"time"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// Where a failure raises no solicited event, a timer looks for one while a waiter is parked.
func (s *Suite) TestSolicitedOnlyCQsStopLookingOnceTheirWaitersHaveLeft() {
	t, r := s.start()
	r.Need(ibverbs.FeatureSolicitedOnly)
	const count = 10
	for range count {
		ctx, cancel := context.WithCancel(t.Context())
		waiter := r.Waiter(ctx, r.CQ(ibverbs.CQConfig{SolicitedOnly: true}), 1)
		waiter.Parked()
		cancel()
		require.ErrorIs(t, waiter.Wait(), context.Canceled)
	}
	r.Eventually("a time in which no timer fires", func() bool {
		before := rig.GoroutinesStarted()
		time.Sleep(100 * time.Millisecond)
		return rig.GoroutinesStarted()-before < count/2
	})
}

// A server that only receives has such a CQ, and reads no event of the device's.
func (s *Suite) TestCQThatNobodyPollsKeepsNoClosedQP() {
	t, r := s.start()
	idle, polled := r.CQ(ibverbs.CQConfig{}), r.CQ(ibverbs.CQConfig{})
	var closed []weak.Pointer[ibverbs.QP]
	for i := range 20 {
		config := ibverbs.QPConfig{SendCQ: idle, RecvCQ: polled}
		var end rig.End
		if !r.Has(ibverbs.FeatureRC) || i%2 == 0 && r.Has(ibverbs.FeatureUD) {
			config.Type = verbs.IBV_QPT_UD
			qp := r.QP(config)
			end = r.DatagramEnd(qp, qp.Endpoint()) // its address handle stays open
		} else {
			end = r.End(r.QP(config))
		}
		end.Expect(1)
		require.NoError(t, end.Abort())
		r.Collect(polled, 1)
		r.Close(end)
		closed = append(closed, weak.Make(end.QP))
	}
	r.Eventually("the collection of the QPs", func() bool {
		runtime.GC()
		closed = slices.DeleteFunc(closed, func(qp weak.Pointer[ibverbs.QP]) bool { return qp.Value() == nil })
		return len(closed) <= 2
	})
}
