//go:build linux

package raw

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs"
)

func TestDatagramAndReply(t *testing.T) {
	const qkey, headerSize, size = 0x1234abcd, 40, 200
	eachPath(t, func(t *testing.T, r *rig) {
		a, b := r.datagramQP(qkey), r.datagramQP(qkey)
		deliver := func(from *verbs.QP, ah *verbs.AH, to *verbs.QP) (verbs.WC, *verbs.GRH) {
			source, target := r.region(size), r.region(headerSize+size)
			r.receive(to, newRecv(1, target.all()))
			wr := newSend(2, verbs.IBV_WR_SEND, source.all())
			wr.WR.SetUD(verbs.SendWRUD{AH: ah, RemoteQPN: to.QPNum, RemoteQKey: qkey})
			r.send(from, wr)
			r.expect(from.SendCQ, 2, verbs.IBV_WC_SEND)
			wc := r.expect(to.RecvCQ, 1, verbs.IBV_WC_RECV)
			assert.Equal(t, from.QPNum, wc.SrcQP)
			assert.EqualValues(t, headerSize+size, wc.ByteLen)
			assert.NotZero(t, wc.WCFlags&verbs.IBV_WC_GRH)
			assert.Equal(t, source.bytes, target.bytes[headerSize:])
			return wc, (*verbs.GRH)(unsafe.Pointer(&target.bytes[0]))
		}

		route := r.loopback()
		wc, header := deliver(a, own(t, verbs.DestroyAH)(verbs.CreateAH(r.pd, &route)), b)
		deliver(b, own(t, verbs.DestroyAH)(verbs.CreateAHFromWC(r.pd, &wc, header, port)), a)
	})
}
