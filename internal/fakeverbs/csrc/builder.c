/* The ibv_wr_* calls, which hold the send queue's spinlock from start to complete. */
#include "fake.h"

static void wr_start(struct ibv_qp_ex *ex)
{
	struct qp *qp = QP(ex);

	spin_lock(qp->obj.dev, &qp->sq.lock, V_wr_start);
	qp->sq.lock.spans_calls = true;
	LOCK(qp->obj.dev);
	qp->build_error = use(&qp->obj, V_wr_start);
	qp->building = true;
	qp->staged = 0;
}

static struct request *staged(struct qp *qp, uint32_t i) { return &qp->sq.requests[(qp->sq.posted + i) % qp->sq.depth]; }

/* The request under construction. After an error the rest of the batch is discarded. */
static struct request *last(struct ibv_qp_ex *ex)
{
	struct qp *qp = QP(ex);

	return qp->build_error || !qp->staged ? &qp->discard : staged(qp, qp->staged - 1);
}

static struct ibv_send_wr *begin(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint64_t flag)
{
	struct qp *qp = QP(ex);

	touch_cq_lock(qp, qp->ibv.send_cq, V_wr_start);
	LOCK(qp->obj.dev);
	if (!qp->building || !(qp->send_ops & flag)) {
		misuse(dev, qp->building ? "opcode %d was not requested at creation" : "opcode %d outside ibv_wr_start", opcode);
		qp->build_error = EINVAL;
	}
	if (!qp->build_error && qp->sq.posted + qp->staged - qp->sq.freed >= qp->sq.limit)
		qp->build_error = dev->config.provider == PROVIDER_RXE ? ENOSPC : ENOMEM;
	qp->staged++;

	struct request *request = last(ex);
	request->inline_length = 0;
	request->wr = (struct ibv_send_wr){.wr_id = ex->wr_id, .opcode = opcode, .send_flags = ex->wr_flags & ~IBV_SEND_INLINE};
	return &request->wr;
}

#define BEGIN(name) begin(ex, IBV_WR_##name, IBV_QP_EX_WITH_##name)

static struct ibv_send_wr *aim(struct ibv_send_wr *wr, uint32_t rkey, uint64_t addr)
{
	wr->wr.rdma.rkey = rkey;
	wr->wr.rdma.remote_addr = addr;
	return wr;
}

static void wr_send(struct ibv_qp_ex *ex) { BEGIN(SEND); }
static void wr_send_imm(struct ibv_qp_ex *ex, __be32 imm) { BEGIN(SEND_WITH_IMM)->imm_data = imm; }
static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey) { BEGIN(SEND_WITH_INV)->invalidate_rkey = rkey; }
static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey) { BEGIN(LOCAL_INV)->invalidate_rkey = rkey; }
static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr) { aim(BEGIN(RDMA_READ), rkey, addr); }
static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr) { aim(BEGIN(RDMA_WRITE), rkey, addr); }

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, __be32 imm)
{
	aim(BEGIN(RDMA_WRITE_WITH_IMM), rkey, addr)->imm_data = imm;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t compare, uint64_t swap)
{
	struct ibv_send_wr *wr = BEGIN(ATOMIC_CMP_AND_SWP);

	wr->wr.atomic = (typeof(wr->wr.atomic)){addr, compare, swap, rkey};
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t add)
{
	struct ibv_send_wr *wr = BEGIN(ATOMIC_FETCH_AND_ADD);

	wr->wr.atomic = (typeof(wr->wr.atomic)){addr, add, 0, rkey};
}

static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, const void *value)
{
	aim(BEGIN(ATOMIC_WRITE), rkey, addr)->send_flags |= IBV_SEND_INLINE;
	memcpy(last(ex)->inline_data, value, last(ex)->inline_length = sizeof(uint64_t));
}

static void wr_flush(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, size_t length, uint8_t type, uint8_t level)
{
	aim(BEGIN(FLUSH), rkey, addr);
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = BEGIN(BIND_MW);

	wr->bind_mw = (typeof(wr->bind_mw)){mw, rkey, *info};
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct ibv_send_wr *wr = &last(ex)->wr;

	wr->wr.ud = (typeof(wr->wr.ud)){ah, qpn, qkey};
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t n, const struct ibv_sge *list)
{
	if (n > QP(ex)->sq.max_sge) {
		QP(ex)->build_error = EINVAL;
		return;
	}
	last(ex)->wr.num_sge = n;
	for (size_t i = 0; i < n; i++)
		last(ex)->sge[i] = list[i];
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	wr_set_sge_list(ex, 1, &(struct ibv_sge){addr, length, lkey});
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t n, const struct ibv_data_buf *list)
{
	last(ex)->wr.send_flags |= IBV_SEND_INLINE;
	for (size_t i = 0; i < n && !QP(ex)->build_error; i++)
		QP(ex)->build_error = add_inline(QP(ex), last(ex), list[i].addr, list[i].length);
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *addr, size_t length)
{
	wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){addr, length});
}

static int finish(struct qp *qp, bool commit)
{
	LOCK(qp->obj.dev);
	if (!qp->building) {
		misuse(dev, "a batch was ended without ibv_wr_start");
		return EINVAL;
	}

	int error = commit ? use(&qp->obj, V_wr_complete) ?: qp->build_error : ECANCELED;
	for (uint32_t i = 0; !error && i < qp->staged; i++)
		error = seal(qp, staged(qp, i));
	if (!error) {
		qp->sq.posted += qp->staged;
		doorbell(qp);
	}
	qp->building = false;
	spin_unlock(&qp->sq.lock);
	return error;
}

static int wr_complete(struct ibv_qp_ex *ex) { return finish(QP(ex), true); }
static void wr_abort(struct ibv_qp_ex *ex) { finish(QP(ex), false); }

void install_builder(struct qp *qp)
{
#define SLOT(name) qp->ex.name = name
	SLOT(wr_start), SLOT(wr_complete), SLOT(wr_abort);
	SLOT(wr_send), SLOT(wr_send_imm), SLOT(wr_send_inv), SLOT(wr_local_inv), SLOT(wr_bind_mw);
	SLOT(wr_rdma_read), SLOT(wr_rdma_write), SLOT(wr_rdma_write_imm);
	SLOT(wr_atomic_cmp_swp), SLOT(wr_atomic_fetch_add), SLOT(wr_set_ud_addr);
	SLOT(wr_set_sge), SLOT(wr_set_sge_list), SLOT(wr_set_inline_data), SLOT(wr_set_inline_data_list);
	/* A library that predates these two slots has other data there, which is not NULL. */
	qp->ex.wr_atomic_write = qp->send_ops & IBV_QP_EX_WITH_ATOMIC_WRITE ? wr_atomic_write : (void *)2;
	qp->ex.wr_flush = qp->send_ops & IBV_QP_EX_WITH_FLUSH ? wr_flush : (void *)2;
	qp->extended = true;
}
