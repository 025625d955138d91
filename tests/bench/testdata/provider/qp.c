/* Queue pairs, which accept every transition. */
#include "provider.h"

#define QP(p) ((struct qp *)(p))

struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct qp *qp = allocate(sizeof(*qp));

	qp->ibv = (struct ibv_qp){
		.context = context, .qp_context = attr->qp_context, .pd = attr->pd, .send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq, .qp_num = 1, .qp_type = attr->qp_type,
	};
	memcpy(&qp->init, attr, sizeof(qp->init));
	pthread_spin_init(&qp->sq.lock, PTHREAD_PROCESS_PRIVATE);
	pthread_spin_init(&qp->rq.lock, PTHREAD_PROCESS_PRIVATE);
	install_builder(&qp->ex);
	return &qp->ibv;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex ex = {.pd = pd};

	memcpy(&ex, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	return create_qp_ex(pd->context, &ex);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp) { return &QP(qp)->ex; }

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_STATE)
		qp->state = attr->qp_state;
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	*attr = (struct ibv_qp_attr){.qp_state = qp->state, .cap = QP(qp)->init.cap, .port_num = 1};
	*init = QP(qp)->init;
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	free(qp);
	return 0;
}

/* For tests: how many requests were posted. */
uint64_t bench_posted(struct ibv_qp *qp) { return QP(qp)->sq.posted + QP(qp)->rq.posted; }

/* For tests: a hash of what the rings hold. */
uint64_t bench_digest(struct ibv_qp *qp)
{
	const struct work_queue *queues[] = {&QP(qp)->sq, &QP(qp)->rq};
	uint64_t hash = 0;

	for (int q = 0; q < 2; q++)
		for (size_t i = 0; i < sizeof(queues[q]->ring); i++)
			hash = hash * 131 + ((const uint8_t *)queues[q]->ring)[i];
	return hash;
}
