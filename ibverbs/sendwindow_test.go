package ibverbs

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWindowsShareAQP(t *testing.T) {
	underQuirks(t, func(t *testing.T, r *memoryRig) {
		const writes = 100
		qp, _ := r.pair(QPConfig{SendDepth: 8}, QPConfig{})
		write := Send{Op: OpWrite, Buffer: r.alloc(1).Buffer(), Remote: r.alloc(1).Remote()}
		windows := make([]*SendWindow, 3)
		for i := range windows {
			windows[i] = got(qp.CreateSendWindow(SendWindowConfig{SignalEvery: 8}))(r)
			got(windows[i].Post(t.Context(), write, write, write))(r)
		}
		require.NoError(t, windows[0].Close()) // with unsignalled requests in the queue

		var posting sync.WaitGroup
		for _, w := range windows[1:] {
			posting.Go(func() {
				assert.NoError(t, errorOf(w.Post(t.Context(), slices.Repeat([]Send{write}, writes)...)))
				assert.NoError(t, w.Sync(t.Context()))
				assert.EqualValues(t, 3+writes, w.Completed())
			})
		}
		posting.Wait()
		r.empty(qp.SendCQ())
	})
}
