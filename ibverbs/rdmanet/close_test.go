package rdmanet_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

const promptly = 750 * time.Millisecond

func (w world) write(conn net.Conn, data []byte) {
	w.Helper()
	_, err := conn.Write(data)
	require.NoError(w, err)
}

func timed(f func() error) (time.Duration, error) {
	start := time.Now()
	err := f()
	return time.Since(start), err
}

func TestCloseReportsDataThatASilentPeerLacks(t *testing.T) {
	for _, size := range []int{6, 50_000} {
		onEach(t, func(t *testing.T, w world) {
			client, _ := w.settledPair(rdmanet.Dialer{})
			w.server.SetReachable(false)
			w.write(client, make([]byte, size))
			took, err := timed(client.Close)
			w.ExpectError(err, "close", rdmanet.ErrUnacknowledged, syscall.ETIMEDOUT)
			assert.Less(t, took, promptly)
		})
	}
}

func TestCloseReportsDataThatABrokenConnectionLost(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		client, _ := w.settledPair(rdmanet.Dialer{})
		require.NoError(t, w.client.FailNext(verbs.IBV_WC_RETRY_EXC_ERR))
		w.write(client, []byte("commit"))
		time.Sleep(time.Second)
		took, err := timed(client.Close)
		w.ExpectError(err, "close", rdmanet.ErrUnacknowledged, syscall.ETIMEDOUT)
		assert.Zero(t, took)
	})
}

func TestCloseReportsNoLossOfAcknowledgedData(t *testing.T) {
	simulate(t, "", func(t *testing.T, w world) {
		client, server := w.Pair(rdmanet.Dialer{})
		w.Say(client, server, "commit")
		w.server.SetReachable(false)
		took, err := timed(client.Close)
		assert.NoError(t, err)
		assert.Less(t, took, promptly)
	})
}

func TestAnExpiredDeadlineDoesNotSkipTheWait(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		client, server := w.settledPair(rdmanet.Dialer{})
		w.server.SetReachable(false)
		w.write(client, []byte("commit"))
		require.NoError(t, client.SetDeadline(time.Now()))
		time.AfterFunc(600*time.Millisecond, func() { w.server.SetReachable(true) })
		require.NoError(t, client.Close())
		w.client.SetReachable(false) // the program exits
		w.ExpectAll(server, []byte("commit"))
	})
}

func TestCloseWaitsWhileASlowPeerAnswers(t *testing.T) {
	simulate(t, "", func(t *testing.T, w world) {
		client, server := w.settledPair(rdmanet.Dialer{})
		w.server.SetReachable(false)
		w.write(client, []byte("ab"))
		// The data is acknowledged after 0.5 s, and the end of the stream 0.5 s later.
		w.client.HoldCompletions(true)
		w.server.SetReachable(true)
		w.server.SetReachable(false)
		time.AfterFunc(500*time.Millisecond, func() { w.client.HoldCompletions(false) })
		time.AfterFunc(time.Second, func() { w.server.SetReachable(true) })
		took, err := timed(client.Close)
		require.NoError(t, err)
		assert.Equal(t, time.Second, took)
		w.ExpectAll(server, []byte("ab"))
	})
}

func TestCloseFinishesInTheBackground(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		client, server := w.settledPair(rdmanet.Dialer{})
		w.server.SetReachable(false)
		data := streamtest.Pattern(50_000)
		w.write(client, data)
		reading := streamtest.Go(func() error { return streamtest.ReadError(client) })
		synctest.Wait()
		closing := streamtest.Go(client.Close)

		took, err := timed(reading)
		w.ExpectError(err, "read", net.ErrClosed)
		assert.Zero(t, took, "a blocked Read does not wait with Close")
		w.ExpectError(closing(), "close", rdmanet.ErrUnacknowledged)
		time.Sleep(time.Second)
		w.server.SetReachable(true)
		w.ExpectAll(server, data)
	})
}

