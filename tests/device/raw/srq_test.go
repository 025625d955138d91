//go:build linux

package raw

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

func TestSharedReceiveQueue(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rig) {
		srq := own(t, verbs.DestroySRQ)(verbs.CreateSRQ(r.pd, &verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: depth, MaxSGE: 1}}))
		var attr verbs.SRQAttr
		require.NoError(t, verbs.QuerySRQ(srq, &attr))
		assert.GreaterOrEqual(t, attr.MaxWR, uint32(depth))

		targets := []region{r.region(300), r.region(300)}
		chain := newRecv(0, targets[0].all())
		chain.Next = newRecv(1, targets[1].all())
		_, err := r.postSRQRecv(srq, chain)
		require.NoError(t, err)

		// Each QP takes the next buffer of the one queue.
		for i, target := range targets {
			receiver := r.qp(verbs.QPInitAttr{QPType: verbs.IBV_QPT_RC, SRQ: srq})
			sender, source := r.peer(receiver), r.region(300)
			r.send(sender, newSend(7, verbs.IBV_WR_SEND, source.all()))
			r.expect(sender.SendCQ, 7, verbs.IBV_WC_SEND)
			wc := r.expect(receiver.RecvCQ, uint64(i), verbs.IBV_WC_RECV)
			assert.Equal(t, receiver.QPNum, wc.QPNum)
			assert.Equal(t, source.bytes, target.bytes)
		}
	})
}
