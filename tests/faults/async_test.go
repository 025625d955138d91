//go:build linux && !nordma

package faults

import (
	"context"
	"net/netip"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/internal/rig"
)

func TestThreeAsyncEventsBehindOneEdge(t *testing.T) {
	_, r := plug(t, fakeverbs.Config{})
	qp := r.QP(ibverbs.QPConfig{})
	types := []verbs.EventType{verbs.IBV_EVENT_COMM_EST, verbs.IBV_EVENT_SQ_DRAINED, verbs.IBV_EVENT_PATH_MIG}
	emulated.Refuse(t, emulated.Refusal{Verb: "ibv_get_async_event", Errno: syscall.EINTR, Times: 2})
	emulated.Raise(t, qp.QPN(), types...)

	r.Eventually("acknowledgement with no reader", func() bool { return atomic.LoadUint32(&qp.Raw().EventsCompleted) == 3 })
	for _, eventType := range types {
		assert.Equal(t, ibverbs.Event{Type: eventType, QP: qp}, r.Event())
	}
	for _, err := range r.Device.Events(rig.Cancelled()) {
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func TestPortDownFailsConnectionsOnlyWhereTheyWouldStall(t *testing.T) {
	for provider, want := range map[fakeverbs.Provider]error{fakeverbs.RXE: ibverbs.ErrPortDown, fakeverbs.MLX5: nil} {
		t.Run(provider.String(), func(t *testing.T) {
			second := emulated.RoCE()
			second.GIDs = []emulated.GID{{Addr: netip.MustParseAddr("192.0.2.2")}}
			emulated.SetPorts(t, emulated.RoCE(), second)
			_, r := plug(t, fakeverbs.Config{Provider: provider})
			connected, _ := r.RC()
			otherPort, _ := r.Pair(ibverbs.QPConfig{Port: 2}, ibverbs.QPConfig{Port: 2})
			unconnected := r.QP(ibverbs.QPConfig{})
			request, err := connected.StartRecv(ibverbs.Recv{})
			require.NoError(t, err)
			emulated.LinkDown(t)
			require.Equal(t, verbs.IBV_EVENT_PORT_ERR, r.Event().Type)

			assert.Equal(t, []error{want, nil, nil}, []error{connected.Err(), otherPort.Err(), unconnected.Err()})
			if want != nil {
				assert.ErrorIs(t, failure(request.Wait(r.Context())), want)
			}
		})
	}
}

func TestDeviceRemovalKeepsWhatHadCompleted(t *testing.T) {
	eachProvider(t, func(t *testing.T, _ *fakeverbs.Fake, r *rig.Rig) {
		cq := r.CQ(ibverbs.CQConfig{})
		feed := r.Feed(cq)
		feed.Deliver(1, 2)
		r.Recv(feed.Receiver, ibverbs.Recv{})
		emulated.RemoveDevice(t)

		assert.Equal(t, verbs.IBV_EVENT_DEVICE_FATAL, r.Event().Type)
		for _, err := range r.Device.Events(r.Context()) {
			assert.ErrorIs(t, err, ibverbs.ErrDeviceFailed)
		}
		assert.Equal(t, []uint64{1, 2}, rig.IDs(r.Succeed(cq, 2)))
		assert.ErrorIs(t, r.Waiter(t.Context(), cq, 1).Wait(), ibverbs.ErrDeviceFailed)

		_, err := feed.Receiver.Drain(r.Context())
		assert.ErrorIs(t, err, ibverbs.ErrDeviceFailed, "Drain")
		_, err = feed.Sender.PostSend(ibverbs.Send{})
		assert.ErrorIs(t, err, ibverbs.ErrDeviceFailed, "PostSend")
		_, err = r.Device.CreateCQ(ibverbs.CQConfig{})
		assert.ErrorIs(t, err, ibverbs.ErrDeviceFailed, "CreateCQ")
		r.Close(r.Device)
	})
}

// A waiter whose channel cannot be read would otherwise sleep for ever.
func TestUnreadableChannelFailsItsWaiters(t *testing.T) {
	eachWait(t, ibverbs.EventDriven, func(t *testing.T, s *stage) {
		sleeper := s.sleep()
		emulated.Refuse(t, emulated.Refusal{Verb: "ibv_get_cq_event", Errno: syscall.EBADF, Times: 1})
		s.deviceCQ.SpuriousEvent()
		assert.ErrorIs(t, sleeper.Wait(), syscall.EBADF)
	})
}
