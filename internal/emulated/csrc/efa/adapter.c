// The driver's part of each command, from <rdma/efa-abi.h>, and the adapter's loop.
#include "efa.h"

#include <rdma/efa-abi.h>

enum { MAX_SEND_WR = 4096, MIN_SEND_WR = 32, MAX_RECV_WR = 1 << 15, MAX_CQE = 1 << 15 };

// Capabilities that are younger than some distributions' header.
enum { CAN_WRITE = 1 << 5, HAS_LONG_IDS = 1 << 9 };

// The key of a mapping is its object's handle, and one of these.
enum area { CQ_MEMORY, CQ_DOORBELL, SEND_MEMORY, SEND_DOORBELL, RECV_MEMORY, RECV_DOORBELL, AREAS };

static uint64_t key_of(struct object *o, enum area area) { return o->handle * AREAS + area; }

static int get_efa_context(struct call *call)
{
	*(struct efa_ibv_alloc_ucontext_resp *)call->driver_out = (struct efa_ibv_alloc_ucontext_resp){
		.cmds_supp_udata_mask = EFA_USER_CMDS_SUPP_UDATA_QUERY_DEVICE | EFA_USER_CMDS_SUPP_UDATA_CREATE_AH,
		.sub_cqs_per_cq = RINGS,
		.inline_buf_size = MAX_INLINE,
		.max_llq_size = MAX_SEND_WR * sizeof(struct send_entry),
		.max_tx_batch = 16,
		.min_sq_wr = MIN_SEND_WR,
	};
	return 0;
}

static void describe(struct call *call, struct ib_uverbs_ex_query_device_resp *out)
{
	struct ib_uverbs_query_device_resp *a = &out->base;
	a->vendor_id = 0x1d0f;
	a->vendor_part_id = 0xefa1;
	a->max_qp = a->max_ah = a->max_mr = 1 << 14;
	a->max_qp_wr = MAX_SEND_WR;
	a->max_sge = SEND_SGES;
	a->max_sge_rd = !basic;
	a->max_cqe = MAX_CQE;
	*(struct efa_ibv_ex_query_device_resp *)call->driver_out = (struct efa_ibv_ex_query_device_resp){
		.max_sq_wr = MAX_SEND_WR,
		.max_rq_wr = MAX_RECV_WR,
		.max_sq_sge = SEND_SGES,
		.max_rq_sge = RECV_SGES,
		.max_rdma_size = basic ? 0 : MAX_RDMA,
		.device_caps = basic ? 0
				     : EFA_QUERY_DEVICE_CAPS_RDMA_READ | EFA_QUERY_DEVICE_CAPS_RNR_RETRY |
					       EFA_QUERY_DEVICE_CAPS_CQ_NOTIFICATIONS | CAN_WRITE | HAS_LONG_IDS,
	};
}

static void describe_port(struct ib_uverbs_query_port_resp *port)
{
	port->port_cap_flags = port->flags = 0;
	port->link_layer = IBV_LINK_LAYER_UNSPECIFIED;
	port->gid_tbl_len = 1;
	port->max_msg_sz = MAX_SEND;
}

