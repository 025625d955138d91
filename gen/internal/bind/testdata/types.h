#include <stdint.h>
typedef enum acme_return_enum { ACME_OK } acme_return_t;
typedef struct acme_info_st { int a; } acme_info_t;
typedef struct acme_device_st *acme_device_t;
struct acme_filter { uint16_t dst_port; uint32_t address; uint64_t cookie; };

/* The typedef's name is another type's, so the tag stays. */
typedef struct acme_filter_v2 { int b; } acme_filter_t;
