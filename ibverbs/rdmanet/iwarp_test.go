package rdmanet_test

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

// withQuietDialler runs a test on an iWARP peer that neither sends nor hangs up.
func withQuietDialler(t *testing.T, test func(w world, peer *cm.Conn, conn *rdmanet.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		w := begin(t, "siw")
		listener := w.Listen(rdmanet.ListenConfig{KeepAlive: -1})
		peer, err := new(cm.Dialer).DialFunc(w.Client, listener.Addr().String(), sayHello)
		require.NoError(t, err)
		defer peer.Close()
		test(w, peer, w.Accept(listener))
	})
}

func TestOnIWARPTheListenerNeverSendsFirst(t *testing.T) {
	withQuietDialler(t, func(w world, _ *cm.Conn, conn *rdmanet.Conn) {
		require.NoError(w, conn.SetDeadline(time.Now().Add(time.Minute)))
		w.ExpectError(streamtest.WriteUntilError(conn), "write", os.ErrDeadlineExceeded)
		require.NoError(w, conn.CloseWrite())
		assert.Zero(w, conn.Stats().Send.Posted)
	})
}

func TestOnIWARPCloseLingersInTheBackground(t *testing.T) {
	withQuietDialler(t, func(w world, peer *cm.Conn, conn *rdmanet.Conn) {
		start := time.Now()
		require.NoError(w, conn.Close())
		assert.Less(w, time.Since(start), promptly)
		<-peer.Done()
		assert.Equal(w, 30*time.Second, time.Since(start))
		synctest.Wait()
	})
}

func TestOnIWARPACompletionIsNoAcknowledgement(t *testing.T) {
	simulate(t, "siw", func(t *testing.T, w world) {
		client, server := w.Pair(rdmanet.Dialer{})
		w.server.HoldCompletions(true) // the peer sees nothing, and so does not hang up
		w.write(client, []byte("commit"))
		w.ExpectError(client.Close(), "close", rdmanet.ErrUnacknowledged)
		assert.Zero(t, client.Stats().Send.Outstanding)
		w.server.HoldCompletions(false)
		w.ExpectAll(server, []byte("commit"))
	})
}
