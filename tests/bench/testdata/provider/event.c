/*
 * Completion channels, each for one CQ, and the metered mode that gives them
 * events: a CQ then holds only what bench_complete has added.
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "provider.h"

#define CQ(p) ((struct cq *)(p))

struct channel {
	struct ibv_comp_channel ibv;
	struct ibv_cq *raised;
};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	if (fd < 0)
		return NULL;

	struct channel *channel = allocate(sizeof(*channel));
	channel->ibv = (struct ibv_comp_channel){.context = context, .fd = fd};
	return &channel->ibv;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	close(channel->fd);
	free(channel);
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	eventfd_t one;

	if (eventfd_read(channel->fd, &one))
		return -1;
	*cq = ((struct channel *)channel)->raised;
	*cq_context = (*cq)->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int n) {}

int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	__atomic_store_n(&CQ(cq)->armed, 1, __ATOMIC_SEQ_CST);
	return 0;
}

static int poll_metered(struct ibv_cq *cq, int n, struct ibv_wc *wc)
{
	uint64_t ready = __atomic_load_n(&CQ(cq)->produced, __ATOMIC_SEQ_CST) - CQ(cq)->consumed;

	return poll_cq(cq, ready < (uint64_t)n ? (int)ready : n, wc);
}

/* Meters classic polling of a context's CQs. Call it before any is polled. */
void bench_meter(struct ibv_context *context) { context->ops.poll_cq = poll_metered; }

/* Adds a completion to a metered CQ, from one thread at a time, and raises an event if the CQ is armed. */
int bench_complete(struct ibv_cq *cq, uint64_t wr_id)
{
	CQ(cq)->ring[CQ(cq)->produced % RING].wr_id = wr_id;
	__atomic_add_fetch(&CQ(cq)->produced, 1, __ATOMIC_SEQ_CST);
	if (!__atomic_exchange_n(&CQ(cq)->armed, 0, __ATOMIC_SEQ_CST))
		return 0;
	((struct channel *)cq->channel)->raised = cq;
	return eventfd_write(cq->channel->fd, 1);
}
