// The driver's part of each command, from <rdma/mlx5-abi.h>, and the adapter's loop.
#include "mlx5.h"

#include <rdma/mlx5-abi.h>
#include <unistd.h>

enum { MAX_WR = 1 << 15, MAX_CQE = (1 << 22) - 1, MAX_SGE = 30 };

static int get_mlx5_context(struct call *call)
{
	struct mlx5_ib_alloc_ucontext_req_v2 *in = call->driver_in;
	if (in->flags & MLX5_IB_ALLOC_UCTX_DEVX)
		return EOPNOTSUPP;
	*(struct mlx5_ib_alloc_ucontext_resp *)call->driver_out = (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = 1 << 24,
		.bf_reg_size = 512,
		.tot_bfregs = in->total_num_bfregs,
		.num_dyn_bfregs = 1024,
		.cache_line_size = 64,
		.max_sq_desc_sz = 1024,
		.max_rq_desc_sz = 512,
		.max_send_wqebb = MAX_WR,
		.max_recv_wr = MAX_WR,
		.max_srq_recv_wr = MAX_WR,
		.num_ports = port_count,
		.response_length = sizeof(struct mlx5_ib_alloc_ucontext_resp),
		.cqe_version = 1,
		.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.clock_info_versions = 1 << MLX5_IB_CLOCK_INFO_V1,
	};
	return 0;
}

static void describe(struct call *call, struct ib_uverbs_ex_query_device_resp *out)
{
	struct ib_uverbs_query_device_resp *a = &out->base;
	a->vendor_id = 0x2c9;
	a->vendor_part_id = 0x101b;
	a->device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_XRC |
			      (basic ? 0 : IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS);
	a->max_qp_wr = MAX_WR;
	a->max_sge = a->max_sge_rd = MAX_SGE;
	a->max_cqe = MAX_CQE;
	a->max_qp_rd_atom = a->max_qp_init_rd_atom = 16;
	a->max_res_rd_atom = 16 * a->max_qp;
	a->atomic_cap = IBV_ATOMIC_HCA;
	a->max_mw = a->max_mr;
	a->max_mcast_grp = a->max_mcast_qp_attach = MAX_GROUPS;
	a->max_total_mcast_qp_attach = MAX_GROUPS * MAX_GROUPS;
	a->max_srq = a->max_qp;
	a->max_srq_wr = MAX_WR - 1;
	a->max_srq_sge = MAX_SGE + 1;
	out->device_cap_flags_ex = a->device_cap_flags;
	// As in the kernel's internal_fill_odp_caps: nothing for UC, and no receives for UD.
	if (!basic)
		out->odp_caps = (struct ib_uverbs_odp_caps){IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT, {
			.rc_odp_caps = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
				       IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV,
			.ud_odp_caps = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_SRQ_RECV,
		}};
	out->timestamp_mask = basic ? 0 : INT64_MAX;
	out->hca_core_clock = 1000000 / NS_PER_TICK; // kHz
	out->cq_moderation_caps = (struct ib_uverbs_cq_moderation_caps){UINT16_MAX, 0xfff};
}

static bool allows_access(uint32_t access) { return !basic || !(access & IBV_ACCESS_ON_DEMAND); }

static void map(void *page, size_t size, uint64_t offset)
{
	if ((offset / sysconf(_SC_PAGESIZE) >> 8 & 0xff) == MLX5_IB_MMAP_CLOCK_INFO)
		*(struct mlx5_ib_clock_info *)page = (struct mlx5_ib_clock_info){.nsec = CLOCK_START_NS, .mult = NS_PER_TICK, .mask = INT64_MAX};
}

static int number_pd(struct call *call, struct object *pd)
{
	((struct mlx5_ib_alloc_pd_resp *)call->driver_out)->pdn = pd->handle;
	return 0;
}

static int resolve_ah(struct call *call, struct ah *ah)
{
	*(struct mlx5_ib_create_ah_resp *)call->driver_out =
		(struct mlx5_ib_create_ah_resp){sizeof(struct mlx5_ib_create_ah_resp), {2, 0, 0, 0, 0, 1}};
	return 0;
}

static int attach_cq(struct call *call, struct cq *cq)
{
	struct mlx5_ib_create_cq *in = call->driver_in;
	if (cq->entries > MAX_CQE)
		return EINVAL;
	struct cq_ring *ring = cq->object.driver = allocate(sizeof *ring);
	*ring = (struct cq_ring){POINTER(in->buf_addr), POINTER(in->db_addr), cq->entries + 1, in->cqe_size};
	ring->record[MLX5_CQ_ARM_DB] = NO_ARM;
	((struct mlx5_ib_create_cq_resp *)call->driver_out)->cqn = cq->object.handle;
	return 0;
}

