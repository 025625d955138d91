//go:build linux

package fakeverbs

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

// loopback returns a UC queue pair of depth 2 that is ready to send to itself.
func (f fixture) loopback(t *testing.T) *verbs.QP {
	t.Helper()
	pd, err := verbs.AllocPD(f.context)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, verbs.DeallocPD(pd)) })
	qp, err := verbs.CreateQP(pd, &verbs.QPInitAttr{SendCQ: f.cq, RecvCQ: f.cq, QPType: verbs.IBV_QPT_UC, Cap: verbs.QPCap{MaxSendWR: 2, MaxRecvWR: 2}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, verbs.DestroyQP(qp)) })

	attr := verbs.QPAttr{PortNum: 1, PathMTU: verbs.IBV_MTU_256, DestQPNum: qp.QPNum, AHAttr: verbs.AHAttr{IsGlobal: 1, PortNum: 1}}
	for i, mask := range []verbs.QPAttrMask{
		verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_PORT | verbs.IBV_QP_ACCESS_FLAGS,
		verbs.IBV_QP_AV | verbs.IBV_QP_PATH_MTU | verbs.IBV_QP_DEST_QPN | verbs.IBV_QP_RQ_PSN,
		verbs.IBV_QP_SQ_PSN,
	} {
		attr.QPState = verbs.IBV_QPS_INIT + verbs.QPState(i)
		require.NoError(t, verbs.ModifyQP(qp, &attr, mask|verbs.IBV_QP_STATE))
	}
	return qp
}

func TestEachProviderRefusesAChainInItsOwnWay(t *testing.T) {
	for _, provider := range Providers {
		t.Run(provider.String(), func(t *testing.T) {
			qp := newFixture(t, Config{Provider: provider}).loopback(t)
			third := &verbs.SendWR{Opcode: verbs.IBV_WR_SEND}
			bad, err := verbs.PostSend(qp, &verbs.SendWR{Opcode: verbs.IBV_WR_SEND, Next: &verbs.SendWR{Opcode: verbs.IBV_WR_SEND, Next: third}})
			assert.Same(t, third, bad)
			if provider == SIW {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, syscall.ENOMEM)
			}
		})
	}
}

func TestAHeldSendRunsAtItsMoment(t *testing.T) {
	for moment, wantEvents := range map[Moment]int{BeforeArm: 0, AfterArm: 1} {
		t.Run(moment.String(), func(t *testing.T) {
			f := newFixture(t, Config{})
			qp := f.loopback(t)
			f.Hold()
			_, err := verbs.PostSend(qp, &verbs.SendWR{Opcode: verbs.IBV_WR_SEND, SendFlags: verbs.IBV_SEND_SIGNALED})
			require.NoError(t, err)
			f.NewestCQ().StepAt(moment, 1)
			require.Zero(t, f.NewestCQ().Stats().Added)

			require.NoError(t, verbs.ReqNotifyCQ(f.cq, false))
			events, completions := f.drain(t)
			assert.Equal(t, wantEvents, events)
			assert.Equal(t, 1, completions)
		})
	}
}
