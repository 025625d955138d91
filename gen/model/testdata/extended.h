#define ACME_RATE 2.5
struct acme_ops { void (*stop)(void); };
