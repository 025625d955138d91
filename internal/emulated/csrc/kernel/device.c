// The device, protection domains and address handles.
#include "kernel.h"

struct context *contexts;
bool basic;

EXPORT void emulated_basic(bool on)
{
	lock();
	basic = on;
	unlock();
}

int get_context(struct call *call)
{
	struct context *context = call->context;
	int err = context->async ? EINVAL : adapter.get_context(call);
	if (err)
		return err;
	if (!(context->async = event_file_new(true)))
		return errno;
	context->next = contexts;
	contexts = context;
	*(struct ib_uverbs_get_context_resp *)call->out =
		(struct ib_uverbs_get_context_resp){.async_fd = context->async->fd, .num_comp_vectors = 4};
	start_thread();
	return 0;
}

int query_device(struct call *call)
{
	struct ib_uverbs_ex_query_device_resp *out = call->out;
	out->response_length = sizeof *out;
	out->base = (struct ib_uverbs_query_device_resp){
		.node_guid = htobe64(0x020000fffe000001),
		.sys_image_guid = htobe64(0x020000fffe000001),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~0xfffull,
		.max_qp = 1 << 17,
		.max_cq = 1 << 17,
		.max_mr = 1 << 20,
		.max_pd = 1 << 17,
		.max_ah = 1 << 17,
		.max_pkeys = MAX_ENTRIES,
		.phys_port_cnt = port_count,
	};
	adapter.query_device(call, out);
	return 0;
}

int alloc_pd(struct call *call)
{
	struct object *pd = object_new(call->context, PD, sizeof *pd);
	((struct ib_uverbs_alloc_pd_resp *)call->out)->pd_handle = pd->handle;
	int err = adapter.alloc_pd(call, pd);
	if (err)
		object_destroy(pd);
	return err;
}

int create_ah(struct call *call)
{
	struct ib_uverbs_create_ah *in = call->in;
	struct object *pd = object_find(call->context, PD, in->pd_handle);
	if (!pd || !is_valid_path(in->attr.port_num, in->attr.is_global, in->attr.grh.sgid_index))
		return EINVAL;
	struct ah *ah = object_new(call->context, AH, sizeof *ah);
	(ah->pd = pd)->users++;
	ah->attr = in->attr;
	((struct ib_uverbs_create_ah_resp *)call->out)->ah_handle = ah->object.handle;
	int err = adapter.create_ah(call, ah);
	if (err)
		object_destroy(&ah->object);
	return err;
}
