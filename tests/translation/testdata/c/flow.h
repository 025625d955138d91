/* Each function is compared with gcc's code for it over a grid of arguments. */
#include <errno.h>
#include <stdint.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

long odd_by_gcc(const char *name, int a, int b);

static inline long odd_loops(int a, int b)
{
	long sum = 0;
	int i = 0;

	for (int j = 0; j < (a & 7); j++) {
		int fresh[2] = { j };

		if (j == b)
			continue;
		fresh[1] += 3;
		sum += fresh[0] * fresh[1];
	}
	while (i++ < 5) {
		if (i == a)
			break;
		sum = sum * 2 + i;
	}
	do {
		if (--i & 1)
			continue;
		sum -= i;
	} while (i > 0 && i != b);
	for (;;)
		if (++i > 3)
			return sum + i;
}

static inline long odd_switches(int a, int b)
{
	long r = 0;

	for (int i = 0; i < 3; i++) {
		switch (a + i) {
		case -1:
		case 0:
			r += 1;
		case 1: {
			int shared = b;

			if (shared > 2)
				break;
			r += 10 * shared;
		}
		default:
		case 9:
			r += 100;
			break;
		case 3:
			if (b & 1)
				goto odd;
			r += 1000;
		odd:
			break;
		case 2:
			continue;
		case sizeof(int):
			return -r;
		}
		r *= 3;
	}
	switch ((unsigned char)b) {
	case 255:
		return r + 1;
	default:
		return r;
	}
}

static inline long odd_jumps(int a, int b)
{
	int rounds = 0;

	if (a < 0)
		goto out;
	long late = a;
again:;
	int zeroed[2] = { 1 };

	zeroed[1] += ++rounds;
	late += zeroed[1];
	if (rounds < (b & 3))
		goto again;
	return late;
out:
	late = b;
unused:
	return late - rounds;
}

static inline int _odd_bump(int *counter, int by)
{
	return *counter += by;
}

static inline long odd_effects(int a, int b)
{
	int n = 0, m, unread;
	bool any = a;

	unread = 4;
	m = n = a > 0 && _odd_bump(&n, 2) > 1;
	m += b || ({ n += 5; n > 5; });
	a ? (void)n++ : (void)m--;
	m += (n++, n * 2);
	a = any + (b ? a : _odd_bump(&n, 7));
	return m * 1000L + n * 10 + a;
}

struct odd_packed {
	char tag;
	uint32_t wide;
	signed int small : 5;
	unsigned int rest : 11;
	char tiny : 3;
	bool set : 1;
	struct {
		uint16_t half[2];
	} inner;
} __attribute__((packed));

struct odd_mixed {
	union {
		struct {
			uint8_t low, high;
		};
		uint16_t both;
	};
	struct odd_packed packed;
};

static inline struct odd_mixed _odd_make(int a)
{
	return (struct odd_mixed){ .both = a };
}

static inline long odd_members(int a, int b)
{
	struct odd_mixed m = _odd_make(a), copy;
	struct odd_packed *p = &m.packed;

	m.high ^= b;
	p->tag = b;
	p->wide = a;
	p->rest = (p->small = a + b) - 1;
	p->small++;
	p->tiny = a;
	p->set = b;
	p->inner.half[b & 1] = m.both;
	memcpy(&copy, &m, sizeof(m));
	return copy.packed.small + copy.packed.rest * 3L + copy.packed.wide + copy.packed.tag + copy.packed.tiny * 5 +
	       copy.packed.set + copy.packed.inner.half[1] + _odd_make(b).low + offsetof(struct odd_mixed, packed.inner);
}

static inline long odd_pointers(int a, int b)
{
	short cells[8] = { 1, 2, [5] = a }, *p = cells + 6, *q = &cells[b & 7];
	const char *text = "a\"b\\\n";

	*q++ += 9;
	p -= 1;
	return (p - q) * 100 + (p > q) + *p + text[a & 3] + *(short *)((uintptr_t)cells + 2) + !p;
}

static inline long odd_errnos(int a, int b)
{
	errno = 0;
	if (a > b)
		errno = EINVAL;
	return errno == EINVAL ? -errno : errno + 1;
}

/* Names that mean something else in Go. */
static inline long odd_names(int len, int func)
{
	int err = len, unsafe = func, nil = 3, range = 4, int32 = 5, fn = 6, _ = 7, Len = 8;

	return err + unsafe * nil + range + int32 + fn + _ + Len;
}
