package ibverbs

import "github.com/genverbs/verbs"

// The attributes that each type of QP has.
const (
	commonAttributes = verbs.IBV_QP_CUR_STATE | verbs.IBV_QP_EN_SQD_ASYNC_NOTIFY | verbs.IBV_QP_PKEY_INDEX |
		verbs.IBV_QP_PORT | verbs.IBV_QP_SQ_PSN
	pathAttributes      = verbs.IBV_QP_AV | verbs.IBV_QP_PATH_MTU | verbs.IBV_QP_DEST_QPN | verbs.IBV_QP_RQ_PSN
	migrationAttributes = verbs.IBV_QP_ALT_PATH | verbs.IBV_QP_PATH_MIG_STATE
	connectedAttributes = commonAttributes | pathAttributes | migrationAttributes | verbs.IBV_QP_ACCESS_FLAGS
	responderAttributes = verbs.IBV_QP_MAX_DEST_RD_ATOMIC | verbs.IBV_QP_MIN_RNR_TIMER
	requesterAttributes = verbs.IBV_QP_TIMEOUT | verbs.IBV_QP_RETRY_CNT | verbs.IBV_QP_RNR_RETRY | verbs.IBV_QP_MAX_QP_RD_ATOMIC
)

// rule lists a transition's attributes, for the types of QP that have them.
type rule struct{ required, optional verbs.QPAttrMask }

const (
	keyAttributes  = verbs.IBV_QP_ACCESS_FLAGS | verbs.IBV_QP_QKEY
	portAttributes = verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_PORT
	liveAttributes = verbs.IBV_QP_CUR_STATE | keyAttributes | migrationAttributes | verbs.IBV_QP_MIN_RNR_TIMER
)

// transitionRules is the state diagram of the InfiniBand specification.
var transitionRules = map[[2]verbs.QPState]rule{
	{verbs.IBV_QPS_RESET, verbs.IBV_QPS_INIT}: {required: portAttributes | keyAttributes},
	{verbs.IBV_QPS_INIT, verbs.IBV_QPS_INIT}:  {optional: portAttributes | keyAttributes},
	{verbs.IBV_QPS_INIT, verbs.IBV_QPS_RTR}:   {pathAttributes | responderAttributes, verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_ALT_PATH | keyAttributes},
	{verbs.IBV_QPS_RTR, verbs.IBV_QPS_RTS}:    {verbs.IBV_QP_SQ_PSN | requesterAttributes, liveAttributes},
	{verbs.IBV_QPS_RTS, verbs.IBV_QPS_RTS}:    {optional: liveAttributes},
	{verbs.IBV_QPS_RTS, verbs.IBV_QPS_SQD}:    {optional: verbs.IBV_QP_EN_SQD_ASYNC_NOTIFY},
	{verbs.IBV_QPS_SQD, verbs.IBV_QPS_RTS}:    {optional: liveAttributes},
	{verbs.IBV_QPS_SQD, verbs.IBV_QPS_SQD}: {
		optional: portAttributes | keyAttributes | migrationAttributes | responderAttributes | requesterAttributes | verbs.IBV_QP_AV,
	},
	{verbs.IBV_QPS_SQE, verbs.IBV_QPS_RTS}: {optional: verbs.IBV_QP_CUR_STATE | keyAttributes},
}

func transitionRule(from, to verbs.QPState) (r rule, possible bool) {
	r, possible = transitionRules[[2]verbs.QPState{from, to}]
	return r, possible || to == verbs.IBV_QPS_RESET || to == verbs.IBV_QPS_ERR && from != verbs.IBV_QPS_RESET
}

func (t *transport) required(from, to verbs.QPState) verbs.QPAttrMask {
	r, _ := transitionRule(from, to)
	return r.required & t.attributes
}
