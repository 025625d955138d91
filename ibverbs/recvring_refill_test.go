package ibverbs

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

func TestARingThatCanGrowIsNotExhaustedByAQPThatGoesMeanwhile(t *testing.T) {
	r := newMemoryRig(t, quirks.Quirks{HasDC: true})
	srq, cq := got(r.pd.CreateSRQ(SRQConfig{}))(r), r.cq(CQConfig{})
	ring := got(srq.CreateRecvRing(cq, 1, 8))(r)
	config := QPConfig{Type: QPTypeDCT, SendCQ: cq, SRQ: srq}
	first, second := r.qp(config), r.qp(config)
	require.NoError(t, first.Close())

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.fake.Intercept(func(verb memdev.Verb) error {
		if verb == memdev.RegMR { // the ring is adding a buffer
			assert.NoError(t, second.Close())
			cancel()
		}
		return nil
	})
	_, err := ring.Next(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}
