//go:build linux && !nordma

package libverbs

import (
	"errors"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rawtest"
)

// The rules that package driver gives for DC are those of libmlx5, over the kernel's.
func TestDCKeepsToTheDriversRules(t *testing.T) {
	emulated.Run(t, emulated.MLX5.Configs(), func(t *testing.T) {
		emulated.ByHand(t)
		context := rawtest.Open(t, emulated.Device(t))
		d, err := Wrap(context)
		require.NoError(t, err)
		pd := rawtest.Own(t, d.DeallocPD)(d.AllocPD())
		cq := rawtest.Own(t, d.DestroyCQ)(d.CreateCQ(driver.CQConfig{Size: 15}))
		srq := rawtest.Own(t, d.DestroySRQ)(d.CreateSRQ(pd, &verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: 4, MaxSGE: 1}}))
		path := rawtest.Loopback(t, context, 1)
		ah := rawtest.Own(t, d.DestroyAH)(d.CreateAH(pd, &path))
		move := func(qp driver.QP, to verbs.QPState, mask verbs.QPAttrMask) error {
			return d.ModifyQP(qp, &verbs.QPAttr{QPState: to, PortNum: 1, AHAttr: path, PathMTU: verbs.IBV_MTU_1024, Timeout: 1}, mask|verbs.IBV_QP_STATE)
		}
		const place, key = verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_PORT, 0x1122334455667788

		attr := verbs.QPInitAttrEx{SendCQ: cq.Raw, RecvCQ: cq.Raw, SRQ: srq.Raw, PD: pd, CompMask: verbs.IBV_QP_INIT_ATTR_PD}
		target, err := d.CreateDCT(&attr, key)
		require.NoError(t, err)
		require.NoError(t, move(target, verbs.IBV_QPS_INIT, place|verbs.IBV_QP_ACCESS_FLAGS))
		assert.Zero(t, target.Raw.QPNum)
		require.NoError(t, move(target, verbs.IBV_QPS_RTR, verbs.IBV_QP_MIN_RNR_TIMER|verbs.IBV_QP_PATH_MTU|verbs.IBV_QP_AV))
		assert.ErrorIs(t, move(target, verbs.IBV_QPS_ERR, 0), syscall.EINVAL)
		assert.ErrorIs(t, move(target, verbs.IBV_QPS_RESET, 0), syscall.EINVAL)

		attr.QPType, attr.SRQ, attr.Cap = driver.DCI, nil, verbs.QPCap{MaxSendWR: 4, MaxSendSGE: 1}
		initiator := rawtest.Own(t, d.DestroyQP)(d.CreateQP(&attr))
		require.NoError(t, errors.Join(
			move(initiator, verbs.IBV_QPS_INIT, place), move(initiator, verbs.IBV_QPS_RTR, verbs.IBV_QP_PATH_MTU),
			move(initiator, verbs.IBV_QPS_RTS,
				verbs.IBV_QP_TIMEOUT|verbs.IBV_QP_RETRY_CNT|verbs.IBV_QP_RNR_RETRY|verbs.IBV_QP_MAX_QP_RD_ATOMIC|verbs.IBV_QP_SQ_PSN),
		))
		send := func(id uint64) {
			_, err := verbs.PostSRQRecv(srq.Raw, &verbs.RecvWR{WRID: id})
			require.NoError(t, err)
			wr := &verbs.SendWR{Opcode: verbs.IBV_WR_SEND}
			*driver.SRDTarget(wr), *driver.DCKey(wr) = verbs.SendWRUD{AH: ah, RemoteQPN: target.Raw.QPNum}, key
			_, err = initiator.Poster.PostSend(nil, wr)
			require.NoError(t, err)
			emulated.Step()
		}
		poll := func() []verbs.WC {
			wcs := make([]verbs.WC, 4)
			n, err := verbs.PollCQ(cq.Raw, wcs)
			require.NoError(t, err)
			return wcs[:n]
		}
		send(7)
		got := poll()
		require.Len(t, got, 1)
		assert.Equal(t, []uint64{7, uint64(target.Raw.QPNum)}, []uint64{got[0].WRID, uint64(got[0].QPNum)})

		send(8)
		require.NoError(t, d.DestroyQP(target))
		assert.Empty(t, poll(), "destroying a target removes its completions")
	})
}
