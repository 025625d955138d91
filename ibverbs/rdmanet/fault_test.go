package rdmanet_test

import (
	"io"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

// settledPair has finished its first exchange, so nothing is on its way.
func (w world) settledPair(d rdmanet.Dialer) (client, server *rdmanet.Conn) {
	client, server = w.Pair(d)
	synctest.Wait()
	return client, server
}

func TestDeadPeerFailsAWrite(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		client, _ := w.settledPair(rdmanet.Dialer{})
		w.server.SetReachable(false)
		w.ExpectError(streamtest.WriteUntilError(client), "write", syscall.ETIMEDOUT)
		w.ExpectError(streamtest.ReadError(client), "read", syscall.ETIMEDOUT)
		w.ExpectError(client.CloseWrite(), "close", syscall.ETIMEDOUT)
		w.ExpectError(client.Close(), "close", rdmanet.ErrUnacknowledged, syscall.ETIMEDOUT)
	})
}

func TestKeepAliveIsOnByDefault(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		client, server := w.settledPair(rdmanet.Dialer{})
		time.Sleep(time.Minute)
		w.Say(client, server, "probes carry no data")
		synctest.Wait()
		w.server.SetReachable(false)
		w.ExpectError(streamtest.ReadError(client), "read", syscall.ETIMEDOUT)
		w.ExpectError(streamtest.ReadError(server), "read", syscall.ETIMEDOUT)
	})
}

func TestWithoutKeepAliveNothingIsSent(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		w.settledPair(rdmanet.Dialer{KeepAlive: -1})
		sends := func() [2]uint64 {
			client, _ := w.client.Posted()
			server, _ := w.server.Posted()
			return [2]uint64{client, server}
		}
		before := sends()
		time.Sleep(time.Hour)
		assert.Equal(t, before, sends())
	})
}

func TestDeviceFaults(t *testing.T) {
	for cause, fault := range map[error]func(world){
		ibverbs.ErrDeviceFailed: func(w world) { w.client.FailDevice() },
		cm.ErrDeviceRemoved:     func(w world) { w.client.RemoveDevice() },
	} {
		t.Run(cause.Error(), func(t *testing.T) {
			onEach(t, func(t *testing.T, w world) {
				client, server := w.Pair(rdmanet.Dialer{})
				_, err := io.WriteString(server, "arrived before")
				require.NoError(t, err)
				synctest.Wait()
				fault(w)
				synctest.Wait()
				w.Expect(client, []byte("arrived before"))
				w.ExpectError(streamtest.ReadError(client), "read", syscall.ENETDOWN)
				w.ExpectError(streamtest.WriteUntilError(client), "write", syscall.ENETDOWN)
				assert.NoError(t, client.Close())
			})
		})
	}
}

func TestLinkDown(t *testing.T) {
	// Only Soft-RoCE's connections end with the link. Others try again for a while.
	for provider, want := range map[string]error{"": syscall.ETIMEDOUT, "siw": syscall.ETIMEDOUT, "rxe": syscall.ENETDOWN} {
		simulate(t, provider, func(t *testing.T, w world) {
			client, _ := w.settledPair(rdmanet.Dialer{})
			w.client.SetLink(false)
			w.ExpectError(streamtest.ReadError(client), "read", want)
			w.ExpectError(streamtest.WriteUntilError(client), "write", want)
		})
	}
}

func TestAFailedRequestIsNamed(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		client, server := w.settledPair(rdmanet.Dialer{})
		require.NoError(t, w.client.FailNext(verbs.IBV_WC_REM_ACCESS_ERR))
		_, _ = client.Write([]byte("lost"))
		synctest.Wait()
		err := streamtest.ReadError(client)
		w.ExpectError(err, "read", rdmanet.ErrProtocol)
		w.ExpectError(err, "read", syscall.ECONNRESET)
		assert.ErrorContains(t, err, "IBV_WC_REM_ACCESS_ERR")
		w.ExpectError(streamtest.ReadError(server), "read", syscall.ECONNRESET)
	})
}

// Completions that do not come fill the send queue, and control messages must
// still find room or wait their turn.
func TestFullSendQueue(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		client, server := w.settledPair(rdmanet.Dialer{})
		w.client.HoldCompletions(true)
		data, sent := streamtest.Pattern(300), 0
		writing := streamtest.Go(func() (err error) {
			for n := 0; err == nil; sent += n {
				n, err = client.Write(data[sent : sent+1])
			}
			return err
		})
		synctest.Wait()
		require.NoError(t, client.CloseWrite())
		w.ExpectError(writing(), "write", syscall.EPIPE)
		w.client.HoldCompletions(false)
		require.Greater(t, sent, 16)
		w.ExpectAll(server, data[:sent])
	})
}
