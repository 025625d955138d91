package ibverbs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

func TestDefaultCQGrowsOrRations(t *testing.T) {
	const qps, each = 40, 60
	for name, h := range map[string]quirks.Quirks{"grows": {}, "rations": {FixedCQSize: true}} {
		t.Run(name, func(t *testing.T) {
			r := newMemoryRig(t, h)
			cq := r.cq(CQConfig{})
			var all []*QP
			var posted int
			for range qps {
				qp := r.qp(QPConfig{SendCQ: cq})
				n, err := qp.PostRecv(make([]Recv, each)...)
				if n < each {
					require.ErrorIs(t, err, ErrQueueFull)
					require.ErrorContains(t, err, "CQConfig.Size")
				}
				all, posted = append(all, qp), posted+n
			}
			assert.Equal(t, min(qps*each, cq.Size()), posted)
			assert.Equal(t, h.FixedCQSize, posted < qps*each)

			for _, qp := range all {
				require.NoError(t, qp.Abort())
			}
			r.collect(cq, posted)
			r.empty(cq)
			got(r.qp(QPConfig{SendCQ: cq}).PostRecv(make([]Recv, each)...))(r)
		})
	}
}
