/* Posting, with each provider's way of saying that a queue is full. */
#include "fake.h"

static bool full(const struct work_queue *queue) { return queue->posted - queue->freed >= queue->limit; }

/*
 * mlx5 takes the CQ's lock when a work queue looks full. This takes it on every
 * post, which makes a rare collision a certain one.
 */
void touch_cq_lock(struct qp *qp, struct ibv_cq *cq, enum verb verb)
{
	if (qp->obj.dev->config.provider != PROVIDER_MLX5)
		return;
	spin_lock(qp->obj.dev, &CQ(cq)->lock, verb);
	spin_unlock(&CQ(cq)->lock);
}

static bool supports(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	switch (opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
		return true;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_LOCAL_INV:
	case IBV_WR_BIND_MW:
	case IBV_WR_SEND_WITH_INV:
		return type != IBV_QPT_UD;
	case IBV_WR_RDMA_READ:
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
	case IBV_WR_FLUSH:
	case IBV_WR_ATOMIC_WRITE:
		return type == IBV_QPT_RC;
	default:
		return false;
	}
}

int add_inline(struct qp *qp, struct request *request, const void *data, size_t length)
{
	if (request->inline_length + length > qp->init.cap.max_inline_data)
		return ENOMEM;
	memcpy(request->inline_data + request->inline_length, data, length);
	request->inline_length += length;
	return 0;
}

/* Checks a request whose fields are all set, and copies what it points at. */
int seal(struct qp *qp, struct request *request)
{
	struct ibv_send_wr *wr = &request->wr;

	if (qp->ibv.state < IBV_QPS_RTS || !supports(qp->ibv.qp_type, wr->opcode))
		return EINVAL;
	if (qp->ibv.qp_type == IBV_QPT_UD) {
		if (!wr->wr.ud.ah || AH(wr->wr.ud.ah)->obj.dead) {
			misuse(qp->obj.dev, "a datagram was posted without a live address handle");
			return EINVAL;
		}
		request->destination = AH(wr->wr.ud.ah)->attr;
	}
	if (wr->opcode == IBV_WR_BIND_MW) {
		struct ibv_mr *mr = wr->bind_mw.bind_info.mr;
		if (MW(wr->bind_mw.mw)->obj.dead || (mr && MR(mr)->obj.dead)) {
			misuse(qp->obj.dev, "a bind was posted with a destroyed window or region");
			return EINVAL;
		}
	}
	if (qp->init.sq_sig_all)
		wr->send_flags |= IBV_SEND_SIGNALED;
	qp->signaled += !!(wr->send_flags & IBV_SEND_SIGNALED);
	return 0;
}

static int push_request(struct qp *qp, const struct ibv_send_wr *wr)
{
	if (full(&qp->sq))
		return ENOMEM;
	if ((uint32_t)wr->num_sge > qp->sq.max_sge)
		return EINVAL;

	struct request *request = &qp->sq.requests[qp->sq.posted % qp->sq.depth];
	int error = 0;
	request->wr = *wr;
	request->inline_length = 0;
	for (int i = 0; !error && i < wr->num_sge; i++) {
		request->sge[i] = wr->sg_list[i];
		if (wr->send_flags & IBV_SEND_INLINE)
			error = add_inline(qp, request, (void *)request->sge[i].addr, request->sge[i].length);
	}
	error = error ?: seal(qp, request);
	qp->sq.posted += !error;
	return error;
}

static int push_requests(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	LOCK(qp->obj.dev);
	uint64_t before = qp->sq.posted;
	int error = use(&qp->obj, V_post_send);

	if (error && dev->config.provider == PROVIDER_RXE) {
		*bad = NULL;
		return error;
	}
	while (!error && wr && !(error = push_request(qp, wr)))
		wr = wr->next;
	if (error)
		*bad = wr;
	doorbell(qp);
	/* siw's doorbell overwrites the error once any request was accepted. */
	if (dev->config.provider == PROVIDER_SIW)
		return qp->sq.posted > before ? 0 : -error;
	return error;
}

int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = QP(ibv);

	spin_lock(qp->obj.dev, &qp->sq.lock, V_post_send);
	touch_cq_lock(qp, ibv->send_cq, V_post_send);
	int error = push_requests(qp, wr, bad);
	spin_unlock(&qp->sq.lock);
	return error;
}

static int push_receive(struct work_queue *queue, const struct ibv_recv_wr *wr)
{
	if (full(queue))
		return ENOMEM;
	if ((uint32_t)wr->num_sge > queue->max_sge)
		return EINVAL;

	struct receive *receive = &queue->receives[queue->posted++ % queue->depth];
	receive->wr_id = wr->wr_id;
	receive->num_sge = wr->num_sge;
	for (int i = 0; i < wr->num_sge; i++)
		receive->sge[i] = wr->sg_list[i];
	return 0;
}

/* qp is NULL for a shared queue. */
static int push_receives(struct object *obj, struct qp *qp, struct work_queue *queue, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad)
{
	LOCK(obj->dev);
	int error = use(obj, qp ? V_post_recv : V_post_srq_recv);

	if (!error && qp && (qp->ibv.srq || qp->ibv.state == IBV_QPS_RESET))
		error = EINVAL;
	while (!error && wr && !(error = push_receive(queue, wr)))
		wr = wr->next;
	if (error)
		*bad = wr;
	/* Soft-RoCE keeps a receive posted on a failed QP until the next transition. */
	if (qp && qp->ibv.state == IBV_QPS_ERR && dev->config.provider != PROVIDER_RXE)
		flush(qp);
	resume(dev);
	return dev->config.provider == PROVIDER_SIW ? -error : error;
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = QP(ibv);

	spin_lock(qp->obj.dev, &qp->rq.lock, V_post_recv);
	touch_cq_lock(qp, ibv->recv_cq, V_post_recv);
	int error = push_receives(&qp->obj, qp, &qp->rq, wr, bad);
	spin_unlock(&qp->rq.lock);
	return error;
}

int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct srq *srq = SRQ(ibv);

	spin_lock(srq->obj.dev, &srq->rq.lock, V_post_srq_recv);
	int error = push_receives(&srq->obj, NULL, &srq->rq, wr, bad);
	spin_unlock(&srq->rq.lock);
	return error;
}
