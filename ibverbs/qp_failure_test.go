package ibverbs

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// underQuirks runs a test in a bubble, on a well-behaved device and on those that do the most wrong.
func underQuirks(t *testing.T, test func(*testing.T, *memoryRig)) {
	worst := quirks.Of("", 65)
	worst.MisreportsQPState = false // with that too, only the connection manager can tell of a silent failure
	for name, h := range map[string]quirks.Quirks{"mlx5": quirks.Of("mlx5", 65), "rxe": quirks.Of("rxe", 65), "worst": worst} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newMemoryRig(t, h)) })
		})
	}
}

func (r *memoryRig) refuse(verb memdev.Verb) {
	r.fake.Intercept(func(v memdev.Verb) error {
		if v == verb {
			return syscall.EINVAL
		}
		return nil
	})
}

func TestRefusedResetLeavesTheQPWorking(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		qp, peer := r.pair(QPConfig{}, QPConfig{})
		ring := got(qp.CreateRecvRing(2, 8))(r)
		r.refuse(memdev.ModifyQP)
		require.Error(t, qp.Modify(&toReset.attr, toReset.mask))
		r.fake.Intercept(nil)

		for range 3 {
			got(got(peer.StartSend(Send{}))(r).Wait(t.Context()))(r)
			require.NoError(t, got(ring.Next(t.Context()))(r).Release())
		}
		assert.NoError(t, qp.Err())
	})
}

func TestRingWhoseBuffersAreAllHeldHearsOfTheFailure(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		qp, peer := r.pair(QPConfig{}, QPConfig{})
		ring := got(qp.CreateRecvRing(1, 8))(r)
		got(peer.PostSend(Send{}))(r)
		got(ring.Next(t.Context()))(r)
		time.AfterFunc(time.Second, func() { assert.NoError(t, qp.Abort()) })
		assert.ErrorIs(t, errorOf(ring.Next(t.Context())), ErrFlushed)
	})
}

func TestRequestsThatShareAnIDEachEndOnce(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		qp, _ := r.pair(QPConfig{}, QPConfig{})
		got(qp.PostRecv(make([]Recv, 3)...))(r)
		received := got(qp.StartRecv(Recv{}))(r)
		got(qp.PostSend(Send{}, Send{Flags: Unsignaled}, Send{}))(r) // the peer has no receive
		sent := got(qp.StartSend(Send{}))(r)
		require.NoError(t, qp.Abort())

		for _, c := range r.collect(qp.SendCQ(), 6) {
			assert.ErrorIs(t, c.Err(), ErrFlushed)
		}
		assert.ErrorIs(t, errorOf(received.Wait(t.Context())), ErrFlushed)
		assert.ErrorIs(t, errorOf(sent.Wait(t.Context())), ErrFlushed)
		assert.Empty(t, got(qp.Drain(t.Context()))(r))
	})
}

func TestDrainPostsNothing(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		qp, _ := r.pair(QPConfig{}, QPConfig{})
		got(qp.PostRecv(Recv{ID: 1}))(r)
		got(qp.PostSend(Send{ID: 2, Op: OpWrite, Flags: Unsignaled}))(r)
		before := r.fake.Counts()

		assert.Len(t, got(qp.Drain(t.Context()))(r), 2)
		assert.Equal(t, before.Sends+before.Recvs, r.fake.Counts().Sends+r.fake.Counts().Recvs)
		assert.Equal(t, verbs.IBV_QPS_ERR, got(qp.State())(r))
		assert.Error(t, qp.Connect(qp.Endpoint(), ConnectConfig{}), "only the user's own reset revives it")
	})
}

func TestQPThatCannotBeResetIsDestroyedBeforeItsBuffersComeBack(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		qp, _ := r.pair(QPConfig{}, QPConfig{})
		memory := r.alloc(8)
		got(qp.PostRecv(Recv{ID: 1, Buffer: memory.Buffer()}))(r)
		r.refuse(memdev.ModifyQP)
		require.Error(t, qp.Abort())

		assert.ErrorIs(t, r.collect(qp.RecvCQ(), 1)[0].Err(), ErrFlushed)
		assert.False(t, r.fake.MayWrite(memory.Bytes()))
		got(qp.PostRecv(Recv{ID: 2}))(r)
		assert.EqualValues(t, 2, r.collect(qp.RecvCQ(), 1)[0].ID())

		// A reset replaces the device's QP.
		r.fake.Intercept(nil)
		require.NoError(t, qp.Reset())
		require.NoError(t, qp.Connect(qp.Endpoint(), ConnectConfig{}))
		assert.NoError(t, qp.Transfer(t.Context(), Send{Op: OpWrite}))
	})
}

