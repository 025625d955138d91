//go:build linux

package raw

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

const (
	lastWithoutExtended = 28 // in this release, rxe has no extended CQs or QPs
	firstSoundPolling   = 59 // before this release, its extended polling returns stale entries
)

func TestExtendedQP(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rig) {
		a, err := r.createQPEx(verbs.IBV_QP_EX_WITH_SEND_WITH_IMM | verbs.IBV_QP_EX_WITH_RDMA_WRITE |
			verbs.IBV_QP_EX_WITH_RDMA_READ | verbs.IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP)
		if release(t) <= lastWithoutExtended {
			require.ErrorIs(t, err, errors.ErrUnsupported)
			return
		}
		b := r.peer(own(t, verbs.DestroyQP)(a, err))
		qp, err := verbs.QPToQPEx(a)
		require.NoError(t, err)

		source, remote, back, target := r.region(2000), r.region(2000), r.region(2000), r.region(2000)
		word, old := r.region(8), r.region(8)
		before := binary.NativeEndian.Uint64(word.bytes)
		r.receive(b, newRecv(9, target.all()))
		qp.WRFlags = verbs.IBV_SEND_SIGNALED

		r.wrStart(qp)
		qp.WRID = 99
		r.wrWrite(qp, word.RKey, word.address(0))
		r.wrSetSGE(qp, source.LKey, source.address(0), 8)
		r.wrAbort(qp)

		r.wrStart(qp)
		qp.WRID = 1
		r.wrWrite(qp, remote.RKey, remote.address(0))
		r.wrSetSGE(qp, source.LKey, source.address(0), 2000)
		qp.WRID = 2
		r.wrRead(qp, remote.RKey, remote.address(0))
		r.wrSetSGE(qp, back.LKey, back.address(0), 2000)
		qp.WRID = 3
		r.wrCompareSwap(qp, word.RKey, word.address(0), before, 1<<63|7)
		r.wrSetSGE(qp, old.LKey, old.address(0), 8)
		qp.WRID = 4
		r.wrSendImm(qp, ffi.ToBE32(0x010203f4))
		// Equal lengths, because libibverbs 44's rxe takes the first entry's length for each.
		r.wrSetSGEList(qp, []verbs.SGE{source.sge(1000, 2000), source.sge(0, 1000)})
		require.NoError(t, r.wrComplete(qp))

		r.expect(a.SendCQ, 1, verbs.IBV_WC_RDMA_WRITE)
		r.expect(a.SendCQ, 2, verbs.IBV_WC_RDMA_READ)
		r.expect(a.SendCQ, 3, verbs.IBV_WC_COMP_SWAP)
		r.expect(a.SendCQ, 4, verbs.IBV_WC_SEND)
		wc := r.expect(b.RecvCQ, 9, verbs.IBV_WC_RECV)
		assert.Equal(t, source.bytes, remote.bytes)
		assert.Equal(t, source.bytes, back.bytes)
		assert.Equal(t, before, binary.NativeEndian.Uint64(old.bytes))
		assert.Equal(t, uint64(1<<63|7), binary.NativeEndian.Uint64(word.bytes))
		assert.Equal(t, slices.Concat(source.bytes[1000:], source.bytes[:1000]), target.bytes)
		assert.Equal(t, [4]byte{1, 2, 3, 0xf4}, bytesOf[[4]byte](wc.ImmData()))
	})
}

func TestExtendedCQ(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rig) {
		cq, err := verbs.CreateCQEx(r.context, &verbs.CQInitAttrEx{
			CQE: depth, WCFlags: verbs.IBV_WC_EX_WITH_BYTE_LEN | verbs.IBV_WC_EX_WITH_IMM | verbs.IBV_WC_EX_WITH_QP_NUM,
		})
		if release(t) <= lastWithoutExtended {
			require.ErrorIs(t, err, errors.ErrUnsupported)
			return
		}
		b := r.qp(verbs.QPInitAttr{QPType: verbs.IBV_QPT_RC, RecvCQ: own(t, verbs.DestroyCQ)(verbs.CQExToCQ(cq), err)})
		a := r.peer(b)
		if release(t) < firstSoundPolling {
			r.transfer(a, b, 64)
			return
		}

		// Several laps of the CQ's ring, in bursts.
		const burst, bursts, room = 5, 20, 128
		source, target := r.region(burst*room), r.region(burst*room)
		for first := 0; first < burst*bursts; first += burst {
			require.Empty(t, r.pollExtended(cq))
			clear(target.bytes)
			for i := range burst {
				id := first + i
				r.receive(b, newRecv(uint64(id), []verbs.SGE{target.sge(i*room, (i+1)*room)}))
				wr := newSend(1, verbs.IBV_WR_SEND_WITH_IMM, []verbs.SGE{source.sge(i*room, i*room+id+1)})
				wr.SetImmData(ffi.ToBE32(uint32(1000 + id)))
				r.send(a, wr)
				r.expect(a.SendCQ, 1, verbs.IBV_WC_SEND)
			}
			var got []verbs.WC
			until(t, func() bool {
				got = append(got, r.pollExtended(cq)...)
				return len(got) >= burst
			})
			require.Len(t, got, burst)
			for i, wc := range got {
				id := first + i
				want := verbs.WC{
					WRID: uint64(id), Opcode: verbs.IBV_WC_RECV, ByteLen: uint32(id + 1), QPNum: b.QPNum,
					WCFlags: verbs.IBV_WC_WITH_IMM,
				}
				want.SetImmData(ffi.ToBE32(uint32(1000 + id)))
				assert.Equal(t, want, wc)
				assert.Equal(t, source.bytes[i*room:][:id+1], target.bytes[i*room:][:id+1])
			}
		}
	})
}

// pollExtended takes all that cq holds.
func (r *rig) pollExtended(cq *verbs.CQEx) (all []verbs.WC) {
	more, err := r.startPoll(cq, &verbs.PollCQAttr{})
	if more {
		defer r.endPoll(cq)
	}
	for ; more; more, err = r.nextPoll(cq) {
		wc := verbs.WC{
			WRID: cq.WRID, Status: cq.Status, Opcode: r.opcode(cq), ByteLen: r.byteLen(cq), QPNum: r.qpNum(cq),
			WCFlags: r.flags(cq) & verbs.IBV_WC_WITH_IMM,
		}
		wc.SetImmData(r.immData(cq))
		all = append(all, wc)
	}
	require.NoError(r.t, err)
	return all
}
