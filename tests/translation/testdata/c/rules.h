#include <stddef.h>
#include <stdint.h>

enum odd_color { ODD_RED = -1, ODD_GREEN, ODD_LIME = ODD_GREEN };
enum odd_bits { ODD_ONE = 1 << 0, ODD_TWO = 1 << 1, ODD_BOTH = ODD_ONE | ODD_TWO, ODD_FOUR = 1 << 2 };
#define ODD_QUOTE "*/ \"\n`"

struct odd_list {
	uint32_t *items;
	uint8_t count;
	void *user_context;
	int (*measure)(struct odd_list *list);
	void (*touch)(struct odd_list *list);
	uint16_t tail[];
};

/* Each of these sets errno and returns result. */
int odd_errno(int result, int error);
int odd_minus_one(int result, int error);
int odd_code(int result, int error);
int odd_value(int result, int error);
int odd_count(int result, int error);
int odd_count_or_code(int result, int error);
int odd_poll(int result, int error);
struct odd_list *odd_null(int result, int error);

int odd_sum(const uint32_t *items, uint8_t count, size_t *sum);
int odd_bytes(const uint32_t *items, size_t size, const struct odd_list *list, size_t list_size);
int odd_length(const char *text, const char *optional);
const char *odd_name(void);
uint32_t *odd_table(int *count);
int odd_outs(enum odd_bits *bits, int *yes, void **user_context);
long odd_many(int8_t a, uint8_t b, int16_t c, uint16_t d, int32_t e, uint32_t f, int64_t g, int8_t h, uint32_t i);
int odd_versioned(void);
void odd_absent(void);
void odd_fill(struct odd_list *list);

static inline int _odd_measure(struct odd_list *list)
{
	return list->measure(list);
}

static inline int odd_measure_twice(struct odd_list *list)
{
	return 2 * _odd_measure(list);
}

static inline void odd_touch(struct odd_list *list)
{
	list->touch(list);
}
