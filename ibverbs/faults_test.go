package ibverbs_test

import (
	"net/netip"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/internal/rig"
)

// plugIn opens an in-memory device, with the quirks of a provider if one is named.
func plugIn(t *testing.T, provider string) (*memdev.Device, *rig.Rig) {
	t.Helper()
	var config memdev.Config
	if provider != "" {
		var err error
		config, err = memdev.Like(provider)
		require.NoError(t, err)
	}
	device := memdev.Install(t, config)
	r := rig.Open(t, "")
	r.LeavesOut = true // so that a feed suits the device
	return device, r
}

func failOnce(device *memdev.Device, verb memdev.Verb, err error) {
	var failed atomic.Bool
	device.Intercept(func(called memdev.Verb) error {
		if called == verb && !failed.Swap(true) {
			return err
		}
		return nil
	})
}

// pausedWait is a wait for a request that the device has not run yet.
type pausedWait struct {
	*rig.Stage
	device *memdev.Device
	wait   func() error
}

func eachPausedWait(t *testing.T, config ibverbs.CQConfig, test func(*testing.T, pausedWait)) {
	for name, prepare := range rig.Waits {
		t.Run(name, func(t *testing.T) {
			device, r := plugIn(t, "")
			config.Channel = r.Channel(ibverbs.ChannelConfig{Mode: config.Mode})
			stage := r.Stage(config.Channel, r.CQ(config))
			device.SetPaused(true)
			test(t, pausedWait{stage, device, prepare(stage)})
		})
	}
}

func TestCompletionJustBeforeTheArmingWakesEveryKindOfWaiter(t *testing.T) {
	eachPausedWait(t, ibverbs.CQConfig{}, func(t *testing.T, w pausedWait) {
		w.device.Intercept(func(verb memdev.Verb) error {
			if verb == memdev.ArmCQ {
				w.device.SetPaused(false)
			}
			return nil
		})
		require.NoError(t, rig.Go(t, w.wait).Wait())
		assert.EqualValues(t, 1, w.Queue.Stats().FoundAfterArm)
	})
}

// overrun has more completions arrive at once than a CQ holds.
func overrun(device *memdev.Device, r *rig.Rig, cq *ibverbs.CQ) {
	qp := r.QP(ibverbs.QPConfig{RecvCQ: cq, RecvDepth: 2 * cq.Size()})
	r.Recv(qp, make([]ibverbs.Recv, 2*cq.Size())...)
	require.NoError(r.T, device.FailQP(qp.QPN()))
}

func TestOverrunWakesEveryKindOfWaiter(t *testing.T) {
	eachPausedWait(t, ibverbs.CQConfig{Size: 4}, func(t *testing.T, w pausedWait) {
		sleeper := rig.Go(t, func() error {
			for { // what fitted comes first
				if err := w.wait(); err != nil {
					return err
				}
			}
		})
		sleeper.Parked()
		overrun(w.device, w.Rig, w.Queue)
		assert.ErrorIs(t, sleeper.Wait(), ibverbs.ErrOverrun)
		assert.ErrorIs(t, rig.Go(t, w.wait).Wait(), ibverbs.ErrOverrun)
	})
}

func TestChannelNamesTheCQThatOverran(t *testing.T) {
	device, r := plugIn(t, "")
	channel := r.Channel(ibverbs.ChannelConfig{})
	healthy, broken := r.CQ(ibverbs.CQConfig{Channel: channel}), r.CQ(ibverbs.CQConfig{Channel: channel, Size: 4})
	overrun(device, r, broken)

	buf := make([]ibverbs.Completion, 1)
	for {
		cq, _, err := channel.Wait(r.Context(), buf)
		if require.Same(t, broken, cq); err != nil {
			require.ErrorIs(t, err, ibverbs.ErrOverrun)
			break
		}
	}
	r.Close(broken)
	r.Feed(healthy).Deliver(1)
	cq, _, err := channel.Wait(r.Context(), buf)
	require.NoError(t, err)
	assert.Same(t, healthy, cq)
}

