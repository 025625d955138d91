package memdev

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

func TestQPNumbersAreUsedAgain(t *testing.T) {
	a, b := pair(t, Config{}, rc)
	require.NoError(t, a.DestroyQP(a.qp))
	assert.NotEqual(t, a.qpn(), b.withQP(rc).qpn(), "on another device")
	assert.Equal(t, a.qpn(), a.withQP(rc).qpn())
	assert.NotEqual(t, a.qpn(), a.withQP(rc).qpn())
}

func TestMessageThatIsTooLong(t *testing.T) {
	const rts, failed = verbs.IBV_QPS_RTS, verbs.IBV_QPS_ERR
	for _, c := range []struct {
		provider string
		kind     verbs.QPType
		sender   verbs.WCStatus
		receiver []outcome
		state    verbs.QPState
	}{
		{"mlx4", rc, verbs.IBV_WC_REM_INV_REQ_ERR, []outcome{{1, verbs.IBV_WC_LOC_LEN_ERR}}, failed},
		{"rxe", rc, verbs.IBV_WC_REM_OP_ERR, []outcome{{1, verbs.IBV_WC_LOC_QP_OP_ERR}}, failed},
		{"mlx4", ud, success, []outcome{{1, verbs.IBV_WC_LOC_LEN_ERR}}, rts},
		{"mlx5", ud, success, []outcome{{1, verbs.IBV_WC_LOC_LEN_ERR}}, failed},
		{"rxe", ud, success, nil, rts},
	} {
		a, b := pair(t, must(Like(c.provider)), c.kind)
		b.recv(1)
		a.post(a.wr(2, verbs.IBV_WR_SEND, a.sge(0, 65)))
		a.expect(outcome{2, c.sender})
		b.expect(c.receiver...)
		assert.Equal(t, c.state, b.state(), "%+v", c)
	}
}

func TestFailedDatagramOnProviders(t *testing.T) {
	for provider, state := range map[string]verbs.QPState{"mlx5": verbs.IBV_QPS_SQE, "rxe": verbs.IBV_QPS_ERR} {
		a, _ := pair(t, must(Like(provider)), ud)
		a.post(a.wr(1, verbs.IBV_WR_SEND, verbs.NewSGE(a.memory[:8], 0)))
		a.expect(outcome{1, verbs.IBV_WC_LOC_PROT_ERR})
		assert.Equal(t, state, a.state(), provider)
	}
}

func TestSpentRetriesRaiseTheProvidersEvent(t *testing.T) {
	for provider, want := range map[string][]verbs.EventType{
		"mlx5": nil, "bnxt_re": {verbs.IBV_EVENT_QP_ACCESS_ERR}, "irdma": {verbs.IBV_EVENT_QP_FATAL},
	} {
		bubble(t, provider, func(t *testing.T) {
			a, _ := pair(t, must(Like(provider)), rc)
			require.NoError(t, a.dev.FailNext(verbs.IBV_WC_RETRY_EXC_ERR))
			a.send(1)
			a.expect(outcome{1, verbs.IBV_WC_RETRY_EXC_ERR})
			assert.Equal(t, want, a.events())
		})
	}
}
