//go:build linux && !nordma

package syscalls

import (
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
	"github.com/genverbs/verbs/internal/testenv"
)

// BenchmarkStream makes round trips of 64 bytes with package rdmanet, in rxevm.
// Between two processes it counts one of them, and the other does the same work.
func BenchmarkStream(b *testing.B) {
	const size, peerVariable = 64, "VERBS_TEST_ECHO_TO"
	testenv.Device(b)
	begin := func(b *testing.B) streamtest.World {
		return streamtest.NewWorld(b, b.Context(), b.Context(), "192.0.2.1")
	}
	if address := os.Getenv(peerVariable); address != "" {
		conn := begin(b).Dial(rdmanet.Dialer{}, address)
		_, err := io.Copy(conn, struct{ io.Reader }{conn})
		require.NoError(b, err)
		b.SkipNow()
	}
	b.Run("both ends", func(b *testing.B) { count(b, begin(b).RoundTrips(size)) })
	b.Run("one of two processes", func(b *testing.B) {
		w := begin(b)
		listener := w.Listen(rdmanet.ListenConfig{})
		peer := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkStream$")
		peer.Env = append(os.Environ(), peerVariable+"="+listener.Addr().String())
		require.NoError(b, peer.Start())
		conn, buffer := w.Accept(listener), make([]byte, size)
		count(b, func() {
			_, err := conn.Write(buffer)
			if err == nil {
				_, err = io.ReadFull(conn, buffer)
			}
			if err != nil {
				b.Fatal(err)
			}
		})
		require.NoError(b, conn.Close())
		require.NoError(b, peer.Wait())
	})
}
