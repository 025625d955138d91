package cm_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

func TestListenErrors(t *testing.T) {
	onBoth(t, func(w *world) {
		_, err := cm.Listen(w.server.ctx, w.client.at(0))
		assert.ErrorIs(w, err, ibverbs.ErrNoDevice)
		_, err = cm.Listen(w.server.ctx, "no port")
		assert.ErrorAs(w, err, new(*net.AddrError))
		_, err = (&cm.ListenConfig{Backlog: -1}).Listen(w.server.ctx, ":0")
		assert.ErrorIs(w, err, ibverbs.ErrInvalid)
		for _, verb := range []memdev.Verb{memdev.CreateID, memdev.SetOption, memdev.BindAddr, memdev.Listen} {
			failing(w.server.Host(), verb, 1, syscall.ENOMEM)
			_, err = (&cm.ListenConfig{TrafficClass: 8}).Listen(w.server.ctx, ":0")
			assert.ErrorIs(w, err, syscall.ENOMEM, verb)
		}

		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, err = w.listen(cm.Config{}).Accept(ctx)
		var timeout net.Error
		require.ErrorAs(w, err, &timeout)
		assert.True(w, timeout.Timeout())
	})
}

func TestPortInUse(t *testing.T) {
	onBoth(t, func(w *world) {
		for _, address := range []string{w.server.at(7), ":7", w.server.at(7)} {
			listener := w.listenAt(address, cm.ListenConfig{})
			client, server := w.pair(listener, cm.Dialer{})
			_, err := cm.Listen(w.server.ctx, w.server.at(7))
			assert.ErrorIs(w, err, syscall.EADDRINUSE)
			assert.ErrorContains(w, err, "rdma resource show cm_id")
			_, err = (&cm.Dialer{LocalAddr: server.LocalAddr()}).Dial(w.server.ctx, w.client.at(7))
			assert.ErrorIs(w, err, syscall.EADDRINUSE)
			require.NoError(w, listener.Close())
			w.carries(client, server, "connections outlive their listener")
		}
	})
}

func TestAnyPortIsOneThatIsFree(t *testing.T) {
	onIWARP(t, func(w *world) {
		failing(w.server.Host(), memdev.Listen, 5, syscall.EADDRINUSE)
		failing(w.client.Host(), memdev.ResolveRoute, 5, syscall.EADDRINUSE)
		w.connect(cm.Config{})

		failing(w.server.Host(), memdev.Listen, 1000, syscall.EADDRINUSE)
		failing(w.client.Host(), memdev.ResolveRoute, 1000, syscall.EADDRINUSE)
		_, err := cm.Listen(w.server.ctx, ":0")
		assert.ErrorIs(w, err, syscall.EADDRINUSE)
		_, err = cm.Dial(w.client.ctx, w.server.at(7))
		assert.ErrorIs(w, err, syscall.EADDRINUSE)
	})
}

func TestLoopbackListener(t *testing.T) {
	onBoth(t, func(w *world) {
		listener := w.listenAt("127.0.0.1:7", cm.ListenConfig{})
		_, err := cm.Dial(w.client.ctx, w.server.at(7))
		assert.ErrorIs(w, err, cm.ErrRefused)
		assert.ErrorContains(w, err, "serves only its own host")

		w.client = w.server
		dialled := w.dial(cm.Dialer{}, "127.0.0.1:7")
		assert.Equal(w, listener.Addr(), w.accept(listener).LocalAddr())
		_, err = dialled()
		assert.NoError(w, err)
	})
}

