package cm_test

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

func TestDialAndAccept(t *testing.T) {
	onBoth(t, func(w *world) {
		// With no second try, a send succeeds only if its receive was there first.
		config := cm.Config{RNRRetries: -1, RecvRing: cm.RingConfig{Count: 100, Size: 8}}
		client, server := w.connect(config)
		assert.Equal(w, w.client.Addr(), client.LocalAddr().Addr())
		assert.Equal(w, client.LocalAddr(), server.RemoteAddr())
		assert.Equal(w, server.LocalAddr(), client.RemoteAddr())
		assert.Same(w, client.QP().SendCQ(), client.CQ())
		for _, way := range [][2]*cm.Conn{{client, server}, {server, client}} {
			out := w.text(way[0], "hello")
			for range 100 {
				require.NoError(w, w.do(way[0], ibverbs.Send{Buffer: out}))
			}
			for range 100 {
				message, err := way[1].RecvRing().Next(w.Context())
				require.NoError(w, err)
				assert.Equal(w, "hello", string(message.Data))
			}
		}
	})
}

func TestHandshakeInTwoSteps(t *testing.T) {
	onBoth(t, func(w *world) {
		hello, welcome := strings.Repeat("h", 56), strings.Repeat("w", 196)
		listener := w.listen(cm.Config{})
		client := w.resolve(listener, cm.Config{})
		assert.Nil(w, client.PrivateData())
		assert.Nil(w, client.RecvRing())
		assert.ErrorIs(w, client.Establish(w.Context(), []byte(hello+"!")), ibverbs.ErrInvalid)
		dialled := w.establish(client, hello)

		request := w.next(listener)
		assert.Equal(w, hello, string(request.PrivateData()))
		assert.Equal(w, client.LocalAddr(), request.RemoteAddr())
		assert.Equal(w, listener.Addr(), request.LocalAddr())
		assert.Equal(w, w.server.Name(), request.DeviceName())
		server := w.open(request, cm.Config{})
		assert.ErrorIs(w, request.Reject(nil), ibverbs.ErrInvalid)
		assert.ErrorIs(w, server.Establish(w.Context(), []byte(welcome+"!")), ibverbs.ErrInvalid)
		require.NoError(w, server.Establish(w.Context(), []byte(welcome)))
		require.NoError(w, dialled())

		assert.Equal(w, welcome, string(client.PrivateData()))
		assert.ErrorIs(w, client.Establish(w.Context(), nil), ibverbs.ErrInvalid)
		w.carries(client, server, "established")
	})
}

func TestFlushNamesTheDisconnect(t *testing.T) {
	onBoth(t, func(w *world) {
		for i, end := range []func(*cm.Conn) error{(*cm.Conn).Close, (*cm.Conn).Close, (*cm.Conn).Disconnect, (*cm.Conn).Disconnect} {
			first, second := w.connect(withRing)
			if i%2 == 1 {
				first, second = second, first
			}
			require.NoError(w, w.do(first, ibverbs.Send{Buffer: w.text(first, "last words")}))
			require.NoError(w, end(first))
			assert.ErrorIs(w, first.Err(), net.ErrClosed)
			assert.ErrorIs(w, first.Err(), ibverbs.ErrClosed)

			message, err := second.RecvRing().Next(w.Context())
			require.NoError(w, err)
			assert.Equal(w, "last words", string(message.Data))
			w.ended(second, cm.ErrDisconnected)
			assert.ErrorIs(w, w.do(second, ibverbs.Send{}), cm.ErrDisconnected)
		}
	})
}

func TestDisconnectKeepsTheQueues(t *testing.T) {
	onBoth(t, func(w *world) {
		client, _ := w.connect(withRing)
		require.NoError(w, client.Disconnect())
		_, err := client.RecvRing().Next(w.Context())
		assert.ErrorIs(w, err, ibverbs.ErrFlushed)
		assert.NotErrorIs(w, err, ibverbs.ErrClosed)
		assert.NotErrorIs(w, err, cm.ErrDisconnected)
	})
}

func TestCloseWakesWaiters(t *testing.T) {
	onBoth(t, func(w *world) {
		client, _ := w.connect(cm.Config{})
		listener := w.listen(cm.Config{})
		dialling := w.resolve(w.listen(cm.Config{}), cm.Config{})
		waits := []func() error{
			start(func() error { _, err := client.CQ().Wait(w.Context(), make([]ibverbs.Completion, 1)); return err }),
			start(func() error { _, err := listener.Accept(w.Context()); return err }),
			start(func() error { _, err := listener.Next(w.Context()); return err }),
			w.establish(dialling, ""),
		}
		require.NoError(w, errors.Join(client.Close(), listener.Close(), dialling.Close()))
		for _, wait := range waits {
			assert.ErrorIs(w, wait(), ibverbs.ErrClosed)
		}
		assert.NoError(w, client.Disconnect())
	})
}

