#define EXTENDED_RATE 2.5
struct extended_ops { const char *name; int (*start)(int flags); };
int extended_fill(void *buf, int size);
static inline void extended_rename(struct extended_ops *ops, const char *name) { ops->name = name; }
static inline int extended_bits(unsigned v) { return __builtin_popcount(v); }
