//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/rawtest"
)

// binding is the three verbs as a plain binding offers them. Reaching them
// through these fields costs each call about a nanosecond.
type binding struct {
	postSend func(*verbs.QP, *verbs.SendWR) bool
	postRecv func(*verbs.QP, *verbs.RecvWR) bool
	poll     func(*verbs.CQ, []verbs.WC) int
}

var implPurego = impl{name: "purego", calls: func(tb testing.TB, s shape) calls {
	bad := uintptr(unsafe.Pointer(&offHeap[uintptr](tb, 1)[0]))
	return binding{
		func(qp *verbs.QP, wr *verbs.SendWR) bool {
			r, _, _ := purego.SyscallN(uintptr(qp.Context.Ops.PostSend), uintptr(unsafe.Pointer(qp)), uintptr(unsafe.Pointer(wr)), bad)
			return int32(r) == 0
		},
		func(qp *verbs.QP, wr *verbs.RecvWR) bool {
			r, _, _ := purego.SyscallN(uintptr(qp.Context.Ops.PostRecv), uintptr(unsafe.Pointer(qp)), uintptr(unsafe.Pointer(wr)), bad)
			return int32(r) == 0
		},
		func(cq *verbs.CQ, wcs []verbs.WC) int {
			r, _, _ := purego.SyscallN(uintptr(cq.Context.Ops.PollCQ), uintptr(unsafe.Pointer(cq)), uintptr(len(wcs)), uintptr(unsafe.Pointer(&wcs[0])))
			return int(int32(r))
		},
	}.calls(tb, s)
}}

var implDirect = impl{name: "direct", calls: func(tb testing.TB, s shape) calls {
	stack := rawtest.Own(tb, (*ffi.Stack).Close)(ffi.NewStack())
	return binding{
		func(qp *verbs.QP, wr *verbs.SendWR) bool {
			_, err := verbs.PostSendDirect(stack, qp, wr)
			return err == nil
		},
		func(qp *verbs.QP, wr *verbs.RecvWR) bool {
			_, err := verbs.PostRecvDirect(stack, qp, wr)
			return err == nil
		},
		func(cq *verbs.CQ, wcs []verbs.WC) int {
			n, _ := verbs.PollCQDirect(stack, cq, wcs)
			return n
		},
	}.calls(tb, s)
}}

func (b binding) calls(tb testing.TB, s shape) calls {
	q, sges, wcs := newRawQueues(tb, s), offHeap[verbs.SGE](tb, s.batch), offHeap[verbs.WC](tb, s.batch)
	sends, recvs := offHeap[verbs.SendWR](tb, s.batch), offHeap[verbs.RecvWR](tb, s.batch)
	for i := range s.batch {
		if sends[i].SGList, recvs[i].SGList = &sges[i], &sges[i]; i > 0 {
			sends[i-1].Next, recvs[i-1].Next = &sends[i], &recvs[i]
		}
	}
	return calls{
		postSends: func(n int) (done int) {
			for ; done < n; done += len(sends) {
				for i := range sends {
					sges[i] = verbs.SGE{Addr: q.from + uint64(i*messageSize), Length: messageSize, LKey: q.lkey}
					wr := &sends[i]
					wr.WRID, wr.NumSGE, wr.Opcode, wr.SendFlags = uint64(done+i), 1, verbs.IBV_WR_SEND, verbs.IBV_SEND_SIGNALED
				}
				if !b.postSend(q.qp, &sends[0]) {
					break
				}
			}
			return done
		},
		postRecvs: func(n int) (done int) {
			for ; done < n; done += len(recvs) {
				for i := range recvs {
					sges[i] = verbs.SGE{Addr: q.to + uint64(i*messageSize), Length: messageSize, LKey: q.lkey}
					recvs[i].WRID, recvs[i].NumSGE = uint64(done+i), 1
				}
				if !b.postRecv(q.qp, &recvs[0]) {
					break
				}
			}
			return done
		},
		poll: func(n int) int { return b.pollOne(q.sendCQ, wcs, n) + b.pollOne(q.recvCQ, wcs, n) },
	}
}

func (b binding) pollOne(cq *verbs.CQ, wcs []verbs.WC, n int) (sum int) {
	for got := 1; n > 0 && got > 0; n -= got {
		got = max(b.poll(cq, wcs), 0)
		for i := range wcs[:got] {
			wc := &wcs[i]
			if wc.Status != verbs.IBV_WC_SUCCESS {
				return -1
			}
			if sum += int(wc.WRID); wc.Opcode&verbs.IBV_WC_RECV != 0 {
				sum += int(wc.ByteLen)
			}
		}
	}
	return sum
}
