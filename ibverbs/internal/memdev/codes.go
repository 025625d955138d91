package memdev

import (
	"cmp"
	"syscall"

	"github.com/genverbs/verbs"
)

// codes is how a provider reports what goes wrong. A zero field takes its value from standardCodes.
type codes struct {
	// shortRecv is for a message that is longer than its receive, and badRecv for a receive whose key is not valid.
	shortRecv, badRecv statusPair
	// refusedRead is for a read that the peer refuses, in place of the peer's reason.
	refusedRead   verbs.WCStatus
	badInvalidate verbs.WCStatus
	// failedPost is for a post that is refused because its QP has failed.
	failedPost   syscall.Errno
	longDatagram datagramFate
	// noSQE: a failed UC or UD send puts its QP in the error state.
	noSQE bool
	// takesRecvFirst: a write with immediate data takes its receive before its key is checked.
	takesRecvFirst bool
	// eventOnRetries and eventOnFailure come beside the completion of a send
	// whose retries are spent, and of any that fails its QP.
	eventOnRetries, eventOnFailure verbs.EventType
}

// statusPair is what one fault gives at the two ends.
type statusPair struct{ receiver, sender verbs.WCStatus }

// datagramFate is what a UD datagram does that is longer than its receive.
type datagramFate uint8

const (
	failsRecv datagramFate = iota
	failsQP
	// dropped leaves the receive posted, unless it is an SRQ's.
	dropped
)

// noEvent is IBV_EVENT_CQ_ERR, which is never a QP's.
const noEvent verbs.EventType = 0

var standardCodes = codes{
	shortRecv:     statusPair{verbs.IBV_WC_LOC_LEN_ERR, verbs.IBV_WC_REM_INV_REQ_ERR},
	badRecv:       statusPair{verbs.IBV_WC_LOC_PROT_ERR, verbs.IBV_WC_REM_OP_ERR},
	badInvalidate: verbs.IBV_WC_MW_BIND_ERR,
	failedPost:    syscall.EINVAL,
}

// providerCodes has rxe and siw as they ran on Linux 6.12, and mlx5 as its
// emulated adapter. The other rows name the function that they were read from.
var providerCodes = map[string]codes{
	"bnxt_re": {eventOnRetries: verbs.IBV_EVENT_QP_ACCESS_ERR}, // kernel bnxt_re_handle_qp_async_event
	"erdma":   {failedPost: syscall.EIO},                       // erdma_post_send
	"irdma":   {eventOnFailure: verbs.IBV_EVENT_QP_FATAL},      // kernel irdma_cm_disconn_true
	"mlx5":    {longDatagram: failsQP},
	"rxe": {
		shortRecv:     statusPair{verbs.IBV_WC_LOC_QP_OP_ERR, verbs.IBV_WC_REM_OP_ERR},
		badRecv:       statusPair{verbs.IBV_WC_LOC_QP_OP_ERR, verbs.IBV_WC_REM_OP_ERR},
		badInvalidate: verbs.IBV_WC_WR_FLUSH_ERR,
		longDatagram:  dropped, noSQE: true, takesRecvFirst: true,
	},
	"siw": {badRecv: statusPair{verbs.IBV_WC_GENERAL_ERR, verbs.IBV_WC_REM_OP_ERR}, refusedRead: verbs.IBV_WC_WR_FLUSH_ERR},
}

func codesOf(provider string) codes {
	c, s := providerCodes[provider], &standardCodes
	c.shortRecv, c.badRecv = cmp.Or(c.shortRecv, s.shortRecv), cmp.Or(c.badRecv, s.badRecv)
	c.badInvalidate, c.failedPost = cmp.Or(c.badInvalidate, s.badInvalidate), cmp.Or(c.failedPost, s.failedPost)
	return c
}

// event returns what comes beside the completion of a send that fails its QP.
func (c *codes) event(status verbs.WCStatus) verbs.EventType {
	if status == verbs.IBV_WC_RETRY_EXC_ERR {
		return cmp.Or(c.eventOnRetries, c.eventOnFailure)
	}
	return c.eventOnFailure
}
