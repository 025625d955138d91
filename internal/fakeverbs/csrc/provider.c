// Stands between a program and a provider's data path, with another provider's ways of failing.
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

// fakeverbs.go has the same four types.
enum provider { MLX5, RXE, SIW, EFA, UNKNOWN };
enum verb { POLL_CQ, REQ_NOTIFY_CQ, POST_SEND, POST_RECV, START_POLL, NEXT_POLL, VERBS };
enum moment { BEFORE_ARM = 1, AFTER_ARM, AFTER_EMPTY_POLL };
static struct state {
	struct {
		_Atomic int64_t calls, direct;
		_Atomic int64_t error; // of the next call
		_Atomic int64_t room;  // how many more requests a post takes
	} verbs[VERBS];
	_Atomic int64_t lock_waits, direct_lock_waits;
	// The hold on the emulated adapter ends when this CQ reaches this moment.
	_Atomic int64_t moment;
	struct ibv_cq *_Atomic cq;
} state;

static enum provider provider;
static struct verbs_context real;

void emulated_hold(int how);

// A scheduler-aware call runs on its thread's own stack, and a direct call does not.
static bool is_direct(void)
{
	static __thread void *base;
	static __thread size_t size;
	if (!size) {
		pthread_attr_t attr;
		if (pthread_getattr_np(pthread_self(), &attr))
			abort();
		pthread_attr_getstack(&attr, &base, &size);
		pthread_attr_destroy(&attr);
	}
	return (uintptr_t)__builtin_frame_address(0) - (uintptr_t)base >= size;
}

// enter counts a call, and returns the error that it is to fail with, or 0.
static int enter(enum verb verb)
{
	state.verbs[verb].calls++;
	state.verbs[verb].direct += is_direct();
	return atomic_exchange(&state.verbs[verb].error, 0);
}

static void reach(struct ibv_cq *cq, int64_t moment)
{
	if (cq == state.cq && atomic_compare_exchange_strong(&state.moment, &moment, 0))
		emulated_hold(0);
}

// An extended CQ is parked while code in Go has its spinlock, between the calls of a poll.
static struct extended {
	struct ibv_cq_ex *cq, real;
	_Atomic bool parked;
} cqs[1024];
static _Atomic int cq_count;

static struct extended *find(void *cq)
{
	for (int i = cq_count; i--;)
		if (cqs[i].cq == cq)
			return &cqs[i];
	return NULL;
}

// A direct call that wants the lock of a parked CQ deadlocks with the next collection.
// libmlx5 wants it in a post only on a full queue. Counting every post makes that rare collision certain.
static void want_lock(void *cq)
{
	struct extended *e = find(cq);
	if (e && e->parked) {
		state.lock_waits++;
		state.direct_lock_waits += is_direct();
	}
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	want_lock(cq);
	int n = -enter(POLL_CQ) ?: real.context.ops.poll_cq(cq, most, wcs);
	if (!n)
		reach(cq, AFTER_EMPTY_POLL);
	return n;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	reach(cq, BEFORE_ARM);
	int error = enter(REQ_NOTIFY_CQ) ?: real.context.ops.req_notify_cq(cq, solicited_only);
	reach(cq, AFTER_ARM);
	return error;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	want_lock(cq);
	int error = enter(START_POLL) ?: find(cq)->real.start_poll(cq, attr);
	if (!error)
		find(cq)->parked = !is_direct();
	return error;
}

static int next_poll(struct ibv_cq_ex *cq) { return enter(NEXT_POLL) ?: find(cq)->real.next_poll(cq); }

static void end_poll(struct ibv_cq_ex *cq)
{
	find(cq)->parked = false;
	find(cq)->real.end_poll(cq);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_ex *cq = real.create_cq_ex(context, attr);
	if (!cq)
		return NULL;
	if (cq_count == sizeof cqs / sizeof *cqs)
		abort();
	cqs[cq_count] = (struct extended){cq, *cq};
	cq_count++;
	cq->start_poll = start_poll, cq->next_poll = next_poll, cq->end_poll = end_poll;
	return cq;
}

static struct ibv_cq_ex *refuse_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	errno = EOPNOTSUPP;
	return NULL;
}

static bool has_room(enum verb verb) { return state.verbs[verb].room-- > 0; }

// POST_ONE_BY_ONE leaves wr at the first request that was not posted.
#define POST_ONE_BY_ONE(verb, post)                                         \
	while (!error && wr) {                                              \
		typeof(*wr) one = *wr;                                      \
		one.next = NULL;                                            \
		error = has_room(verb) ? post(qp, &one, bad) : ENOMEM;      \
		if (!error)                                                 \
			wr = wr->next;                                      \
	}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	if (provider == MLX5)
		want_lock(qp->send_cq);
	struct ibv_send_wr *first = wr;
	// rxe queues the whole chain before its doorbell fails, and then blames no request.
	int injected = enter(POST_SEND), error = provider == RXE ? 0 : injected;
	POST_ONE_BY_ONE(POST_SEND, real.context.ops.post_send)
	if (error || injected)
		*bad = wr;
	// siw's doorbell overwrites the error once any request was accepted.
	return provider != SIW ? error ?: injected : wr != first ? 0 : -error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	if (provider == MLX5)
		want_lock(qp->recv_cq);
	int error = enter(POST_RECV);
	POST_ONE_BY_ONE(POST_RECV, real.context.ops.post_recv)
	if (error)
		*bad = wr;
	return provider == SIW ? -error : error;
}

static int (*real_wr_complete)(struct ibv_qp_ex *);

static int wr_complete(struct ibv_qp_ex *qp)
{
	if (has_room(POST_SEND))
		return real_wr_complete(qp);
	ibv_wr_abort(qp);
	return provider == RXE ? ENOSPC : ENOMEM;
}

// A flush is an empty write. libmlx5 sets wr_complete anew at each transition.
static void wr_flush(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, size_t length, uint8_t type, uint8_t level)
{
	if (qp->wr_complete != wr_complete)
		real_wr_complete = qp->wr_complete, qp->wr_complete = wr_complete;
	ibv_wr_rdma_write(qp, key, address);
	ibv_wr_set_sge_list(qp, 0, NULL);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) || attr->send_ops_flags != IBV_QP_EX_WITH_FLUSH)
		return real.create_qp_ex(context, attr);
	attr->send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
	struct ibv_qp *qp = real.create_qp_ex(context, attr);
	attr->send_ops_flags = IBV_QP_EX_WITH_FLUSH;
	if (qp)
		ibv_qp_to_qp_ex(qp)->wr_flush = wr_flush;
	return qp;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input, struct ibv_device_attr_ex *attr, size_t size)
{
	int error = real.query_device_ex(context, input, attr, size);
	attr->device_cap_flags_ex |= 3ull << 38; // the two kinds of flush
	return error;
}

struct state *fake_wrap(struct ibv_context *context, enum provider as, bool basic)
{
	struct verbs_context *ours = verbs_get_ctx(context);
	real = *ours, provider = as, cq_count = 0;
	state = (struct state){.verbs[POST_SEND].room = INT64_MAX, .verbs[POST_RECV].room = INT64_MAX};
	context->ops.poll_cq = poll_cq, context->ops.req_notify_cq = req_notify_cq;
	context->ops.post_send = post_send, context->ops.post_recv = post_recv;
	ours->create_cq_ex = basic ? refuse_cq_ex : create_cq_ex;
	if (!basic)
		ours->create_qp_ex = create_qp_ex, ours->query_device_ex = query_device_ex;
	return &state;
}
