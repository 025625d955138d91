#include <sched.h>
#include <time.h>

#include "fake.h"

/*
 * Spins like a provider, but reports what would hang a real program and then
 * takes the lock anyway, so that the test fails instead of timing out.
 */
void spin_lock(struct device *device, struct spinlock *lock, enum verb verb)
{
	if (!atomic_exchange(&lock->taken, true))
		return;

	time_t start = time(NULL);
	bool direct = on_direct_stack();
	{
		LOCK(device);
		dev->stats.lock_waits++;
	}
	while (atomic_exchange(&lock->taken, true)) {
		if (direct && lock->spans_calls) {
			LOCK(device);
			misuse(dev, "direct %s waits for a spinlock that Go code holds", verb_name(verb));
			direct = false;
		}
		if (time(NULL) - start > PATIENCE_SECONDS) {
			LOCK(device);
			misuse(dev, "deadlock: %s never got its spinlock", verb_name(verb));
			return;
		}
		sched_yield();
	}
}

void spin_unlock(struct spinlock *lock)
{
	lock->spans_calls = false;
	lock->taken = false;
}
