#include <stdint.h>
#define ACME_RATE 2.0
static const uint64_t ACME_MASK = 0xfffffULL << 12;
enum acme_flags { ACME_READ = 1 << 0, ACME_WRITE = 1 << 1 };
struct acme_packet { uint16_t port; unsigned kind : 3; union { uint32_t word; void *pointer; }; uint8_t tail[]; };
