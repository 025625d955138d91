// The responder: what a request does at its destination.
#include "mlx5.h"

#include <netinet/ip.h>

enum { BASE_TRANSPORT_HEADER = 0x1b };

// refuse fails a request, and on RC and XRC the responder with it.
static enum outcome refuse(struct qp *qp, struct request *request, uint8_t syndrome)
{
	request->syndrome = syndrome;
	if (qp->type == IBV_QPT_RC || qp->type == IBV_QPT_XRC_RECV) {
		raise_async(&qp->object, syndrome == MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
		qp_set_state(qp, IBV_QPS_ERR);
	}
	return DONE;
}

static void run_atomic(struct request *request, uint64_t *target)
{
	uint64_t operand = be64toh(request->atomic->swap_add), old = be64toh(request->atomic->compare);
	if (request->opcode == MLX5_OPCODE_ATOMIC_FA)
		old = __atomic_fetch_add(target, operand, __ATOMIC_SEQ_CST);
	else
		__atomic_compare_exchange_n(target, &old, operand, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	spans_write(&request->data, &old, sizeof old);
}

static enum outcome access_memory(struct qp *qp, struct request *request)
{
	uint32_t access = request->atomic ? IBV_ACCESS_REMOTE_ATOMIC : request->opcode == MLX5_OPCODE_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	uint64_t address = be64toh(request->remote->raddr), length = request->data.length;
	if (!(qp->attr.qp_access_flags & access))
		return refuse(qp, request, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	if ((access != IBV_ACCESS_REMOTE_WRITE && !qp->attr.max_dest_rd_atomic && !rings_of(qp)->dc) || (request->atomic && address % 8))
		return refuse(qp, request, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
	if (!length)
		return DONE;
	void *target = translate(qp, be32toh(request->remote->rkey), address, length, access);
	if (!target)
		return refuse(qp, request, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	if (request->atomic)
		run_atomic(request, target);
	else if (access == IBV_ACCESS_REMOTE_READ)
		spans_write(&request->data, target, length);
	else
		spans_read(target, &request->data);
	return DONE;
}

static enum outcome serve(struct qp *qp, struct request *request)
{
	struct qp_rings *rings = rings_of(qp);
	if (qp->attr.qp_state == IBV_QPS_RTR && !rings->established && !rings->dc)
		raise_async(&qp->object, IBV_EVENT_COMM_EST);
	rings->established = true;

	bool consumes = !request->remote || request->opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
	if (consumes && !has_receive(qp))
		return NOT_READY;
	if (request->remote)
		access_memory(qp, request);
	if (request->opcode == MLX5_OPCODE_SEND_INVAL && !invalidate(qp, be32toh(request->immediate)))
		refuse(qp, request, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	if (!consumes || request->syndrome)
		return DONE;
	uint8_t syndrome = receive(qp, request, &request->data);
	if (syndrome)
		request->syndrome = syndrome == MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR ? MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR : MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
	return DONE;
}

// An XRC target has the SRQ that a request names, and its CQ, for as long as it serves that request.
enum outcome respond(struct qp *qp, struct request *request)
{
	if (qp->type != IBV_QPT_XRC_RECV)
		return serve(qp, request);
	struct srq *srq = object_find(ANY_CONTEXT, SRQ, request->srqn);
	if (!srq || srq->xrcd != qp->pd)
		return refuse(qp, request, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
	qp->srq = srq, qp->recv_cq = srq->cq;
	enum outcome outcome = serve(qp, request);
	qp->srq = NULL, qp->recv_cq = NULL;
	return outcome;
}

void deliver_frame(struct request *request)
{
	EACH(struct flow, flow, FLOW)
		if (is_receiving(flow->qp) && flow->qp->attr.port_num == request->from->attr.port_num && has_receive(flow->qp))
			receive(flow->qp, request, &request->data);
}

// write_header makes a GRH, or the IP header that RoCE v2 puts in its place.
static void write_header(struct ibv_grh *header, const struct request *request)
{
	const struct ib_uverbs_qp_dest *path = &request->path;
	const struct port *port = port_at(request->from->attr.port_num);
	const uint8_t *source = port->gids[path->sgid_index];
	*header = (struct ibv_grh){};
	if (!is_ipv4(path->dgid)) {
		header->version_tclass_flow = htobe32(6 << 28 | path->traffic_class << 20);
		header->paylen = htobe16(request->data.length);
		header->next_hdr = port->infiniband ? BASE_TRANSPORT_HEADER : IPPROTO_UDP;
		header->hop_limit = path->hop_limit;
		memcpy(&header->sgid, source, 16);
		memcpy(&header->dgid, path->dgid, 16);
		return;
	}
	union {
		struct iphdr ip;
		uint16_t words[sizeof(struct iphdr) / 2];
	} v4 = {.ip = {.version = 4, .ihl = 5, .tos = path->traffic_class, .tot_len = htobe16(request->data.length), .ttl = path->hop_limit, .protocol = IPPROTO_UDP}};
	memcpy(&v4.ip.saddr, source + 12, 4);
	memcpy(&v4.ip.daddr, path->dgid + 12, 4);
	uint32_t sum = 0;
	for (size_t i = 0; i < COUNT(v4.words); i++)
		sum += v4.words[i];
	v4.ip.check = ~(sum % 0xffff);
	memcpy((uint8_t *)(header + 1) - sizeof v4, &v4, sizeof v4);
}

static void offer(struct qp *qp, struct request *request, const struct span_list *packet)
{
	uint32_t qkey = be32toh(request->address->key.qkey.qkey);
	if (qkey >> 31)
		qkey = request->from->attr.qkey;
	if (qp && qp->type == IBV_QPT_UD && is_receiving(qp) && qp->attr.qkey == qkey && reaches(request->from, &request->path, qp) && has_receive(qp))
		receive(qp, request, packet);
}

void deliver_datagram(struct request *request)
{
	// Without a GRH its place in the buffer is undefined.
	struct ibv_grh header;
	memset(&header, 0xa5, sizeof header);
	if (request->path.is_global)
		write_header(&header, request);
	struct span_list packet;
	spans_clear(&packet);
	spans_append(&packet, &header, sizeof header);
	for (int i = 0; i < request->data.count; i++)
		spans_append(&packet, request->data.spans[i].start, request->data.spans[i].length);

	if (!request->path.is_global || !is_multicast(request->path.dgid)) {
		offer(object_find(ANY_CONTEXT, QP, be32toh(request->address->dqp_dct) & 0xffffff), request, &packet);
		return;
	}
	EACH(struct qp, qp, QP)
		if (qp_group(qp, request->path.dgid) >= 0)
			offer(qp, request, &packet);
}
