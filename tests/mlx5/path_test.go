//go:build linux && !nordma && (amd64 || arm64)

package mlx5

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rig"
)

func open(t *testing.T, path ibverbs.CallPath) *rig.Rig {
	return rig.Open(t, emulated.Device(t), ibverbs.WithCallPath(path))
}

// libraryPath is what PathAuto comes to on mlx5.
func libraryPath() ibverbs.CallPath {
	if ffi.HasDirect {
		return ibverbs.PathDirect
	}
	return ibverbs.PathScheduler
}

func assertPaths(t *testing.T, qp *ibverbs.QP, wantSend, wantRecv ibverbs.CallPath) {
	t.Helper()
	send, recv := qp.CallPaths()
	assert.Equal(t, []ibverbs.CallPath{wantSend, wantSend, wantRecv, wantRecv},
		[]ibverbs.CallPath{send, qp.SendCQ().CallPath(), recv, qp.RecvCQ().CallPath()})
}

func TestNativeIsNeverChosenUnasked(t *testing.T) {
	r := open(t, ibverbs.PathAuto)
	qp := r.QP(ibverbs.QPConfig{SendCQ: r.CQ(ibverbs.CQConfig{Extended: true})})
	assertPaths(t, qp, libraryPath(), libraryPath())
	require.NotNil(t, qp.Raw())
	assertPaths(t, qp, ibverbs.PathScheduler, ibverbs.PathScheduler)
}

func TestANativeQueueHasNoRawHandle(t *testing.T) {
	r := open(t, ibverbs.PathNative)
	srq, err := r.PD.CreateSRQ(ibverbs.SRQConfig{})
	require.NoError(t, err)
	for _, qp := range []*ibverbs.QP{r.QP(ibverbs.QPConfig{}), r.QP(ibverbs.QPConfig{SRQ: srq})} {
		assert.Nil(t, qp.Raw())
		assert.Nil(t, qp.SendCQ().Raw())
		assert.Nil(t, qp.SendCQ().RawEx())
		assert.Nil(t, srq.Raw())
		assertPaths(t, qp, ibverbs.PathNative, ibverbs.PathNative)
	}
	assert.NotNil(t, r.PD.Raw())
}

func TestWhatIsNotNativeUsesTheLibrary(t *testing.T) {
	r := open(t, ibverbs.PathNative)
	stamped := r.CQ(ibverbs.CQConfig{Timestamps: true})
	sender, receiver := r.Pair(ibverbs.QPConfig{}, ibverbs.QPConfig{RecvCQ: stamped})
	assertPaths(t, receiver, ibverbs.PathNative, libraryPath())

	start := time.Now()
	r.FeedOver(sender, receiver).Deliver(1)
	ticks, ok := r.Succeed(stamped, 1)[0].Timestamp()
	require.True(t, ok)
	when, err := r.Device.Time(ticks)
	require.NoError(t, err)
	assert.WithinRange(t, when, start.Add(-time.Microsecond), time.Now())

	srq, err := r.PD.CreateSRQ(ibverbs.SRQConfig{})
	require.NoError(t, err)
	_, err = r.PD.CreateQP(ibverbs.QPConfig{SendCQ: stamped, SRQ: srq})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestAnotherDeviceIgnoresPathNative(t *testing.T) {
	ibverbstest.Install(t)
	r := rig.Open(t, "", ibverbs.WithCallPath(ibverbs.PathNative))
	feed := r.Feed(r.CQ(ibverbs.CQConfig{}))
	feed.Deliver(1)
	assertPaths(t, feed.Sender, ibverbs.PathScheduler, ibverbs.PathScheduler)
}

// libmlx5 would copy a message this small from its completion, with no look at the key.
func TestASmallMessageDoesNotReachClosedMemory(t *testing.T) {
	for _, path := range []ibverbs.CallPath{ibverbs.PathAuto, ibverbs.PathNative} {
		r, memory := open(t, path), make([]byte, 8)
		sender, receiver := r.RC()
		mr, err := r.PD.Register(memory, ibverbs.LocalWrite)
		require.NoError(t, err)
		r.Recv(receiver, ibverbs.Recv{Buffer: mr.Buffer()})
		r.Close(mr)
		assert.Error(t, r.Try(sender, ibverbs.Send{Buffer: r.Text("late")}).Err())
		assert.Equal(t, verbs.IBV_WC_LOC_PROT_ERR, r.Collect(receiver.RecvCQ(), 1)[0].Status())
		assert.Equal(t, make([]byte, 8), memory)
	}
}

func TestAnExtendedPollTakesTheLibrarysLockOnceTheHandleIsOut(t *testing.T) {
	r := open(t, ibverbs.PathAuto)
	cq := r.CQ(ibverbs.CQConfig{Extended: true})
	r.Feed(cq).Deliver(1, 2)
	raw := cq.RawEx()
	found, err := verbs.StartPoll(raw, &verbs.PollCQAttr{})
	require.NoError(t, err)
	require.True(t, found)

	polled := make(chan []uint64, 1)
	go func() {
		buf := make([]ibverbs.Completion, 2)
		n, _ := cq.Poll(buf)
		polled <- rig.IDs(buf[:n])
	}()
	time.Sleep(50 * time.Millisecond)
	assert.Empty(t, polled, "the poll ran inside another")
	verbs.EndPoll(raw)
	assert.Equal(t, []uint64{2}, <-polled)
}

func TestNoDirectCallsWhereAPollMayWait(t *testing.T) {
	for _, name := range []string{"MLX5_FREEZE_ON_ERROR_CQE", "MLX5_STALL_CQ_POLL"} {
		// libmlx5 keeps the first variable's value for the process, so 0 comes last.
		for _, value := range []string{"1", "0"} {
			t.Run(name+"="+value, func(t *testing.T) {
				t.Setenv(name, value)
				want := map[string]ibverbs.CallPath{"1": ibverbs.PathScheduler, "0": libraryPath()}[value]
				assertPaths(t, open(t, ibverbs.PathAuto).QP(ibverbs.QPConfig{}), want, want)
			})
		}
	}
}
