package cm_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

func TestDialErrors(t *testing.T) {
	onBoth(t, func(w *world) {
		for address, want := range map[string]error{w.server.at(7): cm.ErrRefused, w.server.at(8): syscall.ECONNREFUSED, "198.51.100.1:7": cm.ErrUnreachable} {
			_, err := cm.Dial(w.client.ctx, address)
			assert.ErrorIs(w, err, want)
			assert.ErrorContains(w, err, "dial rdma "+address+": ")
		}
		for _, address := range []string{"192.0.2.1", "192.0.2.1:65536"} {
			_, err := cm.Dial(w.client.ctx, address)
			assert.ErrorAs(w, err, new(*net.AddrError), address)
		}
		_, err := (&cm.Dialer{LocalAddr: netip.MustParseAddrPort("[2001:db8::1]:0")}).Dial(w.client.ctx, w.server.at(7))
		assert.ErrorIs(w, err, cm.ErrUnreachable)
		assert.ErrorContains(w, err, "another family")
	})
}

func TestKernelsErrorsMeanTheSame(t *testing.T) {
	onBoth(t, func(w *world) {
		for errno, want := range map[error]error{
			syscall.ECONNREFUSED: cm.ErrRefused, syscall.EHOSTUNREACH: cm.ErrUnreachable, syscall.ETIMEDOUT: cm.ErrUnreachable,
			syscall.ECONNRESET: cm.ErrDisconnected, syscall.ENOMEM: syscall.ENOMEM,
		} {
			failing(w.client.Host(), memdev.Connect, 1, errno)
			_, err := cm.Dial(w.client.ctx, w.server.at(7))
			assert.ErrorIs(w, err, want)
		}
	})
}

// Whichever step fails, the error says why, and nothing is left open.
func TestEachStepFails(t *testing.T) {
	onRoCE(t, func(w *world) {
		listener := w.listen(cm.Config{})
		accepting := start(func() error { _, err := listener.Accept(w.Context()); return err })
		dial := func(verb memdev.Verb) {
			_, err := (&cm.Dialer{Config: withRing, TrafficClass: 8}).Dial(w.client.ctx, listener.Addr().String())
			assert.ErrorIs(w, err, syscall.ENOMEM, verb)
		}
		for _, verb := range []memdev.Verb{memdev.CreateID, memdev.SetOption, memdev.ResolveAddr, memdev.ResolveRoute, memdev.Connect, memdev.InitQPAttr, memdev.Establish} {
			failing(w.client.Host(), verb, 1, syscall.ENOMEM)
			dial(verb)
		}
		for _, verb := range []memdev.Verb{memdev.QueryDevice, memdev.AllocPD, memdev.CreateCQ, memdev.CreateQP, memdev.RegMR} {
			failing(w.client, verb, 1, syscall.ENOMEM)
			dial(verb)
		}
		synctest.Wait()
		require.NoError(w, listener.Close())
		assert.ErrorIs(w, accepting(), net.ErrClosed)
	})
}

func TestCancelledDial(t *testing.T) {
	onBoth(t, func(w *world) {
		listener := w.listen(cm.Config{})
		ctx, cancel := context.WithCancel(w.client.ctx)
		client := w.resolve(listener, withRing)
		dialled := start(func() error { return client.Establish(ctx, nil) })
		server := w.open(w.next(listener), withRing)
		cancel()
		assert.ErrorIs(w, dialled(), context.Canceled)
		w.ended(client, context.Canceled)

		// On iWARP an acceptance needs no answer, so the end follows it.
		if err := server.Establish(w.Context(), nil); err != nil || !w.config.IWARP {
			assert.ErrorIs(w, err, cm.ErrDisconnected)
		}
		w.ended(server, cm.ErrDisconnected)
		_, err := cm.Dial(ctx, listener.Addr().String())
		assert.ErrorIs(w, err, context.Canceled)
	})
}

// Each dial is cancelled at whatever step it has reached.
func TestConcurrentCancelledDials(t *testing.T) {
	onBoth(t, func(w *world) {
		listener := w.listen(cm.Config{})
		accepting := start(func() error {
			for {
				conn, err := listener.Accept(w.Context())
				if err != nil {
					return err
				}
				assert.NoError(w, conn.Close())
			}
		})
		var diallers sync.WaitGroup
		for range 8 {
			diallers.Go(func() {
				for range 200 {
					ctx, cancel := context.WithCancel(w.client.ctx)
					go cancel()
					if conn, err := cm.Dial(ctx, listener.Addr().String()); err == nil {
						assert.NoError(w, conn.Close())
					} else {
						assert.ErrorIs(w, err, context.Canceled)
					}
				}
			})
		}
		diallers.Wait()
		require.NoError(w, listener.Close())
		assert.ErrorIs(w, accepting(), net.ErrClosed)
	})
}

