package cm_test

import (
	"context"
	"errors"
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

const interval = time.Second

func watched(config cm.Config) cm.Config {
	config.KeepAlive = interval
	return config
}

func TestKeepAliveFindsASilentPeer(t *testing.T) {
	onBoth(t, func(w *world) {
		for _, idle := range []time.Duration{0, interval / 3, interval/2 + 1, 7 * interval} {
			unwatched, _ := w.connect(cm.Config{})
			client, server := w.connect(watched(withRing))
			time.Sleep(idle)
			synctest.Wait()
			w.server.SetReachable(false)
			vanished := time.Now()
			w.ended(client, cm.ErrPeerSilent)
			w.ended(server, cm.ErrPeerSilent)
			assert.LessOrEqual(w, time.Since(vanished), interval)
			assert.NoError(w, unwatched.Err())
			w.server.SetReachable(true)
		}
	})
}

// The probe is behind requests that nothing has retired.
func TestKeepAliveAfterUnsignaledSends(t *testing.T) {
	onBoth(t, func(w *world) {
		client, _ := w.connect(watched(withRing))
		_, err := client.QP().PostSend(ibverbs.Send{Op: ibverbs.OpWrite, Flags: ibverbs.Unsignaled})
		require.NoError(w, err)
		w.server.SetReachable(false)
		vanished := time.Now()
		w.ended(client, cm.ErrPeerSilent)
		assert.LessOrEqual(w, time.Since(vanished), interval)
	})
}

func TestKeepAliveWhenRetriesEndFirst(t *testing.T) {
	onRoCE(t, func(w *world) {
		client, _ := w.connect(watched(cm.Config{Timeout: time.Millisecond}))
		w.server.SetReachable(false)
		<-client.Done()
		assert.ErrorIs(w, client.Err(), cm.ErrPeerSilent)
	})
}

func TestKeepAliveIsInvisible(t *testing.T) {
	onBoth(t, func(w *world) {
		const depth = 4
		client, server := w.connect(watched(cm.Config{QP: ibverbs.QPConfig{SendDepth: depth}}))
		completions := make([]ibverbs.Completion, 2*depth)
		ctx, cancel := context.WithTimeout(w.Context(), 1000*interval)
		defer cancel()
		_, err := client.CQ().Wait(ctx, completions)
		assert.ErrorIs(w, err, context.DeadlineExceeded)
		assert.NoError(w, errors.Join(client.Err(), server.Err()))

		// The whole depth is the user's, also while a probe is outstanding.
		w.client.SetPaused(true)
		time.Sleep(interval/2 - 1)
		for id := range uint64(depth) {
			_, err = client.QP().PostSend(ibverbs.Send{ID: id, Op: ibverbs.OpWrite})
			require.NoError(w, err)
		}
		w.client.SetPaused(false)
		time.Sleep(10 * interval)
		n, err := client.CQ().Poll(completions)
		require.NoError(w, err)
		require.Equal(w, depth, n)
		for i, c := range completions[:n] {
			assert.NoError(w, c.Err())
			assert.EqualValues(w, i, c.ID())
		}
	})
}

// A peer that posts no receive holds up the probe, and is not silent.
func TestKeepAliveSparesASlowReceiver(t *testing.T) {
	onRoCE(t, func(w *world) {
		client, server := w.connect(watched(cm.Config{}))
		request, err := client.QP().StartSend(ibverbs.Send{})
		require.NoError(w, err)
		time.Sleep(5 * interval)
		_, err = server.QP().PostRecv(ibverbs.Recv{})
		require.NoError(w, err)
		_, err = request.Wait(w.Context())
		assert.NoError(w, errors.Join(err, client.Err()))
	})
}

func TestKeepAliveWithAPeerThatServesNoReads(t *testing.T) {
	onBoth(t, func(w *world) {
		w.server = w.add(func(device *verbs.DeviceAttrEx, _ *verbs.PortAttr) { device.OrigAttr.MaxQPRdAtom = 0 })
		client, _ := w.connect(watched(cm.Config{}))
		time.Sleep(10 * interval)
		assert.NoError(w, client.Err())
	})
}

// socketHost has connections whose traffic can be counted.
type socketHost struct {
	*memdev.Host
	count func() (driver.Traffic, error)
	err   error
}

type socketID struct {
	driver.ID
	host socketHost
}

func (h socketHost) NewID(handle func(driver.ConnEvent)) (driver.ID, error) {
	id, err := h.Host.NewID(handle)
	return socketID{id, h}, err
}

func (i socketID) Socket() (func() (driver.Traffic, error), error) { return i.host.count, i.host.err }

func TestKeepAliveOverASocket(t *testing.T) {
	onIWARP(t, func(w *world) {
		listener := w.listen(cm.Config{})
		dialer := cm.Dialer{Config: watched(withRing)}

		// The probes go on completing, and only the count stops.
		began, silence := time.Now(), 10*interval
		count := func() (driver.Traffic, error) {
			return driver.Traffic{Heard: uint64(min(time.Since(began), silence)), Unacknowledged: 7}, nil
		}
		w.client.ctx = driver.WithHost(w.Context(), socketHost{Host: w.client.Host(), count: count})
		client, server := w.pair(listener, dialer)
		bytes, ok := client.Unacknowledged()
		assert.True(w, ok && bytes == 7)
		_, ok = server.Unacknowledged()
		assert.False(w, ok)
		w.ended(client, cm.ErrPeerSilent)
		assert.WithinRange(w, time.Now(), began.Add(silence), began.Add(silence+interval))
	})
}

// The kernel may lack the module tcp_diag.
func TestKeepAliveOverASocketThatCannotBeSeen(t *testing.T) {
	onIWARP(t, func(w *world) {
		w.client.ctx = driver.WithHost(w.Context(), socketHost{Host: w.client.Host(), err: assert.AnError})
		client, server := w.pair(w.listen(cm.Config{}), cm.Dialer{Config: watched(cm.Config{})})
		time.Sleep(10 * interval)
		w.carries(client, server, "it connects, and lasts")
	})
}

func TestKeepAliveSkipsItsProbeAfterTraffic(t *testing.T) {
	onRoCE(t, func(w *world) {
		client, server := w.connect(watched(withRing))
		out := w.text(client, "traffic")
		const messages = 400
		for range messages {
			require.NoError(w, w.do(client, ibverbs.Send{Buffer: out}))
			message, err := server.RecvRing().Next(w.Context())
			require.NoError(w, err)
			require.NoError(w, message.Release())
			time.Sleep(interval / 37)
		}
		assert.EqualValues(w, messages, w.client.Counts().Sends)
		assert.Zero(w, w.server.Counts().Sends)

		time.Sleep(10 * interval)
		assert.InDelta(w, 20, w.server.Counts().Sends, 1, "an idle connection is probed twice in an interval")
	})
}

// Neither recent traffic nor old messages that are taken slowly may delay the end.
func TestKeepAliveAfterTraffic(t *testing.T) {
	onRoCE(t, func(w *world) {
		for lead := time.Duration(0); lead < interval; lead += interval / 9 {
			client, server := w.pair(w.listen(watched(cm.Config{})), cm.Dialer{Config: watched(cm.Config{})})
			_, err := server.QP().PostRecv(make([]ibverbs.Recv, 50)...)
			require.NoError(w, err)
			time.Sleep(lead)
			for range 50 {
				require.NoError(w, w.do(client, ibverbs.Send{}))
			}
			w.server.SetReachable(false)
			for range 10 {
				_, err := server.CQ().Poll(make([]ibverbs.Completion, 1))
				require.NoError(w, err)
				time.Sleep(interval / 10)
			}
			synctest.Wait()
			assert.ErrorIs(w, client.Err(), cm.ErrPeerSilent)
			assert.ErrorIs(w, server.Err(), cm.ErrPeerSilent)
			w.server.SetReachable(true)
		}
	})
}

func TestKeepAliveReportsAFailedQP(t *testing.T) {
	onRoCE(t, func(w *world) {
		client, server := w.pair(w.listen(withRing), cm.Dialer{Config: watched(cm.Config{})})
		require.NoError(w, w.client.FailNext(verbs.IBV_WC_LOC_PROT_ERR))
		assert.Error(w, w.do(client, ibverbs.Send{}))
		<-client.Done()
		assert.ErrorAs(w, client.Err(), new(*ibverbs.CompletionError))
		assert.NotErrorIs(w, client.Err(), cm.ErrPeerSilent)
		w.ended(server, cm.ErrDisconnected)
	})
}
