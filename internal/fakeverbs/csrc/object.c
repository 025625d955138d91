/* The life of objects. */
#include <time.h>

#include "fake.h"

void *new_object(struct device *dev, enum kind kind, size_t size)
{
	struct object *obj = calloc(1, size), **link = &dev->objects[kind];

	if (!obj)
		abort();
	obj->dev = dev;
	obj->kind = kind;
	while (*link)
		link = &(*link)->next;
	*link = dev->newest[kind] = obj;
	dev->stats.live[kind]++;
	return obj;
}

int begin_destroy(struct object *obj, enum verb verb)
{
	int error = use(obj, verb);

	if (error)
		return error;
	if (obj->users) {
		misuse(obj->dev, "%s while other objects depend on it", verb_name(verb));
		return EBUSY;
	}
	return 0;
}

/* On a removed device the object goes, and the call fails as the kernel's does. */
int finish_destroy(struct object *obj)
{
	struct object **link = &obj->dev->objects[obj->kind];

	while (*link != obj)
		link = &(*link)->next;
	*link = obj->next;
	obj->dead = true;
	obj->dev->stats.live[obj->kind]--;
	return obj->dev->removed ? EIO : 0;
}

/* libibverbs waits for ever here. */
void await_acks(struct object *obj, const uint32_t *read, const uint32_t *acked, const char *what)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	while (*acked < *read)
		if (pthread_cond_timedwait(&obj->dev->acked, &obj->dev->mutex, &deadline)) {
			misuse(obj->dev, "destroy hangs: %u %s events read, %u acknowledged", *read, what, *acked);
			return;
		}
}
