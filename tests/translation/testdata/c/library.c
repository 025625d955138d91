#include <stdlib.h>

#include "flow.h"
#include "rules.h"

long odd_by_gcc(const char *name, int a, int b)
{
#define TRY(f) if (!strcmp(name, #f)) return odd_##f(a, b)
	TRY(loops); TRY(switches); TRY(jumps); TRY(effects); TRY(members); TRY(pointers); TRY(errnos); TRY(names);
	abort();
}

#define ECHO(f) int odd_##f(int result, int error) { errno = error; return result; }
ECHO(errno) ECHO(minus_one) ECHO(code) ECHO(value) ECHO(count) ECHO(count_or_code) ECHO(poll)

struct odd_list *odd_null(int result, int error)
{
	static struct odd_list list = { .count = 9 };

	errno = error;
	return result ? &list : NULL;
}

int odd_sum(const uint32_t *items, uint8_t count, size_t *sum)
{
	while (count--)
		*sum += items[count];
	return 0;
}

int odd_bytes(const uint32_t *items, size_t size, const struct odd_list *list, size_t list_size) { return 100 * size + list_size; }
int odd_length(const char *text, const char *optional) { return strlen(text) + (optional ? strlen(optional) : 100); }
const char *odd_name(void) { return "odd"; }

uint32_t *odd_table(int *count)
{
	static uint32_t table[] = { 4, 5, 6 };

	*count = 3;
	return table;
}

int odd_outs(enum odd_bits *bits, int *yes, void **user_context)
{
	*bits = ODD_FOUR;
	*yes = 256;
	*user_context = (void *)7;
	return 0;
}

long odd_many(int8_t a, uint8_t b, int16_t c, uint16_t d, int32_t e, uint32_t f, int64_t g, int8_t h, uint32_t i)
{
	return (long)a + b + c + d + e + f + g + h + i;
}

__attribute__((symver("odd_versioned@ODD_1"))) int first(void) { return 1; }
__attribute__((symver("odd_versioned@@ODD_2"))) int second(void) { return 2; }

static int measure(struct odd_list *list) { return list->count; }
static void touch(struct odd_list *list) { list->tail[1] = 77; }

void odd_fill(struct odd_list *list)
{
	list->measure = measure;
	list->touch = touch;
}
