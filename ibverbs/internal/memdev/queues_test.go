package memdev

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

func TestArmingIsEdgeTriggered(t *testing.T) {
	a, b := pair(t, Config{}, rc)
	arm := func(solicited bool) { require.NoError(t, b.cq.Completions.Arm(solicited)) }
	deliver := func(flags verbs.SendFlags) {
		wr := a.wr(1, verbs.IBV_WR_SEND)
		wr.SendFlags |= flags
		b.recv(1)
		a.post(wr)
		a.poll()
	}
	deliver(0)
	arm(false)
	assert.False(t, b.notified(), "for a completion that was there before")
	deliver(0)
	deliver(0)
	assert.True(t, b.notified())
	assert.False(t, b.notified())
	b.poll()

	arm(true)
	deliver(0)
	assert.False(t, b.notified())
	deliver(verbs.IBV_SEND_SOLICITED)
	assert.True(t, b.notified())
	arm(false)
	arm(true)
	deliver(0)
	assert.True(t, b.notified(), "the wider request stands")
}

func TestBell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := pair(t, Config{}, rc)
		bell := must(a.OpenBell(a.channel, true))
		defer bell.Close()
		bell.Interrupt()
		assert.False(t, must(bell.Wait(t.Context())))
		var rang log[bool]
		go func() { rang.add(must(bell.Wait(t.Context()))) }()
		assert.Empty(t, rang.take())
		require.NoError(t, a.cq.Completions.Arm(false))
		a.post(a.wr(1, verbs.IBV_WR_RDMA_WRITE))
		assert.Equal(t, []bool{true}, rang.take())
		assert.True(t, must(bell.Wait(t.Context())), "the event is unread")
		assert.Equal(t, a.cq.Raw, must(a.GetCQEvent(a.channel, false)))
		assert.False(t, bell.Pending())
	})
}

func TestOverrunAndResize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := pair(t, Config{}, rc)
		write := func(id uint64) { a.post(a.wr(id, verbs.IBV_WR_RDMA_WRITE)) }
		write(1)
		write(2)
		require.ErrorIs(t, a.ResizeCQ(a.cq, 1), syscall.EINVAL)
		require.NoError(t, a.ResizeCQ(a.cq, 2))
		assert.EqualValues(t, 2, a.cq.Raw.CQE)
		assert.Empty(t, a.events())
		write(3)
		assert.Equal(t, []verbs.EventType{verbs.IBV_EVENT_CQ_ERR, verbs.IBV_EVENT_QP_FATAL}, a.events())
		a.expect(outcome{id: 1}, outcome{id: 2})
		write(4)
		a.expect()
	})
}

func TestSRQ(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, s := shared(ends(t, Config{}))
		a2, b2 := onSRQ(a, b, s)
		a.send(1)
		a2.send(2)
		b.recv(11)
		a.expect(outcome{id: 1})
		b.recv(12, 13, 14)
		a.expect(outcome{id: 2})
		require.ErrorIs(t, postRecv(s.Recvs, 15), syscall.ENOMEM)
		wcs := b.expect(outcome{id: 11}, outcome{id: 12})
		assert.Equal(t, []uint32{b.qpn(), b2.qpn()}, []uint32{wcs[0].QPNum, wcs[1].QPNum})

		require.NoError(t, b.SetSRQLimit(s, 2))
		assert.Empty(t, b.events())
		b.dev.SetHolding(true)
		a.send(3)
		b.moveTo(verbs.IBV_QPS_ERR)
		assert.Equal(t, []verbs.EventType{verbs.IBV_EVENT_SRQ_LIMIT_REACHED}, b.events())
		b.dev.SetHolding(false)
		assert.Equal(t, []verbs.EventType{verbs.IBV_EVENT_QP_LAST_WQE_REACHED}, b.events())
		a2.send(4)
		b.expect(outcome{id: 13}, outcome{id: 14})
		assert.Empty(t, b.events(), "the limit is for one event")
		require.ErrorIs(t, b.DestroySRQ(s), syscall.EBUSY)
	})
}

