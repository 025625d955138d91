/* The later release's library, with a provider built in. */
#include <infiniband/verbs.h>
#include <stdlib.h>

int ibv_tune_lane(struct ibv_lane *lane, const struct ibv_td_init_attr *attr)
{
	if (!lane->enabled)
		return EBUSY;
	lane->speed = IBV_LANE_BURST;
	lane->weight += attr->lane_weight;
	lane->bias = -7;
	return 0;
}

static int drain_lane(struct ibv_context *context, struct ibv_lane *lane)
{
	lane->enabled = 0;
	return 0;
}

/* Without a device, the context is one of the release before. */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct verbs_context *vctx = calloc(1, sizeof(*vctx));

	vctx->sz = sizeof(*vctx) - (device ? 0 : sizeof(vctx->drain_lane));
	vctx->drain_lane = drain_lane;
	vctx->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	return &vctx->context;
}
