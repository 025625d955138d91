/* The requester: runs send queues against QPs of the same device. */
#include <limits.h>

#include "fake.h"

static uint32_t length_of(const struct request *request)
{
	uint32_t length = 0;

	if (request->wr.send_flags & IBV_SEND_INLINE)
		return request->inline_length;
	for (int i = 0; i < request->wr.num_sge; i++)
		length += request->sge[i].length;
	return length;
}

static bool gather(struct qp *qp, const struct request *request, char *data)
{
	if (request->wr.send_flags & IBV_SEND_INLINE) {
		memcpy(data, request->inline_data, request->inline_length);
		return true;
	}
	for (int i = 0; i < request->wr.num_sge; i++) {
		const char *memory = local_memory(qp->ibv.pd, &request->sge[i], 0);
		if (!memory)
			return false;
		data = mempcpy(data, memory, request->sge[i].length);
	}
	return true;
}

static bool receiving(const struct qp *qp) { return qp->ibv.state == IBV_QPS_RTR || qp->ibv.state == IBV_QPS_RTS; }

/* A connection works only if both ends agree on its numbers. */
static struct qp *peer_of(struct qp *qp)
{
	struct qp *peer = find_qp(qp->obj.dev, qp->attr.dest_qp_num);

	if (!peer || !receiving(peer) || peer->ibv.qp_type != qp->ibv.qp_type ||
	    peer->attr.dest_qp_num != qp->ibv.qp_num || peer->attr.rq_psn != qp->attr.sq_psn)
		return NULL;
	return peer;
}

static int send_datagram(struct qp *qp, const struct request *request, const char *data, uint32_t length)
{
	const struct ibv_send_wr *wr = &request->wr;

	if (length > 128u << qp->obj.dev->ports[0].attr.active_mtu)
		return IBV_WC_LOC_LEN_ERR;
	EACH(struct qp, to, qp->obj.dev, KIND_QP) {
		bool addressed = wr->wr.ud.remote_qpn == MULTICAST_QPN ? in_group(to, &request->destination.grh.dgid)
								       : to->ibv.qp_num == wr->wr.ud.remote_qpn;
		if (addressed && to->ibv.qp_type == IBV_QPT_UD && receiving(to) && to->attr.qkey == wr->wr.ud.remote_qkey)
			deliver(qp, to, request, data, length);
	}
	return IBV_WC_SUCCESS;
}

static char *target(struct qp *peer, uint32_t rkey, uint64_t addr, uint64_t length, unsigned access)
{
	static char nothing;

	if ((peer->attr.qp_access_flags & access) != access)
		return NULL;
	return length ? remote_memory(peer->ibv.pd, rkey, addr, length, access) : &nothing;
}

static int refuse_access(struct qp *peer)
{
	if (peer->ibv.qp_type == IBV_QPT_RC) {
		raise_async(peer->obj.dev, &peer->obj, IBV_EVENT_QP_ACCESS_ERR, 0);
		enter_error(peer);
	}
	return IBV_WC_REM_ACCESS_ERR;
}

static int run_atomic(struct qp *qp, struct qp *peer, const struct request *request)
{
	const struct ibv_send_wr *wr = &request->wr;
	uint64_t old, new;

	if (wr->wr.atomic.remote_addr % sizeof(old))
		return IBV_WC_REM_INV_REQ_ERR;
	char *memory = target(peer, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, sizeof(old), IBV_ACCESS_REMOTE_ATOMIC);
	if (!memory)
		return refuse_access(peer);

	memcpy(&old, memory, sizeof(old));
	if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		new = old + wr->wr.atomic.compare_add;
	else
		new = old == wr->wr.atomic.compare_add ? wr->wr.atomic.swap : old;
	memcpy(memory, &new, sizeof(new));
	return scatter(qp->ibv.pd, request->sge, wr->num_sge, (char *)&old, sizeof(old));
}

