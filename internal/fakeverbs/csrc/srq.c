/* Shared receive queues. */
#include "fake.h"

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	const struct ibv_srq_attr *attr = &init->attr;
	LOCK(PD(pd)->obj.dev);
	int error = command(&PD(pd)->obj, V_create_srq);
	if (error)
		return fail(error);
	if (attr->max_wr < 1 || attr->max_wr > MAX_WR || attr->max_sge > MAX_SGE)
		return fail(EINVAL);

	struct srq *srq = new_object(dev, KIND_SRQ, sizeof(*srq));
	srq->ibv = (struct ibv_srq){pd->context, init->srq_context, pd, ++dev->serial};
	srq->rq.depth = srq->rq.limit = attr->max_wr;
	srq->rq.max_sge = attr->max_sge;
	srq->rq.receives = calloc(attr->max_wr, sizeof(struct receive));
	PD(pd)->obj.users++;
	return &srq->ibv;
}

int ibv_modify_srq(struct ibv_srq *ibv, struct ibv_srq_attr *attr, int mask)
{
	struct srq *srq = SRQ(ibv);
	LOCK(srq->obj.dev);
	int error = command(&srq->obj, V_modify_srq);
	if (error)
		return error;
	if (mask != IBV_SRQ_LIMIT || attr->srq_limit > srq->rq.depth)
		return EINVAL;

	srq->limit = attr->srq_limit;
	return 0;
}

int ibv_query_srq(struct ibv_srq *ibv, struct ibv_srq_attr *attr)
{
	struct srq *srq = SRQ(ibv);
	LOCK(srq->obj.dev);

	*attr = (struct ibv_srq_attr){srq->rq.depth, srq->rq.max_sge, srq->limit};
	return command(&srq->obj, V_query_srq);
}

int ibv_destroy_srq(struct ibv_srq *ibv)
{
	struct srq *srq = SRQ(ibv);
	LOCK(srq->obj.dev);
	int error = begin_destroy(&srq->obj, V_destroy_srq);
	if (error)
		return error;

	settle_async(&srq->obj, ibv->context);
	free(srq->rq.receives);
	PD(ibv->pd)->obj.users--;
	return finish_destroy(&srq->obj);
}
