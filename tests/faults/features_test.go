//go:build linux && !nordma

package faults

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/internal/rig"
)

func TestTimestamps(t *testing.T) {
	_, r := plug(t, fakeverbs.Config{})
	cq := r.CQ(ibverbs.CQConfig{Timestamps: true})
	require.True(t, cq.Extended())
	feed := r.Feed(cq)
	var bounds [3]int64
	for i := range bounds {
		bounds[i] = time.Now().UnixNano()
		feed.Deliver(1)
	}
	for i, c := range r.Succeed(cq, 2) {
		ticks, ok := c.Timestamp()
		assert.True(t, ok)
		when := 1e18 + 4*int64(ticks) // the emulated clock's start and period
		assert.IsIncreasing(t, []int64{bounds[i], when, bounds[i+1]})
	}

	plain := r.CQ(ibverbs.CQConfig{Extended: true})
	r.Feed(plain).Deliver(1)
	_, ok := r.Succeed(plain, 1)[0].Timestamp()
	assert.False(t, ok)
}

func TestVectorAndModeration(t *testing.T) {
	_, r := plug(t, fakeverbs.Config{})
	cq := r.CQ(ibverbs.CQConfig{Vector: 3})
	require.NoError(t, cq.Moderate(16, 50*time.Microsecond))
	assert.ErrorIs(t, cq.Moderate(1<<16, time.Microsecond), ibverbs.ErrInvalid)
	assert.ErrorIs(t, cq.Moderate(1, 1<<16*time.Microsecond), ibverbs.ErrInvalid)
	assert.Equal(t, emulated.CQState{Handle: cq.Raw(), Vector: 3, ModerationCount: 16, ModerationPeriod: 50}, emulated.NewestCQ(t).State())
}

func TestOnDemandPaging(t *testing.T) {
	_, r := plug(t, fakeverbs.Config{})
	mr := r.Alloc(1<<30, ibverbs.RemoteWrite|ibverbs.OnDemand|ibverbs.RelaxedOrdering)
	assert.False(t, mr.HugePages(), "reserved pages are not paged on demand")

	qp, _ := r.RC()
	end := mr.Slice(mr.Len()-3, mr.Len())
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("far"), Remote: end.Remote()})
	assert.Equal(t, "far", string(end.Bytes()))
}

// An SGE's length has 32 bits, and 0 stands for 2 GiB on some devices.
func TestBufferTooLongForOneRequest(t *testing.T) {
	_, r := plug(t, fakeverbs.Config{})
	qp, _ := r.RC()
	mr := r.Alloc(1<<32+8, ibverbs.OnDemand)
	_, err := qp.PostSend(ibverbs.Send{Buffer: mr.Buffer()})
	assert.Truef(t, errors.Is(err, ibverbs.ErrRange) || errors.Is(err, ibverbs.ErrInvalid), "%v", err)
}

func dmabuf(t *testing.T) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "dmabuf"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	require.NoError(t, file.Truncate(8192))
	return file
}

func TestDMABuf(t *testing.T) {
	file := dmabuf(t)
	_, r := plug(t, fakeverbs.Config{})
	mr, err := r.PD.RegisterDMABuf(int(file.Fd()), 100, 4096, rig.Everything)
	require.NoError(t, err)
	assert.Nil(t, mr.Bytes(), "the host cannot reach it")
	assert.Nil(t, mr.Slice(1, 2).Bytes())

	qp, peer := r.RC()
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("gpu"), Remote: mr.Slice(10, 13).Remote()})
	written := make([]byte, 3)
	_, err = file.ReadAt(written, 110)
	require.NoError(t, err)
	assert.Equal(t, "gpu", string(written))

	target := r.Text("..")
	r.Recv(peer, ibverbs.Recv{Buffer: target})
	r.Do(qp, ibverbs.Send{Buffer: mr.Slice(11, 13)})
	assert.Equal(t, "pu", string(target.Bytes()))
}

func TestFlushGoesThroughTheProvidersSlot(t *testing.T) {
	_, r := plug(t, fakeverbs.Config{Provider: fakeverbs.RXE})
	with, without := r.Pair(ibverbs.QPConfig{Flush: true}, ibverbs.QPConfig{})
	remote := r.Text("persistent").Remote()
	require.NoError(t, with.PostFlush(4, remote, verbs.IBV_FLUSH_PERSISTENT))
	assert.EqualValues(t, 4, r.Succeed(with.SendCQ(), 1)[0].ID())
	assert.ErrorIs(t, without.PostFlush(4, remote, verbs.IBV_FLUSH_PERSISTENT), errors.ErrUnsupported)
}

func TestMissingFeaturesAreUnsupported(t *testing.T) {
	file := dmabuf(t)
	_, r := plug(t, fakeverbs.Config{Basic: true})
	cq := r.CQ(ibverbs.CQConfig{Extended: true})
	assert.False(t, cq.Extended())
	assert.Nil(t, cq.RawEx())

	for name, err := range map[string]error{
		"DC":            failure(r.PD.CreateQP(ibverbs.QPConfig{SendCQ: cq, Type: ibverbs.QPTypeDCI})),
		"asking for DC": r.Device.Supports(ibverbs.FeatureDC),
		"timestamps":    failure(r.Device.CreateCQ(ibverbs.CQConfig{Timestamps: true})),
		"moderation":    cq.Moderate(2, time.Microsecond),
		"on demand":     failure(r.PD.Alloc(1, ibverbs.OnDemand)),
		"dmabuf":        failure(r.PD.RegisterDMABuf(int(file.Fd()), 0, 1, 0)),
		"windows":       failure(r.PD.AllocMW(verbs.IBV_MW_TYPE_2)),
		"flush":         failure(r.PD.CreateQP(ibverbs.QPConfig{SendCQ: cq, Flush: true})),
	} {
		assert.ErrorIs(t, err, errors.ErrUnsupported, name)
	}
	r.Feed(cq).Deliver(1)
	r.Succeed(cq, 1)
}
