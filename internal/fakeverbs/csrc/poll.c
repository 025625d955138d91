/* Classic and extended polling. */
#include "fake.h"

static bool take(struct cq *cq, struct cqe *cqe)
{
	if (cq->head == cq->tail)
		return false;
	*cqe = cq->ring[cq->head++ % cq->ibv.cqe];
	cq->stats.polled++;
	/* Completions that outlived a reset of their QP free nothing. */
	if (cqe->queue && cqe->queue->freed < cqe->queue->executed)
		cqe->queue->freed = cqe->frees ?: cqe->queue->freed + 1;
	return true;
}

static int take_batch(struct cq *cq, int max, struct ibv_wc *wc)
{
	LOCK(cq->obj.dev);
	int error = use(&cq->obj, V_poll_cq), n = 0;
	if (error)
		return -error;

	for (struct cqe cqe; n < max && take(cq, &cqe); n++)
		wc[n] = cqe.wc;
	if (n == 0)
		reach(cq, AFTER_EMPTY_POLL);
	return n;
}

int poll_cq(struct ibv_cq *ibv, int max, struct ibv_wc *wc)
{
	struct cq *cq = CQ(ibv);

	spin_lock(cq->obj.dev, &cq->lock, V_poll_cq);
	int n = take_batch(cq, max, wc);
	spin_unlock(&cq->lock);
	return n;
}

static int advance(struct cq *cq, enum verb verb)
{
	LOCK(cq->obj.dev);
	int error = use(&cq->obj, verb);

	if (verb == V_next_poll && !cq->polling) {
		misuse(dev, "ibv_next_poll without a successful ibv_start_poll");
		return EINVAL;
	}
	if (error)
		return error;
	if (!take(cq, &cq->current)) {
		if (verb == V_start_poll)
			reach(cq, AFTER_EMPTY_POLL);
		return ENOENT;
	}
	cq->polling = true;
	cq->ex.wr_id = cq->current.wc.wr_id;
	cq->ex.status = cq->current.wc.status;
	return 0;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = CQ(ex);

	if (attr->comp_mask)
		return EINVAL;
	spin_lock(cq->obj.dev, &cq->lock, V_start_poll);
	int error = advance(cq, V_start_poll);
	if (error)
		spin_unlock(&cq->lock);
	else
		cq->lock.spans_calls = true;
	return error;
}

static int next_poll(struct ibv_cq_ex *ex) { return advance(CQ(ex), V_next_poll); }

static void end_poll(struct ibv_cq_ex *ex)
{
	struct cq *cq = CQ(ex);
	LOCK(cq->obj.dev);

	use(&cq->obj, V_end_poll);
	if (!cq->polling) {
		misuse(dev, "ibv_end_poll without a successful ibv_start_poll");
		return;
	}
	cq->polling = false;
	spin_unlock(&cq->lock);
}

static const struct cqe *current(struct ibv_cq_ex *ex, const char *reader)
{
	struct cq *cq = CQ(ex);

	if (!cq->polling) {
		LOCK(cq->obj.dev);
		misuse(dev, "ibv_wc_%s outside a poll", reader);
	}
	return &cq->current;
}

#define READER(type, name, field)                                                                  \
	static type name(struct ibv_cq_ex *ex) { return current(ex, #name)->field; }

READER(enum ibv_wc_opcode, read_opcode, wc.opcode)
READER(uint32_t, read_vendor_err, wc.vendor_err)
READER(unsigned, read_wc_flags, wc.wc_flags)
READER(uint32_t, read_byte_len, wc.byte_len)
READER(__be32, read_imm_data, wc.imm_data)
READER(uint32_t, read_qp_num, wc.qp_num)
READER(uint32_t, read_src_qp, wc.src_qp)
READER(uint32_t, read_slid, wc.slid)
READER(uint8_t, read_sl, wc.sl)
READER(uint8_t, read_dlid_path_bits, wc.dlid_path_bits)
READER(uint64_t, read_completion_ts, timestamp)
READER(uint64_t, read_completion_wallclock_ns, timestamp + UINT64_C(1700000000000000000))

/* A reader that was not requested at creation stays NULL, as in the real providers. */
void install_polling(struct ibv_cq_ex *ex)
{
	uint64_t flags = CQ(ex)->wc_flags;

	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_wc_flags = read_wc_flags;
#define OPTIONAL(flag, name) ex->name = flags & IBV_WC_EX_WITH_##flag ? name : NULL
	OPTIONAL(BYTE_LEN, read_byte_len);
	OPTIONAL(IMM, read_imm_data);
	OPTIONAL(QP_NUM, read_qp_num);
	OPTIONAL(SRC_QP, read_src_qp);
	OPTIONAL(SLID, read_slid);
	OPTIONAL(SL, read_sl);
	OPTIONAL(DLID_PATH_BITS, read_dlid_path_bits);
	OPTIONAL(COMPLETION_TIMESTAMP, read_completion_ts);
	OPTIONAL(COMPLETION_TIMESTAMP_WALLCLOCK, read_completion_wallclock_ns);
}