static int attach_srq(struct call *call, struct srq *srq)
{
	struct mlx5_ib_create_srq *in = call->driver_in;
	if (srq->max_wr >= MAX_WR)
		return EINVAL;
	struct recv_ring *ring = srq->object.driver = allocate(sizeof *ring);
	*ring = (struct recv_ring){POINTER(in->buf_addr), POINTER(in->db_addr), srq->max_wr + 1, 5, .user_index = in->uidx};
	while (1u << ring->shift < SEGMENT * (1 + srq->max_sge))
		ring->shift++;
	((struct mlx5_ib_create_srq_resp *)call->driver_out)->srqn = srq->object.handle;
	return 0;
}

static int attach_qp(struct call *call, struct qp *qp)
{
	struct mlx5_ib_create_qp *in = call->driver_in;
	uint32_t known = MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE | MLX5_QP_FLAG_BFREG_INDEX;
	enum dc_end dc = in->flags & MLX5_QP_FLAG_TYPE_DCI ? DCI : in->flags & MLX5_QP_FLAG_TYPE_DCT ? DCT : NOT_DC;
	if (dc && basic)
		return EOPNOTSUPP;
	if (dc == DCT ? !qp->srq : dc == DCI && (qp->attr.max_recv_wr || qp->attr.max_recv_sge)) // the kernel's check_qp_attr
		return EINVAL;
	if (!dc != (qp->type != IBV_QPT_DRIVER) || in->flags & ~(known | MLX5_QP_FLAG_TYPE_DCI | MLX5_QP_FLAG_TYPE_DCT)) {
		report("a QP of type %d with flags %#x is not emulated", qp->type, in->flags);
		return EOPNOTSUPP;
	}
	struct qp_rings *rings = qp->object.driver = allocate(sizeof *rings);
	__be32 *records = POINTER(in->db_addr);
	*rings = (struct qp_rings){
		.recv = {POINTER(in->buf_addr), records + MLX5_RCV_DBR, in->rq_wqe_count, in->rq_wqe_shift},
		.send = POINTER(qp->type == IBV_QPT_RAW_PACKET ? in->sq_buf_addr : in->buf_addr + (in->rq_wqe_count << in->rq_wqe_shift)),
		.send_record = records + MLX5_SND_DBR,
		.blocks = in->sq_wqe_count,
		.user_index = in->uidx,
		.dc = dc,
		.dc_key = in->access_key,
	};
	qp->unnumbered = dc == DCT;
	if (in->flags & MLX5_QP_FLAG_SCATTER_CQE && (qp->type == IBV_QPT_RC || qp->type == IBV_QPT_UC || dc)) {
		rings->scatters_receives = true;
		rings->scatters_reads = qp->attr.sq_sig_all || in->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE;
	}
	// A context's first QPs get doorbell registers of their own. Later ones share
	// register 1, which the library locks, or register 0, which has no BlueFlame.
	static const uint32_t own[] = {24, 25, 28, 29};
	uint32_t n = call->context->qps_created;
	((struct mlx5_ib_create_qp_resp *)call->driver_out)->bfreg_index = n < COUNT(own) ? own[n] : n % 8 != 7;
	return 0;
}

static void state_changed(struct qp *qp)
{
	struct qp_rings *rings = rings_of(qp);
	rings->waiting = DONE;
	rings->last_wqe_due = qp->srq && qp->attr.qp_state == IBV_QPS_ERR;
	if (qp->attr.qp_state == IBV_QPS_RESET)
		rings->consumed = rings->recv.consumed = rings->established = 0;
}

static bool step(void)
{
	bool worked = false;
	EACH(struct qp, qp, QP)
		if (!hold || qp->attr.qp_state != IBV_QPS_RTS)
			worked |= run_sends(qp);
	EACH(struct qp, qp, QP)
		if (qp->attr.qp_state == IBV_QPS_ERR)
			worked |= flush_receives(qp);
	EACH(struct cq, cq, CQ)
		worked |= cq_read_arm(cq);
	return worked;
}

const struct adapter adapter = {
	.get_context = get_mlx5_context,
	.query_device = describe,
	.allows_access = allows_access,
	.map = map,
	.alloc_pd = number_pd,
	.create_ah = resolve_ah,
	.create_cq = attach_cq,
	.resize_cq = cq_resize,
	.create_srq = attach_srq,
	.create_qp = attach_qp,
	.state_changed = state_changed,
	.allows_transition = allows_transition,
	.check_query = check_query,
	.step = step,
};
