// The states of the dynamically connected transport's two ends, as Linux 6.12 has
// them in modify_dci_qp_is_ok and mlx5_ib_modify_dct.
#include "mlx5.h"

#include <rdma/mlx5-abi.h>

enum { PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT };

static const struct {
	enum dc_end end;
	enum ibv_qp_state from, to;
	uint32_t required, optional;
} transitions[] = {
	{DCI, IBV_QPS_RESET, IBV_QPS_INIT, PLACE},
	{DCI, IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE},
	{DCI, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV},
	{DCI, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_SQ_PSN, IBV_QP_MIN_RNR_TIMER},
	{DCI, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_MIN_RNR_TIMER},
	{DCT, IBV_QPS_RESET, IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS},
	{DCT, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU},
};

bool allows_transition(struct call *call, struct qp *qp, enum ibv_qp_state to, uint32_t mask)
{
	enum dc_end end = rings_of(qp)->dc;
	if (!end)
		return is_standard_transition(qp, to, mask);
	if (end == DCI && (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && qp->attr.qp_state != IBV_QPS_RESET)))
		return mask == IBV_QP_STATE;
	if (end == DCT && to == IBV_QPS_RTR)
		*(struct mlx5_ib_modify_qp_resp *)call->driver_out =
			(struct mlx5_ib_modify_qp_resp){.response_length = sizeof(struct mlx5_ib_modify_qp_resp), .dctn = qp->object.handle};
	for (size_t i = 0; i < COUNT(transitions); i++)
		if (transitions[i].end == end && transitions[i].from == qp->attr.qp_state && transitions[i].to == to)
			return (mask & ~transitions[i].optional) == (transitions[i].required | IBV_QP_STATE);
	return false;
}

// This is mlx5_ib_dct_query_qp.
int check_query(struct qp *qp, uint32_t mask)
{
	uint32_t known = IBV_QP_STATE | PLACE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU;
	return rings_of(qp)->dc == DCT && (mask & ~known || qp->attr.qp_state != IBV_QPS_RTR) ? EINVAL : 0;
}
