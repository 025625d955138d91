// Writes completion entries, and raises the events that were asked for.
#include "mlx5.h"

#include <rdma/mlx5-abi.h>
#include <time.h>

enum { INDEX_MASK = 0xffffff };

static bool edge_triggered;

static uint32_t unread(struct cq_ring *ring) { return (ring->produced - load_record(&ring->record[MLX5_CQ_SET_CI])) & INDEX_MASK; }

static void fire(struct cq *cq)
{
	struct cq_ring *ring = cq->object.driver;
	ring->armed = UNARMED;
	ring->sequence++;
	raise_completion(cq);
}

bool cq_read_arm(struct cq *cq)
{
	struct cq_ring *ring = cq->object.driver;
	if (load_record(&ring->record[MLX5_CQ_ARM_DB]) == NO_ARM)
		return false;
	uint32_t request = be32toh(__atomic_exchange_n(&ring->record[MLX5_CQ_ARM_DB], NO_ARM, __ATOMIC_ACQ_REL));
	// A request that was made before the last event was read counts as a repeat.
	if ((request >> 28 & 3) != (ring->sequence & 3))
		return true;
	bool solicited = request & MLX5_CQ_DB_REQ_NOT_SOL;
	if (ring->armed != ARMED)
		ring->armed = solicited ? ARMED_SOLICITED : ARMED;
	// An entry that the requester had not consumed raises the event at once.
	uint32_t unseen = (ring->produced - request) & INDEX_MASK;
	if (!edge_triggered && (solicited ? ring->produced - ring->solicited < unseen : unseen > 0))
		fire(cq);
	return true;
}

// put writes an entry, with the byte that gives it to software last.
static void put(struct cq_ring *ring, struct mlx5_cqe64 *cqe, const struct span_list *inline_data)
{
	uint8_t *slot = ring->buffer + (size_t)(ring->produced & (ring->count - 1)) * ring->entry_size;
	struct mlx5_cqe64 *to = (void *)(slot + ring->entry_size - sizeof *to);
	uint8_t last = cqe->op_own | !!(ring->produced & ring->count);
	memcpy(to, cqe, offsetof(struct mlx5_cqe64, op_own));
	if (inline_data) {
		bool small = inline_data->length <= 32;
		spans_read(small ? (void *)to : slot, inline_data);
		last |= small ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64;
	}
	__atomic_store_n(&to->op_own, last, __ATOMIC_RELEASE);
	ring->produced++;
}

int cq_resize(struct call *call, struct cq *cq, uint32_t entries)
{
	struct cq_ring *ring = cq->object.driver;
	if (unread(ring) >= ring->count || unread(ring) > entries)
		return EINVAL;
	// The library moves the entries before this mark into the new ring, each one place up.
	put(ring, &(struct mlx5_cqe64){.op_own = MLX5_CQE_RESIZE_CQ << 4}, NULL);
	ring->solicited++;
	ring->buffer = POINTER(((struct mlx5_ib_resize_cq *)call->driver_in)->buf_addr);
	ring->count = entries + 1;
	return 0;
}

uint32_t cq_inline_room(struct cq *cq) { return ((struct cq_ring *)cq->object.driver)->entry_size / 2; }

static void overrun(struct cq *cq)
{
	struct cq_ring *ring = cq->object.driver;
	if (!ring->overrun)
		raise_async(&cq->object, IBV_EVENT_CQ_ERR);
	ring->overrun = true;
}

void complete(struct qp *qp, struct cq *cq, struct mlx5_cqe64 *cqe, const struct span_list *inline_data, bool solicited)
{
	struct cq_ring *ring = cq->object.driver;
	if (ring->overrun || (unread(ring) >= ring->count && !(cq->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN))) {
		overrun(cq);
		if (rings_of(qp)->dc == DCT)
			return;
		if (qp->attr.qp_state != IBV_QPS_ERR)
			raise_async(&qp->object, IBV_EVENT_QP_FATAL);
		qp_set_state(qp, IBV_QPS_ERR);
		return;
	}
	cq_read_arm(cq);
	cqe->srqn_uidx = htobe32(qp->type == IBV_QPT_XRC_RECV ? ((struct recv_ring *)qp->srq->object.driver)->user_index : rings_of(qp)->user_index);
	cqe->sop_drop_qpn |= htobe32(qp->object.handle);
	// An error entry has its syndrome there.
	if (!cqe->timestamp) {
		struct timespec t;
		clock_gettime(CLOCK_REALTIME, &t);
		cqe->timestamp = htobe64((t.tv_sec * 1000000000ull + t.tv_nsec - CLOCK_START_NS) / NS_PER_TICK);
	}
	put(ring, cqe, inline_data);
	if (solicited)
		ring->solicited = ring->produced;
	if (ring->armed == ARMED || (ring->armed == ARMED_SOLICITED && solicited))
		fire(cq);
}

void complete_error(struct qp *qp, bool send, uint8_t wqe_opcode, uint16_t counter, uint8_t syndrome)
{
	union {
		struct mlx5_err_cqe error;
		struct mlx5_cqe64 plain;
	} cqe = {.error = {
			 .vendor_err_synd = 0x80 | syndrome, // any value that a test can tell from zero
			 .syndrome = syndrome,
			 .s_wqe_opcode_qpn = htobe32(wqe_opcode << 24),
			 .wqe_counter = htobe16(counter),
			 .op_own = (send ? MLX5_CQE_REQ_ERR : MLX5_CQE_RESP_ERR) << 4,
		 }};
	complete(qp, send ? qp->send_cq : qp->recv_cq, &cqe.plain, NULL, true);
}

EXPORT void emulated_edge_triggered(bool on)
{
	lock();
	edge_triggered = on;
	unlock();
}

EXPORT uint32_t emulated_newest_cq(void)
{
	lock();
	uint32_t number = objects[CQ] ? objects[CQ]->handle : 0;
	unlock();
	return number;
}

// cq.go has the same types.
enum cq_order { LOOK, SPURIOUS_EVENT, OVERRUN };
struct cq_state {
	struct ibv_cq *handle;
	int64_t armed, vector, moderation_count, moderation_period, events_read;
};

EXPORT bool emulated_cq(uint32_t number, enum cq_order order, struct cq_state *state)
{
	lock();
	struct cq *cq = object_find(ANY_CONTEXT, CQ, number);
	if (cq) {
		cq_read_arm(cq);
		if (order == SPURIOUS_EVENT)
			fire(cq);
		else if (order == OVERRUN)
			overrun(cq);
		*state = (struct cq_state){
			POINTER(cq->object.user_handle), ((struct cq_ring *)cq->object.driver)->armed == ARMED, cq->vector,
			cq->moderation.cq_count, cq->moderation.cq_period, cq->object.completion_events_read};
	}
	unlock();
	return cq;
}
