package conformance

import (
	"errors"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

func (s *Suite) TestResetDropsWhatIsOutstandingAndAllowsAnotherConnection() {
	t, r := s.start()
	r.Need(ibverbs.FeatureConnect)
	qp, _ := r.RC()
	for range 2 {
		before := qp.Endpoint()
		r.Recv(qp, ibverbs.Recv{ID: 1})
		request, err := qp.StartRecv(ibverbs.Recv{})
		require.NoError(t, err)
		waiter := rig.Go(t, func() error { return failure(request.Wait(r.Context())) })
		waiter.Parked()

		require.NoError(t, qp.Reset())
		assert.ErrorContains(t, waiter.Wait(), "the QP was reset")
		assert.NotEqual(t, before.PSN, qp.Endpoint().PSN)
		assert.NoError(t, qp.Err())
		assert.ErrorContains(t, failure(qp.PostSend(ibverbs.Send{})), "not connected")

		peer := r.QP(ibverbs.QPConfig{})
		r.Recv(qp, ibverbs.Recv{ID: 2})
		r.Connect(qp, peer, ibverbs.ConnectConfig{})
		r.Do(peer, ibverbs.Send{})
		c := r.Succeed(qp.RecvCQ(), 1)[0]
		assert.EqualValues(t, 2, c.ID())
		assert.Same(t, qp, c.QP())
		r.Empty(qp.RecvCQ())
	}
}

func (s *Suite) TestResetAfterDrainLosesNothing() {
	t, r := s.start()
	r.Need(ibverbs.FeatureConnect)
	qp, peer := r.RC()
	r.Recv(qp, rig.Recvs(1, 2)...)
	left, err := qp.Drain(r.Context())
	require.NoError(t, err)
	assert.Equal(t, []uint64{1, 2}, rig.IDs(left))
	r.Await(qp.Done())
	require.NoError(t, errors.Join(qp.Reset(), peer.Reset()))
	r.Connect(qp, peer, ibverbs.ConnectConfig{})
	r.FeedOver(peer, qp).Deliver(3)
	assert.Equal(t, []uint64{3}, rig.IDs(r.Succeed(qp.RecvCQ(), 1)))
	select {
	case <-qp.Done():
		t.Error("the QP is still done")
	default:
	}
}

func (s *Suite) TestCompletionNamesItsQPUntilThatIsClosed() {
	t, r := s.start()
	cq := r.CQ(ibverbs.CQConfig{})
	first, second := r.Feed(cq), r.Feed(cq)
	first.Deliver(7)
	second.Deliver(7)
	both := r.Succeed(cq, 2)
	assert.Same(t, first.Receiver, both[0].QP())
	assert.Same(t, second.Receiver, both[1].QP())

	r.Recv(second.Receiver, ibverbs.Recv{})
	require.NoError(t, second.Receiver.Abort())
	assert.Same(t, second.Receiver, r.Collect(cq, 1)[0].QP(), "of a flush")
	r.Close(first.Receiver)
	r.Feed(cq) // which may get its number
	assert.Nil(t, both[0].QP())
	assert.Nil(t, ibverbs.Completion{}.QP())
}

func (s *Suite) TestControlLendsAHandleAndGivesUpNothing() {
	t, r := s.start()
	from, to := r.Link(ibverbs.QPConfig{}, ibverbs.QPConfig{})
	if r.Device.Raw() == nil {
		assert.ErrorIs(t, to.Control(func(*verbs.QP) error { return nil }), errors.ErrUnsupported)
		assert.ErrorIs(t, to.RecvCQ().Control(func(*verbs.CQ) error { return nil }), errors.ErrUnsupported)
		r.Need(rig.RawHandles)
	}
	path := to.RecvCQ().CallPath()
	to.Expect(1, 2)
	assert.ErrorIs(t, to.Control(nil), ibverbs.ErrInvalid)
	assert.ErrorIs(t, to.Control(func(raw *verbs.QP) error {
		assert.Equal(t, to.QPN(), raw.QPNum)
		return assert.AnError
	}), assert.AnError)
	assert.ErrorIs(t, to.RecvCQ().Control(func(raw *verbs.CQ) error {
		assert.Same(t, r.Device.Raw(), raw.Context)
		return assert.AnError
	}), assert.AnError)
	if r.Has(ibverbs.FeatureSRQ) {
		srq := r.SRQ(ibverbs.SRQConfig{})
		assert.ErrorIs(t, srq.Control(func(raw *verbs.SRQ) error {
			assert.Same(t, r.PD.Raw(), raw.PD)
			return assert.AnError
		}), assert.AnError)
		assert.False(t, srq.Stats().Partial)
		r.Close(srq)
		assert.ErrorIs(t, srq.Control(func(*verbs.SRQ) error { return nil }), ibverbs.ErrClosed)
	}
	assert.Equal(t, path, to.RecvCQ().CallPath())
	assert.False(t, to.Stats().Recv.Partial)
	from.Send(ibverbs.Send{})
	assert.Equal(t, []uint64{1}, rig.IDs(r.Succeed(to.RecvCQ(), 1)))

	require.NoError(t, to.Control(func(raw *verbs.QP) error {
		return verbs.ModifyQP(raw, &verbs.QPAttr{QPState: verbs.IBV_QPS_ERR}, verbs.IBV_QP_STATE)
	}))
	r.Await(to.Done())
	assert.ErrorIs(t, r.Collect(to.RecvCQ(), 1)[0].Err(), ibverbs.ErrFlushed)
}

func (s *Suite) TestMaxReadsLimitsBothWays() {
	t, r := s.start()
	r.Need(ibverbs.FeatureConnect)
	unconnected := r.QP(ibverbs.QPConfig{})
	assert.ErrorContains(t, unconnected.Connect(unconnected.Endpoint(), ibverbs.ConnectConfig{MaxReads: -1}), "MaxReads is -1")
	limits := r.Device.Attr().OrigAttr
	for _, asked := range []int32{1, 2, 256} {
		qp, _ := r.PairWith(ibverbs.QPConfig{}, ibverbs.QPConfig{}, ibverbs.ConnectConfig{MaxReads: int(asked)})
		source, target := randomRegion(r, 20), r.Alloc(20, ibverbs.LocalWrite)
		require.NoError(t, failure(startBatch(r, qp, byteWise(ibverbs.OpRead, target, source)...).Wait(r.Context())))
		assert.Equal(t, source.Bytes(), target.Bytes())
		if r.Device.Raw() != nil {
			var attr verbs.QPAttr
			require.NoError(t, qp.Control(func(raw *verbs.QP) error {
				return verbs.QueryQP(raw, &attr, verbs.IBV_QP_MAX_QP_RD_ATOMIC|verbs.IBV_QP_MAX_DEST_RD_ATOMIC, new(verbs.QPInitAttr))
			}))
			assert.EqualValues(t, min(asked, limits.MaxQPRdAtom, limits.MaxQPInitRdAtom), attr.MaxRdAtomic)
			assert.EqualValues(t, min(asked, limits.MaxQPRdAtom), attr.MaxDestRdAtomic)
		}
	}
}

func (s *Suite) TestTimestampsConvertToTheWallClockOrSayWhyNot() {
	t, r := s.start()
	if _, err := r.Device.Time(0); err != nil {
		r.LeaveOut(err)
	}
	cq, err := r.Device.CreateCQ(ibverbs.CQConfig{Timestamps: true})
	r.LeaveOut(err)
	feed := r.Feed(cq)
	feed.Deliver(1)
	feed.Deliver(2)
	var times []int64
	for _, c := range r.Succeed(cq, 2) {
		ticks, ok := c.Timestamp()
		require.True(t, ok)
		when, err := r.Device.Time(ticks)
		require.NoError(t, err)
		times = append(times, when.UnixNano())
	}
	assert.Greater(t, times[1], times[0])
	assert.Less(t, times[1]-times[0], rig.Patience.Nanoseconds())
}
