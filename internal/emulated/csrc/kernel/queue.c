// Completion channels, CQs and SRQs.
#include "kernel.h"

int create_comp_channel(struct call *call)
{
	struct event_file *channel = event_file_new(false);
	if (!channel)
		return errno;
	((struct ib_uverbs_create_comp_channel_resp *)call->out)->fd = channel->fd;
	event_file_release(channel); // the descriptor keeps it
	return 0;
}

int create_cq(struct call *call)
{
	struct ib_uverbs_ex_create_cq *in = call->in + sizeof(uint64_t);
	struct event_file *channel = file_events(in->comp_channel);
	if (in->comp_vector >= 4 || (in->comp_channel >= 0 && (!channel || channel->async)))
		return EINVAL;
	struct cq *cq = object_new(call->context, CQ, sizeof *cq);
	cq->object.user_handle = in->user_handle;
	cq->entries = in->cqe;
	cq->flags = in->flags;
	cq->vector = in->comp_vector;
	if ((cq->channel = channel))
		channel->users++;
	int err = adapter.create_cq(call, cq);
	if (err) {
		object_destroy(&cq->object);
		return err;
	}
	*(struct ib_uverbs_create_cq_resp *)call->out = (struct ib_uverbs_create_cq_resp){cq->object.handle, cq->entries};
	return 0;
}

int resize_cq(struct call *call)
{
	struct ib_uverbs_resize_cq *in = call->in;
	struct cq *cq = object_find(call->context, CQ, in->cq_handle);
	int err = !cq ? EINVAL : adapter.resize_cq ? adapter.resize_cq(call, cq, in->cqe) : EOPNOTSUPP;
	if (!err)
		((struct ib_uverbs_resize_cq_resp *)call->out)->cqe = cq->entries = in->cqe;
	return err;
}

// Moderation only delays events, so none is a valid amount of it.
int modify_cq(struct call *call)
{
	struct ib_uverbs_ex_modify_cq *in = call->in;
	struct cq *cq = object_find(call->context, CQ, in->cq_handle);
	if (!cq || basic)
		return cq ? EOPNOTSUPP : EINVAL;
	cq->moderation = in->attr;
	return 0;
}

// There are no other processes to share a domain with.
int open_xrcd(struct call *call)
{
	if (((struct ib_uverbs_open_xrcd *)call->in)->fd != (uint32_t)-1)
		return EOPNOTSUPP;
	struct object *xrcd = object_new(call->context, XRCD, sizeof *xrcd);
	((struct ib_uverbs_open_xrcd_resp *)call->out)->xrcd_handle = xrcd->handle;
	return 0;
}

int create_srq(struct call *call)
{
	struct ib_uverbs_create_srq in = *(struct ib_uverbs_create_srq *)call->in;
	*(struct ib_uverbs_create_xsrq *)call->in = (struct ib_uverbs_create_xsrq){
		.user_handle = in.user_handle, .srq_type = IBV_SRQT_BASIC, .pd_handle = in.pd_handle, .max_wr = in.max_wr, .max_sge = in.max_sge};
	return create_xsrq(call);
}

int create_xsrq(struct call *call)
{
	struct ib_uverbs_create_xsrq *in = call->in;
	struct object *pd = object_find(call->context, PD, in->pd_handle), *xrcd = object_find(call->context, XRCD, in->xrcd_handle);
	struct cq *cq = object_find(call->context, CQ, in->cq_handle);
	if (!pd || (in->srq_type != IBV_SRQT_BASIC && (in->srq_type != IBV_SRQT_XRC || !xrcd || !cq)))
		return EINVAL;
	struct srq *srq = object_new(call->context, SRQ, sizeof *srq);
	if (in->srq_type == IBV_SRQT_XRC) {
		(srq->xrcd = xrcd)->users++;
		(srq->cq = cq)->object.users++;
	}
	srq->object.user_handle = in->user_handle;
	(srq->pd = pd)->users++;
	srq->max_wr = in->max_wr;
	srq->max_sge = in->max_sge;
	int err = adapter.create_srq ? adapter.create_srq(call, srq) : EOPNOTSUPP;
	if (err) {
		object_destroy(&srq->object);
		return err;
	}
	*(struct ib_uverbs_create_srq_resp *)call->out =
		(struct ib_uverbs_create_srq_resp){srq->object.handle, srq->max_wr, srq->max_sge, srq->object.handle};
	return 0;
}

int modify_srq(struct call *call)
{
	struct ib_uverbs_modify_srq *in = call->in;
	struct srq *srq = object_find(call->context, SRQ, in->srq_handle);
	if (!srq || in->attr_mask != IBV_SRQ_LIMIT || in->srq_limit > srq->max_wr)
		return EINVAL;
	srq->limit = in->srq_limit;
	return 0;
}

int query_srq(struct call *call)
{
	struct srq *srq = object_find(call->context, SRQ, ((struct ib_uverbs_query_srq *)call->in)->srq_handle);
	if (!srq)
		return EINVAL;
	*(struct ib_uverbs_query_srq_resp *)call->out = (struct ib_uverbs_query_srq_resp){srq->max_wr, srq->max_sge, srq->limit};
	return 0;
}
