/* Protection domains and address handles. */
#include "fake.h"

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	LOCK(CONTEXT(context)->obj.dev);
	int error = command(&CONTEXT(context)->obj, V_alloc_pd);
	if (error)
		return fail(error);

	struct pd *pd = new_object(dev, KIND_PD, sizeof(*pd));
	pd->ibv = (struct ibv_pd){.context = context, .handle = ++dev->serial};
	CONTEXT(context)->obj.users++;
	return &pd->ibv;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	LOCK(PD(pd)->obj.dev);
	int error = begin_destroy(&PD(pd)->obj, V_dealloc_pd);
	if (error)
		return error;

	CONTEXT(pd->context)->obj.users--;
	return finish_destroy(&PD(pd)->obj);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	LOCK(PD(pd)->obj.dev);
	int error = command(&PD(pd)->obj, V_create_ah) ?: check_address(dev, attr);
	if (error)
		return fail(error);

	struct ah *ah = new_object(dev, KIND_AH, sizeof(*ah));
	ah->ibv = (struct ibv_ah){.context = pd->context, .pd = pd, .handle = ++dev->serial};
	ah->attr = *attr;
	PD(pd)->obj.users++;
	return &ah->ibv;
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc, struct ibv_grh *grh,
			struct ibv_ah_attr *attr)
{
	*attr = (struct ibv_ah_attr){.dlid = wc->slid, .sl = wc->sl, .port_num = port};
	if (!(wc->wc_flags & IBV_WC_GRH))
		return 0;

	attr->is_global = 1;
	attr->grh = (struct ibv_global_route){.dgid = grh->sgid, .hop_limit = 0xff};
	for (union ibv_gid gid; !ibv_query_gid(context, port, attr->grh.sgid_index, &gid); attr->grh.sgid_index++)
		if (!memcmp(&gid, &grh->dgid, sizeof(gid)))
			return 0;
	return -1;
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port)
{
	struct ibv_ah_attr attr;

	return ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) ? NULL : ibv_create_ah(pd, &attr);
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	LOCK(AH(ah)->obj.dev);
	int error = begin_destroy(&AH(ah)->obj, V_destroy_ah);
	if (error)
		return error;

	PD(ah->pd)->obj.users--;
	return finish_destroy(&AH(ah)->obj);
}
