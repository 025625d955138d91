//go:build linux && !nordma

package efa

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/efadv"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/conformance"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rig"
)

// The emulated adapter's limits.
const (
	maxSend = 8928
	maxRDMA = 1 << 20
)

func TestConformance(t *testing.T) {
	onLibefa(t, func(t *testing.T, first *rig.Rig) {
		conformance.Run(t, conformance.Target{Column: "efa", Open: func(t *testing.T) *rig.Rig {
			r := openLibefa(t)
			r.Extended = first.Extended
			return r
		}})
	})
}

func TestWhatSRDCannotDoIsRefusedBeforeThePost(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig.Rig) {
		l := newLink(r, ibverbs.QPConfig{SendSGEs: 2, MaxInline: 8})
		big, one, remote := r.Alloc(maxSend+1, access).Buffer(), l.local.Buffer().Slice(0, 1), l.remote.Buffer().Remote()
		for reason, c := range map[string]struct {
			send ibverbs.Send
			is   error
		}{
			"keeps no order":          {ibverbs.Send{Flags: ibverbs.Fence}, errors.ErrUnsupported},
			"SRD takes one":           {ibverbs.Send{Op: ibverbs.OpRead, Buffer: one, More: []ibverbs.Buffer{one}}, errors.ErrUnsupported},
			"inline write|not report": {ibverbs.Send{Op: ibverbs.OpWrite, Inline: []byte{1}}, errors.ErrUnsupported},
			"takes 8928 at once":      {ibverbs.Send{Buffer: big}, ibverbs.ErrInvalid},
		} {
			c.send.To, c.send.Remote = l.to, remote
			n, err := l.a.PostSend(l.request(ibverbs.OpRead, 1), c.send)
			assert.Zero(t, n)
			assert.ErrorIs(t, err, c.is)
			assert.Regexp(t, reason, err)
		}
		assert.ErrorIs(t, failure(r.PD.CreateQP(ibverbs.QPConfig{SendCQ: l.a.SendCQ(), Type: ibverbs.QPTypeSRD, RNRRetries: 8})), ibverbs.ErrInvalid)
		assert.ErrorIs(t, failure(r.PD.CreateQP(ibverbs.QPConfig{SendCQ: l.a.SendCQ(), Type: verbs.IBV_QPT_UD, RNRRetries: 1})), ibverbs.ErrInvalid)
		l.settled()
	})
}

func TestTheLongestRequestsArrive(t *testing.T) {
	r := openLibefa(t)
	l := newLink(r, ibverbs.QPConfig{SendSGEs: 2, RecvSGEs: 2})
	from, to := r.Alloc(maxRDMA+1, access), r.Alloc(maxRDMA+1, access)
	for i := range from.Bytes() {
		from.Bytes()[i] = byte(i % 251)
	}
	// The length of this receive's second buffer is 0 in 16 bits.
	r.Recv(l.b, ibverbs.Recv{Buffer: to.Buffer().Slice(0, 5), More: []ibverbs.Buffer{to.Buffer().Slice(5, 5+1<<16)}})
	send := ibverbs.Send{To: l.to, Buffer: from.Buffer().Slice(0, 9), More: []ibverbs.Buffer{from.Buffer().Slice(9, maxSend)}}
	require.NoError(t, r.Try(l.a, send).Err())
	assert.Equal(t, from.Bytes()[:maxSend], to.Bytes()[:r.Succeed(l.b.RecvCQ(), 1)[0].Len()])

	read := ibverbs.Send{Op: ibverbs.OpRead, To: l.to, Buffer: to.Buffer(), Remote: from.Buffer().Remote()}
	require.ErrorContains(t, failure(l.a.PostSend(read)), "takes 1048576 at once")
	require.Len(t, must(l.a.Split(read))(t), 2)
	require.NoError(t, l.a.Transfer(r.Context(), read))
	assert.Equal(t, from.Bytes(), to.Bytes())
}

func TestFlagsThatLibefaRefusesAreHarmless(t *testing.T) {
	r := openLibefa(t)
	for kind, flags := range map[verbs.QPType]ibverbs.SendFlags{
		ibverbs.QPTypeSRD: ibverbs.Solicited, verbs.IBV_QPT_UD: ibverbs.Solicited | ibverbs.Fence,
	} {
		l := newLink(r, ibverbs.QPConfig{Type: kind, MaxInline: 32, RecvCQ: r.CQ(ibverbs.CQConfig{SolicitedOnly: true})})
		r.Recv(l.b, ibverbs.Recv{Buffer: l.remote.Buffer()})
		sleeper := r.Sleeper(l.b.RecvCQ(), 1)
		require.NoError(t, r.Try(l.a, ibverbs.Send{To: l.to, Flags: flags, Inline: []byte("hello")}).Err())
		c := sleeper.Completions()[0]
		assert.Equal(t, "hello", string(l.remote.Bytes()[map[verbs.QPType]int{verbs.IBV_QPT_UD: ibverbs.GRHSize}[kind]:c.Len()]))
		assert.ErrorIs(t, failure(l.b.CreateReplyAH(c, l.remote.Bytes())), errors.ErrUnsupported)
	}
}