static int run_connected(struct qp *qp, const struct request *request, const char *data, uint32_t length)
{
	const struct ibv_send_wr *wr = &request->wr;
	struct qp *peer = peer_of(qp);
	char *memory;

	if (!peer)
		return qp->attr.timeout ? IBV_WC_RETRY_EXC_ERR : UNANSWERED;
	switch (wr->opcode) {
	case IBV_WR_RDMA_READ:
		memory = target(peer, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, length, IBV_ACCESS_REMOTE_READ);
		return memory ? scatter(qp->ibv.pd, request->sge, wr->num_sge, memory, length) : refuse_access(peer);
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_ATOMIC_WRITE:
		memory = target(peer, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, length, IBV_ACCESS_REMOTE_WRITE);
		if (!memory)
			return refuse_access(peer);
		memcpy(memory, data, length);
		return wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? deliver(qp, peer, request, NULL, length) : IBV_WC_SUCCESS;
	case IBV_WR_FLUSH:
		memory = remote_memory(peer->ibv.pd, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, 0, 0);
		return memory ? IBV_WC_SUCCESS : refuse_access(peer);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return run_atomic(qp, peer, request);
	default:
		return deliver(qp, peer, request, data, length);
	}
}

/* Returns a completion status, or a negative number if the request must wait. */
static int run(struct qp *qp, const struct request *request)
{
	const struct ibv_send_wr *wr = &request->wr;

	if (qp->fail_next)
		return qp->fail_next;
	if (wr->opcode == IBV_WR_BIND_MW)
		return apply_bind(wr) ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR;
	if (wr->opcode == IBV_WR_LOCAL_INV)
		return invalidate(qp->obj.dev, wr->invalidate_rkey) ? IBV_WC_SUCCESS : IBV_WC_LOC_QP_OP_ERR;

	uint32_t length = length_of(request);
	char *data = malloc(length + 1);
	int status = IBV_WC_SUCCESS;
	if (!gather(qp, request, data))
		status = IBV_WC_LOC_PROT_ERR;
	else if (qp->ibv.qp_type == IBV_QPT_UD)
		status = send_datagram(qp, request, data, length);
	else if (qp->ibv.qp_type == IBV_QPT_RC)
		status = run_connected(qp, request, data, length);
	else
		run_connected(qp, request, data, length); /* nothing comes back on UC */
	free(data);
	return status == NOT_READY && qp->attr.rnr_retry != 7 ? IBV_WC_RNR_RETRY_EXC_ERR : status;
}

static bool run_next(struct qp *qp)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,	  [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,		  [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD, [IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
		[IBV_WR_BIND_MW] = IBV_WC_BIND_MW,		  [IBV_WR_FLUSH] = IBV_WC_FLUSH,
		[IBV_WR_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
	};
	struct work_queue *sq = &qp->sq;

	if (qp->ibv.state != IBV_QPS_RTS || sq->executed == sq->posted || qp->obj.dev->removed)
		return false;
	const struct request *request = &sq->requests[sq->executed % sq->depth];
	int status = run(qp, request);
	if (status < 0)
		return false;
	if (qp->ibv.state == IBV_QPS_ERR)
		return true; /* connected to itself, it was flushed as the responder */

	sq->executed++;
	qp->fail_next = IBV_WC_SUCCESS;
	if (status != IBV_WC_SUCCESS || request->wr.send_flags & IBV_SEND_SIGNALED) {
		struct ibv_wc wc = {request->wr.wr_id, status, opcodes[request->wr.opcode],
				    .byte_len = length_of(request), .qp_num = qp->ibv.qp_num};
		complete(CQ(qp->ibv.send_cq), (struct cqe){wc, 0, sq, sq->executed}, false);
	}
	if (status != IBV_WC_SUCCESS)
		enter_error(qp);
	return true;
}

/* Runs up to budget requests, oldest QP first, and returns how many ran. */
int step(struct device *dev, int budget)
{
	int done = 0;

	for (struct object *obj = dev->objects[KIND_QP]; obj && done < budget; obj = obj->next)
		while (done < budget && run_next((struct qp *)obj))
			done++;
	return done;
}

/* Retries the requests that were waiting for a peer. */
void resume(struct device *dev)
{
	if (!dev->held)
		while (step(dev, INT_MAX))
			;
}

void doorbell(struct qp *qp)
{
	if (qp->ibv.state == IBV_QPS_ERR)
		flush_sends(qp);
	while (!qp->obj.dev->held && run_next(qp))
		;
}