func TestQPOnAnSRQIsHeardToFail(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		cq, srq := r.cq(CQConfig{}), got(r.pd.CreateSRQ(SRQConfig{}))(r)
		ring := got(srq.CreateRecvRing(cq, 4, 8))(r)
		client, server := r.pair(QPConfig{}, QPConfig{SendCQ: cq, SRQ: srq})
		_, aborted := r.pair(QPConfig{}, QPConfig{SendCQ: cq, SRQ: srq})
		require.NoError(t, aborted.Abort())
		got(client.PostSend(Send{Op: OpWrite, Buffer: r.alloc(1).Buffer(), Remote: Remote{Addr: 8, Key: 99, Len: 1}}))(r)

		<-server.Done()
		assert.Error(t, server.Err())
		var failure *CompletionError
		require.ErrorAs(t, errorOf(ring.Next(t.Context())), &failure)
		assert.Equal(t, server.QPN(), failure.QPN)

		healthy, _ := r.pair(QPConfig{}, QPConfig{SendCQ: cq, SRQ: srq})
		time.Sleep(time.Second)
		got(healthy.PostSend(Send{}))(r)
		got(ring.Next(t.Context()))(r)
	})
}

func TestFailedCQEndsItsRequestsAndDrainListsThem(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		qp, peer := r.pair(QPConfig{}, QPConfig{})
		got(qp.PostRecv(Recv{ID: 1}, Recv{ID: 2}))(r)
		request := got(qp.StartRecv(Recv{ID: 3}))(r)
		got(peer.PostSend(Send{}))(r)
		r.fake.Fail()

		assert.ErrorIs(t, errorOf(request.Wait(t.Context())), ErrDeviceFailed)
		assert.NoError(t, r.collect(qp.RecvCQ(), 1)[0].Err())
		assert.ErrorIs(t, errorOf(qp.RecvCQ().Wait(t.Context(), make([]Completion, 1))), ErrDeviceFailed)
		ended, err := qp.Drain(t.Context())
		assert.ErrorIs(t, err, ErrDeviceFailed)
		require.Len(t, ended, 1)
		assert.EqualValues(t, 2, ended[0].ID())
	})
}

func TestFlushIsCheckedAgainstItsRange(t *testing.T) {
	r := newMemoryRig(t, quirks.Quirks{})
	qp, _ := r.pair(QPConfig{Flush: true}, QPConfig{Flush: true})
	target := got(r.pd.Alloc(8, RemoteFlushGlobal))(r).Remote()
	assert.ErrorIs(t, qp.PostFlush(1, target.Slice(4, 9), verbs.IBV_FLUSH_GLOBAL), ErrRange)
	require.NoError(t, qp.PostFlush(2, target.Slice(4, 8), verbs.IBV_FLUSH_GLOBAL))
	assert.NoError(t, r.collect(qp.SendCQ(), 1)[0].Err())
}

func TestTakingARawHandleKeepsTheFlushesThatTheDeviceKnowsNothingOf(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		qp, _ := r.pair(QPConfig{}, QPConfig{})
		got(qp.PostRecv(Recv{ID: 1}))(r)
		require.NoError(t, qp.Abort())
		got(qp.PostRecv(Recv{ID: 2}))(r)
		qp.queues.Expose()

		ended := r.collect(qp.RecvCQ(), 2)
		assert.Equal(t, []uint64{1, 2}, []uint64{ended[0].ID(), ended[1].ID()})
	})
}

// repeatsAsFlush is a device that follows a lone completion with a flush of the same request.
type repeatsAsFlush struct{ driver.Device }

func (d repeatsAsFlush) CreateCQ(config driver.CQConfig) (driver.CQ, error) {
	cq, err := d.Device.CreateCQ(config)
	cq.Completions = repeatingPoll{cq.Completions}
	return cq, err
}

type repeatingPoll struct{ driver.Completions }

func (p repeatingPoll) Poll(wcs []verbs.WC) (int, error) {
	n, err := p.Completions.Poll(wcs)
	if n == 1 {
		wcs[1], n = verbs.WC{WRID: wcs[0].WRID, QPNum: wcs[0].QPNum, Status: verbs.IBV_WC_WR_FLUSH_ERR}, 2
	}
	return n, err
}

func TestFlushOfARequestThatHasCompletedIsDropped(t *testing.T) {
	r := newMemoryRig(t, quirks.Quirks{})
	r.device.driver = repeatsAsFlush{r.device.driver}
	qp, _ := r.pair(QPConfig{}, QPConfig{})
	got(qp.PostSend(Send{ID: 1, Op: OpWrite}))(r)
	assert.Equal(t, 1, got(qp.SendCQ().Poll(make([]Completion, 2)))(r))
}

func TestOverrunStopsAQPWhoseCloseIsWaiting(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		qp, _ := r.pair(QPConfig{}, QPConfig{})
		memory := r.alloc(8)
		request := got(qp.StartRecv(Recv{Buffer: memory.Buffer()}))(r)
		require.True(t, qp.node.Hold()) // as a call in progress does
		defer qp.node.Unhold()
		go qp.Close()
		synctest.Wait()
		qp.RecvCQ().overrun()
		require.ErrorIs(t, errorOf(request.Wait(t.Context())), ErrOverrun)
		assert.False(t, r.fake.MayWrite(memory.Bytes()))
	})
}
