// Objects and their handles.
#include <sys/mman.h>

#include "kernel.h"

// Lower numbers are special as QP numbers and keys.
enum { FIRST_HANDLE = 0x100, HANDLES = 1 << 22 };

struct object *objects[KINDS];
static struct object *table[HANDLES];
static uint32_t live, cursor;

void *allocate(size_t size)
{
	void *p = calloc(1, size);
	if (!p)
		abort();
	return p;
}

void *object_new(struct context *context, enum kind kind, size_t size)
{
	if (++live > HANDLES / 2) {
		report("more than %d objects", HANDLES / 2);
		abort();
	}
	// Handles go round, so that a stale one stays invalid for a while.
	do
		cursor = (cursor + 1) % (2 * live + 4096 < HANDLES ? 2 * live + 4096 : HANDLES);
	while (cursor < FIRST_HANDLE || table[cursor]);

	struct object *o = table[cursor] = allocate(size);
	*o = (struct object){.kind = kind, .handle = cursor, .context = context, .next = objects[kind]};
	if (o->next)
		o->next->previous = o;
	return objects[kind] = o;
}

void *object_find(struct context *context, enum kind kind, uint32_t handle)
{
	struct object *o = handle < HANDLES ? table[handle] : NULL;
	return o && o->kind == kind && (!context || o->context == context) ? o : NULL;
}

struct mapping {
	struct mapping *next;
	void *address;
	size_t size;
};

void object_own(struct object *o, void *address, size_t size)
{
	struct mapping *m = allocate(sizeof *m);
	*m = (struct mapping){o->mappings, address, size};
	o->mappings = m;
}

void *object_map(struct object *o, void *page, size_t size)
{
	page = mmap(page, size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	void *second = mremap(page, 0, size, MREMAP_MAYMOVE);
	if (second == MAP_FAILED)
		abort();
	object_own(o, second, size);
	return second;
}

static void release_parents(struct object *o)
{
	switch (o->kind) {
	case KEY:
		((struct key *)o)->pd->users--;
		break;
	case AH:
		((struct ah *)o)->pd->users--;
		break;
	case SRQ:
		((struct srq *)o)->pd->users--;
		if (((struct srq *)o)->xrcd) {
			((struct srq *)o)->xrcd->users--;
			((struct srq *)o)->cq->object.users--;
		}
		break;
	case FLOW:
		((struct flow *)o)->qp->object.users--;
		break;
	case CQ: {
		struct event_file *channel = ((struct cq *)o)->channel;
		if (channel) {
			events_forget(channel, o);
			event_file_release(channel);
		}
		break;
	}
	case QP: {
		struct qp *qp = (struct qp *)o;
		qp->pd->users--;
		if (qp->send_cq)
			qp->send_cq->object.users--;
		if (qp->recv_cq)
			qp->recv_cq->object.users--;
		if (qp->srq)
			qp->srq->object.users--;
		break;
	}
	default:
		break;
	}
}

int object_destroy(struct object *o)
{
	if (o->users)
		return EBUSY;
	release_parents(o);
	events_forget(o->context->async, o);
	*(o->previous ? &o->previous->next : &objects[o->kind]) = o->next;
	if (o->next)
		o->next->previous = o->previous;
	table[o->handle] = NULL;
	live--;
	for (struct mapping *m; (m = o->mappings); free(m)) {
		munmap(m->address, m->size);
		o->mappings = m->next;
	}
	free(o->driver);
	free(o);
	return 0;
}

void context_destroy(struct context *context)
{
	static const enum kind users_first[] = {FLOW, QP, AH, SRQ, CQ, KEY, XRCD, PD};
	for (size_t i = 0; i < COUNT(users_first); i++)
		for (struct object *o = objects[users_first[i]], *next; o; o = next) {
			next = o->next;
			if (o->context == context)
				object_destroy(o);
		}
	for (struct context **link = &contexts; *link; link = &(*link)->next)
		if (*link == context) {
			*link = context->next;
			event_file_release(context->async);
			break;
		}
	free(context);
}