func TestDeviceFailureWakesEveryKindOfWaiter(t *testing.T) {
	for fault, strike := range map[string]func(*memdev.Device){
		"removal":     (*memdev.Device).Remove,
		"event alone": func(d *memdev.Device) { d.Raise(verbs.IBV_EVENT_DEVICE_FATAL, 0) },
	} {
		for name, mode := range rig.Modes {
			t.Run(fault+"/"+name, func(t *testing.T) {
				eachPausedWait(t, ibverbs.CQConfig{Mode: mode}, func(t *testing.T, w pausedWait) {
					waiter := rig.Go(t, w.wait)
					if mode == ibverbs.BusyPoll {
						w.Eventually("polling", func() bool { return w.Queue.Stats().Polls > 0 })
					} else {
						waiter.Parked()
					}
					strike(w.device)
					assert.ErrorIs(t, waiter.Wait(), ibverbs.ErrDeviceFailed)
					w.Eventually("the device to fail", func() bool { return w.Device.Err() != nil })
					assert.ErrorIs(t, w.Device.Err(), ibverbs.ErrDeviceFailed)
					w.Close(w.Device)
				})
			})
		}
	}
}

// A timer or a fallback poll would hide a lost event from every other test.
func TestNothingButAnEventWakesAWaiter(t *testing.T) {
	device, r := plugIn(t, "")
	cq := r.CQ(ibverbs.CQConfig{Mode: ibverbs.Adaptive})
	feed, sleeper := r.Feed(cq), r.Sleeper(cq, 1)
	var calls atomic.Int64
	device.Intercept(func(memdev.Verb) error {
		calls.Add(1)
		return nil
	})
	time.Sleep(time.Duration(r.Laps(1500)) * time.Millisecond)
	assert.Zero(t, calls.Load())
	feed.Deliver(1)
	assert.Equal(t, []uint64{1}, sleeper.IDs())
}

func TestSolicitedOnlyOnAProviderThatRefusesIt(t *testing.T) {
	_, r := plugIn(t, "efa")
	cq := r.CQ(ibverbs.CQConfig{SolicitedOnly: true})
	sleeper := r.Sleeper(cq, 1)
	r.Feed(cq).Deliver(1)
	assert.Equal(t, []uint64{1}, sleeper.IDs(), "it is armed for every completion instead")
}

func TestEventsThatNobodyReadsAreCountedAsLost(t *testing.T) {
	device, r := plugIn(t, "")
	const raised = 1000
	for range raised {
		device.Raise(verbs.IBV_EVENT_LID_CHANGE, 1)
	}
	qp := r.QP(ibverbs.QPConfig{})
	require.NoError(t, device.FailQP(qp.QPN()))
	r.Await(qp.Done()) // its event comes after the others

	var seen, lost int
	for event := r.Event(); event.QP == nil; event = r.Event() {
		require.EqualValues(t, 1, event.Port)
		seen, lost = seen+1, lost+event.Lost
	}
	assert.Positive(t, lost)
	assert.Equal(t, raised, seen+lost)
}

func TestMessageWhoseRepostFailsCanBeReleasedAgain(t *testing.T) {
	device, r := plugIn(t, "")
	sender, receiver := r.RC()
	ring, err := receiver.CreateRecvRing(1, 8)
	require.NoError(t, err)
	r.Do(sender, ibverbs.Send{})
	message, err := ring.Next(r.Context())
	require.NoError(t, err)

	failOnce(device, memdev.PostRecv, syscall.EPERM)
	require.ErrorIs(t, message.Release(), syscall.EPERM)
	require.NoError(t, message.Release())
	r.Do(sender, ibverbs.Send{})
}

func TestEveryStatusHasItsOwnAdvice(t *testing.T) {
	device, r := plugIn(t, "")
	for status := verbs.IBV_WC_LOC_LEN_ERR; status <= verbs.IBV_WC_GENERAL_ERR; status++ {
		qp, _ := r.RC()
		require.NoError(t, device.FailNext(status))
		var failure *ibverbs.CompletionError
		require.ErrorAs(t, r.Try(qp, ibverbs.Send{ID: 7}).Err(), &failure)
		assert.Equal(t, ibverbs.CompletionError{ID: 7, QPN: qp.QPN(), Status: status, VendorErr: failure.VendorErr}, *failure)
		assert.Regexp(t, status.String()+`.*( [a-z]+){4}`, failure.Error())
	}
}

