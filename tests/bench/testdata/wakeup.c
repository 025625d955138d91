/* BenchmarkWakeup's device, and its waiter in C. A completion's ID is the time at which it was added. */
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

int bench_complete(struct ibv_cq *cq, uint64_t wr_id);
struct ibv_cq *bench_newest_cq(void);

static int64_t now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

void produce(long n)
{
	while (n--) {
		usleep(300); /* long enough for the waiter, and the Go runtime, to fall asleep */
		bench_complete(bench_newest_cq(), now());
	}
}

/* It handles a completion before it arms again, which is the quickest order. */
void consume(long n, struct ibv_cq *cq, int64_t *latency)
{
	struct ibv_wc wc;
	void *context;

	for (bool armed = false; n > 0;) {
		if (ibv_poll_cq(cq, 1, &wc) == 1) {
			*latency++ = now() - wc.wr_id;
			n--;
		} else if (!armed) {
			armed = !ibv_req_notify_cq(cq, 0);
		} else if (!ibv_get_cq_event(cq->channel, &cq, &context)) {
			ibv_ack_cq_events(cq, 1);
			armed = false;
		}
	}
}
