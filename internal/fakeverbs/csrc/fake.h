/*
 * A software RDMA device behind libibverbs' ABI.
 *
 * One mutex per device stands for the hardware and the kernel. It is never held
 * between calls, nor while waiting for a spinlock, so it cannot take part in
 * the deadlocks that the spinlocks exist to provoke.
 *
 * Destroyed objects are marked and never freed, so that a later use is
 * reported instead of being undefined.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "control.h"

#pragma GCC visibility push(hidden)

#define EXPORT __attribute__((visibility("default")))
#define OUTER(ptr, type, member) ((type *)((char *)(ptr) - offsetof(type, member)))

enum {
	MAX_PORTS = 2,
	MAX_GIDS = 16,
	MAX_SGE = 8,
	MAX_INLINE = 256,
	MAX_WR = 16384,
	MAX_CQE = 1 << 20,
	MAX_RD_ATOMIC = 16,
	MAX_GROUPS = 4,
	COMP_VECTORS = 4,
	GRH_SIZE = 40,
	MULTICAST_QPN = 0xffffff,
	/* How long a wait that would never end on a real device lasts here. */
	PATIENCE_SECONDS = 10,
};

#define VERBS(X)                                                                                   \
	X(open_device) X(close_device) X(query_device) X(query_port) X(query_gid) X(query_pkey)    \
	X(alloc_pd) X(dealloc_pd) X(reg_mr) X(reg_dmabuf_mr) X(dereg_mr) X(advise_mr) X(alloc_mw)  \
	X(dealloc_mw) X(create_ah) X(destroy_ah) X(create_comp_channel) X(destroy_comp_channel)    \
	X(get_cq_event) X(ack_cq_events) X(get_async_event) X(ack_async_event) X(create_cq)        \
	X(create_cq_ex) X(modify_cq) X(resize_cq) X(destroy_cq) X(poll_cq) X(req_notify_cq)        \
	X(start_poll) X(next_poll) X(end_poll) X(create_srq) X(modify_srq) X(query_srq)            \
	X(destroy_srq) X(post_srq_recv) X(create_qp) X(modify_qp) X(query_qp) X(destroy_qp)        \
	X(post_send) X(post_recv) X(wr_start) X(wr_complete) X(attach_mcast) X(detach_mcast)

enum verb {
#define X(name) V_##name,
	VERBS(X)
#undef X
	VERB_COUNT
};

struct object {
	struct device *dev;
	struct object *next; /* the device's live objects of this kind, oldest first */
	enum kind kind;
	bool dead;
	int users; /* objects that must be destroyed before this one */
	uint32_t async_read, async_acked;
};

struct port {
	struct ibv_port_attr attr;
	struct ibv_gid_entry gids[MAX_GIDS];
};

struct device {
	struct ibv_device ibv;
	struct device *next;
	struct device_config config;
	pthread_mutex_t mutex;
	pthread_cond_t acked;
	struct port ports[MAX_PORTS];
	struct object *objects[KIND_COUNT], *newest[KIND_COUNT];
	struct device_stats stats;
	struct {
		struct call_stats stats;
		int error, failures;
	} calls[VERB_COUNT];
	bool removed, held;
	uint32_t serial;
	uint64_t clock;
	char misuse[4096];
};

/* A spinlock as a provider has one. */
struct spinlock {
	atomic_bool taken;
	atomic_bool spans_calls; /* its holder has returned to the caller */
};

struct event {
	struct event *next;
	struct object *subject; /* NULL for a port or the device */
	struct ibv_async_event async;
};

/* Events behind a descriptor that is readable while there are any. */
struct event_queue {
	int fd;
	struct event *head, *tail;
};

struct context {
	struct object obj;
	struct event_queue events;
	struct verbs_context verbs;
};

struct pd {
	struct object obj;
	struct ibv_pd ibv;
};

struct mr {
	struct object obj;
	struct ibv_mr ibv;
	char *memory;
	uint64_t iova;
	unsigned access;
	bool dmabuf;
};

struct mw {
	struct object obj;
	struct ibv_mw ibv;
	struct mr *mr; /* NULL while unbound */
	uint32_t rkey;
	struct ibv_mw_bind_info bound;
};

struct ah {
	struct object obj;
	struct ibv_ah ibv;
	struct ibv_ah_attr attr;
};

struct channel {
	struct object obj;
	struct ibv_comp_channel ibv;
	struct event_queue events;
};

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sge[MAX_SGE];
	uint32_t inline_length;
	char inline_data[MAX_INLINE];
	struct ibv_ah_attr destination;
};

struct receive {
	uint64_t wr_id;
	int num_sge;
	struct ibv_sge sge[MAX_SGE];
};

/* As on hardware, a slot is free again only once a completion that covers it was polled. */
struct work_queue {
	struct spinlock lock;
	uint32_t depth, max_sge;
	uint32_t limit; /* the depth that posting enforces */
	uint64_t posted, executed, freed;
	union {
		struct request *requests;
		struct receive *receives;
	};
};

struct cqe {
	struct ibv_wc wc;
	uint64_t timestamp;
	struct work_queue *queue;
	uint64_t frees; /* polling it frees the queue's slots up to this one */
};

struct cq {
	struct object obj;
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	struct spinlock lock;
	struct cqe *ring, current;
	uint64_t head, tail, wc_flags;
	struct cq_stats stats;
	uint32_t unread, events_read;
	atomic_int arming;
	bool polling, overrun;
	int steps[MOMENT_COUNT];
};

