/* The responder: consumes receives. */
#include "fake.h"

int scatter(struct ibv_pd *pd, const struct ibv_sge *sge, int num_sge, const char *data, uint32_t length)
{
	for (int i = 0; i < num_sge && length; i++) {
		char *memory = local_memory(pd, &sge[i], IBV_ACCESS_LOCAL_WRITE);
		uint32_t n = length < sge[i].length ? length : sge[i].length;
		if (!memory)
			return IBV_WC_LOC_PROT_ERR;
		memmove(memory, data, n);
		data += n;
		length -= n;
	}
	return length ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
}

/* A datagram's receive starts with room for a global routing header. */
static int scatter_datagram(struct qp *from, struct ibv_pd *pd, const struct receive *receive,
			    const struct ibv_ah_attr *path, const char *data, uint32_t length)
{
	struct ibv_grh *packet = calloc(1, GRH_SIZE + length);

	if (path->is_global) {
		packet->sgid = find_port(from->obj.dev, path->port_num)->gids[path->grh.sgid_index].gid;
		packet->dgid = path->grh.dgid;
	}
	memcpy(packet + 1, data, length);
	int status = scatter(pd, receive->sge, receive->num_sge, (char *)packet, GRH_SIZE + length);
	free(packet);
	return status;
}

static void check_limit(struct srq *srq)
{
	if (srq->rq.posted - srq->rq.executed >= srq->limit)
		return;
	srq->limit = 0;
	raise_async(srq->obj.dev, &srq->obj, IBV_EVENT_SRQ_LIMIT_REACHED, 0);
}

/* Returns the status that the sender sees. data is NULL for a write with immediate. */
int deliver(struct qp *from, struct qp *to, const struct request *request, const char *data, uint32_t length)
{
	const struct ibv_send_wr *wr = &request->wr;
	struct srq *srq = to->ibv.srq ? SRQ(to->ibv.srq) : NULL;
	struct work_queue *queue = srq ? &srq->rq : &to->rq;
	struct ibv_pd *pd = srq ? srq->ibv.pd : to->ibv.pd;

	if (queue->executed == queue->posted)
		return NOT_READY;
	const struct receive *receive = &queue->receives[queue->executed++ % queue->depth];
	struct ibv_wc wc = {receive->wr_id, .opcode = IBV_WC_RECV, .byte_len = length, .qp_num = to->ibv.qp_num};

	if (to->ibv.qp_type == IBV_QPT_UD) {
		wc.status = scatter_datagram(from, pd, receive, &request->destination, data, length);
		wc.byte_len += GRH_SIZE;
		wc.src_qp = from->ibv.qp_num;
		wc.slid = find_port(from->obj.dev, from->attr.port_num)->attr.lid;
		wc.wc_flags = request->destination.is_global ? IBV_WC_GRH : 0;
	} else if (data) {
		wc.status = scatter(pd, receive->sge, receive->num_sge, data, length);
	} else {
		wc.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
	}
	if (wr->opcode == IBV_WR_SEND_WITH_INV) {
		wc.wc_flags |= IBV_WC_WITH_INV;
		wc.invalidated_rkey = wr->invalidate_rkey;
		if (!invalidate(to->obj.dev, wr->invalidate_rkey))
			wc.status = IBV_WC_LOC_QP_OP_ERR;
	} else if (wr->opcode != IBV_WR_SEND) {
		wc.wc_flags |= IBV_WC_WITH_IMM;
		wc.imm_data = wr->imm_data;
	}

	/* A shared queue's slot is free at once, so that a purged completion cannot leak it. */
	if (srq)
		queue->freed++;
	complete(CQ(to->ibv.recv_cq), (struct cqe){wc, 0, srq ? NULL : queue}, wr->send_flags & IBV_SEND_SOLICITED);
	if (srq)
		check_limit(srq);
	if (wc.status == IBV_WC_SUCCESS)
		return IBV_WC_SUCCESS;
	enter_error(to);
	return wc.status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR;
}
