/* What every verb does on entry: be counted, fail on request, and check its object. */
#include <stdarg.h>
#include <stdio.h>

#include "fake.h"

const char *verb_name(enum verb verb)
{
	static const char *const names[] = {
#define X(name) "ibv_" #name,
		VERBS(X)
#undef X
	};
	return names[verb];
}

/* A scheduler-aware call runs on its thread's own stack, and a direct call does not. */
bool on_direct_stack(void)
{
	static __thread void *base;
	static __thread size_t size;

	if (!size) {
		pthread_attr_t attr;
		if (pthread_getattr_np(pthread_self(), &attr))
			abort();
		pthread_attr_getstack(&attr, &base, &size);
		pthread_attr_destroy(&attr);
	}
	return (uintptr_t)__builtin_frame_address(0) - (uintptr_t)base >= size;
}

void misuse(struct device *dev, const char *format, ...)
{
	char line[200];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	size_t used = strlen(dev->misuse);
	if (!strstr(dev->misuse, line))
		snprintf(dev->misuse + used, sizeof(dev->misuse) - used, "%s\n", line);
}

static bool may_sleep(const struct device *dev, enum verb verb)
{
	uint64_t provider = dev->config.provider;

	switch (verb) {
	case V_poll_cq:
	case V_start_poll:
	case V_next_poll:
	case V_end_poll:
	case V_post_recv:
	case V_post_srq_recv:
	case V_wr_start:
		return false;
	case V_post_send:
	case V_wr_complete:
		return provider == PROVIDER_RXE || provider == PROVIDER_SIW;
	case V_req_notify_cq:
		return provider == PROVIDER_RXE;
	default:
		return true;
	}
}

/* Returns the error that was injected for this call, if any. */
int count_call(struct device *dev, enum verb verb)
{
	dev->calls[verb].stats.total++;
	if (on_direct_stack()) {
		dev->calls[verb].stats.direct++;
		if (may_sleep(dev, verb))
			misuse(dev, "%s can sleep, and was called on the direct path", verb_name(verb));
	}
	if (!dev->calls[verb].failures)
		return 0;
	dev->calls[verb].failures--;
	return dev->calls[verb].error;
}

/* Enters a verb that stays in user space. */
int use(struct object *obj, enum verb verb)
{
	int error = count_call(obj->dev, verb);

	if (obj->dead) {
		misuse(obj->dev, "%s on a destroyed object", verb_name(verb));
		return EINVAL;
	}
	return error;
}

/* Enters a verb that asks the kernel. */
int command(struct object *obj, enum verb verb)
{
	return use(obj, verb) ?: obj->dev->removed ? EIO : 0;
}
