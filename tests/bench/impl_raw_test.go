//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import "github.com/genverbs/verbs"

var implRaw = impl{name: "raw", loops: map[call]loop{
	poll: rawPoll, postSend: rawPostSend, postRecv: rawPostRecv,
	pollEx: rawPollEx, postSendEx: rawPostSendEx, write: rawWrite,
}}

func rawPoll(w *work, n int) (done int) {
	cq, wc := w.cq, w.wc
	for range n {
		got, err := verbs.PollCQ(cq, wc)
		if err != nil {
			break
		}
		done += got
	}
	return done
}

func rawPostSend(w *work, n int) int {
	qp, wr := w.qp, &w.sends[0]
	left := n
	for ; left > 0; left-- {
		if _, err := verbs.PostSend(qp, wr); err != nil {
			break
		}
	}
	return (n - left) * len(w.sends)
}

func rawPostRecv(w *work, n int) int {
	qp, wr := w.qp, &w.recvs[0]
	left := n
	for ; left > 0; left-- {
		if _, err := verbs.PostRecv(qp, wr); err != nil {
			break
		}
	}
	return (n - left) * len(w.recvs)
}

func rawPollEx(w *work, n int) (done int) {
	cq, wc := w.cqEx, w.wc
	for range n {
		if ok, _ := verbs.StartPoll(cq, &w.pollAttr); !ok {
			break
		}
		i := 0
		for {
			entry := &wc[i]
			entry.WRID, entry.Status = cq.WRID, cq.Status
			entry.Opcode = verbs.WCReadOpcode(cq)
			entry.ByteLen = verbs.WCReadByteLen(cq)
			if i++; i == len(wc) {
				break
			}
			if ok, _ := verbs.NextPoll(cq); !ok {
				break
			}
		}
		verbs.EndPoll(cq)
		done += i
	}
	return done
}

func rawPostSendEx(w *work, n int) (done int) {
	qp, sges := w.qpEx, w.sges
	for range n {
		verbs.WRStart(qp)
		for i := range sges {
			qp.WRID, qp.WRFlags = uint64(i+1), verbs.IBV_SEND_SIGNALED
			verbs.WRSend(qp)
			verbs.WRSetSGE(qp, sges[i].LKey, sges[i].Addr, sges[i].Length)
		}
		if verbs.WRComplete(qp) != nil {
			break
		}
		done += len(sges)
	}
	return done
}

func rawWrite(w *work, n int) (done int) {
	qp, cq, wr, wc := w.qp, w.cq, &w.sends[0], w.wc
	for range n {
		if _, err := verbs.PostSend(qp, wr); err != nil {
			break
		}
		for i := 0; i < len(wc); {
			got, err := verbs.PollCQ(cq, wc[i:])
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