func TestRejection(t *testing.T) {
	onBoth(t, func(w *world) {
		long := strings.Repeat("r", 148)
		for _, c := range []struct {
			answer func(*cm.Listener, *cm.Request)
			text   string
		}{
			{func(_ *cm.Listener, request *cm.Request) {
				assert.ErrorIs(w, request.Reject([]byte(long+"!")), ibverbs.ErrInvalid)
				assert.NoError(w, request.Reject([]byte(long)))
			}, `: "` + long + `"`},
			{func(_ *cm.Listener, request *cm.Request) { assert.NoError(w, request.Reject([]byte("\x1b[2J"))) }, `: "\x1b[2J"`},
			{func(_ *cm.Listener, request *cm.Request) { assert.NoError(w, w.open(request, cm.Config{}).Close()) }, ""},
			{func(listener *cm.Listener, request *cm.Request) {
				assert.NoError(w, listener.Close())
				_, err := request.Open(cm.Config{})
				assert.ErrorIs(w, err, net.ErrClosed)
			}, ""},
			{func(_ *cm.Listener, request *cm.Request) {
				_, err := request.Open(cm.Config{Retries: 8})
				assert.ErrorIs(w, err, ibverbs.ErrInvalid)
			}, ""},
		} {
			listener := w.listen(cm.Config{})
			client := w.resolve(listener, withRing)
			dialled := w.establish(client, "")
			c.answer(listener, w.next(listener))
			var rejection *cm.RejectError
			require.ErrorAs(w, dialled(), &rejection)
			assert.EqualError(w, rejection, "connection rejected"+c.text)
			assert.NotErrorIs(w, rejection, cm.ErrRefused)
			w.ended(client, syscall.ECONNREFUSED)
		}
	})
}

func TestRejectionByTheKernel(t *testing.T) {
	err := &cm.RejectError{Code: 26}
	assert.EqualError(t, err, "connection rejected with code 26 (invalid path MTU)")
	assert.ErrorIs(t, err, cm.ErrPathMTU)

	texts := map[string]bool{}
	for code := 1; code <= 35; code++ {
		if code != 28 && code != 34 { // the program's own, and one that is not assigned
			_, name, named := strings.Cut((&cm.RejectError{Code: code}).Error(), "(")
			assert.True(t, named && !texts[name], code)
			texts[name] = true
		}
	}
	assert.EqualError(t, &cm.RejectError{Code: 99}, "connection rejected with code 99")
}

func TestRejectionOfAnOpenConnection(t *testing.T) {
	onBoth(t, func(w *world) {
		listener := w.listen(cm.Config{})
		for cause, remedy := range map[error]string{
			&ibverbs.MemlockError{Err: syscall.EPERM}: "locked memory: raise its RLIMIT_MEMLOCK",
			syscall.EMFILE: "RLIMIT_NOFILE",
			syscall.EAGAIN: "rdma.max",
		} {
			dialled := w.dial(cm.Dialer{}, listener.Addr().String())
			server := w.open(w.next(listener), cm.Config{})
			assert.ErrorIs(w, server.Reject(make([]byte, 149)), ibverbs.ErrInvalid)
			require.NoError(w, server.Reject(cm.Shortage(cause)))
			assert.ErrorIs(w, server.Err(), net.ErrClosed)
			_, err := dialled()
			assert.ErrorIs(w, err, cm.ErrPeerShortage)
			assert.ErrorContains(w, err, remedy)
		}
		assert.Nil(w, cm.Shortage(assert.AnError))

		client, server := w.pair(listener, cm.Dialer{})
		assert.ErrorIs(w, client.Reject(nil), ibverbs.ErrInvalid)
		assert.ErrorIs(w, server.Reject(nil), ibverbs.ErrInvalid)
		w.carries(client, server, "too late to reject")
	})
}

func TestDialsAboveTheBacklog(t *testing.T) {
	onBoth(t, func(w *world) {
		listener := w.listenAt(w.server.at(7), cm.ListenConfig{Backlog: 2})
		began := time.Now()
		var dials []func() (*cm.Conn, error)
		for range 40 {
			dials = append(dials, w.dial(cm.Dialer{}, w.server.at(7)))
		}
		w.accept(listener)
		w.accept(listener)
		for i, dialled := range dials {
			if _, err := dialled(); i < 2 {
				assert.NoError(w, err)
			} else {
				assert.ErrorContains(w, err, "not accepting connections")
			}
		}
		assert.Zero(w, time.Since(began))
		w.pair(listener, cm.Dialer{})
	})
}

