package ibverbstest_test

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// recorder is a test whose failures are kept.
type recorder struct {
	cleanups []func()
	failures strings.Builder
}

func (r *recorder) Helper()                           {}
func (r *recorder) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Errorf(format string, args ...any) { fmt.Fprintf(&r.failures, format, args...) }

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func failures(test func(ibverbstest.TB)) string {
	var r recorder
	var running sync.WaitGroup
	running.Go(func() { test(&r) })
	running.Wait()
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	return r.failures.String()
}

func TestInstallServesUnchangedCode(t *testing.T) {
	t.Run("installed", func(t *testing.T) {
		ibverbstest.Install(t)
		devices := must(ibverbs.Devices())
		require.Len(t, devices, 1)
		device := must(ibverbs.Open(""))
		defer device.Close()
		assert.Equal(t, devices[0].Name, device.Name())
		assert.Nil(t, device.Raw())
		gid, _ := must(device.Port(0)).BestGID()
		assert.Equal(t, "192.0.2.1", gid.Addr.String())

		listener := must(cm.Listen(t.Context(), "192.0.2.1:0"))
		defer listener.Close()
		go func() { assert.NoError(t, must(listener.Next(t.Context())).Reject([]byte("busy"))) }()
		_, err := cm.Dial(t.Context(), listener.Addr().String())
		require.ErrorContains(t, err, "busy")
		_, err = cm.Dial(t.Context(), "192.0.2.1:1")
		require.ErrorIs(t, err, cm.ErrRefused)
		_, err = cm.Dial(t.Context(), "192.0.2.77:1")
		require.ErrorIs(t, err, cm.ErrUnreachable)

		assert.Contains(t, failures(func(t ibverbstest.TB) { ibverbstest.Install(t) }), "installed already")
		assert.NotNil(t, driver.Installed(), "the refused one took the first away")
	})
	assert.Nil(t, driver.Installed())
}

func TestLeaksFailTheTest(t *testing.T) {
	// The bubble would panic if a leak kept a goroutine of the device.
	synctest.Test(t, func(t *testing.T) {
		var client, server *cm.Conn
		var listener *cm.Listener
		text := failures(func(tb ibverbstest.TB) {
			hosts := ibverbstest.NewHosts(tb, 2)
			client, server = connect(t.Context(), hosts[0], hosts[1], cm.Config{})
			listener = must(cm.Listen(hosts[0].Context(t.Context()), "192.0.2.1:9"))
		})
		assert.Contains(t, text, "mem0 at 192.0.2.2 is still open, with 1 QP")
		assert.Contains(t, text, "the connection from 192.0.2.2:7471 to 192.0.2.1:")
		assert.Contains(t, text, "the listener at 192.0.2.1:9")
		assert.NotContains(t, text, "identifier")
		_, _, _ = client.Close(), server.Close(), listener.Close()
	})
}

func TestBadInputIsNamed(t *testing.T) {
	for reason, option := range map[string]ibverbstest.Option{
		`unknown provider "mlx6"`:   ibverbstest.Provider("mlx6"),
		"not a global unicast":      ibverbstest.Addr(netip.IPv6Loopback()),
		"192.0.2.9 is taken":        ibverbstest.Addr(netip.MustParseAddr("192.0.2.9")),
		"the MTU is 1500, and not ": ibverbstest.MTU(1500),
	} {
		assert.Contains(t, failures(func(t ibverbstest.TB) { ibverbstest.NewHosts(t, 2, option) }), reason)
	}
	assert.Contains(t, failures(func(t ibverbstest.TB) { ibverbstest.NewHosts(t, 0) }), "the count")

	host := ibverbstest.NewHosts(t, 1)[0]
	gid := ibverbs.GID{Addr: host.Addr()}
	for reason, err := range map[string]error{
		"the QP is nil":    host.FailQP(nil),
		"is not a failure": host.FailNext(verbs.IBV_WC_SUCCESS),
		"has no address":   host.SetGIDs(ibverbs.GID{}),
		"index 256":        host.SetGIDs(ibverbs.GID{Index: 256}),
		"given twice":      host.SetGIDs(gid, gid),
	} {
		require.ErrorIs(t, err, ibverbs.ErrInvalid)
		require.ErrorContains(t, err, reason)
	}
	require.NoError(t, host.Network().Close())
	_, err := host.Network().AddHost()
	require.ErrorIs(t, err, ibverbs.ErrClosed)
	require.ErrorIs(t, host.Install(), ibverbs.ErrClosed)
}

type link struct {
	here, there    *ibverbstest.Host
	client, server *cm.Conn
}

