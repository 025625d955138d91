//go:build linux

package raw

import (
	"encoding/binary"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

func TestSendAndReceive(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rig) {
		a, b := r.pair()
		source, target, small := r.region(5000), r.region(5000), r.region(32)

		// Chains of two, whose first request has several packets and two entries.
		recv := newRecv(1, []verbs.SGE{target.sge(0, 100), target.sge(100, 5000)})
		recv.Next = newRecv(2, small.all())
		r.receive(b, recv)
		inline := []byte("not registered")
		send := newSend(3, verbs.IBV_WR_SEND, []verbs.SGE{source.sge(3000, 5000), source.sge(0, 3000)})
		send.Next = newSend(4, verbs.IBV_WR_SEND, []verbs.SGE{verbs.NewSGE(inline, 0)})
		send.Next.SendFlags |= verbs.IBV_SEND_INLINE
		runtime.GC()
		r.send(a, send)

		wc := r.expect(b.RecvCQ, 1, verbs.IBV_WC_RECV)
		assert.EqualValues(t, 5000, wc.ByteLen)
		assert.Equal(t, b.QPNum, wc.QPNum)
		assert.Equal(t, slices.Concat(source.bytes[3000:], source.bytes[:3000]), target.bytes)
		wc = r.expect(b.RecvCQ, 2, verbs.IBV_WC_RECV)
		assert.Equal(t, inline, small.bytes[:wc.ByteLen])
		r.expect(a.SendCQ, 3, verbs.IBV_WC_SEND)
		r.expect(a.SendCQ, 4, verbs.IBV_WC_SEND)
	})
}

func TestWriteAndRead(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rig) {
		a, _ := r.pair()
		source, remote, back := r.region(3000), r.region(4000), r.region(4000)
		want := slices.Concat(remote.bytes[:500], source.bytes, remote.bytes[3500:])

		write := newSend(1, verbs.IBV_WR_RDMA_WRITE, source.all())
		write.WR.SetRDMA(verbs.SendWRRDMA{RemoteAddr: remote.address(500), RKey: remote.RKey})
		r.send(a, write)
		r.expect(a.SendCQ, 1, verbs.IBV_WC_RDMA_WRITE)
		assert.Equal(t, want, remote.bytes)

		read := newSend(2, verbs.IBV_WR_RDMA_READ, back.all())
		read.WR.SetRDMA(verbs.SendWRRDMA{RemoteAddr: remote.address(0), RKey: remote.RKey})
		r.send(a, read)
		r.expect(a.SendCQ, 2, verbs.IBV_WC_RDMA_READ)
		assert.Equal(t, want, back.bytes)
	})
}

func TestAtomics(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rig) {
		a, _ := r.pair()
		counter, old := r.region(8), r.region(8)
		binary.NativeEndian.PutUint64(counter.bytes, 1<<40)
		for _, c := range []struct {
			opcode                          verbs.WROpcode
			completion                      verbs.WCOpcode
			compareAdd, swap, before, after uint64
		}{
			{verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, verbs.IBV_WC_FETCH_ADD, 5, 0, 1 << 40, 1<<40 + 5},
			{verbs.IBV_WR_ATOMIC_CMP_AND_SWP, verbs.IBV_WC_COMP_SWAP, 5, 9, 1<<40 + 5, 1<<40 + 5},
			{verbs.IBV_WR_ATOMIC_CMP_AND_SWP, verbs.IBV_WC_COMP_SWAP, 1<<40 + 5, 9, 1<<40 + 5, 9},
		} {
			wr := newSend(1, c.opcode, old.all())
			wr.WR.SetAtomic(verbs.SendWRAtomic{
				RemoteAddr: counter.address(0), RKey: counter.RKey, CompareAdd: c.compareAdd, Swap: c.swap,
			})
			r.send(a, wr)
			r.expect(a.SendCQ, 1, c.completion)
			assert.Equal(t, c.before, binary.NativeEndian.Uint64(old.bytes))
			assert.Equal(t, c.after, binary.NativeEndian.Uint64(counter.bytes))
		}
	})
}

func TestCompletionEvent(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rig) {
		channel := own(t, verbs.DestroyCompChannel)(verbs.CreateCompChannel(r.context))
		cq := own(t, verbs.DestroyCQ)(verbs.CreateCQ(r.context, depth, 42, channel, 0))
		b := r.qp(verbs.QPInitAttr{QPType: verbs.IBV_QPT_RC, RecvCQ: cq})
		require.NoError(t, r.reqNotifyCQ(cq, false))
		r.transfer(r.peer(b), b, 64)

		raised, data, err := verbs.GetCQEvent(channel)
		require.NoError(t, err)
		require.NoError(t, verbs.AckCQEvents(cq, 1))
		assert.Same(t, cq, raised)
		assert.EqualValues(t, 42, data)

		require.NoError(t, syscall.SetNonblock(int(channel.FD), true))
		_, _, err = verbs.GetCQEvent(channel)
		assert.ErrorIs(t, err, syscall.EAGAIN)
	})
}

func TestFailuresNameTheirCause(t *testing.T) {
	eachPath(t, func(t *testing.T, r *rig) {
		a, b := r.pair()
		m := r.region(64)

		err := verbs.DestroyCQ(a.SendCQ)
		assert.ErrorIs(t, err, syscall.EBUSY)
		assert.ErrorContains(t, err, "ibv_destroy_cq")

		_, err = verbs.RegMR(r.pd, m.bytes, verbs.IBV_ACCESS_REMOTE_WRITE) // needs local write too
		assert.ErrorIs(t, err, syscall.EINVAL)

		recv := newRecv(1, m.all())
		recv.Next = newRecv(2, slices.Repeat(m.all(), 64))
		bad, err := r.postRecv(b, recv)
		assert.ErrorIs(t, err, syscall.EINVAL)
		assert.ErrorContains(t, err, "ibv_post_recv")
		assert.Same(t, recv.Next, bad)

		write := newSend(3, verbs.IBV_WR_RDMA_WRITE, m.all())
		write.WR.SetRDMA(verbs.SendWRRDMA{RemoteAddr: m.address(0), RKey: ^m.RKey})
		r.send(a, write)
		wc := r.next(a.SendCQ)
		assert.Equal(t, verbs.IBV_WC_REM_ACCESS_ERR, wc.Status)
		assert.EqualValues(t, 3, wc.WRID)
	})
}
