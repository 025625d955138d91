package memdev

import (
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

const (
	// notYet is the status of a request that waits.
	notYet verbs.WCStatus = 0xff
	// forever is the count of RNR retries that has no end.
	forever = 7
	// tcpTimeout is how long an iWARP connection bears silence.
	tcpTimeout = 15 * time.Second
)

// waiting is the state of a QP whose first request cannot go on. It is tried
// again whenever its peer changes, and a last time when all retries would be spent.
type waiting struct {
	cause    verbs.WCStatus // what the request fails with at the deadline
	deadline time.Time      // zero if there is none
	timer    *time.Timer
	callee   *qp // has this QP among its callers
	stuck    bool
}

// awaitAnswer waits for a peer that is silent. to is nil if nothing leads to it.
func (q *qp) awaitAnswer(to *qp) verbs.WCStatus {
	if q.quirks.StallsWithoutLink && !q.dev.linkUp() {
		q.endWait()
		q.stuck = true
		return notYet
	}
	patience := 4096 * time.Nanosecond << q.attr.Timeout * time.Duration(q.attr.RetryCnt+1)
	switch {
	case q.dev.config.IWARP:
		patience = tcpTimeout
	case q.kind == driver.SRD:
		return q.await(to, verbs.IBV_WC_RESP_TIMEOUT_ERR, patience)
	case q.attr.Timeout == 0:
		patience = 0
	}
	return q.await(to, verbs.IBV_WC_RETRY_EXC_ERR, patience)
}

func (q *qp) awaitReceive(to *qp) verbs.WCStatus {
	switch q.attr.RNRRetry {
	case 0:
		return verbs.IBV_WC_RNR_RETRY_EXC_ERR
	case forever:
		return q.await(to, verbs.IBV_WC_RNR_RETRY_EXC_ERR, 0)
	}
	return q.await(to, verbs.IBV_WC_RNR_RETRY_EXC_ERR, time.Duration(rnrDelays[to.attr.MinRNRTimer]*int(q.attr.RNRRetry))*10*time.Microsecond)
}

// rnrDelays is the standard's table for min_rnr_timer, in tens of microseconds.
var rnrDelays = [32]int{
	65536, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192,
	256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
}

// await returns notYet until the request has waited so long for one cause. A patience of 0 has no end.
func (q *qp) await(to *qp, cause verbs.WCStatus, patience time.Duration) verbs.WCStatus {
	if q.cause != cause {
		q.endWait()
		if q.cause = cause; patience > 0 {
			q.deadline = time.Now().Add(patience)
			q.wakeAfter(&q.timer, patience)
		}
	} else if !q.deadline.IsZero() && !time.Now().Before(q.deadline) {
		return cause
	}
	if to != nil && q.callee != to {
		q.callee, to.callers = to, append(to.callers, q)
	}
	return notYet
}

// wakeAfter sets one of the QP's timers to run it.
func (q *qp) wakeAfter(timer **time.Timer, d time.Duration) {
	if *timer != nil {
		(*timer).Reset(d)
		return
	}
	*timer = time.AfterFunc(d, func() {
		q.net.lock()
		defer q.net.unlock()
		q.schedule()
	})
}

func (q *qp) endWait() {
	if q.cause != success && !q.deadline.IsZero() {
		q.timer.Stop()
		q.deadline = time.Time{}
	}
	q.cause = success
}

func (q *qp) wakeCallers() {
	for _, caller := range q.callers {
		if caller.callee == q {
			caller.callee = nil
			caller.schedule()
		}
	}
	q.callers = q.callers[:0]
}
