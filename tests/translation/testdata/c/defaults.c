#define ODD_LIBRARY
#include <stdarg.h>
#include <string.h>

#include "defaults.h"

int odd_request_length(const struct odd_request *r) { return strlen((const char *)r->address); }
int odd_request_port(const struct odd_request *r) { return __builtin_bswap16(r->port); }
int odd_submit(void) { return 1; }
odd_status_t odd_start(int fail) { return fail ? ODD_NO_DEVICE : ODD_OK; }
int odd_setup(int flags) { return 200 + flags; }
long odd_bit_counts_in_c(unsigned long v) { return odd_bit_counts(v); }

long first_revision(void) { return 1; }
long second_revision(void) { return 2; }
__asm__(".symver first_revision,odd_revision@ODD_1\n.symver second_revision,odd_revision@@ODD_2");

static int logs(odd_log_fn fn, const char *format, ...) {
	va_list list;
	va_start(list, format);
	int result = fn(format, list);
	va_end(list);
	return result;
}
int odd_log(odd_log_fn fn) { return logs(fn, "%d", 42); }
int odd_first_of(va_list list) { return va_arg(list, int); }

static odd_status_t devices(int *count) { *count = 4; return ODD_OK; }
static odd_status_t send(const void *data, int size, int table) { return size == table && !memcmp(data, "abc", 3) ? ODD_OK : ODD_NO_DEVICE; }
static long scale(short a, unsigned char b) { return a * b; }
odd_net_t odd_plugin = {"odd", devices, send, scale};
