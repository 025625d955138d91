package ibverbs

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/pollex"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// Completion is the outcome of one request. A device defines only the ID, the
// QP and the status of one that failed, so the other methods then return zero.
type Completion struct {
	// The layout is that of verbs.WC, so that providers fill the caller's buffer.
	outcome
	sourceQPN uint32
	flags     verbs.WCFlags
	stampMid  uint16 // in place of the P_Key index, which extended CQs lack
	sourceLID uint16
	_         [2]uint8 // the service level and the path bits
	stampTop  uint16   // in place of padding
}

// outcome is the start of a Completion. A method copies its receiver, and the
// compiler leaves that out only for a struct of at most four words and four
// fields. So the methods that a poller calls most are promoted from here.
type outcome struct {
	id     uint64
	status verbs.WCStatus
	opcode verbs.WCOpcode
	details
}

type details struct {
	vendorErr uint32 // or a timestamp's low half
	length    uint32
	imm       uint32 // big-endian, or an invalidated key in host order
	qpn       uint32
}

var _ [unsafe.Sizeof(verbs.WC{})]byte = [unsafe.Sizeof(Completion{})]byte{}

func asWCs(buf []Completion) []verbs.WC { return *(*[]verbs.WC)(unsafe.Pointer(&buf)) }

func asCompletions(wcs []verbs.WC) []Completion { return *(*[]Completion)(unsafe.Pointer(&wcs)) }

func asCompletion(wc *verbs.WC) *Completion { return (*Completion)(unsafe.Pointer(wc)) }

// QP returns the request's QP, or nil if that has been closed or is not one of
// this package's. Unlike a number, it is never mistaken for a later QP.
func (c Completion) QP() *QP {
	return qpOf(queue.OwnerOf((*verbs.WC)(unsafe.Pointer(&c))))
}

// ID returns the ID that the request was posted with.
func (c outcome) ID() uint64 { return c.id }

// QPN returns the number of the request's QP. It is 0 for a shared receive that was lost with a QP.
func (c outcome) QPN() uint32 { return c.qpn }

// Status returns the work completion's status.
func (c outcome) Status() verbs.WCStatus { return c.status }

// Err returns nil if the request succeeded, and otherwise a [*CompletionError].
func (c outcome) Err() error {
	if c.status == verbs.IBV_WC_SUCCESS {
		return nil
	}
	return &CompletionError{ID: c.id, QPN: c.qpn, Status: c.status, VendorErr: c.vendorErr}
}

// Opcode returns the kind of operation, or false if it failed.
func (c outcome) Opcode() (verbs.WCOpcode, bool) {
	if c.status != verbs.IBV_WC_SUCCESS {
		return 0, false
	}
	return c.opcode, true
}

// IsRecv reports whether a receive succeeded. Tell failed receives from failed sends by their IDs.
func (c outcome) IsRecv() bool {
	return c.status == verbs.IBV_WC_SUCCESS && c.opcode&verbs.IBV_WC_RECV != 0
}

// Len returns the bytes that a receive, a read or an atomic moved. For a
// UD datagram it includes [GRHSize]. EFA reports a read as a send, with no length.
func (c outcome) Len() int {
	if c.status != verbs.IBV_WC_SUCCESS {
		return 0
	}
	return int(c.length)
}

// Imm returns the immediate value that came with a message, in host order.
func (c Completion) Imm() (uint32, bool) {
	if !c.IsRecv() || c.flags&verbs.IBV_WC_WITH_IMM == 0 {
		return 0, false
	}
	return ffi.BE32(c.imm).Host(), true
}

// Invalidated returns the key that a message revoked.
func (c Completion) Invalidated() (uint32, bool) {
	if !c.IsRecv() || c.flags&verbs.IBV_WC_WITH_INV == 0 {
		return 0, false
	}
	return c.imm, true
}

// SourceQPN returns the number of the QP that sent a datagram.
func (c Completion) SourceQPN() uint32 {
	if !c.IsRecv() {
		return 0
	}
	return c.sourceQPN
}

// SourceLID returns the LID of the InfiniBand port that sent a datagram.
func (c Completion) SourceLID() uint16 {
	if !c.IsRecv() {
		return 0
	}
	return c.sourceLID
}

// HasGRH reports whether the first [GRHSize] bytes of a datagram's buffer hold a routing header.
func (c Completion) HasGRH() bool { return c.IsRecv() && c.flags&verbs.IBV_WC_GRH != 0 }

// Timestamp returns when the request completed, in ticks of the device's
// clock, if its CQ was created with [CQConfig.Timestamps]. See [Device.Time].
func (c Completion) Timestamp() (uint64, bool) {
	if c.status != verbs.IBV_WC_SUCCESS || c.flags&pollex.WithTimestamp == 0 {
		return 0, false
	}
	return uint64(c.stampTop)<<48 | uint64(c.stampMid)<<32 | uint64(c.vendorErr), true
}

// Time converts a [Completion.Timestamp] to the time of the device's wall clock,
// which is the host's only if something such as phc2sys keeps them together. Call
// it soon, since an adapter's counter wraps. It works on mlx5, and other
// devices give [errors.ErrUnsupported].
func (d *Device) Time(ticks uint64) (time.Time, error) {
	ns, err := use(d, func() (uint64, error) { return d.driver.WallClock(ticks) })
	if err != nil {
		return time.Time{}, during("convert timestamp", err)
	}
	return time.Unix(0, int64(ns)), nil
}

// String describes the completion for a log.
func (c Completion) String() string {
	if c.status != verbs.IBV_WC_SUCCESS {
		return fmt.Sprintf("request %d on QP %#x: %v", c.id, c.qpn, c.status)
	}
	return fmt.Sprintf("request %d on QP %#x: %v, %d bytes", c.id, c.qpn, c.opcode, c.length)
}
