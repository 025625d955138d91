package memdev

import (
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

func (c *context) CreateDCT(attr *verbs.QPInitAttrEx, key uint64) (driver.QP, error) {
	if attr.SRQ == nil {
		return driver.QP{}, refuse(CreateQP, syscall.EINVAL, "a DCT needs an SRQ")
	}
	own := *attr
	own.QPType, own.Cap, own.SendCQ = driver.DCT, verbs.QPCap{}, attr.RecvCQ
	attr.Cap = verbs.QPCap{}
	return c.createQP(&own, key)
}

func isDC(kind verbs.QPType) bool { return kind == driver.DCI || kind == driver.DCT }

// dcTransition is [transition] for the two ends of DC.
func dcTransition(kind verbs.QPType, from, to verbs.QPState) (required, optional verbs.QPAttrMask, possible bool) {
	target := kind == driver.DCT
	switch {
	case target && from == verbs.IBV_QPS_RESET && to == verbs.IBV_QPS_INIT:
		return placeAttrs | verbs.IBV_QP_ACCESS_FLAGS, 0, true
	case target && from == verbs.IBV_QPS_INIT && to == verbs.IBV_QPS_RTR:
		return verbs.IBV_QP_MIN_RNR_TIMER | verbs.IBV_QP_PATH_MTU | verbs.IBV_QP_AV, 0, true
	case target, to == verbs.IBV_QPS_SQD:
		return 0, 0, false
	case to == verbs.IBV_QPS_RTR:
		return verbs.IBV_QP_PATH_MTU, verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_AV, from == verbs.IBV_QPS_INIT
	}
	required, optional, possible = transition(from, to)
	return required &^ rightsAttrs, optional & (placeAttrs | verbs.IBV_QP_MIN_RNR_TIMER), possible
}