// Whichever step fails for one client, the same call of Accept serves the next.
func TestListenerOutlastsItsClients(t *testing.T) {
	onBoth(t, func(w *world) {
		for _, verb := range []memdev.Verb{memdev.QueryDevice, memdev.AllocPD, memdev.CreateCQ, memdev.CreateQP, memdev.RegMR, memdev.Accept} {
			for errno, shortage := range map[error]bool{syscall.ENOMEM: true, syscall.EMFILE: true, syscall.EBUSY: false} {
				w.server = w.add(nil)
				var reported []error
				listener := w.listenAt(":7", cm.ListenConfig{Config: withRing, OnReject: func(peer netip.AddrPort, err error) {
					assert.Equal(w, w.client.Addr(), peer.Addr())
					reported = append(reported, err)
				}})
				if verb == memdev.Accept {
					failing(w.server.Host(), verb, 1, errno)
				} else {
					failing(w.server, verb, 1, errno)
				}
				accepted := start(func() error {
					conn, err := listener.Accept(w.Context())
					if err != nil {
						return err
					}
					return conn.Close()
				})
				_, err := w.dial(cm.Dialer{}, w.server.at(7))()
				assert.ErrorAs(w, err, new(*cm.RejectError), verb)
				assert.Equal(w, shortage, errors.Is(err, cm.ErrPeerShortage), "%v: %v", verb, err)
				_, err = w.dial(cm.Dialer{}, w.server.at(7))()
				require.NoError(w, errors.Join(err, accepted()))
				require.Len(w, reported, 1)
				assert.ErrorIs(w, reported[0], errno)
			}
		}
	})
}

func TestOpenRejectsWithItsShortage(t *testing.T) {
	onBoth(t, func(w *world) {
		listener := w.listen(cm.Config{})
		dialled := w.dial(cm.Dialer{}, listener.Addr().String())
		failing(w.server, memdev.CreateQP, 1, syscall.ENOMEM)
		_, err := w.next(listener).Open(cm.Config{})
		assert.ErrorIs(w, err, syscall.ENOMEM)
		_, err = dialled()
		assert.ErrorIs(w, err, cm.ErrPeerShortage)
	})
}

func TestRequestOnAnotherDeviceThanThePD(t *testing.T) {
	onBoth(t, func(w *world) {
		config, second := cm.ListenConfig{Config: cm.Config{PD: w.pd(w.server)}}, w.plug(w.server)
		wildcard := w.listenAt(":7", config)
		stray := w.dial(cm.Dialer{}, second.at(7))
		w.pair(wildcard, cm.Dialer{})
		_, err := stray()
		assert.ErrorContains(w, err, "not accepting connections on this device")

		// This listener can never accept, so its caller must hear of it.
		bound := w.listenAt(second.at(8), config)
		stray = w.dial(cm.Dialer{}, second.at(8))
		_, err = bound.Accept(w.Context())
		assert.ErrorIs(w, err, ibverbs.ErrInvalid)
		_, err = stray()
		assert.ErrorAs(w, err, new(*cm.RejectError))
	})
}

func TestStalledPeerDelaysNoOther(t *testing.T) {
	onRoCE(t, func(w *world) {
		listener := w.listen(cm.Config{})
		stalled := w.client
		late := w.dial(cm.Dialer{}, listener.Addr().String())
		stalled.SetReachable(false)
		w.client = w.add(nil)
		w.pair(listener, cm.Dialer{})

		// Its handshake outlasted that Accept, and is kept for the next.
		stalled.SetReachable(true)
		assert.Equal(w, stalled.Addr(), w.accept(listener).RemoteAddr().Addr())
		_, err := late()
		assert.NoError(w, err)
	})
}