func TestDialWaitsForASlowListener(t *testing.T) {
	onBoth(t, func(w *world) {
		listener := w.listen(cm.Config{})
		dialled := w.dial(cm.Dialer{}, listener.Addr().String())
		time.Sleep(35 * time.Second)
		server := w.accept(listener)
		client, err := dialled()
		require.NoError(w, err)
		w.carries(client, server, "after a long wait")

		began := time.Now()
		_, err = cm.Dial(w.client.ctx, listener.Addr().String())
		assert.ErrorIs(w, err, cm.ErrUnreachable)
		assert.ErrorIs(w, err, syscall.ETIMEDOUT)
		assert.Equal(w, time.Minute, time.Since(began))
	})
}

func TestDialLastsUntilItsDeadline(t *testing.T) {
	onIWARP(t, func(w *world) {
		ctx, cancel := context.WithTimeout(w.client.ctx, 95*time.Second)
		defer cancel()
		_, err := cm.Dial(ctx, w.listen(cm.Config{}).Addr().String())
		assert.ErrorIs(w, err, context.DeadlineExceeded)
	})
}

func TestDialFunc(t *testing.T) {
	onBoth(t, func(w *world) {
		listener := w.listen(cm.Config{})
		dial := func(prepare func(*cm.Conn) ([]byte, error)) error {
			_, err := new(cm.Dialer).DialFunc(w.client.ctx, listener.Addr().String(), prepare)
			return err
		}
		assert.ErrorIs(w, dial(nil), ibverbs.ErrInvalid)
		assert.ErrorIs(w, dial(func(*cm.Conn) ([]byte, error) { return nil, assert.AnError }), assert.AnError)

		var client *cm.Conn
		dialled := start(func() error {
			return dial(func(conn *cm.Conn) ([]byte, error) {
				client = conn
				return []byte("prepared"), nil
			})
		})
		server := w.accept(listener)
		w.own(client, dialled())
		assert.Equal(w, "prepared", strings.TrimRight(string(server.PrivateData()), "\x00"))
	})
}

func TestDialFromTheDeviceOfThePD(t *testing.T) {
	onBoth(t, func(w *world) {
		second := w.plug(w.client)
		listener := w.listen(cm.Config{})
		dialer := cm.Dialer{Config: cm.Config{PD: w.pd(second)}}
		client, server := w.pair(listener, dialer)
		assert.Equal(w, second.Addr(), client.LocalAddr().Addr())
		w.carries(client, server, "from the second device")

		refused := func() {
			_, err := dialer.Dial(w.client.ctx, listener.Addr().String())
			assert.ErrorIs(w, err, ibverbs.ErrInvalid)
			assert.ErrorContains(w, err, "it is on "+second.Name()+", and the address leads to "+w.client.Name())
		}
		dialer.LocalAddr = netip.AddrPortFrom(w.client.Addr(), 0)
		refused()
		dialer.LocalAddr = netip.AddrPort{}
		second.SetLink(false)
		refused()
	})
}

// slowHost has dials that cannot be taken back until answered is closed.
type slowHost struct {
	*memdev.Host
	answered chan struct{}
}

type slowID struct {
	driver.ID
	answered chan struct{}
}

func (h slowHost) NewID(handle func(driver.ConnEvent)) (driver.ID, error) {
	id, err := h.Host.NewID(handle)
	return slowID{id, h.answered}, err
}

func (i slowID) Pending() <-chan struct{} { return i.answered }

func TestCloseDoesNotWaitForADial(t *testing.T) {
	onIWARP(t, func(w *world) {
		host := slowHost{w.client.Host(), make(chan struct{})}
		w.client.ctx = driver.WithHost(w.client.ctx, host)
		conn := w.resolve(w.listen(cm.Config{}), cm.Config{})
		qpn, dialled := conn.QP().QPN(), w.establish(conn, "")
		require.NoError(w, conn.Close())
		assert.ErrorIs(w, dialled(), net.ErrClosed)
		synctest.Wait()
		assert.Equal(w, verbs.IBV_QPS_ERR, w.net.State(qpn))

		close(host.answered)
		synctest.Wait()
		assert.Equal(w, verbs.IBV_QPS_UNKNOWN, w.net.State(qpn))
	})
}

func TestHostWithoutAManager(t *testing.T) {
	ctx := driver.WithHost(t.Context(), struct{ driver.Host }{})
	_, err := cm.Dial(ctx, "192.0.2.1:7")
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, err = cm.Listen(ctx, ":7")
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