func TestRoutableRoCEv2GIDIsPicked(t *testing.T) {
	entry := func(kind verbs.GIDType) func(int, string) verbs.GIDEntry {
		return func(index int, addr string) verbs.GIDEntry { return memdev.GID(index, netip.MustParseAddr(addr), kind) }
	}
	v1, v2 := entry(verbs.IBV_GID_TYPE_ROCE_V1), entry(verbs.IBV_GID_TYPE_ROCE_V2)
	for name, c := range map[string]struct {
		table []verbs.GIDEntry
		want  int
	}{
		"both in v1 and v2": {[]verbs.GIDEntry{v1(0, "fe80::1"), v2(1, "fe80::1"), v1(2, "192.0.2.1"), v2(3, "192.0.2.1")}, 3},
		"v2 listed first":   {[]verbs.GIDEntry{v2(0, "fe80::1"), v1(1, "fe80::1"), v2(2, "192.0.2.1"), v1(3, "192.0.2.1")}, 2},
		"after a gap":       {[]verbs.GIDEntry{v2(0, "fe80::1"), v2(3, "192.0.2.1")}, 3},
		"IPv4 before IPv6":  {[]verbs.GIDEntry{v2(0, "2001:db8::1"), v2(1, "192.0.2.1")}, 1},
		"IPv4 link-local":   {[]verbs.GIDEntry{v2(0, "169.254.1.1"), v2(1, "2001:db8::1")}, 1},
		"only link-local":   {[]verbs.GIDEntry{v1(0, "fe80::1"), v2(1, "fe80::1")}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			device, r := plugIn(t, "")
			require.NoError(t, device.SetGIDs(c.table...))
			port, err := r.Device.Port(0)
			require.NoError(t, err)
			best, _ := port.BestGID()
			assert.Equal(t, c.want, best.Index)
			qp, peer := r.RC()
			assert.Equal(t, best.Addr, qp.Endpoint().GID)
			r.FeedOver(qp, peer).Deliver(1)
		})
	}
}

func TestRoCEPortWithoutAGID(t *testing.T) {
	device, r := plugIn(t, "")
	require.NoError(t, device.SetGIDs())
	_, err := r.PD.CreateQP(ibverbs.QPConfig{SendCQ: r.CQ(ibverbs.CQConfig{})})
	assert.ErrorContains(t, err, "GID")
}

func TestMulticastReachesEveryAttachedQP(t *testing.T) {
	_, r := plugIn(t, "")
	config := ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, QKey: 9}
	group := netip.MustParseAddr("239.1.2.3")
	members := []*ibverbs.QP{r.QP(config), r.QP(config)}
	for _, qp := range members {
		require.NoError(t, qp.AttachMulticast(group, 0))
		buffer := r.Alloc(ibverbs.GRHSize+8, ibverbs.LocalWrite).Buffer()
		r.Recv(qp, ibverbs.Recv{ID: 1, Buffer: buffer}, ibverbs.Recv{ID: 2, Buffer: buffer})
	}
	sender := r.QP(config)
	to, err := sender.CreateAH(ibverbs.Endpoint{GID: group, QPN: ibverbs.MulticastQPN, QKey: 9}, ibverbs.Route{})
	require.NoError(t, err)

	r.Do(sender, ibverbs.Send{To: to})
	require.NoError(t, members[0].DetachMulticast(group, 0))
	r.Do(sender, ibverbs.Send{To: to})
	assert.Equal(t, []uint64{1}, rig.IDs(r.Succeed(members[0].RecvCQ(), 1)))
	r.Empty(members[0].RecvCQ())
	assert.Equal(t, []uint64{1, 2}, rig.IDs(r.Succeed(members[1].RecvCQ(), 2)))
}
func TestEventExplainsAFlush(t *testing.T) {
	_, r := plugIn(t, "")
	peer, qp := r.RC()
	require.Error(t, r.Try(peer, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("a"), Remote: r.Alloc(1, 0).Remote()}).Err())
	require.Same(t, qp, r.Event().QP)
	assert.ErrorContains(t, qp.Err(), "IBV_EVENT_QP_ACCESS_ERR")
}

func TestMemoryWindowEndsWithItsBuffer(t *testing.T) {
	_, r := plugIn(t, "")
	for _, kind := range []verbs.MWType{verbs.IBV_MW_TYPE_1, verbs.IBV_MW_TYPE_2} {
		owner, guest := r.RC()
		mw, err := r.PD.AllocMW(kind)
		require.NoError(t, err)
		remote, err := owner.PostBind(0, mw, r.Alloc(12, ibverbs.LocalWrite|ibverbs.WindowBind).Slice(4, 8), ibverbs.RemoteWrite)
		require.NoError(t, err)
		r.Do(guest, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("fits"), Remote: remote})
		remote.Len++
		assert.Equal(t, verbs.IBV_WC_REM_ACCESS_ERR, r.Try(guest, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("wider"), Remote: remote}).Status())
	}
}
