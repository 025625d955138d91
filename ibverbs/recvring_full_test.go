package ibverbs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
)

// Each DCT that goes may have taken a receive, so the ring adds buffers until the
// SRQ is full. A message's own buffer then finds no place when it is released.
func TestARingThatHasFilledItsSRQStillTakesItsMessagesBack(t *testing.T) {
	r := rigOn(t, ibverbstest.NewHosts(t, 1, ibverbstest.Provider("mlx5"))[0])
	srq, cq := r.SRQ(ibverbs.SRQConfig{Depth: 4}), r.CQ(ibverbs.CQConfig{})
	ring, err := srq.CreateRecvRing(cq, srq.Depth(), 8)
	require.NoError(t, err)
	config := ibverbs.QPConfig{Type: ibverbs.QPTypeDCT, RecvCQ: cq, SRQ: srq}
	target, err := r.PD.CreateQP(config)
	require.NoError(t, err)
	initiator := r.QP(ibverbs.QPConfig{Type: ibverbs.QPTypeDCI})
	to, err := initiator.CreateAH(target.Endpoint(), ibverbs.Route{})
	require.NoError(t, err)

	for i := range uint32(5 * srq.Depth()) {
		require.NoError(t, initiator.Transfer(r.Context(), ibverbs.Send{Op: ibverbs.OpSendImm, Imm: i, To: to}))
		for range srq.Depth() + 1 {
			other, err := r.PD.CreateQP(config)
			require.NoError(t, err)
			r.Close(other)
		}
		m, err := ring.Next(r.Context())
		require.NoError(t, err)
		imm, _ := m.Imm()
		assert.Equal(t, i, imm)
		require.NoError(t, m.Release())
		assert.ErrorIs(t, m.Release(), ibverbs.ErrInvalid)
	}
}
