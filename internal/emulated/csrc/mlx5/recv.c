// Receive queues, a QP's own and shared ones.
#include "mlx5.h"

static struct recv_ring *ring_of(struct qp *qp) { return qp->srq ? qp->srq->object.driver : &rings_of(qp)->recv; }

static uint16_t posted(struct recv_ring *ring) { return ring->count ? load_record(ring->record) - ring->consumed : 0; }

bool has_receive(struct qp *qp) { return posted(ring_of(qp)); }

struct entry {
	uint16_t counter;
	const struct mlx5_wqe_data_seg *segment, *end;
};

static struct entry take(struct qp *qp)
{
	struct recv_ring *ring = ring_of(qp);
	struct srq *srq = qp->srq;
	if (posted(ring) > ring->count)
		report("QP %#x: %u receives are posted to a ring of %u", qp->object.handle, posted(ring), ring->count);
	uint16_t counter = srq ? ring->next : ring->consumed;
	ring->consumed++;
	const void *start = ring->buffer + ((size_t)(counter & (ring->count - 1)) << ring->shift);
	if (srq) {
		ring->next = be16toh(((const struct mlx5_wqe_srq_next_seg *)start)->next_wqe_index);
		if (posted(ring) < srq->limit) {
			srq->limit = 0;
			raise_async(&srq->object, IBV_EVENT_SRQ_LIMIT_REACHED);
		}
	}
	return (struct entry){counter, start + (srq ? SEGMENT : 0), start + (1 << ring->shift)};
}

// place returns a syndrome, or 0. Data that goes into the completion is
// copied by the library, so only its length is checked and no key.
static uint8_t place(struct qp *qp, struct entry entry, const struct span_list *data, bool in_completion)
{
	struct span_list room;
	spans_clear(&room);
	for (; room.length < data->length; entry.segment++) {
		if (entry.segment == entry.end || entry.segment->lkey == htobe32(MLX5_INVALID_LKEY))
			return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
		struct mlx5_wqe_data_seg used = *entry.segment;
		uint64_t length = be32toh(used.byte_count) ?: 1u << 31, left = data->length - room.length;
		used.byte_count = htobe32(length < left ? length : left);
		if (in_completion)
			room.length += length;
		else if (spans_add(&room, qp, &used, IBV_ACCESS_LOCAL_WRITE))
			return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	}
	spans_copy(&room, data);
	return 0;
}

static uint8_t cqe_opcode(uint8_t opcode)
{
	switch (opcode) {
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		return MLX5_CQE_RESP_WR_IMM;
	case MLX5_OPCODE_SEND_IMM:
		return MLX5_CQE_RESP_SEND_IMM;
	case MLX5_OPCODE_SEND_INVAL:
		return MLX5_CQE_RESP_SEND_INV;
	default:
		return MLX5_CQE_RESP_SEND;
	}
}

// receive consumes a receive, and returns the syndrome that it ended with, or 0.
uint8_t receive(struct qp *qp, struct request *request, const struct span_list *data)
{
	struct entry entry = take(qp);
	bool in_completion = !request->remote && rings_of(qp)->scatters_receives && data->length && data->length <= cq_inline_room(qp->recv_cq);
	uint8_t syndrome = request->remote ? 0 : place(qp, entry, data, in_completion);
	if (syndrome) {
		if (!rings_of(qp)->dc) // a DCT has no error state
			qp_set_state(qp, IBV_QPS_ERR);
		complete_error(qp, false, 0, entry.counter, syndrome);
		return syndrome;
	}
	struct mlx5_cqe64 cqe = {
		.flags_rqpn = htobe32(request->from->object.handle | request->path.sl << 24 | (request->address && request->path.is_global) << 28),
		.slid = htobe16(port_at(request->from->attr.port_num)->lid),
		.imm_inval_pkey = request->immediate,
		.byte_cnt = htobe32(data->length),
		.wqe_counter = htobe16(entry.counter),
		.op_own = cqe_opcode(request->opcode) << 4 | request->solicited << 1,
	};
	complete(qp, qp->recv_cq, &cqe, in_completion ? data : NULL, request->solicited);
	return 0;
}

bool flush_receives(struct qp *qp)
{
	struct qp_rings *rings = rings_of(qp);
	bool worked = rings->last_wqe_due;
	if (rings->last_wqe_due)
		raise_async(&qp->object, IBV_EVENT_QP_LAST_WQE_REACHED);
	rings->last_wqe_due = false;
	for (; !qp->srq && has_receive(qp); worked = true)
		complete_error(qp, false, 0, take(qp).counter, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	return worked;
}
