package rdmanet_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

var fullBuffers, leastBuffers = [2]int{128 << 10, 128 << 10}, [2]int{4 << 10, 4 << 10}

func TestSuiteWithTheLeastBuffers(t *testing.T) {
	rdmanet.LimitLockedMemory(t, 64<<10)
	for _, provider := range []string{"rxe", "siw"} {
		t.Run(provider, func(t *testing.T) {
			streamtest.Run(t, func(t *testing.T) streamtest.World { return begin(t, provider).World })
		})
	}
}

func TestBuffersShrinkAndRecoverWithTheBudget(t *testing.T) {
	spent := rdmanet.LimitLockedMemory(t, 8<<20)
	synctest.Test(t, func(t *testing.T) {
		w := begin(t, "")
		var conns []*rdmanet.Conn
		for range 20 {
			client, server := w.Pair(rdmanet.Dialer{})
			conns = append(conns, client, server)
		}
		assert.Equal(t, fullBuffers, conns[0].Buffers())
		assert.Equal(t, leastBuffers, conns[len(conns)-1].Buffers())
		assert.LessOrEqual(t, spent(), int64(1<<20))

		asked, _ := w.Pair(rdmanet.Dialer{ReadBuffer: 1 << 20})
		assert.Equal(t, [2]int{1 << 20, 4 << 10}, asked.Buffers(), "a size that was set is kept")
		_, err := rdmanet.Dial(w.Client, w.Host+":1")
		require.Error(t, err)

		before := spent()
		for _, conn := range conns {
			require.NoError(t, conn.Close())
		}
		assert.Less(t, spent(), before)
	})
	assert.Zero(t, spent())
}

func TestWithoutALimitBuffersStayFull(t *testing.T) {
	w := begin(t, "")
	for range 40 {
		client, server := w.Pair(rdmanet.Dialer{})
		require.Equal(t, fullBuffers, client.Buffers())
		require.Equal(t, fullBuffers, server.Buffers())
	}
}

func TestShrunkenBuffersTakeAsMuchAheadOfRead(t *testing.T) {
	rdmanet.LimitLockedMemory(t, 0)
	onEach(t, func(t *testing.T, w world) {
		client, server := w.Pair(rdmanet.Dialer{})
		require.Equal(t, leastBuffers, server.Buffers())
		data := streamtest.Pattern(128 << 10)
		for _, conn := range []*rdmanet.Conn{client, server} {
			_, err := conn.Write(data)
			require.NoError(t, err)
		}
		w.Expect(client, data)

		n, err := client.Write(data)
		require.Error(t, err, "the heap takes no more than that")
		assert.LessOrEqual(t, n, 8<<10)
	})
}
