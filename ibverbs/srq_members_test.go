package ibverbs

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// loseReceive has a new QP take a receive from the SRQ, and never complete it.
func (r *memoryRig) loseReceive(config QPConfig) {
	_, doomed := r.pair(QPConfig{}, config)
	require.NoError(r.tb, r.fake.FailQP(doomed.QPN()))
	require.NoError(r.tb, doomed.Close())
}

func TestLostSharedReceiveIsFlushedOnceNoQPCanHaveIt(t *testing.T) {
	r := newMemoryRig(t, quirks.Quirks{LeaksSRQReceive: true})
	config := QPConfig{SendCQ: r.cq(CQConfig{}), SRQ: got(r.pd.CreateSRQ(SRQConfig{}))(r)}
	got(config.SRQ.PostRecv(Recv{ID: 1}, Recv{ID: 2}, Recv{ID: 3}))(r)
	first, _ := r.pair(QPConfig{}, config)
	second, _ := r.pair(QPConfig{}, config)
	r.loseReceive(config)

	got(first.PostSend(Send{}))(r)
	assert.EqualValues(t, 2, r.collect(config.SendCQ, 1)[0].ID())
	r.empty(config.SendCQ) // the second might be filling it

	got(second.PostSend(Send{}))(r)
	rest := r.collect(config.SendCQ, 2)
	assert.Equal(t, []uint64{3, 1}, []uint64{rest[0].ID(), rest[1].ID()})
	assert.ErrorIs(t, rest[1].Err(), ErrFlushed)
}

func TestSharedRingKeepsItsSizeBesideAnIdleQP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 8
		r := newMemoryRig(t, quirks.Quirks{LeaksSRQReceive: true})
		config := QPConfig{SendCQ: r.cq(CQConfig{}), SRQ: got(r.pd.CreateSRQ(SRQConfig{Depth: count}))(r)}
		ring := got(config.SRQ.CreateRecvRing(config.SendCQ, count, 8))(r)
		idle, _ := r.pair(QPConfig{}, config)
		busy, _ := r.pair(QPConfig{}, config)
		for range count - 1 {
			r.loseReceive(config)
		}
		// First the lost buffers are replaced. Then they are known to be lost, and are not posted twice.
		for _, client := range []*QP{busy, idle, busy} {
			got(client.PostSend(make([]Send, count)...))(r)
			held := make([]Message, count)
			for i := range held {
				held[i] = got(ring.Next(t.Context()))(r)
			}
			for _, m := range held {
				require.NoError(t, m.Release())
			}
		}
	})
}
