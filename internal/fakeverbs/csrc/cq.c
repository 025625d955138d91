/* Completion queues, as the device sees them. */
#include "fake.h"

static struct cq *create(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr, enum verb verb)
{
	LOCK(CONTEXT(context)->obj.dev);
	int error = command(&CONTEXT(context)->obj, verb);
	if (error)
		return fail(error);
	if (attr->cqe < 1 || attr->cqe > MAX_CQE || attr->comp_vector >= COMP_VECTORS)
		return fail(EINVAL);
	if (verb == V_create_cq_ex && !(dev->config.features & FEATURE_EXTENDED))
		return fail(EOPNOTSUPP);
	if (attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS && !(dev->config.features & FEATURE_TIMESTAMPS))
		return fail(EOPNOTSUPP);
	if (attr->channel && CHANNEL(attr->channel)->obj.dead) {
		misuse(dev, "%s with a destroyed channel", verb_name(verb));
		return fail(EBADF);
	}

	struct cq *cq = new_object(dev, KIND_CQ, sizeof(*cq));
	cq->ibv = (struct ibv_cq){context, attr->channel, attr->cq_context, ++dev->serial, attr->cqe};
	cq->ring = calloc(attr->cqe, sizeof(*cq->ring));
	cq->wc_flags = attr->wc_flags;
	cq->stats.vector = attr->comp_vector;
	if (verb == V_create_cq_ex)
		install_polling(&cq->ex);
	CONTEXT(context)->obj.users++;
	if (attr->channel)
		attr->channel->refcnt = ++CHANNEL(attr->channel)->obj.users;
	return cq;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context, struct ibv_comp_channel *channel,
			     int vector)
{
	struct cq *cq = create(context, &(struct ibv_cq_init_attr_ex){cqe, cq_context, channel, vector}, V_create_cq);

	return cq ? &cq->ibv : NULL;
}

struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct cq *cq = create(context, attr, V_create_cq_ex);

	return cq ? &cq->ex : NULL;
}

int modify_cq(struct ibv_cq *ibv, struct ibv_modify_cq_attr *attr)
{
	struct cq *cq = CQ(ibv);
	LOCK(cq->obj.dev);
	int error = command(&cq->obj, V_modify_cq) ?: dev->config.features & FEATURE_MODERATION ? 0 : EOPNOTSUPP;
	if (error)
		return error;
	if (attr->attr_mask != IBV_CQ_ATTR_MODERATE || attr->moderate.cq_period > 4095)
		return EINVAL;

	cq->stats.moderation_count = attr->moderate.cq_count;
	cq->stats.moderation_period = attr->moderate.cq_period;
	return 0;
}

int ibv_resize_cq(struct ibv_cq *ibv, int cqe)
{
	struct cq *cq = CQ(ibv);
	LOCK(cq->obj.dev);
	int error = command(&cq->obj, V_resize_cq);
	if (error)
		return error;
	if (cqe < 1 || cqe > MAX_CQE || (uint64_t)cqe < cq->tail - cq->head)
		return EINVAL;

	struct cqe *ring = calloc(cqe, sizeof(*ring));
	for (uint64_t i = cq->head; i < cq->tail; i++)
		ring[i % cqe] = cq->ring[i % ibv->cqe];
	free(cq->ring);
	cq->ring = ring;
	ibv->cqe = cqe;
	return 0;
}

int ibv_destroy_cq(struct ibv_cq *ibv)
{
	struct cq *cq = CQ(ibv);
	LOCK(cq->obj.dev);
	int error = begin_destroy(&cq->obj, V_destroy_cq);
	if (error)
		return error;

	if (cq->polling)
		misuse(dev, "ibv_destroy_cq between ibv_start_poll and ibv_end_poll");
	if (ibv->channel)
		drop_events(&CHANNEL(ibv->channel)->events, &cq->obj);
	await_acks(&cq->obj, &cq->events_read, &ibv->comp_events_completed, "completion");
	settle_async(&cq->obj, ibv->context);
	if (ibv->channel)
		ibv->channel->refcnt = --CHANNEL(ibv->channel)->obj.users;
	CONTEXT(ibv->context)->obj.users--;
	free(cq->ring);
	cq->head = cq->tail;
	return finish_destroy(&cq->obj);
}

void overrun(struct cq *cq)
{
	cq->overrun = true;
	raise_async(cq->obj.dev, &cq->obj, IBV_EVENT_CQ_ERR, 0);
}

/* Only four fields of a failed completion are defined. The rest look plausible and are wrong. */
static void spoil(struct ibv_wc *wc)
{
	wc->opcode = wc->opcode & IBV_WC_RECV ? IBV_WC_SEND : IBV_WC_RECV;
	wc->vendor_err = 0xf9;
	wc->byte_len = wc->imm_data = wc->src_qp = 0xa5a5a5a5;
	wc->wc_flags = IBV_WC_GRH | IBV_WC_WITH_IMM | IBV_WC_WITH_INV;
	wc->pkey_index = wc->slid = 0xa5a5;
	wc->sl = wc->dlid_path_bits = 0xa5;
}

void complete(struct cq *cq, struct cqe cqe, bool solicited)
{
	if (cq->overrun || cq->obj.dev->removed)
		return;
	if (cq->tail - cq->head == (uint64_t)cq->ibv.cqe) {
		overrun(cq);
		return;
	}
	if (cqe.wc.status != IBV_WC_SUCCESS) {
		spoil(&cqe.wc);
		solicited = true;
	}
	cqe.timestamp = cq->obj.dev->clock += 1000;
	cq->ring[cq->tail++ % cq->ibv.cqe] = cqe;
	cq->stats.added++;
	if (cq->stats.armed == ARMED_ANY || (cq->stats.armed == ARMED_SOLICITED && solicited))
		raise_cq_event(cq);
}

void purge(struct cq *cq, uint32_t qp_num)
{
	uint64_t kept = cq->head;

	for (uint64_t i = cq->head; i < cq->tail; i++)
		if (cq->ring[i % cq->ibv.cqe].wc.qp_num != qp_num)
			cq->ring[kept++ % cq->ibv.cqe] = cq->ring[i % cq->ibv.cqe];
	cq->tail = kept;
}

/* Runs the held requests that a test scheduled for this moment. */
void reach(struct cq *cq, enum moment moment)
{
	int steps = cq->steps[moment];

	cq->steps[moment] = 0;
	step(cq->obj.dev, steps);
}
