package memdev

import (
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// The attributes, by the part of a QP that they set up.
const (
	placeAttrs     = verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_PORT
	rightsAttrs    = verbs.IBV_QP_ACCESS_FLAGS | verbs.IBV_QP_QKEY
	peerAttrs      = verbs.IBV_QP_AV | verbs.IBV_QP_PATH_MTU | verbs.IBV_QP_DEST_QPN | verbs.IBV_QP_RQ_PSN
	altAttrs       = verbs.IBV_QP_ALT_PATH | verbs.IBV_QP_PATH_MIG_STATE
	responderAttrs = verbs.IBV_QP_MAX_DEST_RD_ATOMIC | verbs.IBV_QP_MIN_RNR_TIMER
	requesterAttrs = verbs.IBV_QP_TIMEOUT | verbs.IBV_QP_RETRY_CNT | verbs.IBV_QP_RNR_RETRY | verbs.IBV_QP_MAX_QP_RD_ATOMIC
	runningAttrs   = verbs.IBV_QP_CUR_STATE | rightsAttrs | altAttrs | verbs.IBV_QP_MIN_RNR_TIMER
)

// foreignAttrs returns the attributes that mean nothing to a type of QP.
func foreignAttrs(kind verbs.QPType) verbs.QPAttrMask {
	switch kind {
	case verbs.IBV_QPT_RC:
		return verbs.IBV_QP_QKEY
	case verbs.IBV_QPT_UC:
		return verbs.IBV_QP_QKEY | responderAttrs | requesterAttrs
	}
	return verbs.IBV_QP_ACCESS_FLAGS | peerAttrs | altAttrs | responderAttrs | requesterAttrs
}

// transition gives the rules that the kernel's ib_modify_qp_is_ok applies.
func transition(from, to verbs.QPState) (required, optional verbs.QPAttrMask, possible bool) {
	type step [2]verbs.QPState
	switch (step{from, to}) {
	case step{verbs.IBV_QPS_RESET, verbs.IBV_QPS_INIT}:
		return placeAttrs | rightsAttrs, 0, true
	case step{verbs.IBV_QPS_INIT, verbs.IBV_QPS_INIT}:
		return 0, placeAttrs | rightsAttrs, true
	case step{verbs.IBV_QPS_INIT, verbs.IBV_QPS_RTR}:
		return peerAttrs | responderAttrs, verbs.IBV_QP_ALT_PATH | verbs.IBV_QP_PKEY_INDEX | rightsAttrs, true
	case step{verbs.IBV_QPS_RTR, verbs.IBV_QPS_RTS}:
		return verbs.IBV_QP_SQ_PSN | requesterAttrs, runningAttrs, true
	case step{verbs.IBV_QPS_RTS, verbs.IBV_QPS_RTS}, step{verbs.IBV_QPS_SQD, verbs.IBV_QPS_RTS}:
		return 0, runningAttrs, true
	case step{verbs.IBV_QPS_RTS, verbs.IBV_QPS_SQD}:
		return 0, verbs.IBV_QP_EN_SQD_ASYNC_NOTIFY, true
	case step{verbs.IBV_QPS_SQD, verbs.IBV_QPS_SQD}:
		return 0, placeAttrs | rightsAttrs | altAttrs | responderAttrs | requesterAttrs | verbs.IBV_QP_AV, true
	case step{verbs.IBV_QPS_SQE, verbs.IBV_QPS_RTS}:
		return 0, verbs.IBV_QP_CUR_STATE | rightsAttrs, true
	}
	return 0, 0, to == verbs.IBV_QPS_RESET || to == verbs.IBV_QPS_ERR && from != verbs.IBV_QPS_RESET
}

func (c *context) ModifyQP(handle driver.QP, attr *verbs.QPAttr, mask verbs.QPAttrMask) error {
	return with(c, ModifyQP, c.qps, handle.Raw, func(q *qp) error {
		err := q.modify(attr, mask)
		if err == nil && mask&verbs.IBV_QP_STATE != 0 {
			q.raw.State, q.started = attr.QPState, q.started || attr.QPState != verbs.IBV_QPS_RESET
		}
		return err
	})
}

func (q *qp) checkTransition(to verbs.QPState, mask verbs.QPAttrMask) error {
	required, optional, possible := transition(q.state, to)
	required, optional = required&^foreignAttrs(q.kind), optional&^foreignAttrs(q.kind)
	if isDC(q.kind) {
		required, optional, possible = dcTransition(q.kind, q.state, to)
	}
	if q.kind == driver.SRD && to == verbs.IBV_QPS_RTS {
		optional |= verbs.IBV_QP_RNR_RETRY
	}
	if q.quirks.ResetIsFinal && q.started && to != verbs.IBV_QPS_RESET && q.state == verbs.IBV_QPS_RESET {
		return refuse(ModifyQP, syscall.EINVAL, "a QP that was reset does not start again")
	}
	if q.dev.config.IWARP { // its drivers do not ask the kernel's table
		if to == verbs.IBV_QPS_RTS && q.state != to {
			return refuse(ModifyQP, syscall.EINVAL, "on iWARP only the connection manager connects a QP")
		}
		required, optional, possible = 0, mask, possible || to == verbs.IBV_QPS_ERR
	}
	switch extra := mask &^ (required | optional | verbs.IBV_QP_STATE); {
	case !possible:
		return refuse(ModifyQP, syscall.EINVAL, "a QP cannot go from %v to %v", q.state, to)
	case required&^mask != 0:
		return refuse(ModifyQP, syscall.EINVAL, "%v to %v needs %v", q.state, to, required&^mask)
	case extra != 0:
		return refuse(ModifyQP, syscall.EINVAL, "%v to %v does not take %v", q.state, to, extra)
	}
	return nil
}

func (q *qp) checkValues(a *verbs.QPAttr, mask verbs.QPAttrMask) error {
	most := &q.dev.attr.OrigAttr
	for _, check := range [...]struct {
		attr verbs.QPAttrMask
		bad  bool
	}{
		{verbs.IBV_QP_CUR_STATE, a.CurQPState != q.state},
		{verbs.IBV_QP_PORT, a.PortNum != onlyPort},
		{verbs.IBV_QP_PKEY_INDEX, a.PKeyIndex >= q.dev.port.PKeyTblLen},
		{verbs.IBV_QP_PATH_MTU, a.PathMTU < verbs.IBV_MTU_256 || a.PathMTU > q.dev.port.ActiveMTU},
		{verbs.IBV_QP_DEST_QPN, a.DestQPNum > mask24},
		{verbs.IBV_QP_TIMEOUT, a.Timeout > 31},
		{verbs.IBV_QP_MIN_RNR_TIMER, a.MinRNRTimer > 31},
		{verbs.IBV_QP_RETRY_CNT, a.RetryCnt > 7},
		{verbs.IBV_QP_RNR_RETRY, a.RNRRetry > 7},
		{verbs.IBV_QP_MAX_QP_RD_ATOMIC, int32(a.MaxRdAtomic) > most.MaxQPInitRdAtom},
		{verbs.IBV_QP_MAX_DEST_RD_ATOMIC, int32(a.MaxDestRdAtomic) > most.MaxQPRdAtom},
	} {
		if mask&check.attr != 0 && check.bad {
			return refuse(ModifyQP, syscall.EINVAL, "the value of %v is out of range", check.attr)
		}
	}
	return nil
}

func (q *qp) modify(attr *verbs.QPAttr, mask verbs.QPAttrMask) error {
	to := q.state
	setIf(mask&verbs.IBV_QP_STATE, &to, attr.QPState)
	if err := q.checkTransition(to, mask); err != nil {
		return err
	}
	if err := q.checkValues(attr, mask); err != nil {
		return err
	}
	if mask&verbs.IBV_QP_AV != 0 && !q.dev.config.IWARP && !isDC(q.kind) { // each request on DC has its own path
		p, err := q.dev.path(ModifyQP, &attr.AHAttr)
		if err != nil {
			return err
		}
		q.path, q.peer = p, nil
	}
	if q.store(attr, mask); q.kind == driver.DCT && to == verbs.IBV_QPS_RTR {
		q.number()
	}
	switch to {
	case verbs.IBV_QPS_RESET:
		q.reset()
	case verbs.IBV_QPS_ERR:
		q.fail()
		q.scheduleFlush()
	default:
		if q.state = to; to == verbs.IBV_QPS_SQD && mask&verbs.IBV_QP_EN_SQD_ASYNC_NOTIFY != 0 && attr.EnSQDAsyncNotify != 0 {
			q.ctx.raise(event{Type: verbs.IBV_EVENT_SQ_DRAINED, QP: &q.raw})
		}
		q.schedule()
		q.wakeCallers()
	}
	return nil
}

func (q *qp) store(from *verbs.QPAttr, mask verbs.QPAttrMask) {
	a := &q.attr
	setIf(mask&verbs.IBV_QP_ACCESS_FLAGS, &a.QPAccessFlags, from.QPAccessFlags)
	setIf(mask&verbs.IBV_QP_PKEY_INDEX, &a.PKeyIndex, from.PKeyIndex)
	setIf(mask&verbs.IBV_QP_QKEY, &a.QKey, from.QKey)
	setIf(mask&verbs.IBV_QP_PATH_MTU, &a.PathMTU, from.PathMTU)
	setIf(mask&verbs.IBV_QP_DEST_QPN, &a.DestQPNum, from.DestQPNum)
	setIf(mask&verbs.IBV_QP_RQ_PSN, &a.RQPSN, from.RQPSN&mask24)
	setIf(mask&verbs.IBV_QP_SQ_PSN, &a.SQPSN, from.SQPSN&mask24)
	setIf(mask&verbs.IBV_QP_TIMEOUT, &a.Timeout, from.Timeout)
	setIf(mask&verbs.IBV_QP_RETRY_CNT, &a.RetryCnt, from.RetryCnt)
	setIf(mask&verbs.IBV_QP_RNR_RETRY, &a.RNRRetry, from.RNRRetry)
	setIf(mask&verbs.IBV_QP_MIN_RNR_TIMER, &a.MinRNRTimer, from.MinRNRTimer)
	setIf(mask&verbs.IBV_QP_MAX_DEST_RD_ATOMIC, &a.MaxDestRdAtomic, from.MaxDestRdAtomic)
}

func setIf[T any](given verbs.QPAttrMask, field *T, value T) {
	if given != 0 {
		*field = value
	}
}
