//go:build linux

package rdmanet

import (
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

func TestKilledPeer(t *testing.T) {
	w := begin(t)
	listener := w.Listen(rdmanet.ListenConfig{})
	// This peer writes without end, and never reads.
	peer := w.startPeer("dial", "ask", port(listener), transfer{1 << 50, 4096})
	conn := w.Accept(listener)
	writing := streamtest.Go(func() error { return streamtest.WriteUntilError(conn) })
	w.Expect(conn, transfer{size: 200_000}.data())

	require.NoError(t, peer.Process.Kill())
	_, err := io.Copy(io.Discard, conn)
	w.ExpectError(err, "read", syscall.ECONNRESET)
	w.ExpectError(writing(), "write", syscall.ECONNRESET)
	if err := conn.Close(); err != nil { // the peer may have died before it acknowledged all
		w.ExpectError(err, "close", rdmanet.ErrUnacknowledged, syscall.ECONNRESET)
	}
}

const spareHost = "198.51.100.1"

// It has a device of its own, since Soft-RoCE does not recover.
func TestLinkDown(t *testing.T) {
	w := beginUnchecked(t)
	w.Host, w.Client = spareHost, t.Context() // its last commands follow the check for leaks
	w.run("ip link add spare up type dummy")
	defer w.run("ip link delete spare")
	w.run("ip address add " + w.Host + "/24 dev spare")
	w.run("rdma link add spare0 type " + os.Getenv("RXEVM_DRIVER") + " netdev spare")
	defer w.run("rdma link delete spare0")
	w.eventually("the device's address", func() bool {
		link, err := new(cm.Dialer).Resolve(w.Client, w.Host+":1")
		return err == nil && link.Close() == nil
	})
	w.Listen(rdmanet.ListenConfig{}) // to hear of the removal, and let go of the device
	t.Run("connections", takeLinkDown)
}

func takeLinkDown(t *testing.T) {
	w := begin(t)
	w.Host = spareHost
	if onSiw() {
		// Its packets to this host take the loopback link, of which the device knows nothing.
		errs := w.errorsAfter("ip link set lo down")
		w.run("ip link set lo up")
		for _, err := range errs {
			require.ErrorIs(t, err, cm.ErrPeerSilent)
			require.ErrorIs(t, err, syscall.ETIMEDOUT)
		}
	}
	for _, err := range w.errorsAfter("ip link set spare down") {
		// Soft-iWARP closes both ends' sockets, and the peer's may be heard of first.
		if !onSiw() || !errors.Is(err, syscall.ECONNRESET) {
			require.ErrorIs(t, err, syscall.ENETDOWN)
		}
	}
}

// errorsAfter returns what a blocked reader and a writer get after a command.
func (w world) errorsAfter(command string) []error {
	client, server := w.Pair(rdmanet.Dialer{KeepAlive: 8 * time.Second})
	w.Say(client, server, "the link is up")
	reading := streamtest.Go(func() error { return streamtest.ReadError(server) })
	w.run(command)
	return []error{reading(), streamtest.WriteUntilError(client)}
}

// Soft-iWARP completes a write that TCP has only queued. Soft-RoCE's packets to
// its own device do not take the loopback link, so there nothing is lost.
func TestCloseReportsWhatWasLost(t *testing.T) {
	w := begin(t)
	client, server := w.Pair(rdmanet.Dialer{})
	w.Say(server, client, "connected")
	w.run("ip link set lo down")
	_, err := io.WriteString(client, "commit")
	start := time.Now()
	closeErr := client.Close()
	t.Log("Close took", time.Since(start))
	w.run("ip link set lo up")
	require.NoError(t, err)
	if onSiw() {
		w.ExpectError(closeErr, "close", rdmanet.ErrUnacknowledged, syscall.ETIMEDOUT)
	} else {
		require.NoError(t, closeErr)
	}
	w.ExpectAll(server, []byte("commit"))
}
