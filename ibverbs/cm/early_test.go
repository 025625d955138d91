package cm_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
)

// stalls holds up the call that waits on it, as a busy scheduler would, until resume is closed.
type stalls struct {
	context.Context
	resume <-chan struct{}
}

func (s stalls) Done() <-chan struct{} {
	<-s.resume
	return s.Context.Done()
}

// The goroutine that reads shared queues can meet a connection before the one that accepts it returns.
func TestAMessageCanBeAnsweredBeforeItsHandshakeReturns(t *testing.T) {
	like(t, func(w *world) {
		listener := w.listen(cm.Config{})
		dialled := w.dial(cm.Dialer{Config: withRing}, w.server.at(listener.Addr().Port()))
		server, resume := w.open(w.next(listener), withRing), make(chan struct{})
		var accepting sync.WaitGroup
		defer accepting.Wait()
		defer close(resume)
		accepting.Go(func() { assert.NoError(w, server.Establish(stalls{w.Context(), resume}, nil)) })
		synctest.Wait()
		client, err := dialled()
		require.NoError(w, err)

		require.NoError(w, w.do(client, ibverbs.Send{}))
		message, err := server.RecvRing().Next(w.Context())
		require.NoError(w, err)
		require.NoError(w, w.do(cm.ConnOf(message.QP()), ibverbs.Send{Buffer: w.text(server, "answer")}))
		message, err = client.RecvRing().Next(w.Context())
		require.NoError(w, err)
		assert.Equal(w, "answer", string(message.Data))
	}, "rxe", "siw", "cxgb4")
}
