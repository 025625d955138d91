int acme_open(int flags);
int acme_get_count(int *count);
int acme_get_fd(void);
int acme_get_name(char *buf, int len);
void *acme_get_map(void);
void acme_reset(void);
#define acme_twice(n) (2 * (n))
typedef struct acme_ops_st { int (*read)(char *buf, int len), (*flush)(void), version; } acme_ops_t;
struct acme_hooks { void (*done)(void); };
unsigned acme_read_count(void);
unsigned acme_read_status(void);
#define acme_top(reg) ((reg) >> 60)
#define acme_bottom(reg) ((unsigned)(reg) >> 4)
#define acme_half(n) ((n) / 2)
