/* A made-up library, small enough to read, with one of each kind of declaration. */
#include <errno.h>
#include <linux/types.h>
#include <stddef.h>
#include <stdint.h>

#define TINY_NAME "tiny"
#define TINY_MEMBER(type, name) type name

enum tiny_mode {
	TINY_MODE_READ = 1 << 0,
	TINY_MODE_WRITE = 1 << 1,
};

struct tiny_entry {
	uint64_t id;
	union {
		__be32 tag;
		uint32_t key;
	};
	unsigned int level : 3;
};

struct tiny_queue {
	int (*take)(struct tiny_queue *queue, int count, struct tiny_entry *entries);
	void *user_context;
	char name[16];
};

struct tiny_queue *tiny_open(const char *name, int mode);
int tiny_close(struct tiny_queue *queue);

static inline int tiny_take(struct tiny_queue *queue, int count, struct tiny_entry *entries)
{
	if (!queue->take)
		return -EOPNOTSUPP;
	return queue->take(queue, count, entries);
}