static bool allows_access(uint32_t access)
{
	uint32_t known = IBV_ACCESS_LOCAL_WRITE | (basic ? 0 : IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
	return !(access & (IBV_ACCESS_OPTIONAL_FIRST - 1) & ~known);
}

static void map(void *page, size_t size, uint64_t key)
{
	enum area area = key % AREAS;
	struct object *o = object_find(ANY_CONTEXT, area <= CQ_DOORBELL ? CQ : QP, key / AREAS);
	if (!o)
		return report("no queue has the mapping %#llx", (unsigned long long)key);
	void *memory = object_map(o, page, size);
	struct cq_rings *rings = o->driver;
	struct queues *q = o->driver;
	switch (area) {
	case CQ_MEMORY:
		rings->memory = memory;
		break;
	case CQ_DOORBELL:
		rings->doorbell = memory;
		break;
	case SEND_MEMORY:
		q->send_ring = memory;
		break;
	case SEND_DOORBELL:
		q->send_doorbell = memory;
		break;
	case RECV_MEMORY:
		q->recv_ring = memory;
		break;
	default:
		q->recv_doorbell = memory;
	}
}

// The numbers of QPs and address handles have 16 bits, and keys 24.
static int check_number(struct object *o) { return o->handle < UINT16_MAX ? 0 : ENOMEM; }

static int number_pd(struct call *call, struct object *pd)
{
	((struct efa_ibv_alloc_pd_resp *)call->driver_out)->pdn = pd->handle;
	return check_number(pd);
}

static int number_ah(struct call *call, struct ah *ah)
{
	((struct efa_ibv_create_ah_resp *)call->driver_out)->efa_address_handle = ah->object.handle;
	return check_number(&ah->object);
}

static int attach_cq(struct call *call, struct cq *cq)
{
	struct efa_ibv_create_cq *in = call->driver_in;
	if (!cq->entries || cq->entries > MAX_CQE || in->num_sub_cqs != RINGS || (in->cq_entry_size != 16 && in->cq_entry_size != 32))
		return EINVAL;
	struct cq_rings *rings = cq->object.driver = allocate(sizeof *rings);
	rings->entry_size = in->cq_entry_size;
	*(struct efa_ibv_create_cq_resp *)call->driver_out = (struct efa_ibv_create_cq_resp){
		.comp_mask = basic ? 0 : EFA_CREATE_CQ_RESP_DB_OFF,
		.q_mmap_key = key_of(&cq->object, CQ_MEMORY),
		.q_mmap_size = RINGS * cq->entries * rings->entry_size,
		.cq_idx = cq->object.handle,
		.db_mmap_key = key_of(&cq->object, CQ_DOORBELL),
	};
	watch_arming(cq);
	return 0;
}

static int attach_qp(struct call *call, struct qp *qp)
{
	struct efa_ibv_create_qp *in = call->driver_in;
	uint32_t sends = qp->attr.max_send_wr, recvs = qp->attr.max_recv_wr;
	if (qp->type != IBV_QPT_UD && !is_srd(qp))
		return EOPNOTSUPP;
	if (sends > MAX_SEND_WR || recvs > MAX_RECV_WR || qp->attr.max_inline_data > MAX_INLINE)
		return EINVAL;
	if (in->sq_ring_size != sends * sizeof(struct send_entry)) {
		report("a send queue of %u requests in %u bytes is not emulated", sends, in->sq_ring_size);
		return EOPNOTSUPP;
	}
	struct queues *q = qp->object.driver = allocate(sizeof *q + sends * sizeof *q->requests + recvs * sizeof *q->receives);
	q->requests = (void *)(q + 1);
	q->receives = (void *)(q->requests + sends);
	q->recv_places = in->rq_ring_size / sizeof(struct recv_entry);
	*(struct efa_ibv_create_qp_resp *)call->driver_out = (struct efa_ibv_create_qp_resp){
		.rq_mmap_key = key_of(&qp->object, RECV_MEMORY),
		.rq_mmap_size = in->rq_ring_size,
		.rq_db_mmap_key = key_of(&qp->object, RECV_DOORBELL),
		.sq_db_mmap_key = key_of(&qp->object, SEND_DOORBELL),
		.llq_desc_mmap_key = key_of(&qp->object, SEND_MEMORY),
		.send_sub_cq_idx = SEND_RING,
		.recv_sub_cq_idx = RECV_RING,
	};
	return check_number(&qp->object);
}

static void state_changed(struct qp *qp)
{
	struct queues *q = queues_of(qp);
	if (qp->attr.qp_state != IBV_QPS_RESET)
		return;
	q->sends_read = q->recvs_read = q->request_count = q->receive_count = 0;
	*q->send_doorbell = 0;
	if (q->recv_doorbell)
		*q->recv_doorbell = 0;
}

// These completions name a QP that the library has forgotten by the time it polls them.
static void flush_at_destroy(struct qp *qp) { flush(qp); }

static bool step(void)
{
	bool worked = false;
	EACH(struct qp, qp, QP)
		worked |= qp->attr.qp_state == IBV_QPS_ERR ? flush(qp) : run_requests(qp);
	return worked;
}

static int check_query(struct qp *qp, uint32_t mask)
{
	return mask & ~(IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_SQ_PSN | IBV_QP_CAP | IBV_QP_RNR_RETRY) ? EOPNOTSUPP : 0;
}

const struct adapter adapter = {
	.get_context = get_efa_context,
	.query_device = describe,
	.query_port = describe_port,
	.allows_access = allows_access,
	.map = map,
	.alloc_pd = number_pd,
	.create_ah = number_ah,
	.create_cq = attach_cq,
	.create_qp = attach_qp,
	.state_changed = state_changed,
	.destroy_qp = flush_at_destroy,
	.check_query = check_query,
	.step = step,
};
