/* The queue pair's state machine. */
#include "fake.h"

enum {
	PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

static bool allowed(const struct qp *qp, enum ibv_qp_state to, int mask)
{
	enum ibv_qp_state from = qp->ibv.state;
	bool rc = qp->ibv.qp_type == IBV_QPT_RC, ud = qp->ibv.qp_type == IBV_QPT_UD;
	int key = ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS, required = 0, optional = 0;

	if (to == IBV_QPS_INIT && from == IBV_QPS_RESET) {
		required = IBV_QP_PKEY_INDEX | IBV_QP_PORT | key;
	} else if (to == IBV_QPS_INIT && from == IBV_QPS_INIT) {
		optional = IBV_QP_PKEY_INDEX | IBV_QP_PORT | key;
	} else if (to == IBV_QPS_RTR && from == IBV_QPS_INIT) {
		required = (ud ? 0 : PATH) | (rc ? RESPONDER : 0);
		optional = IBV_QP_PKEY_INDEX | key;
	} else if (to == IBV_QPS_RTS && (from == IBV_QPS_RTR || from == IBV_QPS_RTS)) {
		required = from == IBV_QPS_RTS ? 0 : IBV_QP_SQ_PSN | (rc ? REQUESTER : 0);
		optional = IBV_QP_CUR_STATE | key | (rc ? IBV_QP_MIN_RNR_TIMER : 0);
	} else if (to == IBV_QPS_ERR ? from == IBV_QPS_RESET : to != IBV_QPS_RESET) {
		return false;
	}
	return (mask & required) == required && !(mask & ~(required | optional | IBV_QP_STATE));
}

static int check_values(struct device *dev, const struct ibv_qp_attr *attr, int mask)
{
	if ((mask & IBV_QP_PORT && !find_port(dev, attr->port_num)) ||
	    (mask & IBV_QP_PKEY_INDEX && attr->pkey_index != 0) ||
	    (mask & IBV_QP_PATH_MTU && (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > dev->ports[0].attr.active_mtu)) ||
	    (mask & IBV_QP_TIMEOUT && attr->timeout > 31) ||
	    (mask & IBV_QP_MIN_RNR_TIMER && attr->min_rnr_timer > 31) ||
	    (mask & IBV_QP_RETRY_CNT && attr->retry_cnt > 7) ||
	    (mask & IBV_QP_RNR_RETRY && attr->rnr_retry > 7) ||
	    (mask & IBV_QP_MAX_QP_RD_ATOMIC && attr->max_rd_atomic > MAX_RD_ATOMIC) ||
	    (mask & IBV_QP_MAX_DEST_RD_ATOMIC && attr->max_dest_rd_atomic > MAX_RD_ATOMIC))
		return EINVAL;
	return mask & IBV_QP_AV ? check_address(dev, &attr->ah_attr) : 0;
}

static void store(struct ibv_qp_attr *to, const struct ibv_qp_attr *from, int mask)
{
#define STORE(flag, field) if (mask & IBV_QP_##flag) to->field = from->field
	STORE(ACCESS_FLAGS, qp_access_flags);
	STORE(PORT, port_num);
	STORE(QKEY, qkey);
	STORE(AV, ah_attr);
	STORE(PATH_MTU, path_mtu);
	STORE(TIMEOUT, timeout);
	STORE(RETRY_CNT, retry_cnt);
	STORE(RNR_RETRY, rnr_retry);
	STORE(RQ_PSN, rq_psn);
	STORE(SQ_PSN, sq_psn);
	STORE(MAX_QP_RD_ATOMIC, max_rd_atomic);
	STORE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	STORE(MIN_RNR_TIMER, min_rnr_timer);
	STORE(DEST_QPN, dest_qp_num);
}

static int modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	LOCK(qp->obj.dev);
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : qp->ibv.state;
	int error = command(&qp->obj, V_modify_qp) ?: allowed(qp, to, mask) ? check_values(dev, attr, mask) : EINVAL;
	if (error)
		return error;

	store(&qp->attr, attr, mask);
	if (to == IBV_QPS_ERR) {
		enter_error(qp);
		flush(qp); /* on a QP that had failed before, the receives that Soft-RoCE kept */
	}
	if (to == IBV_QPS_RESET)
		forget_completions(qp);
	qp->ibv.state = to;
	resume(dev);
	return 0;
}

int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	bool reset = mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET;

	if (reset)
		lock_cqs(QP(ibv), V_modify_qp);
	int error = modify(QP(ibv), attr, mask);
	if (reset)
		unlock_cqs(QP(ibv));
	return error;
}

int ibv_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	struct qp *qp = QP(ibv);
	LOCK(qp->obj.dev);

	*init = qp->init;
	*attr = qp->attr;
	attr->qp_state = attr->cur_qp_state = ibv->state;
	attr->cap = qp->init.cap;
	return command(&qp->obj, V_query_qp);
}

void flush_sends(struct qp *qp)
{
	struct ibv_wc wc = {.status = IBV_WC_WR_FLUSH_ERR, .qp_num = qp->ibv.qp_num};

	while (qp->sq.executed < qp->sq.posted) {
		wc.wr_id = qp->sq.requests[qp->sq.executed++ % qp->sq.depth].wr.wr_id;
		complete(CQ(qp->ibv.send_cq), (struct cqe){wc, 0, &qp->sq, qp->sq.executed}, false);
	}
}

/* Completes whatever is posted on a QP in error. */
void flush(struct qp *qp)
{
	struct ibv_wc wc = {.status = IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WC_RECV, .qp_num = qp->ibv.qp_num};

	flush_sends(qp);
	while (qp->rq.executed < qp->rq.posted) {
		wc.wr_id = qp->rq.receives[qp->rq.executed++ % qp->rq.depth].wr_id;
		complete(CQ(qp->ibv.recv_cq), (struct cqe){wc, 0, &qp->rq}, false);
	}
}

void enter_error(struct qp *qp)
{
	if (qp->ibv.state == IBV_QPS_ERR)
		return;
	qp->ibv.state = IBV_QPS_ERR;
	flush(qp);
	if (qp->ibv.srq)
		raise_async(qp->obj.dev, &qp->obj, IBV_EVENT_QP_LAST_WQE_REACHED, 0);
}
