package ibverbs

import (
	"context"
	"fmt"

	"github.com/genverbs/verbs"
)

// CompletionError is a request that failed. The first failure on a connected
// QP moves it to the error state, and all its other requests are then flushed.
// Those match [ErrFlushed], and say nothing about what went wrong.
type CompletionError struct {
	ID        uint64
	QPN       uint32
	Status    verbs.WCStatus
	VendorErr uint32
	// Cause is what failed the QP of a flushed request, if that is known, or
	// [ErrAddressGone]. Only a [Request], a [RecvRing] and a [SendWindow] set it.
	Cause error
	// silence is the connection manager's name for resends that ran out.
	silence error
}

// Error says what the status usually means and what to check.
func (e *CompletionError) Error() string {
	text := fmt.Sprintf("request %d on QP %#x: %v", e.ID, e.QPN, e.Status)
	if e.VendorErr != 0 {
		text += fmt.Sprintf(" (vendor error %#x)", e.VendorErr)
	}
	if e.Cause != nil {
		return fmt.Sprintf("%s: the QP had already failed: %v", text, e.Cause)
	}
	if advice, known := statusAdvice[e.Status]; known {
		return text + ": " + advice
	}
	return text + ": check the kernel log and the vendor's description of the error"
}

// Is reports whether target is [ErrFlushed] and the request was flushed. On a connection
// of package cm, a [Request] or a [SendWindow] whose resends ran out matches cm.ErrPeerSilent.
func (e *CompletionError) Is(target error) bool {
	return target == ErrFlushed && e.Status == verbs.IBV_WC_WR_FLUSH_ERR || e.silence != nil && target == e.silence
}

// explain returns the error of a failed completion, with the cause if it was flushed. No lock is held.
func explain(ctx context.Context, qp *QP, c *Completion) *CompletionError {
	err := &CompletionError{ID: c.id, QPN: c.qpn, Status: c.status, VendorErr: c.vendorErr}
	if qp != nil && c.status == verbs.IBV_WC_WR_FLUSH_ERR {
		err.Cause = qp.cause(ctx)
	} else if qp != nil {
		if err.Cause = qp.lostAddressCause(ctx, c.status); err.Cause == nil && c.status == verbs.IBV_WC_RETRY_EXC_ERR {
			err.silence = qp.retryExceededErr
		}
	}
	return err
}

// Unwrap returns e.Cause.
func (e *CompletionError) Unwrap() error { return e.Cause }

var statusAdvice = map[verbs.WCStatus]string{
	verbs.IBV_WC_WR_FLUSH_ERR:      "the QP had already failed or been disconnected; check QP.Err, and the first completion with another status here and at the peer",
	verbs.IBV_WC_LOC_LEN_ERR:       "the message is longer than the receive buffer, or than the port allows; check the sizes on both sides",
	verbs.IBV_WC_LOC_QP_OP_ERR:     "the QP cannot carry out this request; check the operation against the QP's type and capacities, and on Soft-RoCE the link",
	verbs.IBV_WC_LOC_PROT_ERR:      "a local buffer is not registered for this use; check that its region is still open, in the QP's PD, and has LocalWrite",
	verbs.IBV_WC_MW_BIND_ERR:       "the window could not be bound; check that the region has WindowBind, and that a type 2 window was invalidated first",
	verbs.IBV_WC_BAD_RESP_ERR:      "the peer answered with an unexpected packet; check that both QPs are connected to each other",
	verbs.IBV_WC_LOC_ACCESS_ERR:    "the peer's write with immediate was refused here; check the key, the range and RemoteWrite",
	verbs.IBV_WC_REM_INV_REQ_ERR:   "the peer refused the request; check that its receive buffer is large enough and that its QP allows the operation",
	verbs.IBV_WC_REM_ACCESS_ERR:    "the peer refused access to its memory; check the remote key, the range and the region's rights",
	verbs.IBV_WC_REM_OP_ERR:        "the peer could not complete the request; check its completions, since its receive buffer is the usual cause",
	verbs.IBV_WC_RETRY_EXC_ERR:     "the peer did not answer; check that it is alive and connected, and the link, GID, MTU and firewall between you",
	verbs.IBV_WC_RNR_RETRY_EXC_ERR: "the peer had no receive posted; check that it posts before you send, or allow more RNR retries",
	verbs.IBV_WC_REM_ABORT_ERR:     "the peer aborted the operation; check its completions and events",
	verbs.IBV_WC_FATAL_ERR:         "the device failed; check the kernel log",
	verbs.IBV_WC_RESP_TIMEOUT_ERR:  "the peer's response did not arrive in time; check that it is alive, and the link",
}
