package ibverbs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// unadoptedQP makes a QP behind this package's back. The test fails unless it is still there to destroy.
func unadoptedQP(t *testing.T, attr verbs.QPInitAttrEx) (*PD, driver.QP) {
	d, err := openOn(memdev.Test(t, 1).MustAdd(t, memdev.Config{}).Host(), "")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	pd, err := d.AllocPD()
	require.NoError(t, err)
	cq, err := d.CreateCQ(CQConfig{})
	require.NoError(t, err)
	attr.PD, attr.SendCQ, attr.RecvCQ = pd.raw, cq.hw.Raw, cq.hw.Raw
	attr.Cap = verbs.QPCap{MaxSendWR: 8, MaxRecvWR: 4, MaxSendSGE: 1, MaxRecvSGE: 1}
	hw, err := d.driver.CreateQP(&attr)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.driver.DestroyQP(hw)) })
	return pd, hw
}

func TestAnAdoptedQPWorksAndIsLeftToItsMaker(t *testing.T) {
	for _, signalsAll := range []int32{0, 1} {
		pd, hw := unadoptedQP(t, verbs.QPInitAttrEx{QPType: verbs.IBV_QPT_RC, SQSigAll: signalsAll})
		first, err := pd.AdoptQP(hw.Raw, QPConfig{})
		require.NoError(t, err)
		assert.EqualValues(t, 8, first.Cap().MaxSendWR)
		require.NoError(t, first.Connect(first.Endpoint(), ConnectConfig{}))
		_, err = pd.AdoptQP(hw.Raw, QPConfig{})
		require.ErrorContains(t, err, "already in use")
		require.NoError(t, first.Close())

		qp, err := pd.AdoptQP(hw.Raw, QPConfig{}) // this time connected
		require.NoError(t, err)
		defer qp.Close()
		assert.Equal(t, first.Endpoint().GID, qp.Endpoint().GID)
		window, err := qp.CreateSendWindow(SendWindowConfig{})
		require.NoError(t, err)
		for range 21 {
			_, err = window.Post(t.Context(), Send{Op: OpWrite})
			require.NoError(t, err)
		}
		require.NoError(t, window.Sync(t.Context()))
		posted := uint64(22 - signalsAll) // Sync posts one more, unless the last was signalled
		assert.Equal(t, QueueStats{Posted: posted, Completed: posted, Partial: true}, qp.Stats().Send)

		_, err = qp.PostRecv(Recv{ID: 3})
		require.NoError(t, err)
		left, err := qp.Drain(t.Context())
		require.NoError(t, err)
		require.Len(t, left, 1, "no completion of the window's may leak")
		assert.EqualValues(t, 3, left[0].ID())
	}
}

func TestAnAdoptedDatagramQPKeepsItsKey(t *testing.T) {
	pd, hw := unadoptedQP(t, verbs.QPInitAttrEx{QPType: verbs.IBV_QPT_UD})
	start := transition{verbs.QPAttr{QPState: verbs.IBV_QPS_INIT, PortNum: 1, QKey: 77}, verbs.IBV_QP_STATE | portAttributes | verbs.IBV_QP_QKEY}
	require.NoError(t, pd.node.device.driver.ModifyQP(hw, &start.attr, start.mask))
	qp, err := pd.AdoptQP(hw.Raw, QPConfig{QKey: 1})
	require.NoError(t, err)
	defer qp.Close()
	assert.EqualValues(t, 77, qp.Endpoint().QKey)
	state, err := qp.State()
	require.NoError(t, err)
	assert.Equal(t, verbs.IBV_QPS_RTS, state)
}

func TestAdoptQPNamesWhatIsWrong(t *testing.T) {
	pd, hw := unadoptedQP(t, verbs.QPInitAttrEx{QPType: verbs.IBV_QPT_RC})
	for want, change := range map[string]func(*verbs.QP){
		"this PD": func(raw *verbs.QP) { raw.PD = new(verbs.PD) },
		"AdoptCQ": func(raw *verbs.QP) { raw.RecvCQ = new(verbs.CQ) },
		"SRQ":     func(raw *verbs.QP) { raw.SRQ = new(verbs.SRQ) },
		"Type":    func(raw *verbs.QP) { raw.QPType = 99 },
	} {
		raw := *hw.Raw
		change(&raw)
		_, err := pd.AdoptQP(&raw, QPConfig{})
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	_, err := pd.AdoptQP(nil, QPConfig{})
	assert.ErrorIs(t, err, ErrInvalid)
}
