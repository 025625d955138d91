typedef enum { ACME_OK, ACME_BUSY } acme_status_t;
struct acme_ops { acme_status_t (*send)(const void *data, int size); };
int acme_submit(const char *name);
int acme_fill(void *buf, int rows);
static inline int acme_log2(unsigned long v) { return 63 - __builtin_clzl(v); }
#define ACME_HIGH(x) ((unsigned)((unsigned long)(x) >> 32))
