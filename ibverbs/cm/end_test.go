package cm_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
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

func TestConnEndsWithItsQP(t *testing.T) {
	for name, c := range map[string]struct {
		strike func(*world, *cm.Conn) error
		cause  string
	}{
		"QP closed":     {func(_ *world, c *cm.Conn) error { return c.QP().Close() }, "closed"},
		"CQ closed":     {func(_ *world, c *cm.Conn) error { return c.CQ().Close() }, "closed"},
		"PD closed":     {func(_ *world, c *cm.Conn) error { return c.PD().Close() }, "closed"},
		"device closed": {func(_ *world, c *cm.Conn) error { return c.PD().Device().Close() }, "closed"},
		"aborted":       {func(_ *world, c *cm.Conn) error { return c.QP().Abort() }, "aborted"},
		"reset": {func(_ *world, c *cm.Conn) error {
			return c.QP().Modify(&verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE)
		}, "reset"},
		"failed by the device": {func(w *world, c *cm.Conn) error {
			err := w.client.FailQP(c.QP().QPN())
			if w.config.Quirks.NoQPErrorEvent { // so only a request can show it
				assert.Error(w, w.do(c, ibverbs.Send{}))
			}
			return err
		}, "the device"},
		"failed request": {func(w *world, c *cm.Conn) error {
			err := w.client.FailNext(verbs.IBV_WC_LOC_PROT_ERR)
			assert.Error(w, w.do(c, ibverbs.Send{}))
			return err
		}, "IBV_WC_LOC_PROT_ERR"},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				conn, peer := w.pair(w.listen(withRing), cm.Dialer{Config: cm.Config{PD: w.pd(w.client)}})
				require.NoError(w, c.strike(w, conn))
				<-conn.Done()
				if !w.config.IWARP { // whose kernel may be first, with a disconnection
					assert.ErrorContains(w, conn.Err(), c.cause)
				}
				w.ended(peer, cm.ErrDisconnected)
			})
		})
	}
}

func TestHandshakeEndsWithItsQP(t *testing.T) {
	onBoth(t, func(w *world) {
		conn := w.resolve(w.listen(cm.Config{}), cm.Config{})
		dialled := w.establish(conn, "")
		require.NoError(w, conn.QP().Close())
		assert.ErrorIs(w, dialled(), ibverbs.ErrClosed)
	})
}

func TestRetriesThatRunOutEndBothEnds(t *testing.T) {
	onRoCE(t, func(w *world) {
		client, server := w.connect(withRing)
		w.server.SetReachable(false)
		assert.Error(w, w.do(client, ibverbs.Send{}))
		<-client.Done()
		assert.ErrorIs(w, client.Err(), cm.ErrPeerSilent)
		assert.ErrorAs(w, client.Err(), new(*ibverbs.CompletionError))
		w.server.SetReachable(true)
		w.ended(server, cm.ErrDisconnected)
	})
}

func TestARequestThatMeetsADyingPeerEndsInADisconnection(t *testing.T) {
	onRoCE(t, func(w *world) {
		for _, status := range []verbs.WCStatus{verbs.IBV_WC_REM_ACCESS_ERR, verbs.IBV_WC_REM_OP_ERR, verbs.IBV_WC_REM_INV_REQ_ERR} {
			client, _ := w.connect(withRing)
			require.NoError(w, w.client.FailNext(status))
			assert.NotErrorIs(w, w.do(client, ibverbs.Send{}), cm.ErrDisconnected, "the request may be at fault")
			<-client.Done()
			assert.ErrorIs(w, client.Err(), cm.ErrDisconnected)
			assert.ErrorContains(w, client.Err(), status.String())
		}
	})
}

// tapHost lets a test give events to the identifier that dialled last, and
// stand in for its verbs.
type tapHost struct {
	*memdev.Host
	connect    func(tapID) (sent bool)
	disconnect func(driver.ID) error

	mu      sync.Mutex
	dialled tapID
	open    int
}

