package queuelock

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCancelledWaitsNeitherLoseNorDoubleTheTurn(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	var (
		turn           = NewTurn()
		count          int64
		taken, refused atomic.Int64
		all            sync.WaitGroup
	)
	for _, ctx := range []context.Context{t.Context(), cancelled, cancelled, t.Context(), cancelled} {
		all.Go(func() {
			// On a busy machine the first turns can all pass without two goroutines meeting.
			for i := 0; i < 20_000 || refused.Load() == 0 && i < 20_000_000; i++ {
				if turn.Take(ctx, nil) != nil {
					refused.Add(1)
					continue
				}
				before := count
				if taken.Add(1); i%50 == 0 {
					runtime.Gosched()
				}
				count = before + 1
				turn.End()
			}
		})
	}
	all.Wait()
	assert.Equal(t, taken.Load(), count)
	assert.Positive(t, refused.Load())
	assert.Zero(t, turn.wanting.Load())
	assert.Empty(t, turn.handed)
}
