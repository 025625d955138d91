//go:build linux

package raw

import (
	"testing"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

// path holds the data-path verbs in one of their two forms.
type path struct {
	postSend    func(*verbs.QP, *verbs.SendWR) (*verbs.SendWR, error)
	postRecv    func(*verbs.QP, *verbs.RecvWR) (*verbs.RecvWR, error)
	postSRQRecv func(*verbs.SRQ, *verbs.RecvWR) (*verbs.RecvWR, error)
	pollCQ      func(*verbs.CQ, []verbs.WC) (int, error)
	reqNotifyCQ func(*verbs.CQ, bool) error

	startPoll func(*verbs.CQEx, *verbs.PollCQAttr) (bool, error)
	nextPoll  func(*verbs.CQEx) (bool, error)
	endPoll   func(*verbs.CQEx)
	opcode    func(*verbs.CQEx) verbs.WCOpcode
	flags     func(*verbs.CQEx) verbs.WCFlags
	byteLen   func(*verbs.CQEx) uint32
	qpNum     func(*verbs.CQEx) uint32
	immData   func(*verbs.CQEx) ffi.BE32

	wrStart       func(*verbs.QPEx)
	wrComplete    func(*verbs.QPEx) error
	wrAbort       func(*verbs.QPEx)
	wrSendImm     func(*verbs.QPEx, ffi.BE32)
	wrWrite       func(*verbs.QPEx, uint32, uint64)
	wrRead        func(*verbs.QPEx, uint32, uint64)
	wrCompareSwap func(*verbs.QPEx, uint32, uint64, uint64, uint64)
	wrSetSGE      func(*verbs.QPEx, uint32, uint64, uint32)
	wrSetSGEList  func(*verbs.QPEx, []verbs.SGE)
}

var plain = path{
	postSend: verbs.PostSend, postRecv: verbs.PostRecv, postSRQRecv: verbs.PostSRQRecv,
	pollCQ: verbs.PollCQ, reqNotifyCQ: verbs.ReqNotifyCQ,

	startPoll: verbs.StartPoll, nextPoll: verbs.NextPoll, endPoll: verbs.EndPoll,
	opcode: verbs.WCReadOpcode, flags: verbs.WCReadWCFlags, byteLen: verbs.WCReadByteLen,
	qpNum: verbs.WCReadQPNum, immData: verbs.WCReadImmData,

	wrStart: verbs.WRStart, wrComplete: verbs.WRComplete, wrAbort: verbs.WRAbort,
	wrSendImm: verbs.WRSendImm, wrWrite: verbs.WRRDMAWrite, wrRead: verbs.WRRDMARead,
	wrCompareSwap: verbs.WRAtomicCmpSwp, wrSetSGE: verbs.WRSetSGE, wrSetSGEList: verbs.WRSetSGEList,
}

// direct also sends and arms directly, which on rxe is a system call. A program
// should not, but here it can only delay the collector.
func direct(s *ffi.Stack) path {
	return path{
		postSend: func(qp *verbs.QP, wr *verbs.SendWR) (*verbs.SendWR, error) { return verbs.PostSendDirect(s, qp, wr) },
		postRecv: func(qp *verbs.QP, wr *verbs.RecvWR) (*verbs.RecvWR, error) { return verbs.PostRecvDirect(s, qp, wr) },
		postSRQRecv: func(srq *verbs.SRQ, wr *verbs.RecvWR) (*verbs.RecvWR, error) {
			return verbs.PostSRQRecvDirect(s, srq, wr)
		},
		pollCQ:      func(cq *verbs.CQ, wc []verbs.WC) (int, error) { return verbs.PollCQDirect(s, cq, wc) },
		reqNotifyCQ: func(cq *verbs.CQ, solicited bool) error { return verbs.ReqNotifyCQDirect(s, cq, solicited) },

		startPoll: func(cq *verbs.CQEx, attr *verbs.PollCQAttr) (bool, error) { return verbs.StartPollDirect(s, cq, attr) },
		nextPoll:  func(cq *verbs.CQEx) (bool, error) { return verbs.NextPollDirect(s, cq) },
		endPoll:   func(cq *verbs.CQEx) { verbs.EndPollDirect(s, cq) },
		opcode:    func(cq *verbs.CQEx) verbs.WCOpcode { return verbs.WCReadOpcodeDirect(s, cq) },
		flags:     func(cq *verbs.CQEx) verbs.WCFlags { return verbs.WCReadWCFlagsDirect(s, cq) },
		byteLen:   func(cq *verbs.CQEx) uint32 { return verbs.WCReadByteLenDirect(s, cq) },
		qpNum:     func(cq *verbs.CQEx) uint32 { return verbs.WCReadQPNumDirect(s, cq) },
		immData:   func(cq *verbs.CQEx) ffi.BE32 { return verbs.WCReadImmDataDirect(s, cq) },

		wrStart:    func(qp *verbs.QPEx) { verbs.WRStartDirect(s, qp) },
		wrComplete: func(qp *verbs.QPEx) error { return verbs.WRCompleteDirect(s, qp) },
		wrAbort:    func(qp *verbs.QPEx) { verbs.WRAbortDirect(s, qp) },
		wrSendImm:  func(qp *verbs.QPEx, imm ffi.BE32) { verbs.WRSendImmDirect(s, qp, imm) },
		wrWrite:    func(qp *verbs.QPEx, rkey uint32, addr uint64) { verbs.WRRDMAWriteDirect(s, qp, rkey, addr) },
		wrRead:     func(qp *verbs.QPEx, rkey uint32, addr uint64) { verbs.WRRDMAReadDirect(s, qp, rkey, addr) },
		wrCompareSwap: func(qp *verbs.QPEx, rkey uint32, addr, compare, swap uint64) {
			verbs.WRAtomicCmpSwpDirect(s, qp, rkey, addr, compare, swap)
		},
		wrSetSGE: func(qp *verbs.QPEx, lkey uint32, addr uint64, length uint32) {
			verbs.WRSetSGEDirect(s, qp, lkey, addr, length)
		},
		wrSetSGEList: func(qp *verbs.QPEx, list []verbs.SGE) { verbs.WRSetSGEListDirect(s, qp, list) },
	}
}

func eachPath(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Run("plain", func(t *testing.T) { test(t, newRig(t, plain)) })
	t.Run("direct", func(t *testing.T) {
		test(t, newRig(t, direct(own(t, (*ffi.Stack).Close)(ffi.NewStack()))))
	})
}
