package ibverbs

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// Each waiter that wakes polls the device, so polls count wake-ups.
func TestCompletionWakesOnlyItsOwnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requests = 200
		r := newMemoryRig(t, quirks.Quirks{})
		qp, peer := r.pair(QPConfig{RecvDepth: requests}, QPConfig{SendDepth: requests})
		var waiting sync.WaitGroup
		for range requests {
			request := got(qp.StartRecv(Recv{}))(r)
			waiting.Go(func() { assert.NoError(t, errorOf(request.Wait(t.Context()))) })
		}
		synctest.Wait()
		before := qp.RecvCQ().Stats().Polls
		for range requests {
			got(peer.PostSend(Send{}))(r)
			synctest.Wait()
		}
		waiting.Wait()
		assert.Less(t, qp.RecvCQ().Stats().Polls-before, uint64(10*requests))
	})
}

func TestPostAndPollAllocateNothing(t *testing.T) {
	for _, provider := range []string{"mlx5", "rxe"} {
		r := newMemoryRig(t, quirks.Of(provider, 65))
		qp, peer := r.pair(QPConfig{}, QPConfig{})
		buffer, buf := r.alloc(8).Buffer(), make([]Completion, 2)
		window, ring := got(peer.CreateSendWindow(SendWindowConfig{}))(r), got(qp.CreateRecvRing(4, 8))(r)
		var err error
		note := func(_ int, failure error) {
			if failure != nil {
				err = failure
			}
		}
		assert.Zero(t, testing.AllocsPerRun(1000, func() {
			note(peer.PostRecv(Recv{Buffer: buffer}))
			note(qp.PostSend(Send{Buffer: buffer}))
			note(qp.SendCQ().Poll(buf))
			note(peer.RecvCQ().Poll(buf))
			note(window.Post(t.Context(), Send{Buffer: buffer}))
			m, failure := ring.Next(t.Context())
			note(0, failure)
			note(0, m.Release())
		}), provider)
		require.NoError(t, err)
	}
}
