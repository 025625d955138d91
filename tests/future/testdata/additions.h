/* What a later release might add to verbs.h. */

enum ibv_lane_speed {
	IBV_LANE_SLOW,
	IBV_LANE_FAST = 5,
	IBV_LANE_BURST,
};

struct ibv_lane {
	enum ibv_lane_speed speed;
	uint32_t enabled : 1;
	uint32_t weight : 11;
	int32_t bias : 5;
};

int ibv_tune_lane(struct ibv_lane *lane, const struct ibv_td_init_attr *attr);

static inline uint32_t ibv_lane_cost(const struct ibv_lane *lane, uint32_t hops)
{
	uint32_t cost = 0;

	for (uint32_t hop = 0; hop < hops; hop++) {
		if (hop % 3 == 1)
			continue;
		switch (lane->speed) {
		case IBV_LANE_BURST:
			cost += lane->bias;
			/* fall through */
		case IBV_LANE_FAST:
			cost += lane->weight >> hop;
			break;
		default:
			cost += 1000;
		}
	}
	return cost;
}

static inline int ibv_drain_lane(struct ibv_context *context, struct ibv_lane *lane)
{
	struct verbs_context *vctx = verbs_get_ctx_op(context, drain_lane);

	if (!vctx)
		return EOPNOTSUPP;
	return vctx->drain_lane(context, lane);
}
