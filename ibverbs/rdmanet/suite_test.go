package rdmanet_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// providers are a well-behaved RoCE adapter, Soft-RoCE and iWARP.
var providers = map[string]string{"default": "", "rxe": "rxe", "siw": "siw"}

// world is two hosts in memory, which fail the test if it leaves anything open.
type world struct {
	streamtest.World
	client, server *ibverbstest.Host
}

func begin(tb testing.TB, provider string) world {
	hosts := ibverbstest.NewHosts(tb, 2, ibverbstest.Provider(provider))
	client, server := hosts[0], hosts[1]
	ctx := context.Background()
	return world{streamtest.NewWorld(tb, client.Context(ctx), server.Context(ctx), server.Addr().String()), client, server}
}

// onEach runs a test on each provider, with a simulated clock.
func onEach(t *testing.T, test func(t *testing.T, w world)) {
	for name, provider := range providers {
		t.Run(name, func(t *testing.T) { simulate(t, provider, test) })
	}
}

// simulate runs a test with a simulated clock. What Close leaves to the background
// has its time before the check for leaks.
func simulate(t *testing.T, provider string, test func(t *testing.T, w world)) {
	synctest.Test(t, func(t *testing.T) {
		w := begin(t, provider)
		t.Cleanup(func() { time.Sleep(2 * time.Minute) })
		test(t, w)
	})
}

func TestSuite(t *testing.T) {
	for name, provider := range providers {
		t.Run(name, func(t *testing.T) {
			streamtest.Run(t, func(t *testing.T) streamtest.World { return begin(t, provider).World })
		})
	}
}
