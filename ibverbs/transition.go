package ibverbs

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/genverbs/verbs"
)

// TransitionError is a change to a QP that was refused, here or by the device.
type TransitionError struct {
	// Attr has the attributes at fault, or those that may be.
	Attr verbs.QPAttrMask
	// Err is the device's error, or [ErrInvalid].
	Err error

	action, reason string
}

// Error names the attributes and what is wrong with them.
func (e *TransitionError) Error() string {
	return fmt.Sprintf("%s: %v: %s: %v", e.action, e.Attr, e.reason, e.Err)
}

// Unwrap returns e.Err.
func (e *TransitionError) Unwrap() error { return e.Err }

// transition is one call of ibv_modify_qp.
type transition struct {
	attr verbs.QPAttr
	mask verbs.QPAttrMask
}

func (t transition) leadsTo(state verbs.QPState) bool {
	return t.mask&verbs.IBV_QP_STATE != 0 && t.attr.QPState == state
}

func (t transition) refuse(attr verbs.QPAttrMask, reason string, err error) error {
	action := "modify QP"
	if t.mask&verbs.IBV_QP_STATE != 0 {
		action = fmt.Sprintf("move QP to %v", t.attr.QPState)
	}
	return &TransitionError{Attr: attr, Err: err, action: action, reason: reason}
}

// checkValues refuses what a device might silently truncate.
func (t transition) checkValues(limits *verbs.DeviceAttr) error {
	a := &t.attr
	for _, v := range []struct {
		attr               verbs.QPAttrMask
		value, least, most int64
	}{
		{verbs.IBV_QP_PORT, int64(a.PortNum), 1, int64(limits.PhysPortCnt)},
		{verbs.IBV_QP_PATH_MTU, int64(a.PathMTU), int64(verbs.IBV_MTU_256), int64(verbs.IBV_MTU_4096)},
		{verbs.IBV_QP_DEST_QPN, int64(a.DestQPNum), 0, max24},
		{verbs.IBV_QP_TIMEOUT, int64(a.Timeout), 0, 31},
		{verbs.IBV_QP_MIN_RNR_TIMER, int64(a.MinRNRTimer), 0, 31},
		{verbs.IBV_QP_RETRY_CNT, int64(a.RetryCnt), 0, 7},
		{verbs.IBV_QP_RNR_RETRY, int64(a.RNRRetry), 0, 7},
		{verbs.IBV_QP_MAX_QP_RD_ATOMIC, int64(a.MaxRdAtomic), 0, int64(limits.MaxQPInitRdAtom)},
		{verbs.IBV_QP_MAX_DEST_RD_ATOMIC, int64(a.MaxDestRdAtomic), 0, int64(limits.MaxQPRdAtom)},
	} {
		if t.mask&v.attr != 0 && (v.value < v.least || v.value > v.most) {
			return t.refuse(v.attr, fmt.Sprintf("%d is not from %d to %d", v.value, v.least, v.most), ErrInvalid)
		}
	}
	return nil
}

// diagnose finds what the device objected to, since it gives only an errno. The
// tables never refuse a transition by themselves, as a device may allow more.
func (t transition) diagnose(kind *transport, from verbs.QPState, err error) error {
	to := from
	if t.mask&verbs.IBV_QP_STATE != 0 {
		to = t.attr.QPState
	}
	rule, possible := transitionRule(from, to)
	given := t.mask &^ verbs.IBV_QP_STATE
	missing, extra := kind.required(from, to)&^given, given&^((rule.required|rule.optional)&kind.attributes)
	switch {
	case !possible:
		return t.refuse(verbs.IBV_QP_STATE, fmt.Sprintf("there is no such transition from %v", from), err)
	case missing != 0:
		return t.refuse(missing, fmt.Sprintf("required from %v, and missing", from), err)
	case extra != 0:
		return t.refuse(extra, fmt.Sprintf("not allowed from %v for %s", from, kind.name), err)
	case given&verbs.IBV_QP_AV != 0 && unreachable(err):
		return t.refuse(verbs.IBV_QP_AV, "the peer's address cannot be reached from this QP's GID", err)
	case given&unchecked != 0:
		return t.refuse(given&unchecked, "the device refused a value, such as an address, an index or an MTU that its port lacks", err)
	}
	return t.refuse(t.mask, "the device refused", err)
}

// unchecked has the attributes whose values only the device can judge.
const unchecked = verbs.IBV_QP_AV | verbs.IBV_QP_PATH_MTU | verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_ACCESS_FLAGS |
	verbs.IBV_QP_QKEY | verbs.IBV_QP_ALT_PATH | verbs.IBV_QP_CUR_STATE | verbs.IBV_QP_RATE_LIMIT

func unreachable(err error) bool {
	return errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.ENETUNREACH) || errors.Is(err, syscall.EHOSTUNREACH)
}
