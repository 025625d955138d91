package ibverbs_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/logqueue"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

type logWriter func(line string)

func (w logWriter) Write(p []byte) (int, error) {
	w(strings.TrimSpace(string(p)))
	return len(p), nil
}

func lineLogger(level slog.Level, write logWriter) *slog.Logger {
	return slog.New(slog.NewTextHandler(write, &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}

func TestALoggerHearsOfStatesAndEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines := make(chan string, 100)
		s := newSite(t, memdev.Config{}, ibverbs.WithLogger(lineLogger(slog.LevelDebug, func(line string) {
			assert.NoError(t, ibverbs.Dump(new(strings.Builder))) // it takes every queue's lock
			lines <- line
		})))
		qp := s.qp(ibverbs.QPConfig{})
		require.NoError(t, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
		require.NoError(t, s.mem.FailNext(verbs.IBV_WC_REM_OP_ERR))
		require.Error(t, s.do(qp, ibverbs.Send{}))
		require.NoError(t, qp.Modify(&verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE))
		require.NoError(t, qp.Close())
		s.mem.SetLink(false)
		s.mem.Fail()
		for _, want := range []string{
			`^level=DEBUG msg="RDMA QP state" device=mem0 qpn=17 state=connecting$`, `state=ready$`,
			`^level=WARN .* state=failed error=".*IBV_WC_REM_OP_ERR`, `state=reset$`, `state=closed$`,
			`^level=WARN msg="RDMA event" device=mem0 event=IBV_EVENT_PORT_ERR port=1$`, `event=IBV_EVENT_DEVICE_FATAL$`,
			`^level=ERROR msg="RDMA device failed"`,
		} {
			assert.Regexp(t, want, <-lines)
		}
	})
}

func TestASlowLoggerHoldsNothingUpAndIsToldWhatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines := make(chan string)
		ibverbs.SetLogger(lineLogger(slog.LevelInfo, func(line string) { lines <- line }))
		defer ibverbs.SetLogger(nil)
		s := newSite(t, memdev.Config{})
		for range 1 + logqueue.Limit + 5 {
			s.mem.Raise(verbs.IBV_EVENT_LID_CHANGE, 1)
			synctest.Wait()
		}
		for range 1 + logqueue.Limit {
			require.Contains(t, <-lines, "IBV_EVENT_LID_CHANGE")
		}
		assert.Equal(t, `level=WARN msg="RDMA log records dropped" count=5`, <-lines)
	})
}

func TestDumpSaysWhoWaitsForWhat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memdev.Config{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		qp, peer := s.pair()
		s.mem.SetPaused(true)
		s.post(peer, ibverbs.Send{ID: 5, Flags: ibverbs.Unsignaled})
		request, err := qp.StartSend(ibverbs.Send{ID: 42})
		require.NoError(t, err)
		window, err := qp.CreateSendWindow(ibverbs.SendWindowConfig{})
		require.NoError(t, err)
		_, err = window.Post(ctx, ibverbs.Send{})
		require.NoError(t, err)
		ring, err := peer.CreateRecvRing(4, 64)
		require.NoError(t, err)
		srq, err := s.pd.CreateSRQ(ibverbs.SRQConfig{})
		require.NoError(t, err)
		shared, err := srq.CreateRecvRing(s.qp(ibverbs.QPConfig{SRQ: srq}).RecvCQ(), 2, 64)
		require.NoError(t, err)
		pool, err := s.pd.CreatePool(1, 64, 0)
		require.NoError(t, err)
		pool.TryGet()
		for _, wait := range []func() error{
			func() error { _, err := request.Wait(ctx); return err },
			func() error { return window.Sync(ctx) },
			func() error { _, err := ring.Next(ctx); return err },
			func() error { _, err := shared.Next(ctx); return err },
			func() error { _, err := pool.Get(ctx); return err },
			func() error { _, err := qp.SendCQ().Wait(ctx, make([]ibverbs.Completion, 1)); return err },
		} {
			go func() { assert.ErrorIs(t, wait(), context.Canceled) }()
		}
		dump := func() string {
			synctest.Wait()
			var text strings.Builder
			require.NoError(t, ibverbs.Dump(&text))
			return text.String()
		}
		assert.Regexp(t, `device mem0
  CQ \d+: armed, 0 events, 0 completions polled, 0 of them not taken
    1 waiting in CQ.Wait, Drain or Completions
  CQ .*
  CQ .*
  QP 0x11: IBV_QPT_RC, ready
    sends to CQ \d+: 3 outstanding, 3 posted, 0 completed, 0 failed
    receives to CQ \d+: 0 outstanding.*
    1 waiting in a SendWindow
    1 waiting in Request.Wait, for send 42, behind 0 others
  QP 0x12: IBV_QPT_RC, ready
    sends .*; the oldest has ID 5; all are unsignalled, so no completion is due
    receives to CQ \d+: 4 outstanding.*
    1 waiting in RecvRing.Next
  QP 0x13: IBV_QPT_RC, connecting
    sends .*
    receives from SRQ \d+ to CQ \d+
  SRQ \d+
    receives: 2 outstanding.*
    1 waiting in RecvRing.Next
  pool \d+: 1 of 1 buffers lent
    1 waiting in Pool.Get
`, dump())
		cancel()
		assert.NotContains(t, dump(), "waiting")
		assert.ErrorIs(t, ibverbs.Dump(nil), ibverbs.ErrInvalid)
	})
}