func TestRNRRetriesReachTheAdapter(t *testing.T) {
	r := openLibefa(t)
	emulated.ByHand(t)
	patient, hasty := newLink(r, ibverbs.QPConfig{}), newLink(r, ibverbs.QPConfig{RNRRetries: 3})
	r.Send(patient.a, patient.request(ibverbs.OpSend, 1))
	r.Send(hasty.a, hasty.request(ibverbs.OpSend, 1))
	emulated.Step()
	r.Empty(hasty.a.SendCQ())
	for range 20 {
		emulated.Step()
	}
	assert.Equal(t, verbs.IBV_WC_RNR_RETRY_EXC_ERR, r.Collect(hasty.a.SendCQ(), 1)[0].Status())
	patient.expect(1)
	emulated.Step()
	r.Succeed(patient.a.SendCQ(), 1)
}

func TestAnAdapterSaysWhatItLacks(t *testing.T) {
	emulated.Basic(t)
	r := openLibefa(t)
	for _, f := range []ibverbs.Feature{ibverbs.FeatureRead, ibverbs.FeatureWrite, ibverbs.FeatureWriteImm, ibverbs.FeatureRNRRetry, ibverbs.FeatureChannels} {
		assert.ErrorIs(t, r.Device.Supports(f), errors.ErrUnsupported, f)
	}
	assert.ErrorIs(t, failure(r.Device.CreateChannel(ibverbs.ChannelConfig{})), errors.ErrUnsupported)
	assert.ErrorContains(t, failure(r.Device.CreateCQ(ibverbs.CQConfig{})), "BusyPoll")

	config := ibverbs.QPConfig{Type: ibverbs.QPTypeSRD, SendCQ: r.CQ(ibverbs.CQConfig{Mode: ibverbs.BusyPoll}), RecvCQ: r.CQ(ibverbs.CQConfig{Mode: ibverbs.BusyPoll})}
	l := newLink(r, config)
	assert.ErrorIs(t, failure(l.a.PostSend(l.request(ibverbs.OpRead, 1))), errors.ErrUnsupported)
	for range 3 {
		l.expect(batch)
		r.Send(l.a, l.chain(ibverbs.OpSend, 0)...)
		shuffled(t, batch, rig.IDs(r.Succeed(config.SendCQ, batch)))
		r.Succeed(config.RecvCQ, batch)
	}
	config.RNRRetries = 1
	assert.ErrorIs(t, failure(r.PD.CreateQP(config)), errors.ErrUnsupported)
}

// The adapter flushes as it destroys, and libefa fails a poll for each of those completions.
func TestAQPThatGoesWithRequestsLeavesItsCQUsable(t *testing.T) {
	onLibefa(t, func(t *testing.T, r *rig.Rig) {
		cq := r.CQ(ibverbs.CQConfig{})
		config := ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq}
		closed, drained, kept := newLink(r, config), newLink(r, config), newLink(r, config)
		resume := emulated.ByHand(t) // so the error state flushes nothing
		r.Send(closed.a, closed.chain(ibverbs.OpRead, 0)...)
		r.Send(drained.a, drained.chain(ibverbs.OpRead, 0)...)
		r.Close(closed.a)
		assert.Equal(t, rig.Count(batch), rig.IDs(must(drained.a.Drain(r.Context()))(t)))
		r.Empty(cq)
		resume()
		r.Send(kept.a, kept.chain(ibverbs.OpRead, 0)...)
		shuffled(t, batch, rig.IDs(r.Succeed(cq, batch)))
		kept.settled()
	})
}

func TestOnlyAnIdleQPIsResetInPlace(t *testing.T) {
	l := newLink(openLibefa(t), ibverbs.QPConfig{})
	l.expect(1)
	require.NoError(t, l.b.Reset())
	assert.EqualValues(t, 1, l.b.Stats().Recv.Dropped)

	// A QP whose handle is lent cannot be replaced.
	require.NotNil(t, l.b.Raw())
	assert.ErrorIs(t, l.b.Reset(), errors.ErrUnsupported)
	to, err := l.a.CreateAH(l.b.Endpoint(), ibverbs.Route{})
	require.NoError(t, err)
	l.expect(1)
	send := l.request(ibverbs.OpSend, 1)
	send.To = to
	require.NoError(t, l.Try(l.a, send).Err())
	l.Succeed(l.b.RecvCQ(), 1)
}

// A region that is closed under a request is the QP's own mistake, for which efa raises no event.
func TestAQPThatNoQPErrorEventEndsEachRequestOnce(t *testing.T) {
	onLibefa(t, func(t *testing.T, r *rig.Rig) {
		l := newLink(r, ibverbs.QPConfig{})
		resume := emulated.ByHand(t)
		sends, gone := l.chain(ibverbs.OpRead, 0), r.Alloc(1, ibverbs.LocalWrite)
		sends[5].Buffer = gone.Buffer()
		r.Send(l.a, sends...)
		r.Close(gone)
		resume()
		shuffled(t, batch, rig.IDs(r.Collect(l.a.SendCQ(), batch)))
		r.Await(l.a.Done())
		assert.ErrorContains(t, l.a.Err(), "LOC_PROT_ERR")
		l.settled()
	})
}

