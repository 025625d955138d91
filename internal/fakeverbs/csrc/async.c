/* Asynchronous events. */
#include "fake.h"

/* An event about a port or a device names no object, so its acknowledgement is matched by type. */
static struct unowned {
	struct unowned *next;
	struct device *dev;
	enum ibv_event_type type;
} *unowned;
static pthread_mutex_t unowned_mutex = PTHREAD_MUTEX_INITIALIZER;

static void remember(struct device *dev, enum ibv_event_type type)
{
	struct unowned *entry = malloc(sizeof(*entry));

	if (!entry)
		abort();
	pthread_mutex_lock(&unowned_mutex);
	*entry = (struct unowned){unowned, dev, type};
	unowned = entry;
	pthread_mutex_unlock(&unowned_mutex);
}

static struct device *recall(enum ibv_event_type type)
{
	struct device *dev = NULL;

	pthread_mutex_lock(&unowned_mutex);
	for (struct unowned **link = &unowned, *entry; (entry = *link); link = &entry->next)
		if (entry->type == type) {
			dev = entry->dev;
			*link = entry->next;
			free(entry);
			break;
		}
	pthread_mutex_unlock(&unowned_mutex);
	return dev;
}

void raise_async(struct device *dev, struct object *subject, enum ibv_event_type type, int port)
{
	struct event event = {.subject = subject, .async.event_type = type};
	struct ibv_context *owner = NULL;

	if (!subject)
		event.async.element.port_num = port;
	else if (subject->kind == KIND_CQ)
		owner = (event.async.element.cq = &((struct cq *)subject)->ibv)->context;
	else if (subject->kind == KIND_QP)
		owner = (event.async.element.qp = &((struct qp *)subject)->ibv)->context;
	else
		owner = (event.async.element.srq = &((struct srq *)subject)->ibv)->context;

	EACH(struct context, context, dev, KIND_CONTEXT)
		if (!owner || owner == &context->verbs.context) {
			dev->stats.async_raised++;
			push_event(&context->events, event);
		}
}

void settle_async(struct object *obj, struct ibv_context *context)
{
	drop_events(&CONTEXT(context)->events, obj);
	await_acks(obj, &obj->async_read, &obj->async_acked, "asynchronous");
}

int ibv_get_async_event(struct ibv_context *ibv, struct ibv_async_event *out)
{
	struct context *context = CONTEXT(ibv);
	struct event event;
	LOCK(context->obj.dev);

	int error = use(&context->obj, V_get_async_event) ?: pop_event(dev, &context->events, &event);
	if (error)
		return fail_int(error);
	dev->stats.async_read++;
	if (event.subject)
		event.subject->async_read++;
	else
		remember(dev, event.async.event_type);
	*out = event.async;
	return 0;
}

static struct object *subject_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return &CQ(event->element.cq)->obj;
	case IBV_EVENT_QP_FATAL ... IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return &QP(event->element.qp)->obj;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return &SRQ(event->element.srq)->obj;
	default:
		return NULL;
	}
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct object *subject = subject_of(event);
	struct device *owner = subject ? subject->dev : recall(event->event_type);

	if (!owner)
		return;
	LOCK(owner);
	dev->stats.async_acked++;
	if (!subject)
		return;
	use(subject, V_ack_async_event);
	if (++subject->async_acked > subject->async_read)
		misuse(dev, "more asynchronous events acknowledged than read");
	pthread_cond_broadcast(&dev->acked);
}
