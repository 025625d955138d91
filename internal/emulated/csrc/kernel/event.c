// Completion and async events. The descriptor is an eventfd that counts a
// queue kept here, so that destroying an object can take its events back.
#include <sys/eventfd.h>
#include <sys/uio.h>

#include "kernel.h"

struct event {
	struct event *next;
	struct object *object; // null for an event of the port or the device
	enum ibv_event_type type;
	int port;
};

struct event_file *event_file_new(bool async)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	if (fd < 0)
		return NULL;
	struct event_file *file = allocate(sizeof *file);
	*file = (struct event_file){.fd = fd, .users = 1, .async = async};
	file_add_events(file);
	return file;
}

void event_file_release(struct event_file *file)
{
	if (--file->users)
		return;
	events_forget(file, NULL);
	free(file);
}

static void push(struct event_file *file, struct object *object, enum ibv_event_type type, int port)
{
	if (!file || file->closed)
		return;
	struct event *event = allocate(sizeof *event);
	*event = (struct event){.object = object, .type = type, .port = port};
	*(file->first ? &file->last->next : &file->first) = event;
	file->last = event;
	eventfd_write(file->fd, 1);
}

bool event_take(struct event_file *file, void *buffer)
{
	struct event *event = file->first;
	if (!event)
		return false;
	file->first = event->next;
	struct object *o = event->object;
	if (file->async) {
		*(struct ib_uverbs_async_event_desc *)buffer =
			(struct ib_uverbs_async_event_desc){.element = o ? o->user_handle : event->port, .event_type = event->type};
		if (o)
			o->async_events_read++;
	} else {
		((struct ib_uverbs_comp_event_desc *)buffer)->cq_handle = o->user_handle;
		o->completion_events_read++;
	}
	free(event);
	return true;
}

void events_forget(struct event_file *file, struct object *object)
{
	for (struct event **link = &file->first, *event; (event = *link);) {
		if (event->object != object) {
			file->last = event;
			link = &event->next;
			continue;
		}
		*link = event->next;
		free(event);
		// A reader may have the count already. It then finds no event, and reads again.
		eventfd_t count;
		if (!file->closed)
			preadv2(file->fd, &(struct iovec){&count, sizeof count}, 1, -1, RWF_NOWAIT);
	}
}

void raise_completion(struct cq *cq) { push(cq->channel, &cq->object, 0, 0); }

void raise_async(struct object *object, enum ibv_event_type type) { push(object->context->async, object, type, 0); }

void raise_port(enum ibv_event_type type, int port)
{
	for (struct context *c = contexts; c; c = c->next)
		push(c->async, NULL, type, port);
}
