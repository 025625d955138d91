/*
 * A stand-in for libibverbs whose data path does what a hardware provider does
 * on the CPU, and no more: take a spinlock, convert each entry between the
 * verbs' format and a big-endian ring, and ring a doorbell.
 *
 * No device reads the rings. A CQ is never empty and a work queue never full,
 * so each verb can be timed alone. event.c has the one exception.
 */
#pragma once

#include <endian.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

#define OUTER(ptr, type, member) ((type *)((char *)(ptr) - offsetof(type, member)))

enum { RING = 128, MAX_SGE = 2 };

struct cqe {
	uint64_t wr_id;
	__be32 byte_len, qp_num, imm_data;
	uint8_t opcode, status, flags;
};

struct cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	pthread_spinlock_t lock;
	uint64_t consumed, produced;
	volatile __be32 doorbell;
	int armed;
	const struct cqe *current;
	struct cqe ring[RING];
};

struct wqe {
	uint64_t wr_id;
	__be32 control, rkey;
	__be64 remote_addr;
	uint64_t num_sge;
	struct segment {
		__be32 length, lkey;
		__be64 addr;
	} sge[MAX_SGE];
};

struct work_queue {
	pthread_spinlock_t lock;
	uint64_t posted;
	volatile __be32 doorbell;
	struct wqe ring[RING];
};

struct qp {
	union {
		struct ibv_qp ibv;
		struct ibv_qp_ex ex;
	};
	struct work_queue sq, rq;
	struct wqe *current;
	struct ibv_qp_init_attr init;
};

#pragma GCC visibility push(hidden)

/* Objects start on a page, so that every run finds them at the same offsets. */
static inline void *allocate(size_t size)
{
	void *p;

	if (posix_memalign(&p, 4096, size))
		abort();
	return memset(p, 0, size);
}

struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int poll_cq(struct ibv_cq *cq, int n, struct ibv_wc *wc);
int req_notify_cq(struct ibv_cq *cq, int solicited_only);

struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
void install_builder(struct ibv_qp_ex *qp);

#pragma GCC visibility pop
