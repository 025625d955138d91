package ibverbs_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/internal/rig"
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

func TestATransitionThatFirmwareRefusesIsNotTheDevicesFailure(t *testing.T) {
	device, r := plugIn(t, "bnxt_re")
	qp, peer := r.QP(ibverbs.QPConfig{}), r.QP(ibverbs.QPConfig{})
	failOnce(device, memdev.ModifyQP, syscall.EIO)
	err := qp.Connect(peer.Endpoint(), ibverbs.ConnectConfig{})
	require.ErrorIs(t, err, syscall.EIO)
	assert.NotErrorIs(t, err, ibverbs.ErrDeviceFailed)
	r.Connect(qp, peer, ibverbs.ConnectConfig{})
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite})
}

// hns copies a small message to its buffer when the completion is polled.
func TestAMessageIsPolledBeforeItsRegionIsDeregistered(t *testing.T) {
	for _, shared := range []bool{false, true} {
		t.Run(fmt.Sprint("shared: ", shared), func(t *testing.T) {
			device, r := plugIn(t, "hns")
			var config ibverbs.QPConfig
			if shared {
				config.SRQ = r.SRQ(ibverbs.SRQConfig{})
			}
			qp, peer := r.Pair(config, ibverbs.QPConfig{})
			mr := r.Alloc(4, ibverbs.LocalWrite)
			if shared {
				r.Recv(config.SRQ, ibverbs.Recv{ID: 1, Buffer: mr.Buffer()})
			} else {
				r.Recv(qp, ibverbs.Recv{ID: 1, Buffer: mr.Buffer()})
			}
			r.Do(peer, ibverbs.Send{Buffer: r.Text("tiny")})

			var polled uint64
			device.Intercept(func(verb memdev.Verb) error {
				switch verb {
				case memdev.PollCQ:
					polled++
				case memdev.DeregMR:
					assert.NotZero(t, polled)
				}
				return nil
			})
			require.NoError(t, mr.Close())
			device.Intercept(nil)
			assert.EqualValues(t, 1, qp.RecvCQ().Stats().Completions, "taken from the device")
			assert.Equal(t, []uint64{1}, rig.IDs(r.Succeed(qp.RecvCQ(), 1)))
			assert.NoError(t, qp.Err())
		})
	}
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

func TestOnIWARPAPeerCannotWriteARegionThatWasNotOpenedToIt(t *testing.T) {
	for _, readFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("read first: ", readFirst), func(t *testing.T) {
			device, r := plugIn(t, "cxgb4")
			qp, peer := r.RC()
			var registrations atomic.Int32
			source, mr := r.Text("read"), r.Alloc(4, ibverbs.LocalWrite|ibverbs.RemoteRead)
			device.Intercept(func(verb memdev.Verb) error {
				if verb == memdev.RegMR {
					registrations.Add(1)
				}
				return nil
			})
			want := "\x00\x00\x00\x00"
			for i := 0; readFirst && i < 2; i++ {
				require.NoError(t, r.Try(qp, ibverbs.Send{Op: ibverbs.OpRead, Buffer: mr.Buffer(), Remote: source.Remote()}).Err())
				want = "read"
				assert.EqualValues(t, 1, registrations.Load())
			}
			r.Send(peer, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("evil"), Remote: mr.Remote()})
			r.Await(qp.Done())
			assert.Equal(t, want, string(mr.Bytes()))
		})
	}
}

func TestAReadWhoseSinkCannotBeRegisteredIsNotPosted(t *testing.T) {
	device, r := plugIn(t, "cxgb4")
	qp, _ := r.RC()
	read := ibverbs.Send{Op: ibverbs.OpRead, Buffer: r.Alloc(4, ibverbs.LocalWrite).Buffer(), Remote: r.Text("read").Remote()}
	failOnce(device, memdev.RegMR, syscall.ENOMEM)
	n, err := qp.PostSend(read)
	assert.Zero(t, n)
	assert.ErrorIs(t, err, syscall.ENOMEM)
	r.Do(qp, read)
}

func TestResetReplacesAQPThatWouldNotStartAgain(t *testing.T) {
	_, r := plugIn(t, "irdma")
	qp, peer := r.RC()
	require.NoError(t, errors.Join(qp.Reset(), peer.Reset()))
	r.Connect(qp, peer, ibverbs.ConnectConfig{})
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite})
}
