//go:build linux && !nordma

package faults

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// The queues fill before their reported depth, so only the provider can say that they are full.
func TestQueueFullWhateverTheProvidersSignOrCode(t *testing.T) {
	eachProvider(t, func(t *testing.T, fake *fakeverbs.Fake, r *rig.Rig) {
		flush := r.Device.Provider() != "mlx5" // whose QPs are not made through the fake
		qp, _ := r.Pair(ibverbs.QPConfig{Flush: flush}, ibverbs.QPConfig{})
		fake.Limit(send, 3)
		fake.Limit(recv, 2)
		full := func(want int) func(int, error) {
			return func(accepted int, err error) {
				t.Helper()
				assert.ErrorIs(t, err, ibverbs.ErrQueueFull)
				assert.Equal(t, want, accepted)
			}
		}
		full(3)(qp.PostSend(rig.Sends(1, 2, 3, 0, 0)...))
		full(0)(qp.PostSend(ibverbs.Send{}))
		full(2)(qp.PostRecv(rig.Recvs(4, 5, 0)...))
		full(0)(qp.PostRecv(ibverbs.Recv{}))
		if flush {
			full(0)(0, qp.PostFlush(0, r.Text("a").Remote(), verbs.IBV_FLUSH_GLOBAL))
		}
		_, err := qp.StartSend(ibverbs.Send{})
		full(0)(0, err)

		got, err := qp.Drain(r.Context())
		require.NoError(t, err)
		assert.ElementsMatch(t, rig.Count(5), rig.IDs(got))
	})
}

func TestPreparedChainAcceptedInPart(t *testing.T) {
	eachProvider(t, func(t *testing.T, fake *fakeverbs.Fake, r *rig.Rig) {
		qp, peer := r.RC()
		fake.Limit(send, 4)
		chain, err := qp.PrepareSend(rig.Sends(1, 2, 3)...)
		require.NoError(t, err)
		_, err = chain.Post()
		require.NoError(t, err)
		accepted, err := chain.Post()
		require.ErrorIs(t, err, ibverbs.ErrQueueFull)
		require.Equal(t, 1, accepted)

		r.Recv(peer, rig.Recvs(rig.Count(7)...)...)
		assert.Equal(t, []uint64{1, 2, 3, 1}, rig.IDs(r.Succeed(qp.SendCQ(), 4)))
		fake.Limit(send, 4)
		accepted, err = chain.Post()
		require.NoError(t, err)
		assert.Equal(t, 3, accepted)
	})
}

func TestRefusedPostIsNotQueueFull(t *testing.T) {
	eachProvider(t, func(t *testing.T, fake *fakeverbs.Fake, r *rig.Rig) {
		qp, _ := r.RC()
		fake.Fail(send, syscall.EPERM)
		_, err := qp.PostSend(rig.Sends(1, 2)...)
		assert.ErrorIs(t, err, syscall.EPERM)
		assert.NotErrorIs(t, err, ibverbs.ErrQueueFull)
		assert.ErrorContains(t, err, "ibv_post_send")
	})
}