func TestARawHandleRulesOutUnsignaledRequests(t *testing.T) {
	l := newLink(openLibefa(t), ibverbs.QPConfig{})
	require.NotNil(t, l.a.Raw())
	assert.ErrorIs(t, failure(l.a.PostSend(l.chain(ibverbs.OpRead, ibverbs.Unsignaled)...)), errors.ErrUnsupported)
	assert.NoError(t, l.Try(l.a, l.request(ibverbs.OpRead, 1)).Err())
}

func TestOnlyAUDQPCanBeAdopted(t *testing.T) {
	r := openLibefa(t)
	cq := r.CQ(ibverbs.CQConfig{})
	attr := verbs.QPInitAttr{
		SendCQ: cq.Raw(), RecvCQ: cq.Raw(), QPType: verbs.IBV_QPT_UD, Cap: verbs.QPCap{MaxSendWR: 4, MaxRecvWR: 4, MaxSendSGE: 1, MaxRecvSGE: 1},
	}
	ud := must(verbs.CreateQP(r.PD.Raw(), &attr))(t)
	attr.QPType = ibverbs.QPTypeSRD
	srd := must(efadv.CreateDriverQP(r.PD.Raw(), &attr, efadv.EFADV_QP_DRIVER_TYPE_SRD))(t)
	assert.ErrorIs(t, failure(r.PD.AdoptQP(srd, ibverbs.QPConfig{SendCQ: cq})), errors.ErrUnsupported)
	qp := must(r.PD.AdoptQP(ud, ibverbs.QPConfig{SendCQ: cq}))(t)
	to := must(qp.CreateAH(qp.Endpoint(), ibverbs.Route{}))(t)
	assert.NoError(t, r.Try(qp, ibverbs.Send{To: to, Flags: ibverbs.Solicited}).Err())
	r.Close(qp)
	assert.NoError(t, errors.Join(verbs.DestroyQP(ud), verbs.DestroyQP(srd)))
}

func TestPostsAreDirectAndDoNotAllocate(t *testing.T) {
	l := newLink(openLibefa(t), ibverbs.QPConfig{MaxInline: 8})
	send, recv := l.a.CallPaths()
	assert.Equal(t, ffi.HasDirect, send == ibverbs.PathDirect && recv == ibverbs.PathDirect)
	emulated.ByHand(t)
	sends := []ibverbs.Send{l.request(ibverbs.OpRead, 1), l.request(ibverbs.OpSendImm, 2), {To: l.to, Inline: []byte{1}, Flags: ibverbs.Unsignaled}}
	recvs, buf := []ibverbs.Recv{l.room(1), l.room(2)}, make([]ibverbs.Completion, 8)
	const runs = 200
	total := 0
	count := func(n int, _ error) { total += n }
	assert.Zero(t, rig.AllocsPerRun(t, runs, func() {
		count(l.b.PostRecv(recvs...))
		count(l.a.PostSend(sends...))
		emulated.Step()
		count(l.a.SendCQ().Poll(buf))
		count(l.b.RecvCQ().Poll(buf))
	}))
	assert.Equal(t, (runs+1)*(2+3+2+2), total)
}

// libefa holds a spinlock from ibv_wr_start to ibv_wr_complete, and its poll takes the same.
func TestPostsBesidePollsSurviveTheCollector(t *testing.T) {
	const chains = 3000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4)) // so that all three goroutines can run at once
	r := openLibefa(t)
	l := newLink(r, ibverbs.QPConfig{SendDepth: 1024, SendCQ: r.CQ(ibverbs.CQConfig{Mode: ibverbs.BusyPoll})})
	var stop atomic.Bool
	defer stop.Store(true)
	ctx := l.Context()
	collector := rig.Go(t, func() error {
		for stats := new(runtime.MemStats); !stop.Load(); time.Sleep(50 * time.Microsecond) {
			runtime.ReadMemStats(stats) // stops the world, as each collection does
		}
		return nil
	})
	poster := rig.Go(t, func() error {
		sends := l.chain(ibverbs.OpRead, 0)
		for range chains {
			for rest := sends; len(rest) > 0 && ctx.Err() == nil; runtime.Gosched() {
				n, err := l.a.PostSend(rest...)
				if rest = rest[n:]; err != nil && !errors.Is(err, ibverbs.ErrQueueFull) {
					return err
				}
			}
		}
		return ctx.Err()
	})
	counts := map[uint64]int{}
	for _, c := range l.Succeed(l.a.SendCQ(), chains*batch) {
		counts[c.ID()]++
	}
	stop.Store(true)
	require.NoError(t, errors.Join(poster.Wait(), collector.Wait()))
	for _, id := range rig.Count(batch) {
		assert.Equal(t, chains, counts[id])
	}
	l.settled()
}
