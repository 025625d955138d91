/* Posting, by request lists and by the ibv_wr_* builder. Both write the same entries. */
#include "provider.h"

#define QP(p) ((struct qp *)(p))

static struct wqe *begin(struct work_queue *queue, uint64_t wr_id, uint32_t opcode, uint32_t flags)
{
	struct wqe *wqe = &queue->ring[queue->posted++ % RING];

	wqe->wr_id = wr_id;
	wqe->control = htobe32(opcode << 8 | flags);
	return wqe;
}

static void set_remote(struct wqe *wqe, uint32_t rkey, uint64_t addr)
{
	wqe->rkey = htobe32(rkey);
	wqe->remote_addr = htobe64(addr);
}

static void set_segments(struct wqe *wqe, const struct ibv_sge *sge, size_t n)
{
	wqe->num_sge = n;
	for (size_t i = 0; i < n; i++)
		wqe->sge[i] = (struct segment){htobe32(sge[i].length), htobe32(sge[i].lkey), htobe64(sge[i].addr)};
}

static void ring_doorbell(struct work_queue *queue)
{
	__atomic_thread_fence(__ATOMIC_RELEASE);
	queue->doorbell = htobe32(queue->posted);
	pthread_spin_unlock(&queue->lock);
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct work_queue *sq = &QP(qp)->sq;

	pthread_spin_lock(&sq->lock);
	for (; wr && (unsigned)wr->num_sge <= MAX_SGE; wr = wr->next) {
		struct wqe *wqe = begin(sq, wr->wr_id, wr->opcode, wr->send_flags);

		if (wr->opcode != IBV_WR_SEND)
			set_remote(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		set_segments(wqe, wr->sg_list, wr->num_sge);
	}
	ring_doorbell(sq);
	if (wr)
		*bad = wr;
	return wr ? EINVAL : 0;
}

int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct work_queue *rq = &QP(qp)->rq;

	pthread_spin_lock(&rq->lock);
	for (; wr && (unsigned)wr->num_sge <= MAX_SGE; wr = wr->next)
		set_segments(begin(rq, wr->wr_id, 0, 0), wr->sg_list, wr->num_sge);
	ring_doorbell(rq);
	if (wr)
		*bad = wr;
	return wr ? EINVAL : 0;
}

static void wr_start(struct ibv_qp_ex *ex) { pthread_spin_lock(&QP(ex)->sq.lock); }

static void wr_send(struct ibv_qp_ex *ex) { QP(ex)->current = begin(&QP(ex)->sq, ex->wr_id, IBV_WR_SEND, ex->wr_flags); }

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	QP(ex)->current = begin(&QP(ex)->sq, ex->wr_id, IBV_WR_RDMA_WRITE, ex->wr_flags);
	set_remote(QP(ex)->current, rkey, addr);
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	set_segments(QP(ex)->current, &(struct ibv_sge){addr, length, lkey}, 1);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	ring_doorbell(&QP(ex)->sq);
	return 0;
}

void install_builder(struct ibv_qp_ex *ex)
{
	ex->wr_start = wr_start;
	ex->wr_send = wr_send;
	ex->wr_rdma_write = wr_rdma_write;
	ex->wr_set_sge = wr_set_sge;
	ex->wr_complete = wr_complete;
}
