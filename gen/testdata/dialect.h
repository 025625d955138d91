#include <stdint.h>

/* Modes, packing and attributes that change a layout. */
typedef enum { ACME_A, ACME_B } acme_kind __attribute__((mode(DI)));
enum __attribute__((__mode__(__QI__))) acme_small { ACME_LOW = -1 };
struct acme_kinds { char tag; acme_kind kind; enum acme_small small; };
int acme_classify(acme_kind *kind);
#pragma pack(push, outer, 2)
#pragma pack(push, 1)
struct acme_one { char a; long b; };
#pragma pack(push, inner)
#pragma pack(pop, outer)
struct acme_natural { char a; long b; };
#pragma pack(push, 4, late)
#pragma pack(3)
#pragma pack(show)
struct acme_four { char a; long b; };
#pragma pack(pop, absent)
#pragma pack(pop)
struct [[gnu::packed]] acme_tight { char a; long b; };
struct acme_spaced { char a; [[gnu::aligned(4), deprecated("old")]] char b; char c [[gnu::aligned(2)]]; };

/* An atomic struct is aligned to its size. */
struct acme_pair { char a, b; };
typedef _Atomic struct { int a, b; } acme_both;
typedef _Atomic struct acme_pair acme_atomic_pair;
struct acme_atomics {
	char a; _Atomic struct acme_pair one;
	char b; _Atomic struct acme_pair several[3];
	char c; acme_both both;
	char d; acme_atomic_pair named[1];
	char e; _Atomic(struct acme_pair) spelled[1];
	char g; acme_atomic_pair last;
};
#define ACME_ALIGNS (_Alignof(acme_both) * 100 + _Alignof(acme_atomic_pair[2]) * 10 + _Alignof(_Atomic struct acme_pair))

/* Constants. */
#define ACME_LINE_ __LINE__
#define ACME_PAIR_(a, b) a, b
enum { ACME_PAIR_(ACME_X = ACME_LINE_,
                  ACME_Y = ACME_LINE_) };
#define ACME_RIFF 'RIFF'
enum { ACME_ESCAPED = '\377\0\n\x01' };
static const unsigned long long ACME_MASK = 0xfffffULL << 12;
static const uint8_t ACME_WRAPPED = 300;
static const enum acme_small ACME_DEFAULT = ACME_LOW;
static const char ACME_NAME[] = "name";
static const float ACME_TENTH = 0.1;
#define ACME_RATE 2.5
#define ACME_WHOLE 1e3
#define ACME_THIRD (-1.0f / 3)
#define ACME_MIXED ((double)ACME_MASK / 7 + ACME_TENTH * 0x1.8p1)
#define ACME_BITS (__builtin_clz(1) + __builtin_ctzl(64) * 100 + __builtin_ffs(8) * 10000 + __builtin_clrsbll(-2) * 100000)

enum { ACME_ONES = __builtin_popcount(7) };
struct acme_counted { char a[__builtin_ctz(16)];; int b : __builtin_ffs(4); };

/* Functions. */
#define ACME_NODISCARD [[nodiscard]]
ACME_NODISCARD int acme_open([[maybe_unused]] int flags);
extern __typeof__(uint16_t) acme_level;
typedef int (*acme_log_fn)(const char *format, __builtin_va_list list);
acme_log_fn acme_set_log(acme_log_fn fn);
int acme_next(__builtin_va_list *list);
#define acme_init acme_init_v2
int acme_init(int);
static inline const char *acme_here(void) { return __func__; };