type tapID struct {
	driver.ID
	host   *tapHost
	handle func(driver.ConnEvent)
}

func (w *world) tap() *tapHost {
	h := &tapHost{Host: w.client.Host(), connect: func(tapID) bool { return true }, disconnect: driver.ID.Disconnect}
	w.client.ctx = driver.WithHost(w.client.ctx, h)
	return h
}

func (h *tapHost) count(n int) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open += n
	return h.open
}

func (h *tapHost) NewID(handle func(driver.ConnEvent)) (driver.ID, error) {
	id, err := h.Host.NewID(handle)
	h.count(1)
	return tapID{id, h, handle}, err
}

func (i tapID) Connect(params driver.ConnParams) error {
	if i.host.dialled = i; !i.host.connect(i) {
		return nil
	}
	return i.ID.Connect(params)
}

func (i tapID) Disconnect() error { return i.host.disconnect(i.ID) }

func (i tapID) Close() error {
	i.host.count(-1)
	return i.ID.Close()
}

func TestFailedNeighbourEndsNoConnection(t *testing.T) {
	onRoCE(t, func(w *world) {
		host := w.tap()
		client, server := w.connect(cm.Config{})
		host.dialled.handle(driver.ConnEvent{Kind: driver.Unreachable, Errno: syscall.ETIMEDOUT})
		w.carries(client, server, "still there")
		assert.NoError(w, client.Err())
	})
}

// The kernel resends a disconnect request only while its identifier exists.
func TestCloseKeepsTheIdentifierForItsAnswer(t *testing.T) {
	for name, end := range map[string]func(*world, *tapHost, *cm.Conn){
		"answered": func(w *world, h *tapHost, _ *cm.Conn) { require.NoError(w, h.dialled.ID.Disconnect()) },
		"never":    func(*world, *tapHost, *cm.Conn) { time.Sleep(2 * time.Minute) },
		"removed":  func(w *world, _ *tapHost, _ *cm.Conn) { w.client.Withdraw() },
		"port wanted": func(w *world, _ *tapHost, closed *cm.Conn) {
			conn, err := (&cm.Dialer{LocalAddr: closed.LocalAddr()}).Resolve(w.client.ctx, w.server.at(7))
			require.NoError(w, err)
			require.NoError(w, conn.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			onRoCE(t, func(w *world) {
				host := w.tap()
				client, _ := w.connect(cm.Config{})
				host.disconnect = func(driver.ID) error { return nil }
				began := time.Now()
				require.NoError(w, client.Close())
				assert.Zero(w, time.Since(began))
				time.Sleep(90 * time.Second)
				assert.Equal(w, 1, host.count(0))
				end(w, host, client)
				synctest.Wait()
				assert.Zero(w, host.count(0))
			})
		})
	}
}

// irdma resets TCP if the QP fails before the kernel has closed the connection.
func TestIWARPClosesInOrder(t *testing.T) {
	like(t, func(w *world) {
		host := w.tap()
		client, server := w.connect(withRing)
		var states []verbs.QPState
		host.disconnect = func(id driver.ID) error {
			states = append(states, w.net.State(client.QP().QPN()))
			return id.Disconnect()
		}
		began := time.Now()
		require.NoError(w, client.Close())
		assert.Equal(w, verbs.IBV_QPS_RTS, states[0])
		assert.Zero(w, time.Since(began))
		w.ended(server, cm.ErrDisconnected)

		// A peer that does not answer holds it up only briefly.
		client, _ = w.connect(withRing)
		host.disconnect = func(driver.ID) error { return nil }
		require.NoError(w, client.Disconnect())
		assert.Equal(w, verbs.IBV_QPS_ERR, w.net.State(client.QP().QPN()))
		assert.Less(w, time.Since(began), time.Second/4)
	}, "cxgb4", "siw")
}

