package ibverbs_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

// Each QP that closes may have taken a receive, so the ring posts spares, though here none did.
func TestSparesThatWereNotNeededDoNotFailAFullRing(t *testing.T) {
	const depth = 2
	for name, closures := range map[string]int{"some spares": depth, "every spare": 2 * depth} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, "mlx5", func(t *testing.T, _ *ibverbstest.Host, r *rig.Rig) {
				srq, cq := r.SRQ(ibverbs.SRQConfig{Depth: depth}), r.CQ(ibverbs.CQConfig{})
				ring, err := srq.CreateRecvRing(cq, srq.Depth(), 1)
				require.NoError(t, err)
				member := ibverbs.QPConfig{SRQ: srq, RecvCQ: cq}
				client, _ := r.Pair(ibverbs.QPConfig{}, member)
				for lap := range byte(4) {
					held := make([]ibverbs.Message, depth)
					for i := range held {
						r.Do(client, ibverbs.Send{Inline: []byte{lap}})
						held[i], err = ring.Next(r.Context())
						require.NoError(t, err)
						require.Equal(t, []byte{lap}, held[i].Data)
					}
					for range closures {
						peer, idle := r.Pair(ibverbs.QPConfig{}, member)
						r.Close(idle, peer)
					}
					_, err = ring.Next(within(t, time.Second))
					require.ErrorIs(t, err, context.DeadlineExceeded)
					if lap%2 == 0 {
						require.NoError(t, ring.Release(held...))
					} else {
						require.NoError(t, held[0].Release())
						require.NoError(t, held[1].Release())
					}
					require.ErrorIs(t, held[1].Release(), ibverbs.ErrInvalid)
					require.EqualValues(t, depth, srq.Stats().Outstanding)
				}
			})
		})
	}
}

func TestARingSaysWhenEveryBufferMayBeLost(t *testing.T) {
	inBubble(t, "rxe", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		member := ibverbs.QPConfig{SRQ: r.SRQ(ibverbs.SRQConfig{Depth: 2}), RecvCQ: r.CQ(ibverbs.CQConfig{})}
		ring, err := member.SRQ.CreateRecvRing(member.RecvCQ, 1, 1)
		require.NoError(t, err)
		for left := 2 * member.SRQ.Depth(); left > 0; left-- {
			dying, peer := r.Pair(member, ibverbs.QPConfig{})
			require.NoError(t, host.FailQP(dying))
			r.Close(dying, peer)
			if _, err = ring.Next(within(t, time.Second)); left > 1 {
				require.ErrorIs(t, err, context.DeadlineExceeded)
			}
		}
		require.ErrorIs(t, err, ibverbs.ErrQueueFull)
	})
}
