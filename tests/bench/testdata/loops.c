/*
 * impl=c: each benchmark's loop as a C program would write it, with the real
 * header's inline verbs. A loop returns how many entries it handled, and stops
 * at the first failure.
 */
#include <infiniband/verbs.h>

long poll_loop(long n, struct ibv_cq *cq, struct ibv_wc *wc, int batch)
{
	long done = 0;

	while (n--) {
		int got = ibv_poll_cq(cq, batch, wc);
		if (got < 0)
			break;
		done += got;
	}
	return done;
}

long post_send_loop(long n, struct ibv_qp *qp, struct ibv_send_wr *wr, int batch)
{
	struct ibv_send_wr *bad;
	long done = 0;

	while (n-- && !ibv_post_send(qp, wr, &bad))
		done += batch;
	return done;
}

long post_recv_loop(long n, struct ibv_qp *qp, struct ibv_recv_wr *wr, int batch)
{
	struct ibv_recv_wr *bad;
	long done = 0;

	while (n-- && !ibv_post_recv(qp, wr, &bad))
		done += batch;
	return done;
}

long poll_ex_loop(long n, struct ibv_cq_ex *cq, struct ibv_wc *wc, int batch)
{
	struct ibv_poll_cq_attr attr = {0};
	long done = 0;

	while (n-- && !ibv_start_poll(cq, &attr)) {
		int i = 0;

		do {
			wc[i].wr_id = cq->wr_id;
			wc[i].status = cq->status;
			wc[i].opcode = ibv_wc_read_opcode(cq);
			wc[i].byte_len = ibv_wc_read_byte_len(cq);
		} while (++i < batch && !ibv_next_poll(cq));
		ibv_end_poll(cq);
		done += i;
	}
	return done;
}

long post_send_ex_loop(long n, struct ibv_qp_ex *qp, const struct ibv_sge *sge, int batch)
{
	long done = 0;

	while (n--) {
		ibv_wr_start(qp);
		for (int i = 0; i < batch; i++) {
			qp->wr_id = i + 1;
			qp->wr_flags = IBV_SEND_SIGNALED;
			ibv_wr_send(qp);
			ibv_wr_set_sge(qp, sge[i].lkey, sge[i].addr, sge[i].length);
		}
		if (ibv_wr_complete(qp))
			break;
		done += batch;
	}
	return done;
}

long write_loop(long n, struct ibv_qp *qp, struct ibv_send_wr *wr, int batch, struct ibv_wc *wc)
{
	struct ibv_send_wr *bad;
	long done = 0;

	while (n-- && !ibv_post_send(qp, wr, &bad)) {
		for (int i = 0; i < batch;) {
			int got = ibv_poll_cq(qp->send_cq, batch - i, wc + i);
			if (got < 0)
				return done;
			i += got;
		}
		/* A failure flushes all that follows it. */
		if (wc[batch - 1].status != IBV_WC_SUCCESS)
			break;
		done += batch;
	}
	return done;
}
