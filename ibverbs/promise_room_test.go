package ibverbs_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

func TestASharedRingOutlivesAnyNumberOfClientsThatDieInMidMessage(t *testing.T) {
	inBubble(t, "rxe", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		config := ibverbs.QPConfig{RecvCQ: r.CQ(ibverbs.CQConfig{}), SRQ: r.SRQ(ibverbs.SRQConfig{})}
		ring, err := config.SRQ.CreateRecvRing(config.RecvCQ, 8, 64)
		require.NoError(t, err)
		r.Pair(config, ibverbs.QPConfig{}) // an idle one, which might hold a receive
		_, client := r.Pair(config, ibverbs.QPConfig{})
		for deaths := range 100 {
			_, err := client.StartSend(ibverbs.Send{Flags: ibverbs.Unsignaled})
			require.NoError(t, err)
			message, err := ring.Next(within(t, time.Second))
			require.NoError(t, err, "after %d deaths", deaths)
			require.NoError(t, message.Release())
			r.Empty(client.SendCQ())

			dying, peer := r.Pair(config, ibverbs.QPConfig{})
			require.NoError(t, host.FailQP(dying))
			r.Close(dying, peer)
		}
	})
}

func TestTransfersThatTimedOutDoNotWedgeTheirQP(t *testing.T) {
	inBubble(t, "", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		qp, far, write, _ := cable(t, r, host)
		far.SetLink(false) // for less time than the QP's retries take
		for range qp.Cap().MaxSendWR + 1 {
			require.ErrorIs(t, qp.Transfer(within(t, 10*time.Millisecond), write), context.DeadlineExceeded)
		}
		far.SetLink(true)
		time.Sleep(time.Hour)
		assert.NoError(t, qp.Transfer(t.Context(), write))
	})
}

func TestMoreTransfersThanTheQueueHolds(t *testing.T) {
	inBubble(t, "", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		qp, _, write, _ := cable(t, r, host)
		host.HoldCompletions(true)
		calls := make([]*rig.Call, 3*qp.Cap().MaxSendWR)
		for i := range calls {
			calls[i] = rig.Go(t, func() error { return qp.Transfer(t.Context(), write) })
		}
		synctest.Wait()
		host.HoldCompletions(false)
		for _, call := range calls {
			require.NoError(t, call.Wait())
		}
	})
}

func TestADatagramWindowSyncsAfterAPostThatWasCancelledHalfWay(t *testing.T) {
	inBubble(t, "mlx5", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		qp := r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, SendDepth: 16})
		send := ibverbs.Send{To: r.DatagramEnd(qp, qp.Endpoint()).To}
		window, err := qp.CreateSendWindow(ibverbs.SendWindowConfig{})
		require.NoError(t, err)
		host.HoldCompletions(true)
		for range qp.Cap().MaxSendWR - 2 {
			r.Send(qp, send)
		}
		accepted, err := window.Post(within(t, time.Second), send, send, send)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, 2, accepted)
		host.HoldCompletions(false)
		require.NoError(t, window.Sync(r.Context()))
		assert.EqualValues(t, 2, window.Completed())
	})
}