func TestBadConfig(t *testing.T) {
	onBoth(t, func(w *world) {
		pd := w.pd(w.client)
		srq, err := pd.CreateSRQ(ibverbs.SRQConfig{})
		require.NoError(w, err)
		for want, config := range map[string]cm.Config{
			"a connection is RC":     {QP: ibverbs.QPConfig{Type: verbs.IBV_QPT_UD}},
			"the address decides":    {QP: ibverbs.QPConfig{Port: 1}},
			"needs a PD":             {QP: ibverbs.QPConfig{SRQ: srq}},
			"has 4 and 0":            {RecvRing: cm.RingConfig{Count: 4}},
			"has -1 and 8":           {RecvRing: cm.RingConfig{Count: -1, Size: 8}},
			"create the ring there":  {PD: pd, QP: ibverbs.QPConfig{SRQ: srq}, RecvRing: withRing.RecvRing},
			"above the QP.RecvDepth": {QP: ibverbs.QPConfig{RecvDepth: 2}, RecvRing: withRing.RecvRing},
			"KeepAlive":              {KeepAlive: -time.Second},
			"Retries":                {Retries: 8},
		} {
			_, dialErr := (&cm.Dialer{Config: config}).Dial(w.client.ctx, w.server.at(1))
			_, listenErr := (&cm.ListenConfig{Config: config}).Listen(w.client.ctx, ":0")
			for _, err := range []error{dialErr, listenErr} {
				assert.ErrorIs(w, err, ibverbs.ErrInvalid)
				assert.ErrorContains(w, err, want)
			}
		}
	})
}

func TestUnequalMTUs(t *testing.T) {
	onBoth(t, func(w *world) {
		large, small := w.client, w.add(func(_ *verbs.DeviceAttrEx, port *verbs.PortAttr) { port.ActiveMTU = verbs.IBV_MTU_512 })
		long := strings.Repeat("long", 4096)
		w.client, w.server = small, large
		client, server := w.connect(cm.Config{})
		w.carries(client, server, long)
		w.carries(server, client, long)

		w.client, w.server = large, small
		if w.config.IWARP {
			client, server = w.connect(cm.Config{})
			w.carries(client, server, long)
			return
		}
		_, err := w.dial(cm.Dialer{}, w.listen(cm.Config{}).Addr().String())()
		assert.ErrorIs(w, err, cm.ErrPathMTU)
		assert.ErrorContains(w, err, "this port takes 512")
	})
}

func TestUnequalReadLimits(t *testing.T) {
	onBoth(t, func(w *world) {
		usual := w.client
		for _, reads := range []int32{0, 1} {
			limited := w.add(func(device *verbs.DeviceAttrEx, _ *verbs.PortAttr) { device.OrigAttr.MaxQPRdAtom = reads })
			w.client, w.server = usual, limited
			dialler, limitedServer := w.connect(cm.Config{})
			w.client, w.server = limited, usual
			limitedClient, acceptor := w.connect(cm.Config{})

			for conn, peer := range map[*cm.Conn]*cm.Conn{dialler: limitedServer, acceptor: limitedClient} {
				err := w.do(conn, ibverbs.Send{Op: ibverbs.OpRead, Buffer: w.text(conn, "sink"), Remote: w.text(peer, "text").Remote()})
				if reads == 0 {
					assert.ErrorIs(w, err, errors.ErrUnsupported)
				} else {
					assert.NoError(w, err)
				}
				w.carries(conn, peer, "writes go on")
				assert.NoError(w, w.do(peer, ibverbs.Send{Op: ibverbs.OpRead, Buffer: w.text(peer, "sink"), Remote: w.text(conn, "text").Remote()}))
			}
		}
	})
}

func TestDeviceRemoved(t *testing.T) {
	onBoth(t, func(w *world) {
		other := w.plug(w.server)
		wildcard, bound := w.listenAt(":0", cm.ListenConfig{Config: withRing}), w.listen(cm.Config{})
		client, server := w.pair(wildcard, cm.Dialer{Config: withRing})
		memory := w.text(server, "kept")
		dialled := w.dial(cm.Dialer{}, bound.Addr().String())
		request := w.next(bound)
		accepted := start(func() error { _, err := bound.Accept(w.Context()); return err })

		w.server.Withdraw()
		synctest.Wait()
		w.ended(server, cm.ErrDeviceRemoved)
		w.ended(client, cm.ErrDisconnected)
		assert.ErrorIs(w, accepted(), cm.ErrDeviceRemoved)
		_, err := request.Open(cm.Config{})
		assert.ErrorIs(w, err, cm.ErrDeviceRemoved)
		_, err = dialled()
		assert.ErrorAs(w, err, new(*cm.RejectError))
		assert.Equal(w, "kept", string(memory.Bytes()))

		w.server = other
		client, server = w.pair(wildcard, cm.Dialer{})
		w.carries(client, server, "on the other device")
	})
}

func TestAddressMoves(t *testing.T) {
	onBoth(t, func(w *world) {
		listener := w.listen(cm.Config{})
		client, server := w.pair(listener, cm.Dialer{})
		listens := make(chan memdev.Verb, 1)
		w.server.Host().Intercept(func(verb memdev.Verb) error {
			if verb == memdev.Listen {
				listens <- verb
			}
			return nil
		})
		w.server.MoveAddress()
		<-listens
		synctest.Wait()
		w.carries(client, server, "an old connection goes on")
		w.pair(listener, cm.Dialer{})

		failing(w.server.Host(), memdev.BindAddr, 1, syscall.ENODEV)
		w.server.MoveAddress()
		_, err := listener.Accept(w.Context())
		assert.ErrorIs(w, err, net.ErrClosed)
		assert.ErrorContains(w, err, "moved to another port")
	})
}
