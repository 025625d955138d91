//go:build linux && !nordma

package faults

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/internal/rig"
)

const poll, arm, send, recv = fakeverbs.PollCQ, fakeverbs.ReqNotifyCQ, fakeverbs.PostSend, fakeverbs.PostRecv

// assertDirect runs traffic over a feed, and checks which verbs came by the direct path.
func assertDirect(t *testing.T, fake *fakeverbs.Fake, r *rig.Rig, feed rig.Feed, want ...fakeverbs.Verb) {
	t.Helper()
	type calls struct{ all, direct int64 }
	before := make(map[fakeverbs.Verb]calls)
	for _, verb := range []fakeverbs.Verb{poll, arm, send, recv} {
		all, direct := fake.Calls(verb)
		before[verb] = calls{all, direct}
	}
	sleeper := r.Sleeper(feed.Receiver.RecvCQ(), 1)
	feed.Deliver(1)
	sleeper.IDs()

	var direct []fakeverbs.Verb
	for verb, calls := range before {
		all, directly := fake.Calls(verb)
		require.Greater(t, all, calls.all, verb)
		if directly > calls.direct {
			direct = append(direct, verb)
		}
	}
	if !ffi.HasDirect {
		want = nil
	}
	assert.ElementsMatch(t, want, direct)
}

func TestCallPathByProviderAndOption(t *testing.T) {
	for name, c := range map[string]struct {
		provider fakeverbs.Provider
		path     ibverbs.CallPath
		direct   []fakeverbs.Verb
	}{
		"mlx5":             {fakeverbs.MLX5, ibverbs.PathAuto, []fakeverbs.Verb{poll, arm, send, recv}},
		"efa":              {fakeverbs.EFA, ibverbs.PathAuto, []fakeverbs.Verb{poll, arm, send, recv}},
		"rxe":              {fakeverbs.RXE, ibverbs.PathAuto, []fakeverbs.Verb{poll, recv}},
		"siw":              {fakeverbs.SIW, ibverbs.PathAuto, []fakeverbs.Verb{poll, arm, recv}},
		"unknown":          {fakeverbs.Unknown, ibverbs.PathAuto, nil},
		"forced direct":    {fakeverbs.Unknown, ibverbs.PathDirect, []fakeverbs.Verb{poll, arm, send, recv}},
		"forced scheduler": {fakeverbs.MLX5, ibverbs.PathScheduler, nil},
	} {
		t.Run(name, func(t *testing.T) {
			fake, r := plug(t, fakeverbs.Config{Provider: c.provider}, ibverbs.WithCallPath(c.path))
			assertDirect(t, fake, r, r.Feed(r.CQ(ibverbs.CQConfig{})), c.direct...)
		})
	}
}

func TestRawHandleEndsDirectCallsOnLinkedQueuesAlone(t *testing.T) {
	for name, take := range map[string]func(rig.Feed){
		"CQ": func(f rig.Feed) { f.Receiver.RecvCQ().Raw() },
		"QP": func(f rig.Feed) { f.Sender.Raw() },
	} {
		t.Run(name, func(t *testing.T) {
			fake, r := plug(t, fakeverbs.Config{})
			// One CQ links the two ends of the feed, whose other CQs are their own.
			linked := func(shared *ibverbs.CQ) rig.Feed {
				return r.FeedOver(r.Pair(ibverbs.QPConfig{RecvCQ: shared}, ibverbs.QPConfig{SendCQ: shared}))
			}
			shared := r.CQ(ibverbs.CQConfig{})
			taken, apart := linked(shared), linked(r.CQ(ibverbs.CQConfig{}))
			take(taken)

			assertDirect(t, fake, r, taken)
			assertDirect(t, fake, r, linked(shared))
			assertDirect(t, fake, r, apart, poll, arm, send, recv)
		})
	}
}
