// Queue pairs: their attributes, states and multicast groups.
#include "kernel.h"

int create_qp(struct call *call)
{
	struct ib_uverbs_create_qp *in = call->in;
	bool sends = in->qp_type != IBV_QPT_XRC_RECV, receives = sends && in->qp_type != IBV_QPT_XRC_SEND;
	struct object *pd = object_find(call->context, sends ? PD : XRCD, in->pd_handle);
	struct cq *send_cq = sends ? object_find(call->context, CQ, in->send_cq_handle) : NULL;
	struct cq *recv_cq = receives ? object_find(call->context, CQ, in->recv_cq_handle) : NULL;
	struct srq *srq = receives && in->is_srq ? object_find(call->context, SRQ, in->srq_handle) : NULL;
	if (!pd || (sends && !send_cq) || (receives && (!recv_cq || (in->is_srq && (!srq || srq->xrcd)))))
		return EINVAL;

	struct qp *qp = object_new(call->context, QP, sizeof *qp);
	qp->object.user_handle = in->user_handle;
	qp->type = in->qp_type;
	(qp->pd = pd)->users++;
	if ((qp->send_cq = send_cq))
		send_cq->object.users++;
	if ((qp->recv_cq = recv_cq))
		recv_cq->object.users++;
	if ((qp->srq = srq))
		srq->object.users++;
	qp->attr = (struct ib_uverbs_query_qp_resp){
		.max_send_wr = in->max_send_wr,
		.max_recv_wr = in->max_recv_wr,
		.max_send_sge = in->max_send_sge,
		.max_recv_sge = in->max_recv_sge,
		.max_inline_data = in->max_inline_data,
		.sq_sig_all = in->sq_sig_all,
	};
	int err = adapter.create_qp(call, qp);
	if (err) {
		object_destroy(&qp->object);
		return err;
	}
	call->context->qps_created++;
	struct ib_uverbs_query_qp_resp *a = &qp->attr;
	*(struct ib_uverbs_create_qp_resp *)call->out = (struct ib_uverbs_create_qp_resp){
		qp->object.handle, qp->unnumbered ? 0 : qp->object.handle, a->max_send_wr, a->max_recv_wr, a->max_send_sge, a->max_recv_sge, a->max_inline_data};
	return 0;
}

void qp_set_state(struct qp *qp, enum ibv_qp_state state)
{
	if (qp->attr.qp_state == state)
		return;
	qp->attr.qp_state = qp->attr.cur_qp_state = state;
	adapter.state_changed(qp);
}

// A transition's attributes, for RC, for UC and for datagram QPs.
struct transition {
	bool allowed;
	uint32_t required[3], optional[3];
};

enum {
	PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RETRIES = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY,
	CONNECTED = IBV_QP_CUR_STATE | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE,
};

#define AT_INIT {PLACE | IBV_QP_ACCESS_FLAGS, PLACE | IBV_QP_ACCESS_FLAGS, PLACE | IBV_QP_QKEY}
#define AT_RTS {CONNECTED | IBV_QP_MIN_RNR_TIMER, CONNECTED, IBV_QP_CUR_STATE | IBV_QP_QKEY}

static const struct transition transitions[IBV_QPS_ERR + 1][IBV_QPS_ERR + 1] = {
	[IBV_QPS_RESET][IBV_QPS_INIT] = {true, AT_INIT},
	[IBV_QPS_INIT][IBV_QPS_INIT] = {true, {}, AT_INIT},
	[IBV_QPS_INIT][IBV_QPS_RTR] = {true,
				       {PEER | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER, PEER},
				       {IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
					IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX, IBV_QP_PKEY_INDEX | IBV_QP_QKEY}},
	[IBV_QPS_RTR][IBV_QPS_RTS] = {true, {IBV_QP_SQ_PSN | RETRIES | IBV_QP_MAX_QP_RD_ATOMIC, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN}, AT_RTS},
	[IBV_QPS_RTS][IBV_QPS_RTS] = {true, {}, AT_RTS},
	[IBV_QPS_RTS][IBV_QPS_SQD] = {true, {}, {IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY}},
	[IBV_QPS_SQD][IBV_QPS_RTS] = {true, {}, AT_RTS},
	[IBV_QPS_SQE][IBV_QPS_RTS] = {true, {}, AT_RTS},
};

bool is_standard_transition(struct qp *qp, enum ibv_qp_state to, uint32_t mask)
{
	mask &= ~IBV_QP_STATE;
	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && qp->attr.qp_state != IBV_QPS_RESET))
		return !mask;
	if (to > IBV_QPS_ERR)
		return false;
	if (qp->type == IBV_QPT_DRIVER && qp->attr.qp_state == IBV_QPS_RTR) // SRD
		mask &= ~IBV_QP_RNR_RETRY;
	const struct transition *t = &transitions[qp->attr.qp_state][to];
	if (qp->type == IBV_QPT_RAW_PACKET)
		return t->allowed && mask == (t->required[0] & IBV_QP_PORT);
	// Each end of XRC is half of RC, and the kernel's modify_qp_mask drops the attributes of the other.
	uint32_t dropped = qp->type == IBV_QPT_XRC_SEND ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER :
			   qp->type == IBV_QPT_XRC_RECV ? IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY : 0;
	int column = qp->type == IBV_QPT_RC || dropped ? 0 : qp->type == IBV_QPT_UC ? 1 : 2;
	return t->allowed && (mask & ~dropped & ~t->optional[column]) == (t->required[column] & ~dropped);
}

