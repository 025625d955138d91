//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import "github.com/genverbs/verbs"

var implDirect = impl{name: "direct", loops: map[call]loop{
	poll: directPoll, postSend: directPostSend, postRecv: directPostRecv,
	pollEx: directPollEx, postSendEx: directPostSendEx, write: directWrite,
}}

func directPoll(w *work, n int) (done int) {
	s, cq, wc := w.stack, w.cq, w.wc
	for range n {
		got, err := verbs.PollCQDirect(s, cq, wc)
		if err != nil {
			break
		}
		done += got
	}
	return done
}

func directPostSend(w *work, n int) int {
	s, qp, wr := w.stack, w.qp, &w.sends[0]
	left := n
	for ; left > 0; left-- {
		if _, err := verbs.PostSendDirect(s, qp, wr); err != nil {
			break
		}
	}
	return (n - left) * len(w.sends)
}

func directPostRecv(w *work, n int) int {
	s, qp, wr := w.stack, w.qp, &w.recvs[0]
	left := n
	for ; left > 0; left-- {
		if _, err := verbs.PostRecvDirect(s, qp, wr); err != nil {
			break
		}
	}
	return (n - left) * len(w.recvs)
}

func directPollEx(w *work, n int) (done int) {
	s, cq, wc := w.stack, w.cqEx, w.wc
	for range n {
		if ok, _ := verbs.StartPollDirect(s, cq, &w.pollAttr); !ok {
			break
		}
		i := 0
		for {
			entry := &wc[i]
			entry.WRID, entry.Status = cq.WRID, cq.Status
			entry.Opcode = verbs.WCReadOpcodeDirect(s, cq)
			entry.ByteLen = verbs.WCReadByteLenDirect(s, cq)
			if i++; i == len(wc) {
				break
			}
			if ok, _ := verbs.NextPollDirect(s, cq); !ok {
				break
			}
		}
		verbs.EndPollDirect(s, cq)
		done += i
	}
	return done
}

func directPostSendEx(w *work, n int) (done int) {
	s, qp, sges := w.stack, w.qpEx, w.sges
	for range n {
		verbs.WRStartDirect(s, qp)
		for i := range sges {
			qp.WRID, qp.WRFlags = uint64(i+1), verbs.IBV_SEND_SIGNALED
			verbs.WRSendDirect(s, qp)
			verbs.WRSetSGEDirect(s, qp, sges[i].LKey, sges[i].Addr, sges[i].Length)
		}
		if verbs.WRCompleteDirect(s, qp) != nil {
			break
		}
		done += len(sges)
	}
	return done
}

func directWrite(w *work, n int) (done int) {
	s, qp, cq, wr, wc := w.stack, w.qp, w.cq, &w.sends[0], w.wc
	for range n {
		if _, err := verbs.PostSendDirect(s, qp, wr); err != nil {
			break
		}
		for i := 0; i < len(wc); {
			got, err := verbs.PollCQDirect(s, cq, wc[i:])
			if err != nil {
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
