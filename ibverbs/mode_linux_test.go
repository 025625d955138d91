package ibverbs

import (
	"context"
	"net"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// besideBusyPoll returns a loopback round trip, on one processor that a wait is spinning on.
func besideBusyPoll(tb testing.TB, spin bool) (roundTrip func(), cq *CQ) {
	previous := runtime.GOMAXPROCS(1)
	tb.Cleanup(func() { runtime.GOMAXPROCS(previous) })
	cq = newMemoryRig(tb, quirks.Quirks{}).cq(CQConfig{Mode: BusyPoll})
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(tb, err)
	var running sync.WaitGroup
	tb.Cleanup(func() {
		assert.NoError(tb, conn.Close())
		running.Wait()
	})
	if spin {
		running.Go(func() { assert.ErrorIs(tb, errorOf(cq.Wait(tb.Context(), make([]Completion, 1))), context.Canceled) })
	}
	received := make(chan struct{})
	running.Go(func() {
		for errorOf(conn.Read(make([]byte, 1))) == nil {
			received <- struct{}{}
		}
	})
	return func() {
		runtime.Gosched() // so that the reader parks
		require.NoError(tb, errorOf(conn.WriteTo([]byte{0}, conn.LocalAddr())))
		<-received
	}, cq
}

// Left to the runtime's monitor, a round trip takes 10 ms, which is some 100,000 polls.
func TestBusyPollLetsTheNetworkBePolled(t *testing.T) {
	const trips = 50
	roundTrip, cq := besideBusyPoll(t, true)
	for range trips {
		roundTrip()
	}
	assert.Less(t, cq.Stats().Polls, uint64(trips*10_000))
}

func BenchmarkNetworkBesideBusyPoll(b *testing.B) {
	for name, spin := range map[string]bool{"idle": false, "spinning": true} {
		b.Run(name, func(b *testing.B) {
			roundTrip, _ := besideBusyPoll(b, spin)
			for b.Loop() {
				roundTrip()
			}
		})
	}
}
