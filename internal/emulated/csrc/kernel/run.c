// Runs the adapter, on a thread or by hand, and takes a test's orders.
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "kernel.h"

// A doorbell is a store to memory, which wakes nobody. So the thread looks
// again after a pause, which doubles while there is nothing to do.
enum { SHORTEST_PAUSE_NS = 10000, LONGEST_PAUSE_NS = 2000000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t resumed = PTHREAD_COND_INITIALIZER;
static bool by_hand, timers_expire;
enum hold hold;

void lock(void) { pthread_mutex_lock(&mutex); }
void unlock(void) { pthread_mutex_unlock(&mutex); }

uint64_t now_ns(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ull + t.tv_nsec;
}

bool expired(uint64_t deadline) { return by_hand ? timers_expire : now_ns() >= deadline; }

void report(const char *format, ...)
{
	const char *path = getenv("VERBS_EMULATED_REPORT");
	FILE *file = path ? fopen(path, "ae") : NULL;
	va_list args;
	va_start(args, format);
	vfprintf(file ?: stderr, format, args);
	va_end(args);
	fputc('\n', file ?: stderr);
	if (file)
		fclose(file);
}

static bool step(void) { return !device_failed && adapter.step(); }

// An adapter is quicker than a system call, so what was posted before a command is seen before it.
void catch_up(void)
{
	// A pass visits every queue. With many, doing so for each command would take quadratic time.
	static uint64_t next;
	uint64_t start = now_ns();
	if (by_hand || start < next)
		return;
	step();
	uint64_t end = now_ns();
	next = end - start > 20000 ? end + 10 * (end - start) : 0;
}

static void *serve(void *unused)
{
	for (long pause = SHORTEST_PAUSE_NS;;) {
		lock();
		while (by_hand || !contexts)
			pthread_cond_wait(&resumed, &mutex);
		bool worked = step();
		unlock();
		pause = worked ? SHORTEST_PAUSE_NS : pause * 2 < LONGEST_PAUSE_NS ? pause * 2 : LONGEST_PAUSE_NS;
		nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
	}
	return NULL;
}

void start_thread(void)
{
	static bool started;
	pthread_cond_signal(&resumed);
	if (started)
		return;
	started = true;
	// Signals are for the program's own threads.
	sigset_t all, old;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pthread_t thread;
	if (pthread_create(&thread, NULL, serve, NULL))
		abort();
	pthread_setname_np(thread, "adapter");
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

EXPORT void emulated_by_hand(bool on)
{
	lock();
	by_hand = on;
	pthread_cond_signal(&resumed);
	unlock();
}

EXPORT void emulated_step(void)
{
	lock();
	for (timers_expire = true; step(); timers_expire = false)
		;
	timers_expire = false;
	unlock();
}

void release(void)
{
	hold = RELEASED;
	step();
}

EXPORT void emulated_hold(enum hold how)
{
	lock();
	if (!(hold = how))
		release();
	unlock();
}

EXPORT size_t emulated_objects(void)
{
	size_t count = 0;
	lock();
	for (int kind = 0; kind < KINDS; kind++)
		EACH(struct object, o, kind)
			count++;
	for (struct context *c = contexts; c; c = c->next)
		count++;
	unlock();
	return count;
}
