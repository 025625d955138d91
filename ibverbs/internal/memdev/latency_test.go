package memdev

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestDataMovesAfterTheLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pair(t, Config{Latency: time.Second}, rc)
		a.memory[0] = 1
		b.recv(8, 9)
		a.send(1)
		pass(time.Second - 1)
		a.send(2)
		assert.Zero(t, b.memory[0])
		a.expect() // its lock orders that read before the device's write
		pass(1)
		a.expect(outcome{id: 1})
		b.expect(outcome{id: 8})
		assert.EqualValues(t, 1, b.memory[0])
		a.expect()
		pass(time.Second - 1)
		a.expect(outcome{id: 2})
		assert.NoError(t, a.dev.net.misuse)
	})
}

func TestSourceThatChangesInFlightIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		flags    verbs.SendFlags
		changed  int
		reported bool
	}{
		"its last byte": {0, 7, true}, "the byte after it": {0, 8, false},
		"inline": {verbs.IBV_SEND_INLINE, 7, false}, "behind a fence": {verbs.IBV_SEND_FENCE, 7, false},
	} {
		bubble(t, name, func(t *testing.T) {
			a, _ := pair(t, Config{Latency: time.Second}, rc)
			wr := a.wr(1, verbs.IBV_WR_RDMA_WRITE, a.sge(0, 8))
			wr.SendFlags |= c.flags
			a.post(wr)
			a.memory[c.changed]++
			a.expect()
			pass(time.Second)
			a.expect(outcome{id: 1})
			assert.Equal(t, c.reported, a.dev.net.misuse != nil)
		})
	}
}

func TestOnlyDestroyingTheQPEndsATransferThatOutlivesAReset(t *testing.T) {
	for name, c := range map[string]struct {
		interrupt func(*end)
		lands     bool
	}{
		"error state":    {func(e *end) { e.moveTo(verbs.IBV_QPS_ERR) }, true},
		"reset":          {func(e *end) { e.moveTo(verbs.IBV_QPS_RESET) }, true},
		"deregistration": {func(e *end) { require.NoError(e.t, e.DeregMR(e.mr)) }, true},
		"destruction":    {func(e *end) { require.NoError(e.t, e.DestroyQP(e.qp)) }, false},
	} {
		for kind, start := range map[string]func(a, b *end){
			"read":    func(a, _ *end) { a.post(a.wr(1, verbs.IBV_WR_RDMA_READ, a.sge(0, 8))) },
			"receive": func(a, b *end) { a.recv(1); b.send(2) },
		} {
			bubble(t, name+" during a "+kind, func(t *testing.T) {
				a, b := pair(t, Config{Quirks: quirks.Quirks{OutlivesReset: true}, Latency: time.Second}, rc)
				b.memory[0] = 1
				start(a, b)
				c.interrupt(a)
				assert.Equal(t, c.lands, a.dev.MayWrite(a.memory))
				a.expect() // not even a flush, which would hand the buffer back
				pass(time.Second)
				assert.Equal(t, c.lands, a.memory[0] == 1)
				assert.False(t, a.dev.MayWrite(a.memory))
				if name == "error state" {
					a.expect(outcome{1, flushed})
				}
			})
		}
	}
}