func TestTransitionsAreChecked(t *testing.T) {
	a, b := ends(t, Config{})
	a, b = a.withQP(rc), b.withQP(rc)
	a.peer = b
	const toInit = verbs.IBV_QP_STATE | verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_PORT | verbs.IBV_QP_ACCESS_FLAGS
	for reason, c := range map[string]struct {
		attr verbs.QPAttr
		mask verbs.QPAttrMask
	}{
		"cannot go from IBV_QPS_RESET to IBV_QPS_RTS": {verbs.QPAttr{QPState: verbs.IBV_QPS_RTS}, verbs.IBV_QP_STATE},
		"cannot go from IBV_QPS_RESET to IBV_QPS_ERR": {verbs.QPAttr{QPState: verbs.IBV_QPS_ERR}, verbs.IBV_QP_STATE},
		"needs IBV_QP_PORT":                           {verbs.QPAttr{QPState: verbs.IBV_QPS_INIT}, toInit &^ verbs.IBV_QP_PORT},
		"does not take IBV_QP_QKEY":                   {verbs.QPAttr{QPState: verbs.IBV_QPS_INIT, PortNum: 1}, toInit | verbs.IBV_QP_QKEY},
		"IBV_QP_PORT is out of range":                 {verbs.QPAttr{QPState: verbs.IBV_QPS_INIT, PortNum: 2}, toInit},
	} {
		err := a.ModifyQP(a.qp, &c.attr, c.mask)
		require.ErrorIs(t, err, syscall.EINVAL)
		require.ErrorContains(t, err, reason)
	}
	require.ErrorIs(t, postRecv(a.qp.Recvs, 1), syscall.EINVAL)
	a.connect(b, verbs.IBV_QPS_RTR)
	require.ErrorIs(t, a.try(a.wr(1, verbs.IBV_WR_SEND)), syscall.EINVAL)
	join(a, b)

	a.moveTo(verbs.IBV_QPS_SQD)
	a.post(a.wr(1, verbs.IBV_WR_RDMA_WRITE))
	a.expect()
	a.moveTo(verbs.IBV_QPS_RTS)
	a.recv(2)
	a.send(3)
	a.moveTo(verbs.IBV_QPS_RESET)
	b.recv(4)
	a.expect(outcome{id: 1})
	b.expect()
}

func TestDestroyingIsRefusedWhileInUse(t *testing.T) {
	n := Test(t, 1)
	a := open(t, n.MustAdd(t, Config{})).withQP(rc)
	a.connect(a, verbs.IBV_QPS_RTS)
	require.NoError(t, a.cq.Completions.Arm(false))
	a.post(a.wr(1, verbs.IBV_WR_RDMA_WRITE))
	must(a.GetCQEvent(a.channel, false))
	require.EqualError(t, n.Leaks(), "mem0 at 192.0.2.1 is still open, with 1 QP, 1 CQ, 1 completion channel, 1 address handle, 1 memory region, 1 PD")
	require.ErrorIs(t, a.Close(), syscall.EBUSY)
	require.ErrorIs(t, a.DeallocPD(a.pd), syscall.EBUSY)
	require.ErrorIs(t, a.DestroyChannel(a.channel), syscall.EBUSY)
	require.ErrorContains(t, a.DestroyCQ(a.cq), "in use")
	require.NoError(t, a.DestroyQP(a.qp))
	require.ErrorIs(t, a.DestroyQP(a.qp), syscall.EINVAL)
	require.ErrorContains(t, a.DestroyCQ(a.cq), "acknowledged is 1")
	a.AckCQEvents(a.cq.Raw, 1)
	require.NoError(t, errors.Join(a.DestroyCQ(a.cq), a.DestroyChannel(a.channel), a.DestroyAH(a.ah), a.DeregMR(a.mr), a.DeallocPD(a.pd)))
	require.EqualError(t, n.Leaks(), "mem0 at 192.0.2.1 is still open")
	require.NoError(t, a.Close())
}

func TestPostOnDestroyedQPIsReported(t *testing.T) {
	a, _ := pair(t, Config{}, rc)
	require.NoError(t, a.DestroyQP(a.qp))
	require.ErrorIs(t, postRecv(a.qp.Recvs, 1), syscall.EINVAL)
	require.ErrorContains(t, a.dev.net.Leaks(), "the queue was destroyed")
}

func TestDestroyWaitsForAnEventThatWasRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := pair(t, Config{}, rc)
		other := a.withQP(rc)
		var steps log[string]
		found := make(chan struct{})
		defer must(a.WatchEvents(func(driver.Event) func() {
			steps.add("find")
			<-found
			return func() {}
		}, nil))()
		require.NoError(t, errors.Join(a.dev.FailQP(a.qpn()), a.dev.FailQP(other.qpn())))
		assert.Equal(t, []string{"find"}, steps.take())
		require.NoError(t, a.DestroyQP(other.qp))
		go func() {
			assert.NoError(t, a.DestroyQP(a.qp))
			steps.add("destroyed")
		}()
		assert.Empty(t, steps.take())
		close(found)
		assert.Equal(t, []string{"destroyed"}, steps.take(), "and the other QP's event is gone")
	})
}

