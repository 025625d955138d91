package seeded

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

func TestAnotherProvidersCodesAreADifference(t *testing.T) {
	device, err := ibverbstest.NewHosts(t, 1, ibverbstest.Provider("rxe"))[0].Open()
	require.NoError(t, err)
	r, p := rig.On(t, device), generate(0, nil)
	p.steps = []step{{postRecv, 1, []request{{size: 8}}}, {postSend, 0, []request{{size: 100}}}}
	assert.Empty(t, compare(r, p, "rxe", paces))
	assert.Contains(t, compare(r, p, "mlx5", []pace{{timeout: time.Second}}), "IBV_WC_LOC_QP_OP_ERR")
}
