// Makes commands fail, and raises events, on a test's orders.
#include <sys/eventfd.h>

#include "kernel.h"

bool device_failed, device_removed;

#define VERB(name, command) {"ibv_" #name, IB_USER_VERBS_CMD_##command}

static struct fault {
	const char *verb;
	int command, error, times, device;
	long calls;
} faults[] = {
	VERB(open_device, GET_CONTEXT), VERB(query_device, QUERY_DEVICE), VERB(alloc_pd, ALLOC_PD), VERB(reg_mr, REG_MR),
	VERB(dereg_mr, DEREG_MR), VERB(alloc_mw, ALLOC_MW), VERB(create_comp_channel, CREATE_COMP_CHANNEL),
	VERB(create_cq, CREATE_CQ), VERB(create_srq, CREATE_SRQ), VERB(create_ah, CREATE_AH), VERB(create_qp, CREATE_QP),
	VERB(modify_qp, MODIFY_QP), {"ibv_get_async_event", READ_ASYNC_EVENT}, {"ibv_get_cq_event", READ_CQ_EVENT},
};

static struct fault *fault_of(const char *verb)
{
	for (struct fault *f = faults; f < faults + COUNT(faults); f++)
		if (!strcmp(f->verb, verb))
			return f;
	report("%s cannot be made to fail", verb);
	return faults;
}

int injected_error(int command, int device)
{
	for (struct fault *f = faults; f < faults + COUNT(faults); f++) {
		if (f->command != command)
			continue;
		f->calls++;
		if (f->times && (f->device < 0 || f->device == device)) {
			f->times--;
			return f->error;
		}
	}
	return 0;
}

EXPORT void emulated_refuse(const char *verb, int error, int times, int device)
{
	lock();
	struct fault *f = fault_of(verb);
	f->error = error, f->times = times, f->device = device;
	unlock();
}

EXPORT long emulated_calls(const char *verb)
{
	lock();
	long calls = fault_of(verb)->calls;
	unlock();
	return calls;
}

EXPORT void emulated_wake(void)
{
	lock();
	for (struct context *c = contexts; c; c = c->next)
		eventfd_write(c->async->fd, 1);
	EACH(struct cq, cq, CQ)
		if (cq->channel && !cq->channel->closed)
			eventfd_write(cq->channel->fd, 1);
	unlock();
}

EXPORT void emulated_device_failed(bool failed)
{
	lock();
	if ((device_failed = failed))
		raise_port(IBV_EVENT_DEVICE_FATAL, 0);
	unlock();
}

EXPORT void emulated_device_removed(bool removed)
{
	emulated_device_failed(removed);
	lock();
	device_removed = removed;
	unlock();
	if (removed)
		emulated_wake();
}

// The events are queued at once. IBV_EVENT_QP_FATAL also fails the QP.
EXPORT bool emulated_raise_qp(uint32_t number, const enum ibv_event_type *events, size_t count)
{
	lock();
	struct qp *qp = object_find(ANY_CONTEXT, QP, number);
	for (size_t i = 0; qp && i < count; i++) {
		raise_async(&qp->object, events[i]);
		if (events[i] == IBV_EVENT_QP_FATAL)
			qp_set_state(qp, IBV_QPS_ERR);
	}
	unlock();
	return qp;
}
