// The functions that ffi's tests call.
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef uintptr_t word;

// The digit functions give each argument a place, so that a swap shows.
word digits2(word a, word b) { return a << 4 | b; }

word digits3(word a, word b, word c) { return digits2(a, b) << 4 | c; }

word digits6(word a, word b, word c, word d, word e, word f)
{
	return digits3(a, b, c) << 12 | digits3(d, e, f);
}

word digits12(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l)
{
	return digits6(a, b, c, d, e, f) << 24 | digits6(g, h, i, j, k, l);
}

int is_max_uint32(uint32_t v) { return v == UINT32_MAX; }

int fail(int code)
{
	errno = code;
	return -1;
}

int fail_slowly(int code)
{
	usleep(50);
	return fail(code);
}

// swap_out returns what out held, and stores a non-zero v in it.
word swap_out(word v, int code, word *out)
{
	word old = *out;
	if (v)
		*out = v;
	if (code)
		errno = code;
	return old;
}

struct node {
	struct node *next;
	word *value;
};

word sum_list(struct node *n)
{
	word sum = 0;
	for (; n; n = n->next)
		sum += *n->value;
	return sum;
}

word sum_list_later(struct node *n, int fd)
{
	char byte;
	while (read(fd, &byte, 1) < 0 && errno == EINTR)
		;
	return sum_list(n);
}

word frame_address(void) { return (word)__builtin_frame_address(0); }

static __thread word per_thread;

word swap_per_thread(word v)
{
	word old = per_thread;
	per_thread = v;
	return old;
}

// format needs an aligned stack, vector registers and the thread's locale.
int format(char *buf, word size, word v) { return snprintf(buf, size, "%.1f", (double)v / 2); }

// recurse uses a little over 1 KiB of stack per level.
word recurse(word levels)
{
	volatile char pad[1024];
	pad[0] = pad[sizeof pad - 1] = 1;
	return levels ? recurse(levels - 1) + pad[0] : 0;
}

// churn spins with rubbish in the registers where Go keeps g and zero, so that
// signals find them so. It returns seed + 1.
word churn(word seed, word rounds)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now); // the runtime treats the vDSO specially
#if defined(__x86_64__)
	__asm__ volatile("mov $1, %%r14; pcmpeqd %%xmm15, %%xmm15; 1: dec %0; jnz 1b"
			 : "+r"(rounds) : : "r14", "xmm15", "cc");
#elif defined(__aarch64__)
	__asm__ volatile("mov x28, #1; mov x27, #1; 1: subs %0, %0, #1; b.ne 1b"
			 : "+r"(rounds) : : "x27", "x28", "cc");
#else
	for (volatile word i = 0; i < rounds; i++)
		;
#endif
	return seed + 1;
}

int versioned_old(void) { return 1; }
int versioned_new(void) { return 2; }
int retired_old(void) { return 3; }
__asm__(".symver versioned_old, versioned@CALLEE_1.0");
__asm__(".symver versioned_new, versioned@@CALLEE_1.1");
__asm__(".symver retired_old, retired@CALLEE_1.0");

// These stand for a provider's slots. Each returns its object's status.
struct object {
	word table, slot, status, rounds, seen;
};

word take(struct object *o, word a, word b, word c, word d)
{
	o->seen = churn(digits2(digits3(a, b, c), d), o->rounds) - 1;
	return o->status;
}

word fill(struct object *o, int n, word *entries)
{
	while (n--)
		entries[n] = churn(n, o->rounds);
	return o->status;
}

word walk(struct object *o, struct node *n, struct node **bad)
{
	o->seen = churn(sum_list(n), o->rounds) - 1;
	if (n->next)
		*bad = n->next;
	return o->status;
}
