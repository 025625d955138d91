/* Completion channels: arming, events and acknowledgements. */
#include "fake.h"

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct event_queue events = {0};
	LOCK(CONTEXT(context)->obj.dev);
	int error = command(&CONTEXT(context)->obj, V_create_comp_channel) ?: open_events(&events);
	if (error)
		return fail(error);

	struct channel *channel = new_object(dev, KIND_CHANNEL, sizeof(*channel));
	channel->events = events;
	channel->ibv = (struct ibv_comp_channel){.context = context, .fd = events.fd};
	CONTEXT(context)->obj.users++;
	return &channel->ibv;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *ibv)
{
	struct channel *channel = CHANNEL(ibv);
	LOCK(channel->obj.dev);
	int error = begin_destroy(&channel->obj, V_destroy_comp_channel);
	if (error)
		return error;

	close_events(dev, &channel->events);
	CONTEXT(ibv->context)->obj.users--;
	finish_destroy(&channel->obj);
	return 0;
}

/* These providers number each arming, and ibv_get_cq_event advances the number without a lock. */
static bool has_arm_sequence(const struct device *dev)
{
	return dev->config.provider == PROVIDER_MLX5 || dev->config.provider == PROVIDER_EFA;
}

void raise_cq_event(struct cq *cq)
{
	cq->stats.armed = UNARMED;
	if (!cq->ibv.channel)
		return;
	cq->stats.raised++;
	cq->unread++;
	push_event(&CHANNEL(cq->ibv.channel)->events, (struct event){.subject = &cq->obj});
}

static int arm(struct cq *cq, bool solicited_only)
{
	LOCK(cq->obj.dev);
	int error = dev->config.provider == PROVIDER_RXE ? command(&cq->obj, V_req_notify_cq) : use(&cq->obj, V_req_notify_cq);
	if (error)
		return error;
	if (solicited_only && dev->config.provider == PROVIDER_EFA)
		return EOPNOTSUPP;

	reach(cq, BEFORE_ARM);
	/* An arming that repeats the number of an event not yet read is ignored. */
	if (!has_arm_sequence(dev) || !cq->unread) {
		if (cq->stats.armed != ARMED_ANY)
			cq->stats.armed = solicited_only ? ARMED_SOLICITED : ARMED_ANY;
		if (dev->config.level_triggered && !solicited_only && cq->head != cq->tail)
			raise_cq_event(cq);
	}
	reach(cq, AFTER_ARM);
	return 0;
}

int req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	CQ(ibv)->arming++;
	int error = arm(CQ(ibv), solicited_only);
	CQ(ibv)->arming--;
	return error;
}

int ibv_get_cq_event(struct ibv_comp_channel *ibv, struct ibv_cq **out, void **cq_context)
{
	struct channel *channel = CHANNEL(ibv);
	struct event event;
	LOCK(channel->obj.dev);
	int error = use(&channel->obj, V_get_cq_event) ?: pop_event(dev, &channel->events, &event);
	if (error)
		return fail_int(error);

	struct cq *cq = (struct cq *)event.subject;
	if (has_arm_sequence(dev) && cq->arming)
		misuse(dev, "ibv_get_cq_event ran beside ibv_req_notify_cq on one CQ");
	cq->unread--;
	cq->stats.read++;
	cq->events_read++;
	*out = &cq->ibv;
	*cq_context = cq->ibv.cq_context;
	reach(cq, AFTER_EVENT);
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *ibv, unsigned n)
{
	struct cq *cq = CQ(ibv);
	LOCK(cq->obj.dev);

	use(&cq->obj, V_ack_cq_events);
	ibv->comp_events_completed += n;
	cq->stats.acked += n;
	if (cq->stats.acked > cq->stats.read)
		misuse(dev, "more completion events acknowledged than read");
	pthread_cond_broadcast(&dev->acked);
}