// onLink runs a parallel test in a bubble, on a connection whose ends have receives.
func onLink(t *testing.T, name string, test func(*testing.T, link), options ...ibverbstest.Option) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			hosts := ibverbstest.NewHosts(t, 2, options...)
			client, server := connect(t.Context(), hosts[0], hosts[1], cm.Config{RecvRing: cm.RingConfig{Count: 4, Size: 64}})
			defer func() {
				assert.NoError(t, client.Close())
				assert.NoError(t, server.Close())
			}()
			test(t, link{hosts[0], hosts[1], client, server})
		})
	})
}

func TestEveryProviderWithRCCarriesAConnection(t *testing.T) {
	for _, provider := range slices.DeleteFunc(append(ibverbstest.Providers(), ""), func(name string) bool { return name == "efa" }) {
		onLink(t, provider, func(t *testing.T, l link) {
			for i := range 20 {
				text := fmt.Sprint("message ", i)
				require.NoError(t, send(t.Context(), l.client, text))
				message := must(l.server.RecvRing().Next(t.Context()))
				assert.Equal(t, text, string(message.Data))
				require.NoError(t, message.Release())
			}
			sends, _ := l.here.Posted()
			assert.EqualValues(t, 20, sends)
			require.NoError(t, l.client.Disconnect())
			_, err := l.server.RecvRing().Next(t.Context())
			require.Error(t, err)
			<-l.server.Done()
			require.ErrorIs(t, l.server.Err(), cm.ErrDisconnected)
		}, ibverbstest.Provider(provider))
	}
}

func status(t *testing.T, err error) verbs.WCStatus {
	var failure *ibverbs.CompletionError
	require.ErrorAs(t, err, &failure)
	return failure.Status
}

func TestFaultsReachTheProgram(t *testing.T) {
	onLink(t, "short outage", func(t *testing.T, l link) {
		l.there.SetLink(false)
		time.AfterFunc(time.Second, func() { l.there.SetLink(true) })
		start := time.Now()
		require.NoError(t, send(t.Context(), l.client, "late"))
		assert.Equal(t, time.Second, time.Since(start))
	})
	onLink(t, "link down", func(t *testing.T, l link) {
		l.here.SetLink(false)
		start := time.Now()
		assert.Equal(t, verbs.IBV_WC_RETRY_EXC_ERR, status(t, send(t.Context(), l.client, "lost")))
		assert.Equal(t, 3800*time.Millisecond, time.Since(start).Round(100*time.Millisecond))
	})
	onLink(t, "failed request", func(t *testing.T, l link) {
		require.NoError(t, l.here.FailNext(verbs.IBV_WC_REM_ACCESS_ERR))
		assert.Equal(t, verbs.IBV_WC_REM_ACCESS_ERR, status(t, send(t.Context(), l.client, "lost")))
	})
	onLink(t, "failed QP", func(t *testing.T, l link) {
		require.ErrorContains(t, l.here.FailQP(l.server.QP()), "has no QP")
		require.NoError(t, l.there.FailQP(l.server.QP()))
		_, err := l.server.RecvRing().Next(t.Context())
		require.ErrorIs(t, err, ibverbs.ErrFlushed)
	})
	onLink(t, "held completions", func(t *testing.T, l link) {
		l.there.HoldCompletions(true)
		require.NoError(t, send(t.Context(), l.client, "held"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, err := l.server.RecvRing().Next(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		l.there.HoldCompletions(false)
		assert.Equal(t, "held", string(must(l.server.RecvRing().Next(t.Context())).Data))
	})
	onLink(t, "failed device", func(t *testing.T, l link) {
		l.there.FailDevice()
		_, err := l.server.RecvRing().Next(t.Context())
		require.ErrorIs(t, err, ibverbs.ErrDeviceFailed)
	})
	onLink(t, "removed device", func(t *testing.T, l link) {
		l.there.RemoveDevice()
		synctest.Wait()
		require.ErrorIs(t, l.server.Err(), cm.ErrDeviceRemoved)
		require.ErrorIs(t, l.client.Err(), cm.ErrDisconnected)
		_, err := l.there.Open()
		require.ErrorIs(t, err, ibverbs.ErrNoDevice)
	})
}

func TestPortFollowsOptionsAndGIDs(t *testing.T) {
	addr := netip.MustParseAddr("2001:db8::1")
	host := ibverbstest.NewHosts(t, 1, ibverbstest.Addr(addr), ibverbstest.MTU(verbs.IBV_MTU_1024))[0]
	device := must(host.Open())
	defer device.Close()
	port := must(device.Port(1))
	assert.Equal(t, verbs.IBV_MTU_1024, port.Attr.ActiveMTU)
	assert.Equal(t, addr, port.GIDs[1].Addr)

	client, server := connect(t.Context(), host, host, cm.Config{})
	defer client.Close()
	defer server.Close()
	assert.Equal(t, addr, server.RemoteAddr().Addr())

	gids := []ibverbs.GID{{Index: 3, Addr: netip.MustParseAddr("198.51.100.1"), Type: verbs.IBV_GID_TYPE_ROCE_V2}}
	require.NoError(t, host.SetGIDs(gids...))
	assert.Equal(t, gids, must(device.Port(1)).GIDs)
}

func TestLatencyShowsABufferThatChangedInFlight(t *testing.T) {
	for _, early := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			text := failures(func(tb ibverbstest.TB) {
				hosts := ibverbstest.NewHosts(tb, 2, ibverbstest.Latency(time.Millisecond))
				client, server := connect(t.Context(), hosts[0], hosts[1], cm.Config{RecvRing: cm.RingConfig{Count: 4, Size: 64}})
				defer client.Close()
				defer server.Close()
				source := must(client.QP().PD().Register([]byte("first"), 0))
				defer source.Close()
				start := time.Now()
				request := must(client.QP().StartSend(ibverbs.Send{Buffer: source.Buffer()}))
				if early {
					copy(source.Bytes(), "later")
				}
				must(server.RecvRing().Next(t.Context()))
				must(request.Wait(t.Context()))
				assert.Equal(t, time.Millisecond, time.Since(start))
			})
			if early {
				assert.Contains(t, text, "a buffer changed in flight: the 5 bytes")
			} else {
				assert.Empty(t, text)
			}
		})
	}
	assert.Contains(t, failures(func(t ibverbstest.TB) { ibverbstest.NewHosts(t, 1, ibverbstest.Latency(-1)) }), "negative")
}