func TestFaults(t *testing.T) {
	bubble(t, "failed request", func(t *testing.T) {
		a, b := pair(t, Config{}, rc)
		require.Error(t, a.dev.FailNext(success))
		require.NoError(t, a.dev.FailNext(verbs.IBV_WC_BAD_RESP_ERR))
		b.recv(1)
		a.send(2)
		a.send(3)
		a.expect(outcome{2, verbs.IBV_WC_BAD_RESP_ERR}, outcome{3, flushed})
		b.expect()
		require.ErrorContains(t, a.dev.FailQP(b.qpn()), "has no QP")
	})
	bubble(t, "held completions", func(t *testing.T) {
		a, b := pair(t, Config{}, rc)
		a.dev.SetHolding(true)
		require.NoError(t, a.cq.Completions.Arm(false))
		b.recv(1)
		a.send(2)
		b.expect(outcome{id: 1})
		assert.False(t, a.notified())
		a.expect()
		a.dev.SetHolding(false)
		assert.True(t, a.notified())
		a.expect(outcome{id: 2})

		a.dev.SetHolding(true)
		a.post(a.wr(3, verbs.IBV_WR_RDMA_WRITE))
		a.moveTo(verbs.IBV_QPS_RESET)
		a.dev.SetHolding(false)
		a.expect()
	})
	for name, gone := range map[string]error{"fatal": nil, "removal": syscall.EIO} {
		bubble(t, name, func(t *testing.T) {
			a, _ := pair(t, Config{}, rc)
			a.recv(1)
			if gone == nil {
				a.dev.Fail()
			} else {
				a.dev.Remove()
			}
			assert.Equal(t, gone != nil, len(must(a.dev.host.Devices())) == 0)
			assert.Equal(t, []verbs.EventType{verbs.IBV_EVENT_DEVICE_FATAL}, a.events())
			a.post(a.wr(2, verbs.IBV_WR_RDMA_WRITE))
			a.expect()
			require.ErrorIs(t, a.ModifyQP(a.qp, &verbs.QPAttr{QPState: verbs.IBV_QPS_ERR}, verbs.IBV_QP_STATE), syscall.EIO)
			require.ErrorIs(t, a.DestroyQP(a.qp), gone)
			assert.Equal(t, verbs.IBV_QPS_UNKNOWN, a.state())
		})
	}
	bubble(t, "intercepted verb", func(t *testing.T) {
		a, _ := pair(t, Config{}, rc)
		result := make(chan error)
		a.dev.Intercept(func(verb Verb) error {
			if verb == DeregMR {
				return <-result
			}
			return nil
		})
		var results log[error]
		go func() { results.add(a.DeregMR(a.mr)) }()
		assert.Empty(t, results.take())
		a.post(a.wr(1, verbs.IBV_WR_RDMA_WRITE, a.sge(0, 8)))
		a.expect(outcome{id: 1})
		result <- syscall.ENOMEM
		assert.Equal(t, []error{syscall.ENOMEM}, results.take())
		a.dev.Intercept(nil)
		require.NoError(t, a.DeregMR(a.mr))
	})
	bubble(t, "GID table", func(t *testing.T) {
		a, b := ends(t, Config{})
		require.ErrorContains(t, a.dev.SetGIDs(b.dev.GIDs()...), "is taken")
		entry := GID(7, netip.MustParseAddr("2001:db8::1"), verbs.IBV_GID_TYPE_ROCE_V1)
		require.NoError(t, a.dev.SetGIDs(entry))
		assert.Equal(t, []verbs.GIDEntry{entry}, must(a.QueryGIDs(1, nil)))
		assert.Equal(t, []verbs.EventType{verbs.IBV_EVENT_GID_CHANGE}, a.events())
		_, err := a.CreateAH(a.pd, new(routeTo(b.dev)))
		require.ErrorContains(t, err, "no GID 1")
	})
}

func TestWritesToBuffersAreVisible(t *testing.T) {
	a, b := pair(t, Config{}, rc)
	var writes []Write
	a.dev.ObserveWrites(func(w Write) { writes = append(writes, w) })
	a.dev.SetPaused(true)
	a.post(a.wr(1, verbs.IBV_WR_RDMA_READ, a.sge(100, 108)))
	a.recv(2, 3)
	assert.True(t, a.dev.MayWrite(a.memory[107:]))
	assert.False(t, a.dev.MayWrite(a.memory[64:100]))
	b.send(1)
	a.dev.SetPaused(false)
	assert.False(t, a.dev.MayWrite(a.memory[64:]))
	assert.True(t, a.dev.MayWrite(a.memory[63:]))
	a.moveTo(verbs.IBV_QPS_RESET)
	assert.False(t, a.dev.MayWrite(a.memory))
	b.send(2)
	assert.Equal(t, []Write{{a.qpn(), 2, a.memory[:8]}, {a.qpn(), 1, a.memory[100:108]}}, writes)
}
