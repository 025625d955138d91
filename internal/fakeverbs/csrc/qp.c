/* Creating and destroying queue pairs, and their multicast groups. */
#include "fake.h"

struct qp *find_qp(struct device *dev, uint32_t number)
{
	EACH(struct qp, qp, dev, KIND_QP)
		if (qp->ibv.qp_num == number)
			return qp;
	return NULL;
}

static int check(struct device *dev, const struct ibv_qp_init_attr_ex *attr)
{
	const struct ibv_qp_cap *cap = &attr->cap;

	if (!attr->send_cq || !attr->recv_cq || attr->qp_type < IBV_QPT_RC || attr->qp_type > IBV_QPT_UD)
		return EINVAL;
	if (CQ(attr->send_cq)->obj.dead || CQ(attr->recv_cq)->obj.dead || (attr->srq && SRQ(attr->srq)->obj.dead)) {
		misuse(dev, "ibv_create_qp with a destroyed queue");
		return EINVAL;
	}
	if (attr->send_cq->context != attr->pd->context || attr->recv_cq->context != attr->pd->context)
		return EINVAL;
	if (cap->max_send_wr > MAX_WR || cap->max_recv_wr > MAX_WR || cap->max_send_sge > MAX_SGE ||
	    cap->max_recv_sge > MAX_SGE || cap->max_inline_data > MAX_INLINE)
		return EINVAL;
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		return 0;
	if (!(dev->config.features & FEATURE_EXTENDED) || attr->send_ops_flags & IBV_QP_EX_WITH_TSO)
		return EOPNOTSUPP;
	if (attr->send_ops_flags & (IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE) &&
	    !(dev->config.features & FEATURE_FLUSH))
		return EOPNOTSUPP;
	return 0;
}

static void add_user(struct ibv_qp *qp, int n)
{
	PD(qp->pd)->obj.users += n;
	CQ(qp->send_cq)->obj.users += n;
	CQ(qp->recv_cq)->obj.users += n;
	if (qp->srq)
		SRQ(qp->srq)->obj.users += n;
}

struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	LOCK(CONTEXT(context)->obj.dev);
	int error = command(&PD(attr->pd)->obj, V_create_qp) ?: check(dev, attr);
	if (error)
		return fail(error);

	struct qp *qp = new_object(dev, KIND_QP, sizeof(*qp));
	uint32_t serial = ++dev->serial;
	qp->ibv = (struct ibv_qp){context,   attr->qp_context, attr->pd,       attr->send_cq, attr->recv_cq,
				  attr->srq, serial,	       0x100 + serial, IBV_QPS_RESET, attr->qp_type};
	if (attr->srq)
		attr->cap.max_recv_wr = attr->cap.max_recv_sge = 0;
	memcpy(&qp->init, attr, sizeof(qp->init));
	qp->sq.depth = qp->sq.limit = attr->cap.max_send_wr;
	qp->sq.max_sge = attr->cap.max_send_sge;
	qp->sq.requests = calloc(qp->sq.depth, sizeof(struct request));
	qp->rq.depth = qp->rq.limit = attr->cap.max_recv_wr;
	qp->rq.max_sge = attr->cap.max_recv_sge;
	qp->rq.receives = calloc(qp->rq.depth, sizeof(struct receive));
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		qp->send_ops = attr->send_ops_flags;
		install_builder(qp);
	}
	add_user(&qp->ibv, 1);
	return &qp->ibv;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex ex = {.pd = pd};

	memcpy(&ex, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	struct ibv_qp *qp = create_qp_ex(pd->context, &ex);
	attr->cap = ex.cap;
	return qp;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp) { return QP(qp)->extended ? &QP(qp)->ex : NULL; }

/* mlx5 removes a QP's completions, under its CQs' locks, when the QP is destroyed or reset. */
static bool cleans_cqs(const struct qp *qp) { return qp->obj.dev->config.provider == PROVIDER_MLX5; }

