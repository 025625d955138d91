//go:build linux && (amd64 || arm64 || ppc64le || riscv64)

package plaincgo

/*
#include <pthread.h>
#include <stdint.h>

struct cq;
struct qp;
struct wc { uint64_t wr_id; };
struct wr { uint64_t wr_id; struct wr *next; };
struct poll_attr { uint32_t comp_mask; };

struct context {
	void *before_poll[12];
	int (*poll_cq)(struct cq *, int, struct wc *);
	void *before_post[13];
	int (*post_send)(struct qp *, struct wr *, struct wr **);
	int (*post_recv)(struct qp *, struct wr *, struct wr **);
};

struct cq {
	struct context *context;
	void *before_mutex[3];
	pthread_mutex_t mutex;
	pthread_cond_t cond;
	uint64_t before_start[3];
	int (*start_poll)(struct cq *, struct poll_attr *);
	int (*next_poll)(struct cq *);
	void (*end_poll)(struct cq *);
	uint32_t (*read_opcode)(struct cq *);
	void *read_vendor_err;
	uint32_t (*read_byte_len)(struct cq *);
};

struct qp {
	struct context *context;
	void *before_mutex[7];
	pthread_mutex_t mutex;
	pthread_cond_t cond;
	void *before_send[11];
	void (*wr_send)(struct qp *);
	void *before_sge[7];
	void (*wr_set_sge)(struct qp *, uint32_t, uint64_t, uint32_t);
	void *wr_set_sge_list;
	void (*wr_start)(struct qp *);
	int (*wr_complete)(struct qp *);
};

static inline int poll_cq(struct cq *cq, int n, struct wc *wc) { return cq->context->poll_cq(cq, n, wc); }
static inline int post_send(struct qp *qp, struct wr *wr) { struct wr *bad; return qp->context->post_send(qp, wr, &bad); }
static inline int post_recv(struct qp *qp, struct wr *wr) { struct wr *bad; return qp->context->post_recv(qp, wr, &bad); }
static inline int start_poll(struct cq *cq, struct poll_attr *attr) { return cq->start_poll(cq, attr); }
static inline int next_poll(struct cq *cq) { return cq->next_poll(cq); }
static inline void end_poll(struct cq *cq) { cq->end_poll(cq); }
static inline uint32_t read_opcode(struct cq *cq) { return cq->read_opcode(cq); }
static inline uint32_t read_byte_len(struct cq *cq) { return cq->read_byte_len(cq); }
static inline void wr_start(struct qp *qp) { qp->wr_start(qp); }
static inline void wr_send(struct qp *qp) { qp->wr_send(qp); }
static inline void wr_set_sge(struct qp *qp, uint32_t lkey, uint64_t addr, uint32_t length) { qp->wr_set_sge(qp, lkey, addr, length); }
static inline int wr_complete(struct qp *qp) { return qp->wr_complete(qp); }
*/
import "C"

import (
	"unsafe"

	"github.com/genverbs/verbs"
)

// PollCQ is ibv_poll_cq.
func PollCQ(cq *verbs.CQ, wc []verbs.WC) int {
	return int(C.poll_cq((*C.struct_cq)(unsafe.Pointer(cq)), C.int(len(wc)), (*C.struct_wc)(unsafe.Pointer(&wc[0]))))
}

// PostSend is ibv_post_send. The request must not be in Go memory.
func PostSend(qp *verbs.QP, wr *verbs.SendWR) int {
	return int(C.post_send((*C.struct_qp)(unsafe.Pointer(qp)), (*C.struct_wr)(unsafe.Pointer(wr))))
}

// PostRecv is ibv_post_recv. The request must not be in Go memory.
func PostRecv(qp *verbs.QP, wr *verbs.RecvWR) int {
	return int(C.post_recv((*C.struct_qp)(unsafe.Pointer(qp)), (*C.struct_wr)(unsafe.Pointer(wr))))
}

// StartPoll is ibv_start_poll.
func StartPoll(cq *verbs.CQEx, attr *verbs.PollCQAttr) int {
	return int(C.start_poll((*C.struct_cq)(unsafe.Pointer(cq)), (*C.struct_poll_attr)(unsafe.Pointer(attr))))
}

// NextPoll is ibv_next_poll.
func NextPoll(cq *verbs.CQEx) int { return int(C.next_poll((*C.struct_cq)(unsafe.Pointer(cq)))) }

// EndPoll is ibv_end_poll.
func EndPoll(cq *verbs.CQEx) { C.end_poll((*C.struct_cq)(unsafe.Pointer(cq))) }

// WCReadOpcode is ibv_wc_read_opcode.
func WCReadOpcode(cq *verbs.CQEx) verbs.WCOpcode {
	return verbs.WCOpcode(C.read_opcode((*C.struct_cq)(unsafe.Pointer(cq))))
}

// WCReadByteLen is ibv_wc_read_byte_len.
func WCReadByteLen(cq *verbs.CQEx) uint32 {
	return uint32(C.read_byte_len((*C.struct_cq)(unsafe.Pointer(cq))))
}

// WRStart is ibv_wr_start.
func WRStart(qp *verbs.QPEx) { C.wr_start((*C.struct_qp)(unsafe.Pointer(qp))) }

// WRSend is ibv_wr_send.
func WRSend(qp *verbs.QPEx) { C.wr_send((*C.struct_qp)(unsafe.Pointer(qp))) }

// WRSetSGE is ibv_wr_set_sge.
func WRSetSGE(qp *verbs.QPEx, lkey uint32, addr uint64, length uint32) {
	C.wr_set_sge((*C.struct_qp)(unsafe.Pointer(qp)), C.uint32_t(lkey), C.uint64_t(addr), C.uint32_t(length))
}

// WRComplete is ibv_wr_complete.
func WRComplete(qp *verbs.QPEx) int { return int(C.wr_complete((*C.struct_qp)(unsafe.Pointer(qp)))) }
