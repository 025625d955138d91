#include <stdint.h>

/* An inline function that keeps a string's address, itself or through another. */
struct odd_request { uint64_t address; const char *label; uint16_t port; uint32_t ip[4]; };
static inline void _odd_prepare(struct odd_request *r, const void *data) { r->address = (uintptr_t)data; }
static inline void odd_prepare_open(struct odd_request *r, const char *path) { _odd_prepare(r, path + 0); }
int odd_request_length(const struct odd_request *r);
int odd_request_port(const struct odd_request *r);
static inline uint32_t odd_swap_ip(struct odd_request *r, int i) { uint32_t old = r->ip[i]; r->ip[i] = r->ip[0]; return old; }

/* This has no rule, and returns a count. */
int odd_submit(void);

typedef enum odd_status_enum { ODD_OK, ODD_NO_DEVICE } odd_status_t;
odd_status_t odd_start(int fail);

#define ODD_HIGH(x) ((unsigned)((unsigned long long)(x) >> 32))
#define ODD_TOP(reg) ((reg) >> 28)

long odd_revision(void);
#ifndef ODD_LIBRARY
__asm__(".symver odd_revision,odd_revision@ODD_1");
#endif
#define odd_setup odd_setup_v2
int odd_setup(int flags);

static const unsigned ODD_STEP = 3;
static inline int odd_is_riff(unsigned tag) { return tag + ODD_STEP == 'RIFF' + 3; }
static inline long odd_bit_counts(unsigned long v)
{
	return __builtin_clzl(v | 1) + 100 * __builtin_ctz(v | 1u << 31) + 10000L * __builtin_popcountll(v) + 1000000L * __builtin_parity(v) +
	       10000000L * __builtin_ffsl(v) + 1000000000L * __builtin_clrsb(v) + 100000000000L * __builtin_clrsbl(v + 1);
}
long odd_bit_counts_in_c(unsigned long v);

typedef int (*odd_log_fn)(const char *format, __builtin_va_list list);
int odd_log(odd_log_fn fn);
int odd_first_of(__builtin_va_list list);

/* A plug-in, which is a table of functions. */
typedef struct {
	const char *name;
	odd_status_t (*devices)(int *count);
	odd_status_t (*send)(const void *data, int size, int table);
	long (*scale)(short, unsigned char);
	void (*optional)(void);
	double (*rate)(void);
} odd_net_t;
extern odd_net_t odd_plugin;