void lock_cqs(struct qp *qp, enum verb verb)
{
	struct cq *a = CQ(qp->ibv.send_cq), *b = CQ(qp->ibv.recv_cq);

	if (!cleans_cqs(qp))
		return;
	spin_lock(qp->obj.dev, a < b ? &a->lock : &b->lock, verb);
	if (a != b)
		spin_lock(qp->obj.dev, a < b ? &b->lock : &a->lock, verb);
}

void unlock_cqs(struct qp *qp)
{
	if (!cleans_cqs(qp))
		return;
	spin_unlock(&CQ(qp->ibv.send_cq)->lock);
	if (qp->ibv.recv_cq != qp->ibv.send_cq)
		spin_unlock(&CQ(qp->ibv.recv_cq)->lock);
}

void forget_completions(struct qp *qp)
{
	qp->sq.freed = qp->sq.executed = qp->sq.posted;
	qp->rq.freed = qp->rq.executed = qp->rq.posted;
	if (cleans_cqs(qp)) {
		purge(CQ(qp->ibv.send_cq), qp->ibv.qp_num);
		purge(CQ(qp->ibv.recv_cq), qp->ibv.qp_num);
	}
}

static int begin_destroy_qp(struct qp *qp)
{
	LOCK(qp->obj.dev);
	int error = begin_destroy(&qp->obj, V_destroy_qp);
	if (error)
		return error;
	if (qp->num_groups && !dev->removed) {
		misuse(dev, "ibv_destroy_qp while it is attached to a multicast group");
		return EBUSY;
	}
	if (qp->building)
		misuse(dev, "ibv_destroy_qp between ibv_wr_start and ibv_wr_complete");
	qp->ibv.state = IBV_QPS_RESET;
	settle_async(&qp->obj, qp->ibv.context);
	return 0;
}

static int finish_destroy_qp(struct qp *qp)
{
	LOCK(qp->obj.dev);

	forget_completions(qp);
	add_user(&qp->ibv, -1);
	free(qp->sq.requests);
	free(qp->rq.receives);
	qp->sq.limit = qp->rq.limit = 0;
	int error = finish_destroy(&qp->obj);
	resume(dev);
	return error;
}

int ibv_destroy_qp(struct ibv_qp *ibv)
{
	struct qp *qp = QP(ibv);
	int error = begin_destroy_qp(qp);
	if (error)
		return error;

	lock_cqs(qp, V_destroy_qp);
	error = finish_destroy_qp(qp);
	unlock_cqs(qp);
	return error;
}

static int find_group(const struct qp *qp, const union ibv_gid *gid)
{
	int i = 0;

	while (i < qp->num_groups && memcmp(&qp->groups[i], gid, sizeof(*gid)))
		i++;
	return i;
}

bool in_group(const struct qp *qp, const union ibv_gid *gid) { return find_group(qp, gid) < qp->num_groups; }

/* The kernel takes IPv6 multicast addresses and IPv4-mapped ones. */
static bool is_multicast(const union ibv_gid *gid)
{
	static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};

	return gid->raw[0] == 0xff || (!memcmp(gid->raw, mapped, sizeof(mapped)) && gid->raw[12] >> 4 == 0xe);
}

int ibv_attach_mcast(struct ibv_qp *ibv, const union ibv_gid *gid, uint16_t lid)
{
	struct qp *qp = QP(ibv);
	LOCK(qp->obj.dev);
	int error = command(&qp->obj, V_attach_mcast);
	if (error)
		return error;
	if (ibv->qp_type != IBV_QPT_UD || !is_multicast(gid))
		return EINVAL;
	if (in_group(qp, gid))
		return 0;
	if (qp->num_groups == MAX_GROUPS)
		return ENOMEM;

	qp->groups[qp->num_groups++] = *gid;
	return 0;
}

int ibv_detach_mcast(struct ibv_qp *ibv, const union ibv_gid *gid, uint16_t lid)
{
	struct qp *qp = QP(ibv);
	LOCK(qp->obj.dev);
	int error = command(&qp->obj, V_detach_mcast) ?: in_group(qp, gid) ? 0 : EINVAL;
	if (error)
		return error;

	int i = find_group(qp, gid);
	qp->groups[i] = qp->groups[--qp->num_groups];
	return 0;
}
