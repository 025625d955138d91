// An adapter for libmlx5. The layouts are those of <infiniband/mlx5dv.h>. It
// reads doorbell records and ignores the doorbell registers.
#pragma once

#include <infiniband/mlx5dv.h>

#include "../kernel/kernel.h"

enum { MAX_SEGMENTS = 64, SEGMENT = 16 };
// The adapter's clock counts from 2001.
enum { NS_PER_TICK = 4 };
#define CLOCK_START_NS 1000000000000000000ull
enum { MLX5_CQ_SET_CI, MLX5_CQ_ARM_DB }; // the words of a CQ's doorbell record

// NO_ARM is left in a CQ's arm record once it has been read, to tell the next request from the last.
#define NO_ARM UINT32_MAX

struct cq_ring {
	uint8_t *buffer;
	__be32 *record;
	uint32_t count, entry_size;
	uint32_t produced, solicited; // how many entries there have been, and up to the last solicited one
	uint32_t sequence;            // of the arm request that is due
	enum { UNARMED, ARMED_SOLICITED, ARMED } armed;
	bool overrun;
};

struct recv_ring {
	uint8_t *buffer;
	__be32 *record;
	uint32_t count, shift;
	uint16_t consumed;
	uint16_t next; // an SRQ is a linked list
	uint32_t user_index; // an XRC SRQ's
};

struct qp_rings {
	struct recv_ring recv;
	uint8_t *send;
	__be32 *send_record;
	uint32_t blocks, user_index;
	bool scatters_receives, scatters_reads; // small ones go into the completion
	enum dc_end { NOT_DC, DCI, DCT } dc;
	uint64_t dc_key; // a DCT's
	uint16_t consumed;
	bool established, last_wqe_due;
	// Of the request that is being retried.
	enum outcome { DONE, NO_ANSWER, NOT_READY } waiting;
	uint64_t deadline;
	int retries;
};

// A span_list is memory whose keys have been checked.
struct span_list {
	struct {
		uint8_t *start;
		uint32_t length;
	} spans[MAX_SEGMENTS + 1];
	int count;
	uint64_t length;
};

// A request is a decoded send queue entry.
struct request {
	struct qp *from;
	uint8_t opcode;
	bool solicited;
	__be32 immediate;
	const struct mlx5_wqe_raddr_seg *remote;
	const struct mlx5_wqe_atomic_seg *atomic;
	const struct mlx5_wqe_av *address; // on UD and DC
	uint32_t srqn;                     // on XRC
	struct ib_uverbs_qp_dest path;
	uint8_t syndrome; // why it failed, or 0
	struct span_list data;
};

static inline uint32_t load_record(const __be32 *record) { return be32toh(__atomic_load_n(record, __ATOMIC_ACQUIRE)); }

static inline struct qp_rings *rings_of(struct qp *qp) { return qp->object.driver; }

static inline bool is_receiving(struct qp *qp) { return qp->attr.qp_state >= IBV_QPS_RTR && qp->attr.qp_state != IBV_QPS_ERR; }

static inline bool is_reliable(struct qp *qp) { return qp->type == IBV_QPT_RC || qp->type == IBV_QPT_XRC_SEND || rings_of(qp)->dc; }

static inline void spans_clear(struct span_list *list) { list->count = list->length = 0; }

// cq.c
bool cq_read_arm(struct cq *);
int cq_resize(struct call *, struct cq *, uint32_t entries);
uint32_t cq_inline_room(struct cq *);
void complete(struct qp *, struct cq *, struct mlx5_cqe64 *, const struct span_list *inline_data, bool solicited);
void complete_error(struct qp *, bool send, uint8_t wqe_opcode, uint16_t counter, uint8_t syndrome);

// dc.c
bool allows_transition(struct call *, struct qp *, enum ibv_qp_state to, uint32_t mask);
int check_query(struct qp *, uint32_t mask);

// span.c
uint8_t spans_add(struct span_list *, struct qp *, const struct mlx5_wqe_data_seg *, uint32_t access);
void spans_append(struct span_list *, void *start, uint32_t length);
void spans_copy(const struct span_list *to, const struct span_list *from);
void spans_read(void *to, const struct span_list *from);
void spans_write(const struct span_list *to, void *from, uint32_t length);

// send.c
bool run_sends(struct qp *);

// window.c
uint8_t run_umr(struct qp *, const void *entry, int segments);
bool invalidate(struct qp *, uint32_t key);

// respond.c
enum outcome respond(struct qp *, struct request *);
void deliver_datagram(struct request *), deliver_frame(struct request *);

// recv.c
bool has_receive(struct qp *);
uint8_t receive(struct qp *, struct request *, const struct span_list *data);
bool flush_receives(struct qp *);
