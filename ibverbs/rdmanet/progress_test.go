package rdmanet_test

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

// Whichever of two blocked calls has the completions, the other goes on when it leaves.
func TestCompletionsPassBetweenBlockedCalls(t *testing.T) {
	for _, readerFirst := range []bool{false, true} {
		onEach(t, func(t *testing.T, w world) {
			client, server := w.Pair(rdmanet.Dialer{ReadBuffer: 1024})
			data := streamtest.Pattern(4096)
			reading := streamtest.Go(func() error { return streamtest.ReadError(client) })
			writing := streamtest.SendAll(client, data)
			synctest.Wait()
			start := time.Now()
			if readerFirst {
				require.NoError(t, client.SetReadDeadline(start))
				w.ExpectError(reading(), "read", os.ErrDeadlineExceeded)
				w.ExpectAll(server, data)
				require.NoError(t, writing())
			} else {
				require.NoError(t, client.SetWriteDeadline(start))
				require.ErrorIs(t, writing(), os.ErrDeadlineExceeded)
				w.write(server, []byte("x"))
				require.NoError(t, reading())
			}
			require.Zero(t, time.Since(start), "no timer was needed")
		})
	}
}

func TestAConnectionGoesOnAfterItsCallsHaveReturned(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		client, server := w.Pair(rdmanet.Dialer{})
		echoed := streamtest.Go(func() error {
			for range 3 {
				if err := streamtest.ReadError(server); err != nil {
					return err
				}
			}
			return nil
		})
		for range 3 {
			synctest.Wait()
			w.write(client, []byte("x"))
		}
		require.NoError(t, echoed())
		for range 1500 { // more than its credits
			w.write(client, []byte("x"))
		}
		require.NoError(t, client.Close())
		synctest.Wait()
		_, err := server.Write([]byte("x"))
		w.ExpectError(err, "write", syscall.EPIPE)
	})
}
