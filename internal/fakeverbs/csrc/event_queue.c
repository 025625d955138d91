/* The kernel's event files: completion channels and a context's asynchronous events. */
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fake.h"

/* The descriptor starts out blocking, as the kernel's does. */
int open_events(struct event_queue *queue)
{
	queue->fd = eventfd(0, EFD_CLOEXEC);
	return queue->fd < 0 ? errno : 0;
}

void close_events(struct device *dev, struct event_queue *queue)
{
	if (close(queue->fd))
		misuse(dev, "the caller closed a descriptor that libibverbs owns");
	queue->fd = -1;
}

void wake(struct event_queue *queue) { eventfd_write(queue->fd, 1); }

static void quiet_if_empty(struct event_queue *queue)
{
	struct pollfd ready = {.fd = queue->fd, .events = POLLIN};
	eventfd_t count;

	if (!queue->head && poll(&ready, 1, 0) == 1)
		eventfd_read(queue->fd, &count);
}

void push_event(struct event_queue *queue, struct event event)
{
	struct event *copy = malloc(sizeof(*copy));

	if (!copy)
		abort();
	*copy = event;
	*(queue->head ? &queue->tail->next : &queue->head) = copy;
	queue->tail = copy;
	wake(queue);
}

int pop_event(struct device *dev, struct event_queue *queue, struct event *event)
{
	while (!queue->head) {
		if (dev->removed)
			return EIO;
		quiet_if_empty(queue);
		int flags = fcntl(queue->fd, F_GETFL);
		if (flags < 0)
			return errno;
		if (flags & O_NONBLOCK)
			return EAGAIN;

		struct pollfd ready = {.fd = queue->fd, .events = POLLIN};
		pthread_mutex_unlock(&dev->mutex);
		poll(&ready, 1, -1);
		pthread_mutex_lock(&dev->mutex);
	}
	struct event *first = queue->head;
	*event = *first;
	queue->head = first->next;
	free(first);
	if (!dev->removed)
		quiet_if_empty(queue);
	return 0;
}

/* The kernel withdraws a destroyed object's unread events. */
void drop_events(struct event_queue *queue, struct object *subject)
{
	for (struct event **link = &queue->head, *event; (event = *link);) {
		if (event->subject == subject) {
			*link = event->next;
			free(event);
		} else {
			queue->tail = event;
			link = &event->next;
		}
	}
	if (!subject->dev->removed)
		quiet_if_empty(queue);
}