struct srq {
	struct object obj;
	struct ibv_srq ibv;
	struct work_queue rq;
	uint32_t limit;
};

struct qp {
	struct object obj;
	union {
		struct ibv_qp ibv;
		struct ibv_qp_ex ex;
	};
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	struct work_queue sq, rq;
	enum ibv_wc_status fail_next;
	union ibv_gid groups[MAX_GROUPS];
	int num_groups;
	uint64_t signaled;

	bool extended, building;
	uint64_t send_ops;
	uint32_t staged; /* requests built past sq.posted */
	int build_error;
	struct request discard;
};

#define CONTEXT(p) OUTER(p, struct context, verbs.context)
#define PD(p) OUTER(p, struct pd, ibv)
#define MR(p) OUTER(p, struct mr, ibv)
#define MW(p) OUTER(p, struct mw, ibv)
#define AH(p) OUTER(p, struct ah, ibv)
#define CHANNEL(p) OUTER(p, struct channel, ibv)
#define CQ(p) OUTER(p, struct cq, ibv)
#define SRQ(p) OUTER(p, struct srq, ibv)
#define QP(p) OUTER(p, struct qp, ibv)

#define EACH(type, var, dev, kind)                                                                 \
	for (type *var = (type *)(dev)->objects[kind]; var; var = (type *)var->obj.next)

static inline void unlock_device(struct device **dev) { pthread_mutex_unlock(&(*dev)->mutex); }

static inline struct device *lock_device(struct device *dev)
{
	pthread_mutex_lock(&dev->mutex);
	return dev;
}

/* Declares dev and holds its mutex to the end of the scope. */
#define LOCK(device_) __attribute__((cleanup(unlock_device))) struct device *dev = lock_device(device_)

static inline void *fail(int error)
{
	errno = error;
	return NULL;
}

static inline int fail_int(int error)
{
	errno = error;
	return -1;
}

/* Functions that take a device or an object need its mutex, except the spinlock's. */

/* call.c */
const char *verb_name(enum verb verb);
bool on_direct_stack(void);
void misuse(struct device *dev, const char *format, ...) __attribute__((format(printf, 2, 3)));
int count_call(struct device *dev, enum verb verb);
int use(struct object *obj, enum verb verb);
int command(struct object *obj, enum verb verb);

/* object.c */
void *new_object(struct device *dev, enum kind kind, size_t size);
int begin_destroy(struct object *obj, enum verb verb);
int finish_destroy(struct object *obj);
void await_acks(struct object *obj, const uint32_t *read, const uint32_t *acked, const char *what);

/* spinlock.c */
void spin_lock(struct device *dev, struct spinlock *lock, enum verb verb);
void spin_unlock(struct spinlock *lock);

/* event_queue.c */
int open_events(struct event_queue *queue);
void close_events(struct device *dev, struct event_queue *queue);
void wake(struct event_queue *queue);
void push_event(struct event_queue *queue, struct event event);
int pop_event(struct device *dev, struct event_queue *queue, struct event *event);
void drop_events(struct event_queue *queue, struct object *subject);

/* async.c */
void raise_async(struct device *dev, struct object *subject, enum ibv_event_type type, int port);
void settle_async(struct object *obj, struct ibv_context *context);

/* port.c */
struct port *find_port(struct device *dev, uint32_t number);
int check_address(struct device *dev, const struct ibv_ah_attr *attr);
int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr, size_t size);

/* mr.c, mw.c */
char *local_memory(struct ibv_pd *pd, const struct ibv_sge *sge, unsigned access);
char *remote_memory(struct ibv_pd *pd, uint32_t rkey, uint64_t addr, uint64_t length, unsigned access);
int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags, struct ibv_sge *sge, uint32_t n);
struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int dealloc_mw(struct ibv_mw *mw);
int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
bool apply_bind(const struct ibv_send_wr *wr);
bool invalidate(struct device *dev, uint32_t rkey);

/* cq.c, notify.c, poll.c */
struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr);
void complete(struct cq *cq, struct cqe cqe, bool solicited);
void overrun(struct cq *cq);
void purge(struct cq *cq, uint32_t qp_num);
void reach(struct cq *cq, enum moment moment);
void raise_cq_event(struct cq *cq);
int req_notify_cq(struct ibv_cq *cq, int solicited_only);
int poll_cq(struct ibv_cq *cq, int n, struct ibv_wc *wc);
void install_polling(struct ibv_cq_ex *cq);

/* qp.c, transition.c, post.c, builder.c, execute.c */
struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct qp *find_qp(struct device *dev, uint32_t number);
bool in_group(const struct qp *qp, const union ibv_gid *gid);
void lock_cqs(struct qp *qp, enum verb verb);
void unlock_cqs(struct qp *qp);
void forget_completions(struct qp *qp);
void flush(struct qp *qp);
void flush_sends(struct qp *qp);
void enter_error(struct qp *qp);
void touch_cq_lock(struct qp *qp, struct ibv_cq *cq, enum verb verb);
int add_inline(struct qp *qp, struct request *request, const void *data, size_t length);
int seal(struct qp *qp, struct request *request);
int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
void install_builder(struct qp *qp);
void doorbell(struct qp *qp);
void resume(struct device *dev);
int step(struct device *dev, int budget);

/* deliver.c */
enum { NOT_READY = -1, UNANSWERED = -2 };
int deliver(struct qp *from, struct qp *to, const struct request *request, const char *data, uint32_t length);
int scatter(struct ibv_pd *pd, const struct ibv_sge *sge, int num_sge, const char *data, uint32_t length);

#pragma GCC visibility pop
