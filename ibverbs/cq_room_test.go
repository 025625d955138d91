package ibverbs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

func TestDefaultCQHasRoomForAllItsQueues(t *testing.T) {
	const qps, each = 40, 60
	for name, h := range map[string]quirks.Quirks{"resized": {}, "added to": {FixedCQSize: true}, "half usable": {FixedCQSize: true, HalfCQ: true}} {
		t.Run(name, func(t *testing.T) {
			r := newMemoryRig(t, h)
			cq, size := r.cq(CQConfig{}), 0
			for round := range 3 {
				var all []*QP
				for range qps {
					qp := r.qp(QPConfig{SendCQ: cq})
					require.Equal(t, each, got(qp.PostRecv(make([]Recv, each)...))(r))
					all = append(all, qp)
				}
				for _, qp := range all {
					require.NoError(t, qp.Abort())
				}
				r.collect(cq, qps*each)
				r.empty(cq)
				for _, qp := range all {
					require.NoError(t, qp.Close())
				}
				if round > 0 {
					assert.Equal(t, size, cq.Size(), "closed QPs give their room back")
				}
				size = cq.Size()
			}
		})
	}
}
