/* Completion queues that always hold more successful completions. */
#include "provider.h"

#define CQ(p) ((struct cq *)(p))

static struct ibv_cq *newest;

static const struct cqe *consume(struct cq *cq) { return &cq->ring[cq->consumed++ % RING]; }

static void release(struct cq *cq)
{
	cq->doorbell = htobe32(cq->consumed);
	pthread_spin_unlock(&cq->lock);
}

int poll_cq(struct ibv_cq *ibv, int n, struct ibv_wc *wc)
{
	struct cq *cq = CQ(ibv);

	pthread_spin_lock(&cq->lock);
	for (int i = 0; i < n; i++) {
		const struct cqe *cqe = consume(cq);

		wc[i].wr_id = cqe->wr_id;
		wc[i].status = cqe->status;
		wc[i].opcode = cqe->opcode;
		wc[i].vendor_err = 0;
		wc[i].byte_len = be32toh(cqe->byte_len);
		wc[i].imm_data = cqe->imm_data;
		wc[i].qp_num = be32toh(cqe->qp_num);
		wc[i].wc_flags = cqe->flags;
	}
	release(cq);
	return n;
}

static int next_poll(struct ibv_cq_ex *ex)
{
	const struct cqe *cqe = CQ(ex)->current = consume(CQ(ex));

	ex->wr_id = cqe->wr_id;
	ex->status = cqe->status;
	return 0;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	if (attr->comp_mask)
		return EINVAL;
	pthread_spin_lock(&CQ(ex)->lock);
	return next_poll(ex);
}

static void end_poll(struct ibv_cq_ex *ex) { release(CQ(ex)); }
static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex) { return CQ(ex)->current->opcode; }
static uint32_t read_byte_len(struct ibv_cq_ex *ex) { return be32toh(CQ(ex)->current->byte_len); }
static __be32 read_imm_data(struct ibv_cq_ex *ex) { return CQ(ex)->current->imm_data; }
static uint32_t read_qp_num(struct ibv_cq_ex *ex) { return be32toh(CQ(ex)->current->qp_num); }
static unsigned int read_wc_flags(struct ibv_cq_ex *ex) { return CQ(ex)->current->flags; }
static uint32_t read_zero32(struct ibv_cq_ex *ex) { return 0; }
static uint8_t read_zero8(struct ibv_cq_ex *ex) { return 0; }

struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	if (attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS) {
		errno = EOPNOTSUPP;
		return NULL;
	}

	struct cq *cq = allocate(sizeof(*cq));
	cq->ex = (struct ibv_cq_ex){
		.context = context, .channel = attr->channel, .cq_context = attr->cq_context, .cqe = attr->cqe,
		.start_poll = start_poll, .next_poll = next_poll, .end_poll = end_poll,
		.read_opcode = read_opcode, .read_byte_len = read_byte_len, .read_imm_data = read_imm_data,
		.read_qp_num = read_qp_num, .read_wc_flags = read_wc_flags,
		.read_vendor_err = read_zero32, .read_src_qp = read_zero32, .read_slid = read_zero32,
		.read_sl = read_zero8, .read_dlid_path_bits = read_zero8,
	};
	pthread_spin_init(&cq->lock, PTHREAD_PROCESS_PRIVATE);
	for (int i = 0; i < RING; i++)
		cq->ring[i] = (struct cqe){.wr_id = i + 1, .byte_len = htobe32(64), .qp_num = htobe32(1), .opcode = IBV_WC_RECV};
	newest = &cq->ibv;
	return &cq->ex;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context, struct ibv_comp_channel *channel,
			     int vector)
{
	struct ibv_cq_init_attr_ex attr = {.cqe = cqe, .cq_context = cq_context, .channel = channel};

	return ibv_cq_ex_to_cq(create_cq_ex(context, &attr));
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	free(cq);
	return 0;
}

/* Taking a raw handle would change how package ibverbs calls the provider. */
struct ibv_cq *bench_newest_cq(void) { return newest; }

/* For tests: how many completions were taken. */
uint64_t bench_consumed(struct ibv_cq *cq) { return CQ(cq)->consumed; }
