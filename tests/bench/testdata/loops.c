/* The benchmarks' work in C. Each loop fills in every request and reads every completion. */
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <time.h>

enum { SIZE = 64, MOST = 64 };

/* rawQueues in raw_test.go has the same members. */
struct queues {
	struct ibv_qp *qp;
	struct ibv_cq *send_cq, *recv_cq;
	uint64_t from, to;
	uint32_t lkey;
	int32_t batch;
	uint32_t rkey, opcode, flags;
	int32_t length, every;
};

/* A loop handles n requests. It returns how many it posted, or the sum of the IDs and received lengths that it polled. */

long post_sends(struct queues *q, long n)
{
	struct ibv_send_wr wrs[MOST], *bad;
	struct ibv_sge sges[MOST];
	long done = 0;

	for (int batch = q->batch; done < n; done += batch) {
		for (int i = 0; i < batch; i++) {
			sges[i] = (struct ibv_sge){q->from + i * SIZE, SIZE, q->lkey};
			wrs[i].wr_id = done + i;
			wrs[i].next = &wrs[i + 1];
			wrs[i].sg_list = &sges[i];
			wrs[i].num_sge = 1;
			wrs[i].opcode = IBV_WR_SEND;
			wrs[i].send_flags = IBV_SEND_SIGNALED;
		}
		wrs[batch - 1].next = NULL;
		if (ibv_post_send(q->qp, wrs, &bad))
			break;
	}
	return done;
}

long post_recvs(struct queues *q, long n)
{
	struct ibv_recv_wr wrs[MOST], *bad;
	struct ibv_sge sges[MOST];
	long done = 0;

	for (int batch = q->batch; done < n; done += batch) {
		for (int i = 0; i < batch; i++) {
			sges[i] = (struct ibv_sge){q->to + i * SIZE, SIZE, q->lkey};
			wrs[i] = (struct ibv_recv_wr){done + i, &wrs[i + 1], &sges[i], 1};
		}
		wrs[batch - 1].next = NULL;
		if (ibv_post_recv(q->qp, wrs, &bad))
			break;
	}
	return done;
}

static long poll_classic(struct ibv_cq *cq, int batch, long n)
{
	struct ibv_wc wcs[MOST];
	long sum = 0;

	for (int got; n > 0 && (got = ibv_poll_cq(cq, batch, wcs)) > 0; n -= got)
		for (int i = 0; i < got; i++) {
			if (wcs[i].status != IBV_WC_SUCCESS)
				return -1;
			sum += wcs[i].wr_id + (wcs[i].opcode & IBV_WC_RECV ? wcs[i].byte_len : 0);
		}
	return sum;
}

long poll_both(struct queues *q, long n) { return poll_classic(q->send_cq, q->batch, n) + poll_classic(q->recv_cq, q->batch, n); }

/* It reads what a Completion of package ibverbs holds. */
static long poll_extended(struct ibv_cq_ex *cq, int batch, long n)
{
	struct ibv_poll_cq_attr attr = {};
	long sum = 0;

	while (n > 0 && !ibv_start_poll(cq, &attr)) {
		int got = 0;
		do {
			if (cq->status != IBV_WC_SUCCESS || !ibv_wc_read_qp_num(cq))
				sum = -1;
			uint32_t length = ibv_wc_read_byte_len(cq);
			sum += cq->wr_id;
			if (ibv_wc_read_opcode(cq) & IBV_WC_RECV && !(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM))
				sum += length;
		} while (++got < batch && !ibv_next_poll(cq));
		ibv_end_poll(cq);
		n -= got;
	}
	return sum;
}

long poll_both_extended(struct queues *q, long n)
{
	return poll_extended((struct ibv_cq_ex *)q->send_cq, q->batch, n) + poll_extended((struct ibv_cq_ex *)q->recv_cq, q->batch, n);
}

/* post_ops posts one kind of request in chains, and signals one in so many, and the last. */
long post_ops(struct queues *q, long n)
{
	struct ibv_send_wr wrs[MOST], *bad;
	struct ibv_sge sges[MOST];
	long done = 0;

	for (int unsignaled = 0, batch; (batch = n - done < q->batch ? n - done : q->batch); done += batch) {
		for (int i = 0; i < batch; i++) {
			sges[i] = (struct ibv_sge){q->from + i * SIZE, q->length, q->lkey};
			wrs[i].wr_id = done + i;
			wrs[i].next = &wrs[i + 1];
			wrs[i].sg_list = &sges[i];
			wrs[i].num_sge = 1;
			wrs[i].opcode = q->opcode;
			wrs[i].send_flags = q->flags;
			wrs[i].imm_data = 1;
			wrs[i].wr.rdma.remote_addr = q->to;
			wrs[i].wr.rdma.rkey = q->rkey;
			if (++unsignaled == q->every || done + i + 1 == n) {
				wrs[i].send_flags |= IBV_SEND_SIGNALED;
				unsignaled = 0;
			}
		}
		wrs[batch - 1].next = NULL;
		if (ibv_post_send(q->qp, wrs, &bad))
			break;
	}
	return done;
}

/* poll_sends takes completions 16 at a time, and returns how many of the n requests they show to have succeeded. */
long poll_sends(struct queues *q, long n)
{
	struct ibv_wc wcs[16];
	long done = 0;

	for (int got; done < n && (got = ibv_poll_cq(q->send_cq, 16, wcs)) > 0;)
		for (int i = 0; i < got; i++) {
			if (wcs[i].status != IBV_WC_SUCCESS)
				return -1;
			done = wcs[i].wr_id + 1;
		}
	return done;
}

long poll_recvs(struct queues *q, long n) { return poll_classic(q->recv_cq, 16, n); }

/* stream_send is a send window: it takes its completions, and signals a few of its messages. */
long stream_send(struct queues *q, long n) { return poll_sends(q, n) < 0 ? -1 : post_ops(q, n); }

/* stream_receive is a receive ring: it posts each buffer again, in chains, and returns how many messages came whole. */
long stream_receive(struct queues *q, long n)
{
	struct ibv_recv_wr wrs[16], *bad;
	struct ibv_sge sges[16];
	struct ibv_wc wcs[16];
	long whole = 0;

	for (int got; n > 0 && (got = ibv_poll_cq(q->recv_cq, 16, wcs)) > 0; n -= got)
		for (int i = 0; i < got; i++) {
			bool last = q->batch == 1 || i == got - 1;
			sges[i] = (struct ibv_sge){q->to + wcs[i].wr_id * SIZE, SIZE, q->lkey};
			wrs[i] = (struct ibv_recv_wr){wcs[i].wr_id, last ? NULL : &wrs[i + 1], &sges[i], 1};
			if (wcs[i].status != IBV_WC_SUCCESS || (last && ibv_post_recv(q->qp, &wrs[q->batch == 1 ? i : 0], &bad)))
				return -1;
			whole += wcs[i].byte_len == SIZE;
		}
	return whole;
}

/* await_one sleeps until a receive completes, and returns the time. It handles a completion before it arms again. */
long await_one(struct queues *q, long unused)
{
	struct ibv_cq *cq = q->recv_cq;
	struct ibv_wc wc;
	struct timespec now;
	void *context;

	for (bool armed = false; ibv_poll_cq(cq, 1, &wc) == 0;) {
		if (!armed) {
			armed = !ibv_req_notify_cq(cq, 0);
		} else if (!ibv_get_cq_event(cq->channel, &cq, &context)) {
			ibv_ack_cq_events(cq, 1);
			armed = false;
		}
	}
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}