func TestCloseGivesUpOnADeviceThatHangs(t *testing.T) {
	simulate(t, "", func(t *testing.T, w world) {
		client, _ := w.settledPair(rdmanet.Dialer{KeepAlive: -1})
		w.client.HoldCompletions(true)
		w.write(client, []byte("commit"))
		w.ExpectError(client.Close(), "close", rdmanet.ErrUnacknowledged, syscall.ETIMEDOUT)
		time.Sleep(29 * time.Second)
		assert.NotZero(t, client.Stats().Send.Outstanding)
		time.Sleep(time.Second)
		assert.Zero(t, client.Stats().Send.Outstanding)
	})
}

func TestCloseDoesNotWaitForTheReader(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		client, _ := w.Pair(rdmanet.Dialer{})
		w.write(client, make([]byte, 128<<10))
		took, err := timed(client.Close)
		require.NoError(t, err)
		assert.Zero(t, took)
	})
}

func TestSetLinger(t *testing.T) {
	for name, test := range map[string]struct {
		sec          int
		outage, took time.Duration
		want         error
	}{
		"resets":           {0, time.Second, 0, syscall.ECONNABORTED},
		"gives up":         {1, 2 * time.Second, time.Second, syscall.ETIMEDOUT},
		"outlasts silence": {3, 2 * time.Second, 2 * time.Second, nil},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(t *testing.T, w world) {
				client, server := w.settledPair(rdmanet.Dialer{})
				w.server.SetReachable(false)
				time.AfterFunc(test.outage, func() { w.server.SetReachable(true) })
				w.write(client, []byte("commit"))
				require.NoError(t, client.SetLinger(test.sec))
				took, err := timed(client.Close)
				assert.Equal(t, test.took, took)
				w.ExpectError(client.SetLinger(1), "set", net.ErrClosed)
				if test.want == nil {
					require.NoError(t, err)
					w.ExpectAll(server, []byte("commit"))
					return
				}
				w.ExpectError(err, "close", rdmanet.ErrUnacknowledged, test.want)
				w.ExpectError(streamtest.ReadError(server), "read", syscall.ECONNRESET)
			})
		})
	}
}

// silence lets a client make a second call after the peer has vanished, and returns how long that took.
func (w world) silence(call func() error) time.Duration {
	require.NoError(w, call())
	w.server.SetReachable(false)
	defer w.server.SetReachable(true)
	took, err := timed(call)
	assert.True(w, os.IsTimeout(err), "%v", err)
	return took
}

func TestAClientKeepsToItsDeadline(t *testing.T) {
	serverTLS, clientTLS := streamtest.TLS()
	for _, secure := range []bool{false, true} {
		onEach(t, func(t *testing.T, w world) {
			var client, server net.Conn
			if client, server = w.Pair(rdmanet.Dialer{}); secure {
				client, server = tls.Client(client, clientTLS), tls.Server(server, serverTLS)
			}
			go func() { _, _ = io.Copy(server, server) }()
			assert.Less(t, w.silence(func() error {
				require.NoError(t, client.SetDeadline(time.Now().Add(300*time.Millisecond)))
				w.write(client, []byte("?"))
				err := streamtest.ReadError(client)
				if err != nil {
					assert.ErrorIs(t, client.Close(), rdmanet.ErrUnacknowledged)
				}
				return err
			}), time.Second)
		})
	}
}

// net/http holds a mutex during Close, which stops a simulated clock. So the bound
// is wide, and the connection would by itself last much longer.
func TestAnHTTPClientKeepsToItsTimeout(t *testing.T) {
	w, running := begin(t, ""), goleak.IgnoreCurrent()
	listener, server := w.Listen(rdmanet.ListenConfig{}), &http.Server{Handler: http.NotFoundHandler()}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	dialer := rdmanet.Dialer{KeepAlive: -1, AckTimeout: time.Minute}
	conn := w.Dial(dialer, listener.Addr().String())
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}}
	took := w.silence(func() error {
		response, err := client.Head("http://" + listener.Addr().String())
		if client.Timeout = 300 * time.Millisecond; err != nil {
			return err
		}
		return response.Body.Close()
	})
	t.Log("it took", took)
	assert.Less(t, took, 15*time.Second)
	require.NoError(t, server.Close())
	for goleak.Find(running) != nil { // Close goes on in the background
		require.NoError(t, w.Client.Err())
	}
}