func TestDialTriesAgainWhenStale(t *testing.T) {
	onRoCE(t, func(w *world) {
		host, stale := w.tap(), 300
		host.connect = func(id tapID) bool {
			if stale--; stale >= 0 {
				go id.handle(driver.ConnEvent{Kind: driver.Rejected, Code: 10})
			}
			return stale < 0
		}
		client, server := w.connect(cm.Config{})
		w.carries(client, server, "at last")

		stale = 1 << 30
		_, err := (&cm.Dialer{DialTimeout: 12 * time.Millisecond}).Dial(w.client.ctx, w.server.at(7))
		assert.ErrorIs(w, err, context.DeadlineExceeded)
		assert.ErrorContains(w, err, "stale connection")
	})
}

func TestDialTimeout(t *testing.T) {
	onBoth(t, func(w *world) {
		dialer, listener := cm.Dialer{DialTimeout: 3 * time.Second}, w.listen(cm.Config{})
		client, server := w.pair(listener, dialer)
		began := time.Now()
		_, err := dialer.Dial(w.client.ctx, listener.Addr().String())
		timeout, _ := errors.AsType[net.Error](err)
		assert.True(w, timeout.Timeout())
		assert.Equal(w, dialer.DialTimeout, time.Since(began))
		w.carries(client, server, "it limits only the dial")

		_, err = (&cm.Dialer{DialTimeout: -1}).Dial(w.client.ctx, listener.Addr().String())
		assert.ErrorIs(w, err, ibverbs.ErrInvalid)
	})
}

func TestWhatTheUserMakesKeepsTheDeviceOpen(t *testing.T) {
	// A loopback address has no device by which to hear of a removal.
	for _, host := range []string{"192.0.2.1", "127.0.0.1"} {
		for _, removed := range []bool{false, true} {
			t.Run(host, func(t *testing.T) {
				onBoth(t, func(w *world) {
					w.client = w.server
					listener := w.listenAt(":7", cm.ListenConfig{})
					dialled := w.dial(cm.Dialer{}, netip.AddrPortFrom(netip.MustParseAddr(host), 7).String())
					server := w.accept(listener)
					client, err := dialled()
					require.NoError(w, err)
					device := client.PD().Device()
					pd, err := device.AllocPD()
					require.NoError(w, err)
					mr, err := pd.Alloc(4, ibverbs.RemoteRead)
					require.NoError(w, err)
					memory := mr.Bytes()
					copy(memory, "kept")
					require.NoError(w, errors.Join(client.Close(), server.Close(), listener.Close()))
					synctest.Wait()
					require.NoError(w, device.Err())

					if removed {
						w.client.Withdraw()
						synctest.Wait()
						assert.ErrorIs(w, device.Err(), cm.ErrDeviceRemoved)
					} else {
						listener = w.listen(cm.Config{})
						client, server = w.pair(listener, cm.Dialer{Config: cm.Config{PD: pd}})
						assert.Same(w, device, server.PD().Device())
						w.carries(client, server, "the PD serves again")
						require.NoError(w, errors.Join(client.Close(), server.Close(), listener.Close()))
					}
					assert.Equal(w, "kept", string(memory))

					require.NoError(w, pd.Close())
					synctest.Wait()
					assert.Error(w, device.Err())
					assert.NoError(w, w.net.Leaks())
				})
			})
		}
	}
}

// These raise an event for spent retries, which may come before the completion does.
func TestRetriesThatRunOutAreNamedWhereAnEventComesFirst(t *testing.T) {
	like(t, func(w *world) {
		client, _ := w.connect(withRing)
		w.client.SetHolding(true)
		require.NoError(w, w.client.FailNext(verbs.IBV_WC_RETRY_EXC_ERR))
		_, err := client.QP().PostSend(ibverbs.Send{Flags: ibverbs.Unsignaled})
		require.NoError(w, err)
		<-client.QP().Done()
		time.Sleep(time.Millisecond)
		w.client.SetHolding(false)
		<-client.Done()
		assert.ErrorIs(w, client.Err(), cm.ErrPeerSilent)
		assert.ErrorAs(w, client.QP().Err(), new(*ibverbs.CompletionError))
	}, "bnxt_re", "irdma")
}
