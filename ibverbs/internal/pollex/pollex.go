// Package pollex copies a batch of completions out of an extended CQ.
//
// The extended verbs take a call for each field of each entry. Where it can,
// this package makes them all from one routine with C's calling convention, so
// that a batch costs one switch of stacks, and no Go code runs while the
// provider holds its lock.
package pollex

import (
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

// WithTimestamp is a flag that no provider sets. Such a completion has its
// timestamp, low bits first, in VendorErr, PKeyIndex and the padding at its end.
const WithTimestamp verbs.WCFlags = 1 << 7

// These fields are read only if they are asked for. LIDs stands
// for the three that say where on InfiniBand a datagram came from.
const (
	Source    = verbs.IBV_WC_EX_WITH_SRC_QP
	LIDs      = verbs.IBV_WC_EX_WITH_SLID
	Timestamp = verbs.IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
)

// Reader polls one CQ, for one caller at a time.
type Reader struct {
	// routine comes first, where ffi.ShapeCount looks for a table of functions.
	routine *ffi.Func
	cq      *verbs.CQEx
	bracket Bracket
	// Optional has those of Source, LIDs and Timestamp that are to be read.
	Optional verbs.CreateCQWCFlags
	attr     verbs.PollCQAttr
}

// Bracket is the functions that start and end a poll.
type Bracket struct{ Start, End ffi.Func }

// BracketOf returns a CQ's own.
func BracketOf(cq *verbs.CQEx) Bracket { return Bracket{cq.StartPoll, cq.EndPoll} }

// New returns a reader of cq.
func New(cq *verbs.CQEx) *Reader { return &Reader{routine: &routine, cq: cq, bracket: BracketOf(cq)} }

// Use has the routine call b in place of the CQ's own functions. Where there is no routine it has no effect.
func (r *Reader) Use(b Bracket) { r.bracket = b }

// Poll is verbs.PollCQDirect for an extended CQ. wcs is not empty.
func (r *Reader) Poll(stack *ffi.Stack, wcs []verbs.WC) (int, error) {
	n, err := poll(stack, r, wcs)
	if err != nil {
		return 0, explain(err)
	}
	return n, nil
}

// pollInGo is the routine in Go, for CPUs that have none and as its specification.
func pollInGo(s *ffi.Stack, r *Reader, wcs []verbs.WC) (n int, err error) {
	more, err := verbs.StartPollDirect(s, r.cq, &r.attr)
	if !more {
		return 0, err
	}
	for more {
		r.read(s, &wcs[n])
		if n++; n == len(wcs) {
			break
		}
		more, _ = verbs.NextPollDirect(s, r.cq) // a lasting error stops the next poll
	}
	verbs.EndPollDirect(s, r.cq)
	return n, nil
}

func (r *Reader) read(s *ffi.Stack, wc *verbs.WC) {
	cq := r.cq
	*wc = verbs.WC{WRID: cq.WRID, Status: cq.Status, QPNum: verbs.WCReadQPNumDirect(s, cq)}
	if wc.Status != verbs.IBV_WC_SUCCESS {
		wc.VendorErr = verbs.WCReadVendorErrDirect(s, cq)
		return
	}
	wc.ByteLen, wc.Opcode = verbs.WCReadByteLenDirect(s, cq), verbs.WCReadOpcodeDirect(s, cq)
	if wc.Opcode&verbs.IBV_WC_RECV != 0 {
		if wc.WCFlags = verbs.WCReadWCFlagsDirect(s, cq); wc.WCFlags&carriesValue != 0 {
			wc.SetImmData(verbs.WCReadImmDataDirect(s, cq))
		}
		if r.Optional&Source != 0 {
			wc.SrcQP = verbs.WCReadSrcQPDirect(s, cq)
		}
		if r.Optional&LIDs != 0 {
			wc.SLID, wc.SL, wc.DLIDPathBits = uint16(verbs.WCReadSLIDDirect(s, cq)), verbs.WCReadSLDirect(s, cq), verbs.WCReadDLIDPathBitsDirect(s, cq)
		}
	}
	if r.Optional&Timestamp != 0 {
		setTimestamp(wc, verbs.WCReadCompletionTSDirect(s, cq))
	}
}

// carriesValue has the flags of an immediate value and of an invalidated key,
// which one slot reads. rxe marks a key with the checksum's bit.
const carriesValue = verbs.IBV_WC_WITH_IMM | verbs.IBV_WC_WITH_INV | verbs.IBV_WC_IP_CSUM_OK

const wcPadding = unsafe.Sizeof(verbs.WC{}) - 2

// setTimestamp stores a timestamp as [WithTimestamp] describes.
func setTimestamp(wc *verbs.WC, ticks uint64) {
	wc.WCFlags |= WithTimestamp
	wc.VendorErr, wc.PKeyIndex = uint32(ticks), uint16(ticks>>32)
	*(*uint16)(unsafe.Add(unsafe.Pointer(wc), wcPadding)) = uint16(ticks >> 48)
}
