package ibverbs_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// These tests follow what was read in the source of providers that have no device here.

func TestARegionThatFirmwareRefusesToDeregisterKeepsItsMemory(t *testing.T) {
	device, r := plugIn(t, "bnxt_re")
	qp, _ := r.RC()
	mr := r.Alloc(4, ibverbs.RemoteWrite)
	memory, remote := mr.Bytes(), mr.Remote()
	failOnce(device, memdev.DeregMR, syscall.EIO)
	require.ErrorIs(t, mr.Close(), syscall.EIO)

	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("late"), Remote: remote})
	assert.Equal(t, "late", string(memory))
	assert.NoError(t, r.Device.Err())
	assert.NoError(t, mr.Close())
}

func TestSupportsKnowsWhatTheKernelOverstates(t *testing.T) {
	windows := []ibverbs.Feature{ibverbs.FeatureWindows1, ibverbs.FeatureWindows2}
	for provider, lacks := range map[string][]ibverbs.Feature{
		"bnxt_re": append(windows, ibverbs.FeatureSendInvalidate), "cxgb4": windows, "i40iw": {ibverbs.FeatureSendImm},
	} {
		t.Run(provider, func(t *testing.T) {
			_, r := plugIn(t, provider)
			for _, feature := range lacks {
				assert.ErrorIs(t, r.Device.Supports(feature), errors.ErrUnsupported, feature)
			}
		})
	}
	_, r := plugIn(t, "irdma")
	assert.NoError(t, r.Device.Supports(ibverbs.FeatureSendImm), "on RoCE")
}

func TestAFlushCompletesAsOne(t *testing.T) {
	_, r := plugIn(t, "")
	qp, _ := r.Pair(ibverbs.QPConfig{Flush: true}, ibverbs.QPConfig{Flush: true})
	require.NoError(t, qp.PostFlush(4, r.Alloc(8, ibverbs.RemoteFlushPersistent).Remote(), verbs.IBV_FLUSH_PERSISTENT))
	opcode, _ := r.Succeed(qp.SendCQ(), 1)[0].Opcode()
	assert.Equal(t, verbs.IBV_WC_FLUSH, opcode)
}
