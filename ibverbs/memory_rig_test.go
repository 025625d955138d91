package ibverbs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// memoryRig is an open in-memory device. Its methods fail the test instead of returning an error.
type memoryRig struct {
	tb     testing.TB
	fake   *memdev.Device
	device *Device
	pd     *PD
}

func newMemoryRig(tb testing.TB, h quirks.Quirks) *memoryRig {
	tb.Helper()
	return newMemoryRigOn(tb, memdev.Config{Quirks: h})
}

func newMemoryRigOn(tb testing.TB, config memdev.Config) *memoryRig {
	tb.Helper()
	r := &memoryRig{tb: tb, fake: memdev.Test(tb, 1).MustAdd(tb, config)}
	var err error
	r.device, err = openOn(r.fake.Host(), "")
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, r.device.Close()) })
	r.pd, err = r.device.AllocPD()
	require.NoError(tb, err)
	return r
}

// got returns a function that gives a call's result: got(r.pd.CreateSRQ(config))(r).
func got[T any](value T, err error) func(*memoryRig) T {
	return func(r *memoryRig) T {
		r.tb.Helper()
		require.NoError(r.tb, err)
		return value
	}
}

func (r *memoryRig) cq(config CQConfig) *CQ { return got(r.device.CreateCQ(config))(r) }

func (r *memoryRig) qp(config QPConfig) *QP {
	if config.SendCQ == nil {
		config.SendCQ = r.cq(CQConfig{})
	}
	return got(r.pd.CreateQP(config))(r)
}

func (r *memoryRig) pair(ours, theirs QPConfig) (*QP, *QP) {
	a, b := r.qp(ours), r.qp(theirs)
	require.NoError(r.tb, a.Connect(b.Endpoint(), ConnectConfig{}))
	require.NoError(r.tb, b.Connect(a.Endpoint(), ConnectConfig{}))
	return a, b
}

func (r *memoryRig) alloc(size int) *MR {
	return got(r.pd.Alloc(size, RemoteRead|RemoteWrite))(r)
}

// collect waits for n completions.
func (r *memoryRig) collect(cq *CQ, n int) []Completion {
	r.tb.Helper()
	all := make([]Completion, n)
	for rest := all; len(rest) > 0; {
		rest = rest[got(cq.Wait(r.tb.Context(), rest))(r):]
	}
	return all
}

func (r *memoryRig) empty(cq *CQ) {
	r.tb.Helper()
	require.Zero(r.tb, got(cq.Poll(make([]Completion, 1)))(r))
}
