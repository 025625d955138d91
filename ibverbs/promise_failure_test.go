package ibverbs_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/internal/rig"
)

// A server would hang up on the QP whose number it has.
func TestAReceiveLostWithAQPIsNotLaidOnAHealthyOne(t *testing.T) {
	inBubble(t, "rxe", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		cq := r.CQ(ibverbs.CQConfig{})
		config := ibverbs.QPConfig{RecvCQ: cq, SRQ: r.SRQ(ibverbs.SRQConfig{})}
		dying, _ := r.Pair(config, ibverbs.QPConfig{})
		healthy, peer := r.Pair(config, ibverbs.QPConfig{})
		r.Recv(config.SRQ, rig.Recvs(1, 2)...)
		require.NoError(t, host.FailQP(dying)) // in the middle of a message
		r.Close(dying)
		r.Do(peer, ibverbs.Send{})

		ended := r.Collect(cq, 2)
		assert.ElementsMatch(t, []uint64{1, 2}, rig.IDs(ended))
		for _, c := range ended {
			assert.Equal(t, c.ID() == 2, c.Err() == nil, "%v", c)
			assert.Equal(t, c.ID() == 2, c.QPN() == healthy.QPN(), "%v", c)
		}
	})
}

// An adapter stops the send queue alone, in the state SQE.
func TestADatagramQPSendsAgainAfterAFailureOrIsDone(t *testing.T) {
	for _, provider := range []string{"", "mlx5", "rxe", "efa"} {
		inBubble(t, provider, func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
			qp := r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD})
			send := ibverbs.Send{To: r.DatagramEnd(qp, qp.Endpoint()).To}
			require.NoError(t, host.FailNext(verbs.IBV_WC_LOC_PROT_ERR))
			require.Error(t, qp.Transfer(t.Context(), send))
			if err := qp.Transfer(t.Context(), send); err != nil {
				select {
				case <-qp.Done():
				default:
					t.Errorf("%s: Done is open, and a send gives: %v", provider, err)
				}
			}
		})
	}
}

func TestDrainOnABusyCQLetsABubblesTimePass(t *testing.T) {
	for _, provider := range ibverbstest.Providers() {
		inBubble(t, provider, func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
			config := ibverbs.QPConfig{RecvCQ: r.CQ(ibverbs.CQConfig{Mode: ibverbs.BusyPoll})}
			if !r.Has(ibverbs.FeatureRC) {
				config.Type = verbs.IBV_QPT_UD
			}
			qp := r.QP(config)
			r.Recv(qp, ibverbs.Recv{ID: 1, Buffer: r.Alloc(ibverbs.GRHSize, ibverbs.LocalWrite).Buffer()})
			host.HoldCompletions(true)
			time.AfterFunc(10*time.Millisecond, func() { host.HoldCompletions(false) })
			ended, err := qp.Drain(t.Context())
			require.NoError(t, err)
			assert.Equal(t, []uint64{1}, rig.IDs(ended), provider)
			time.Sleep(time.Second)
		})
	}
}

// The kernel forbids it after Setuid, when the library has queued the request.
func TestAForbiddenDoorbellIsTheCauseOfItsQPsFailure(t *testing.T) {
	for _, provider := range []string{"rxe", "siw"} {
		t.Run(provider, func(t *testing.T) {
			device, r := plugIn(t, provider)
			qp, _ := r.RC()
			failOnce(device, memdev.PostSend, syscall.EACCES)
			assert.ErrorIs(t, qp.Transfer(r.Context(), ibverbs.Send{Op: ibverbs.OpWrite}), syscall.EACCES)
			r.Await(qp.Done())
			assert.ErrorIs(t, qp.Err(), syscall.EACCES)
		})
	}
}

func TestAFlushThatIsPolledBeforeItsEventHasTheEventAsItsCause(t *testing.T) {
	for _, provider := range []string{"", "mlx5", "irdma"} { // Soft-RoCE raises no event
		inBubble(t, provider, func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
			for range 20 { // the event's reader loses the race as a rule
				qp, _ := r.RC()
				request, err := qp.StartRecv(ibverbs.Recv{})
				require.NoError(t, err)
				require.NoError(t, host.FailQP(qp))
				_, err = request.Wait(t.Context())
				require.ErrorContains(t, err, "IBV_EVENT_QP_FATAL", provider)
			}
		})
	}
}

func TestAnOverrunIsNamedAfterAFailureThatWasHeardOfFirst(t *testing.T) {
	inBubble(t, "", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		cq := r.CQ(ibverbs.CQConfig{Size: 4})
		qp, _ := r.Pair(ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq}, ibverbs.QPConfig{})
		ids := rig.Count(cq.Size() + 7)
		sender, receiver := r.Pair(ibverbs.QPConfig{SendDepth: len(ids)}, ibverbs.QPConfig{RecvCQ: cq, RecvDepth: len(ids)})
		require.NoError(t, host.FailQP(qp))
		r.Await(qp.Done())
		require.NotErrorIs(t, qp.Err(), ibverbs.ErrOverrun)

		r.Recv(receiver, rig.Recvs(ids...)...)
		r.Send(sender, rig.Sends(ids...)...)
		r.EventOf(verbs.IBV_EVENT_CQ_ERR)
		assert.ErrorIs(t, qp.Err(), ibverbs.ErrOverrun)
		assert.ErrorContains(t, qp.Err(), "IBV_EVENT_QP_FATAL")
	})
}
