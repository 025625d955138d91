//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

func TestPostAndPollDoNotAllocate(t *testing.T) {
	eachShape(func(name string, s shape, impl impl) {
		if slices.Contains([]string{"cgo", "purego"}, impl.name) {
			return
		}
		t.Run(name, func(t *testing.T) {
			c := impl.calls(t, s)
			assert.Zero(t, rig.AllocsPerRun(t, 40, func() {
				c.postRecvs(lap)
				c.postSends(lap)
				letAdapterWork()
				c.poll(lap)
			}))
		})
	})
}

// Requests that are written in the call must stay on the caller's stack.
func TestLiteralRequestsDoNotAllocate(t *testing.T) {
	for _, impl := range safeImpls {
		q := impl.queues(t, shape{batch: 1, depth: lap})
		qp, err := q.qp.PD().CreateQP(ibverbs.QPConfig{SendCQ: q.qp.SendCQ(), SendSGEs: 2, RecvSGEs: 2, MaxInline: 8})
		require.NoError(t, err)
		require.NoError(t, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
		b := q.from[0]
		assert.Zero(t, rig.AllocsPerRun(t, 20, func() {
			var data [8]byte
			_, sendErr := qp.PostSend(ibverbs.Send{Buffer: b, More: []ibverbs.Buffer{b}}, ibverbs.Send{Inline: data[:]})
			_, recvErr := qp.PostRecv(ibverbs.Recv{Buffer: b, More: []ibverbs.Buffer{b}})
			err = cmp.Or(err, sendErr, recvErr)
		}), impl.name)
		assert.NoError(t, err)
	}
}