func TestConnectionManagerOnInfiniBand(t *testing.T) {
	ib := ibverbstest.InfiniBand
	for name, c := range map[string]struct {
		here, there ibverbstest.Option
		reaches     bool
	}{
		"one subnet":         {ib(0), ib(0), true},
		"across a router":    {ib(1), ib(2), true},
		"a shared partition": {ib(0, 0x7fff, 0x8005), ib(0, 0x7fff, 0x8009, 5), true},
		"limited members":    {ib(0, 0x7fff), ib(0, 0x7fff), false},
		"RoCE":               {ib(0), nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			here := ibverbstest.NewHosts(t, 1, c.here)[0]
			there := must(here.Network().AddHost(c.there))
			if !c.reaches {
				_, err := cm.Dial(here.Context(t.Context()), there.Addr().String()+":1")
				require.ErrorIs(t, err, cm.ErrUnreachable)
				return
			}
			client, server := connect(t.Context(), here, there, cm.Config{RecvRing: cm.RingConfig{Count: 4, Size: 64}})
			defer client.Close()
			defer server.Close()
			require.NoError(t, there.ChangeSubnetManager())
			require.NoError(t, send(t.Context(), client, "hello"))
			assert.Equal(t, "hello", string(must(server.RecvRing().Next(t.Context())).Data))
			require.NoError(t, there.SetLID(99))
			assert.EqualValues(t, 99, must(server.QP().PD().Device().Port(0)).Attr.LID)
			require.ErrorIs(t, there.SetPKeys(make([]uint16, 129)...), ibverbs.ErrInvalid)
		})
	}
}

func TestConnectingWithoutALinkFailsWhereRequestsWouldStall(t *testing.T) {
	host := ibverbstest.NewHosts(t, 1, ibverbstest.Provider("rxe"))[0]
	host.SetLink(false)
	device := must(host.Open())
	defer device.Close()
	qp := must(must(device.AllocPD()).CreateQP(ibverbs.QPConfig{SendCQ: must(device.CreateCQ(ibverbs.CQConfig{}))}))
	require.ErrorIs(t, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}), ibverbs.ErrPortDown)
	host.SetLink(true)
	require.NoError(t, qp.Reset())
	require.NoError(t, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
}

func TestTransferWaitsForAFailedQueueThatIsFullOfUnsignalledSends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device := must(ibverbstest.NewHosts(t, 1, ibverbstest.Provider("hns"))[0].Open())
		defer device.Close()
		qp := must(must(device.AllocPD()).CreateQP(ibverbs.QPConfig{SendCQ: must(device.CreateCQ(ibverbs.CQConfig{})), SendDepth: 2}))
		require.NoError(t, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
		must(qp.PostSend(ibverbs.Send{Flags: ibverbs.Unsignaled}))
		require.NoError(t, qp.Abort())
		must(qp.StartSend(ibverbs.Send{}))
		require.ErrorIs(t, qp.Transfer(t.Context(), ibverbs.Send{}), ibverbs.ErrFlushed)
	})
}