static bool in_range(struct qp *qp, const struct ib_uverbs_modify_qp *in)
{
	uint32_t mask = in->attr_mask;
	struct port *port = port_at(mask & IBV_QP_PORT ? in->port_num : qp->attr.port_num);
	return !(mask & (IBV_QP_PORT | IBV_QP_PKEY_INDEX) && !port) && !(mask & IBV_QP_PKEY_INDEX && in->pkey_index >= port->pkey_count) &&
	       !(mask & IBV_QP_AV && (port_at(in->dest.port_num) != port || !is_valid_path(in->dest.port_num, in->dest.is_global, in->dest.sgid_index))) &&
	       !(mask & IBV_QP_PATH_MTU && (in->path_mtu < IBV_MTU_256 || in->path_mtu > IBV_MTU_4096)) &&
	       !(mask & IBV_QP_MAX_QP_RD_ATOMIC && in->max_rd_atomic > 16) &&
	       !(mask & IBV_QP_MAX_DEST_RD_ATOMIC && in->max_dest_rd_atomic > 16);
}

int modify_qp(struct call *call)
{
	struct ib_uverbs_modify_qp *in = call->in;
	struct qp *qp = object_find(call->context, QP, in->qp_handle);
	if (!qp)
		return EINVAL;
	enum ibv_qp_state to = in->attr_mask & IBV_QP_STATE ? in->qp_state : qp->attr.qp_state;
	bool allowed = adapter.allows_transition ? adapter.allows_transition(call, qp, to, in->attr_mask) : is_standard_transition(qp, to, in->attr_mask);
	if (!allowed || !in_range(qp, in))
		return EINVAL;

#define TAKE(bit, field) if (in->attr_mask & IBV_QP_##bit) qp->attr.field = in->field
	TAKE(ACCESS_FLAGS, qp_access_flags);
	TAKE(PORT, port_num);
	TAKE(PKEY_INDEX, pkey_index);
	TAKE(QKEY, qkey);
	TAKE(AV, dest);
	TAKE(PATH_MTU, path_mtu);
	TAKE(TIMEOUT, timeout);
	TAKE(RETRY_CNT, retry_cnt);
	TAKE(RNR_RETRY, rnr_retry);
	TAKE(RQ_PSN, rq_psn);
	TAKE(SQ_PSN, sq_psn);
	TAKE(MAX_QP_RD_ATOMIC, max_rd_atomic);
	TAKE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	TAKE(MIN_RNR_TIMER, min_rnr_timer);
	TAKE(DEST_QPN, dest_qp_num);
	qp_set_state(qp, to);
	if (in->attr_mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && in->en_sqd_async_notify)
		raise_async(&qp->object, IBV_EVENT_SQ_DRAINED);
	return 0;
}

int query_qp(struct call *call)
{
	struct qp *qp = object_find(call->context, QP, ((struct ib_uverbs_query_qp *)call->in)->qp_handle);
	if (!qp)
		return EINVAL;
	*(struct ib_uverbs_query_qp_resp *)call->out = qp->attr;
	return adapter.check_query(qp, ((struct ib_uverbs_query_qp *)call->in)->attr_mask);
}

// qp_group returns the group's place in the QP's list, or -1.
int qp_group(struct qp *qp, const uint8_t gid[16])
{
	for (int i = 0; i < qp->group_count; i++)
		if (!memcmp(qp->groups[i], gid, 16))
			return i;
	return -1;
}

int attach_mcast(struct call *call)
{
	struct ib_uverbs_attach_mcast *in = call->in;
	struct qp *qp = object_find(call->context, QP, in->qp_handle);
	if (!qp || qp->type != IBV_QPT_UD || !is_multicast(in->gid))
		return EINVAL;
	struct port *port = port_at(qp->attr.port_num);
	if (port && port->infiniband && (in->mlid < MULTICAST_LID || in->mlid == UINT16_MAX))
		return EINVAL;
	if (qp_group(qp, in->gid) >= 0)
		return 0;
	if (qp->group_count == MAX_GROUPS)
		return ENOMEM;
	memcpy(qp->groups[qp->group_count++], in->gid, 16);
	return 0;
}

int detach_mcast(struct call *call)
{
	struct ib_uverbs_detach_mcast *in = call->in;
	struct qp *qp = object_find(call->context, QP, in->qp_handle);
	int i = qp ? qp_group(qp, in->gid) : -1;
	if (i < 0)
		return EINVAL;
	memmove(qp->groups[i], qp->groups[--qp->group_count], 16);
	return 0;
}

int create_flow(struct call *call)
{
	struct ib_uverbs_create_flow *in = call->in;
	struct qp *qp = object_find(call->context, QP, in->qp_handle);
	if (!qp || qp->type != IBV_QPT_RAW_PACKET)
		return EINVAL;
	if (in->flow_attr.num_of_specs) {
		report("a flow that matches on a header is not emulated");
		return EOPNOTSUPP;
	}
	struct flow *flow = object_new(call->context, FLOW, sizeof *flow);
	(flow->qp = qp)->object.users++;
	((struct ib_uverbs_create_flow_resp *)call->out)->flow_handle = flow->object.handle;
	return 0;
}
