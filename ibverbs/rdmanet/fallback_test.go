package rdmanet_test

import (
	"context"
	"crypto/tls"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

// onLoopback is one host whose address both its device and this machine's TCP reach.
func onLoopback(t *testing.T, provider string) world {
	host := ibverbstest.NewHosts(t, 1, ibverbstest.Provider(provider))[0]
	ctx := host.Context(context.Background())
	return world{streamtest.NewWorld(t, ctx, ctx, "127.0.0.1"), host, host}
}

// meet dials with TCPFallback, and reports whether the connection is RDMA.
func (w world) meet(ctx context.Context, listener net.Listener) bool {
	w.Helper()
	client, err := (&rdmanet.Dialer{TCPFallback: true}).Dial(ctx, listener.Addr().String())
	require.NoError(w, err)
	defer client.Close()
	server, err := listener.Accept()
	require.NoError(w, err)
	defer server.Close()
	w.Say(client, server, "hello")
	assert.Equal(w, rdmanet.IsRDMA(client), rdmanet.IsRDMA(tls.Server(server, nil)))
	return rdmanet.IsRDMA(client)
}

func (w world) listenTCP() net.Listener {
	listener, err := net.Listen("tcp", w.Host+":0")
	require.NoError(w, err)
	w.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestFallbackListenerTakesBoth(t *testing.T) {
	w, bare := onLoopback(t, ""), onLoopback(t, "")
	bare.client.RemoveDevice()
	listener := w.Listen(rdmanet.ListenConfig{TCPFallback: true})
	assert.True(t, w.meet(w.Client, listener))
	assert.False(t, w.meet(bare.Client, listener))
	w.server.RemoveDevice()
	assert.False(t, w.meet(w.Client, listener), "TCP outlives the device")

	require.NoError(t, listener.Close())
	_, err := listener.Accept()
	w.ExpectError(err, "accept", net.ErrClosed)
	w.ExpectError(listener.Close(), "close", net.ErrClosed)
}

func TestFallbackOnAHostWithoutRDMA(t *testing.T) {
	w := onLoopback(t, "")
	w.server.RemoveDevice()
	assert.False(t, w.meet(w.Client, w.Listen(rdmanet.ListenConfig{TCPFallback: true})))

	_, err := (&rdmanet.ListenConfig{TCPFallback: true, ReadBuffer: 1}).Listen(w.Server, w.Host+":0")
	w.ExpectError(err, "listen", ibverbs.ErrInvalid)
	_, err = (&rdmanet.Dialer{TCPFallback: true, Retries: 8}).Dial(w.Client, w.listenTCP().Addr().String())
	w.ExpectError(err, "dial", ibverbs.ErrInvalid)
}

func TestFallbackIsNeverOnUnasked(t *testing.T) {
	w := onLoopback(t, "")
	_, err := new(rdmanet.Dialer).Dial(w.Client, w.listenTCP().Addr().String())
	w.ExpectError(err, "dial", cm.ErrRefused)
	_, err = net.Dial("tcp", w.Listen(rdmanet.ListenConfig{}).Addr().String())
	w.ExpectError(err, "dial", syscall.ECONNREFUSED)
}

func TestFallbackToAPeerWithOnlyTCP(t *testing.T) {
	w := onLoopback(t, "")
	listener := w.listenTCP()
	assert.False(t, w.meet(w.Client, listener), "it refuses RDMA")

	silent, err := cm.Listen(w.Server, listener.Addr().String())
	require.NoError(t, err)
	start := time.Now()
	assert.False(t, w.meet(w.Client, listener), "it does not answer")
	assert.Less(t, time.Since(start), 30*time.Second, "the RDMA dial would end after a minute")

	require.NoError(t, silent.Close())
	require.NoError(t, listener.Close())
	_, err = (&rdmanet.Dialer{TCPFallback: true}).Dial(w.Client, listener.Addr().String())
	w.ExpectError(err, "dial", cm.ErrRefused)
	assert.ErrorContains(t, err, "dial tcp")
}

func TestOnIWARPFallbackSendsNoHandshake(t *testing.T) {
	w := onLoopback(t, "siw")
	listener := w.listenTCP()
	// In memory the two have ports of their own, so this one would answer a handshake.
	rdma, err := rdmanet.Listen(w.Server, listener.Addr().String())
	require.NoError(t, err)
	defer rdma.Close()
	assert.False(t, w.meet(w.Client, listener))
	_, receives := w.server.Posted()
	assert.Zero(t, receives)
}

func TestFallbackNamesTheAddressThatTimedOut(t *testing.T) {
	w := onLoopback(t, "")
	silent, err := cm.Listen(w.Server, w.Host+":0")
	require.NoError(t, err)
	defer silent.Close()
	_, err = (&rdmanet.Dialer{TCPFallback: true, DialTimeout: 50 * time.Millisecond}).Dial(w.Client, silent.Addr().String())
	w.ExpectError(err, "dial", context.DeadlineExceeded)
	assert.ErrorContains(t, err, silent.Addr().String())
}
