package cm_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
)

// emptyWrites carries out a batch of n.
func (w *world) emptyWrites(conn *cm.Conn, n int) error {
	writes := make([]ibverbs.Send, n)
	for i := range writes {
		writes[i].Op = ibverbs.OpWrite
	}
	request, err := conn.QP().StartBatch(w.Context(), writes...)
	if err == nil {
		_, err = request.Wait(w.Context())
	}
	return err
}

func TestARequestWhoseResendsRunOutNamesTheSilence(t *testing.T) {
	onRoCE(t, func(w *world) {
		for _, config := range []cm.Config{withRing, watched(withRing)} {
			client, _ := w.connect(config)
			w.server.SetReachable(false)
			assert.ErrorIs(w, w.emptyWrites(client, 3), cm.ErrPeerSilent)
			w.ended(client, cm.ErrPeerSilent)
			w.server.SetReachable(true)
		}
	})
}

// A batch leaves no room for the probe, and iWARP has no resends that would run out.
func TestKeepAliveBehindAFullQueue(t *testing.T) {
	onIWARP(t, func(w *world) {
		w.config.Latency = interval / 10
		w.client = w.add(nil)
		client, _ := w.pair(w.listen(cm.Config{}), cm.Dialer{Config: watched(cm.Config{QP: ibverbs.QPConfig{SendDepth: 2}})})
		require.NoError(w, w.emptyWrites(client, 200), "a queue that moves is no silence")

		w.server.SetReachable(false)
		began := time.Now()
		assert.ErrorIs(w, w.emptyWrites(client, 200), cm.ErrPeerSilent)
		assert.LessOrEqual(w, time.Since(began), interval)
	})
}
