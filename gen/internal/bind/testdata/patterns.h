int acme_open(int flags);
int acme_get_count(int *count);
int acme_get_fd(void);
int acme_get_name(char *buf, int len);
void *acme_get_map(void);
void acme_reset(void);
#define acme_twice(n) (2 * (n))
typedef struct acme_ops_st { int (*read)(char *buf, int len), (*flush)(void), version; } acme_ops_t;
struct acme_hooks { void (*done)(void); };
