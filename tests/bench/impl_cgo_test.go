//go:build linux && !android && !nordma && cgo && (amd64 || arm64 || ppc64le || riscv64)

package bench

import (
	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/tests/bench/internal/plaincgo"
)

var implsCgo = []impl{{name: "cgo", offHeap: true, loops: map[call]loop{
	poll: cgoPoll, postSend: cgoPostSend, postRecv: cgoPostRecv,
	pollEx: cgoPollEx, postSendEx: cgoPostSendEx, write: cgoWrite,
}}}

func cgoPoll(w *work, n int) (done int) {
	cq, wc := w.cq, w.wc
	for range n {
		got := plaincgo.PollCQ(cq, wc)
		if got < 0 {
			break
		}
		done += got
	}
	return done
}

func cgoPostSend(w *work, n int) int {
	qp, wr := w.qp, &w.sends[0]
	left := n
	for ; left > 0; left-- {
		if plaincgo.PostSend(qp, wr) != 0 {
			break
		}
	}
	return (n - left) * len(w.sends)
}

func cgoPostRecv(w *work, n int) int {
	qp, wr := w.qp, &w.recvs[0]
	left := n
	for ; left > 0; left-- {
		if plaincgo.PostRecv(qp, wr) != 0 {
			break
		}
	}
	return (n - left) * len(w.recvs)
}

func cgoPollEx(w *work, n int) (done int) {
	cq, wc := w.cqEx, w.wc
	for range n {
		if plaincgo.StartPoll(cq, &w.pollAttr) != 0 {
			break
		}
		i := 0
		for {
			entry := &wc[i]
			entry.WRID, entry.Status = cq.WRID, cq.Status
			entry.Opcode = plaincgo.WCReadOpcode(cq)
			entry.ByteLen = plaincgo.WCReadByteLen(cq)
			if i++; i == len(wc) {
				break
			}
			if plaincgo.NextPoll(cq) != 0 {
				break
			}
		}
		plaincgo.EndPoll(cq)
		done += i
	}
	return done
}

func cgoPostSendEx(w *work, n int) (done int) {
	qp, sges := w.qpEx, w.sges
	for range n {
		plaincgo.WRStart(qp)
		for i := range sges {
			qp.WRID, qp.WRFlags = uint64(i+1), verbs.IBV_SEND_SIGNALED
			plaincgo.WRSend(qp)
			plaincgo.WRSetSGE(qp, sges[i].LKey, sges[i].Addr, sges[i].Length)
		}
		if plaincgo.WRComplete(qp) != 0 {
			break
		}
		done += len(sges)
	}
	return done
}

func cgoWrite(w *work, n int) (done int) {
	qp, cq, wr, wc := w.qp, w.cq, &w.sends[0], w.wc
	for range n {
		if plaincgo.PostSend(qp, wr) != 0 {
			break
		}
		for i := 0; i < len(wc); {
			got := plaincgo.PollCQ(cq, wc[i:])
			if got < 0 {
				return done
			}
			i += got
		}
		if wc[len(wc)-1].Status != verbs.IBV_WC_SUCCESS {
			break
		}
		done += len(wc)
	}
	return done
}
