/* Memory windows. */
#include "fake.h"

struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	LOCK(PD(pd)->obj.dev);
	int error = command(&PD(pd)->obj, V_alloc_mw) ?: dev->config.features & FEATURE_WINDOWS ? 0 : EOPNOTSUPP;
	if (error)
		return fail(error);

	struct mw *mw = new_object(dev, KIND_MW, sizeof(*mw));
	mw->rkey = ++dev->serial << 8;
	mw->ibv = (struct ibv_mw){pd->context, pd, mw->rkey, dev->serial, type};
	PD(pd)->obj.users++;
	return &mw->ibv;
}

static void unbind(struct mw *mw)
{
	if (mw->mr)
		mw->mr->obj.users--;
	mw->mr = NULL;
}

int dealloc_mw(struct ibv_mw *mw)
{
	LOCK(MW(mw)->obj.dev);
	int error = begin_destroy(&MW(mw)->obj, V_dealloc_mw);
	if (error)
		return error;

	unbind(MW(mw));
	PD(mw->pd)->obj.users--;
	return finish_destroy(&MW(mw)->obj);
}

int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info},
	};
	int error = post_send(qp, &wr, &bad);

	if (!error)
		mw->rkey = wr.bind_mw.rkey;
	return error;
}

bool apply_bind(const struct ibv_send_wr *wr)
{
	struct mw *mw = MW(wr->bind_mw.mw);
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	if (mw->obj.dead || (mw->ibv.type == IBV_MW_TYPE_2 && mw->mr) || (wr->bind_mw.rkey ^ mw->rkey) >> 8)
		return false;
	unbind(mw);
	mw->rkey = wr->bind_mw.rkey;
	if (!info->length)
		return mw->ibv.type == IBV_MW_TYPE_1;

	struct ibv_sge range = {info->addr, info->length, info->mr->lkey};
	if (!local_memory(mw->ibv.pd, &range, IBV_ACCESS_MW_BIND))
		return false;
	mw->bound = *info;
	mw->mr = MR(info->mr);
	mw->mr->obj.users++;
	return true;
}

bool invalidate(struct device *dev, uint32_t rkey)
{
	EACH(struct mw, mw, dev, KIND_MW)
		if (mw->rkey == rkey && mw->ibv.type == IBV_MW_TYPE_2) {
			unbind(mw);
			return true;
		}
	return false;
}
