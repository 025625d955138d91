#include <stdint.h>
#include <string.h>
struct acme_req { uint64_t addr; const char *name; char text[8]; };
int _acme_run(const struct acme_req *);
const char *_acme_skip(const char *);
static inline const char *_acme_next(const char *s) { return s + 1; }
static inline void _acme_set(struct acme_req *r, const void *p) { r->addr = (uintptr_t)p; }

static inline void acme_as_integer(struct acme_req *r, const char *path) { r->addr = (uintptr_t)path; }
static inline void acme_as_pointer(struct acme_req *r, const char *path) { r->name = &path[1]; }
static inline void acme_by_helpers(struct acme_req *r, const char *path) { _acme_set(r, _acme_next(path)); }
static inline void acme_by_library(struct acme_req *r, const char *path) { r->name = _acme_skip(path); }
static inline void acme_by_local(struct acme_req *r, const char *path) { struct acme_req l = {.name = path}; *r = l; }
static inline void acme_by_memcpy(struct acme_req *r, const char *path) { memcpy(&r->addr, &path, 8); }
static inline void acme_one_of_two(struct acme_req *r, const char *read, const char *path) { r->name = *read ? path : 0; }
static inline int acme_hidden_in_call(const char *path) { struct acme_req l = {(uintptr_t)path}; return _acme_run(&l); }
static inline void acme_in_later_round(struct acme_req *r, const char *path)
{
	const char *last = 0;
	for (int i = 0; i < 2; i++) { r->name = last; last = path; }
}
static inline void acme_by_cast(struct acme_req *r, const char *path) { r->addr = *(uint64_t *)&path; }
union _acme_word { const char *text; uint64_t number; };
static inline void acme_by_union(struct acme_req *r, const char *path) { union _acme_word w = {path}; r->addr = w.number; }
static inline void acme_as_offset(struct acme_req *r, const char *path) { r->addr = path - r->name; }

/* These are done with it when they return. */
static inline void acme_copies(struct acme_req *r, const char *text) { memcpy(r->text, text, 8); }
static inline long acme_measures(const char *text) { return _acme_skip(text) - text; }
static inline long acme_walks(const char *text) { const char *end = 0; long n = 0; while (!n) { n = end ? end - text : 0; end = text + 1; } return n; }
static inline int acme_lends(const char *text) { struct acme_req l = {.name = text}; l.addr = 1; return _acme_run(&l); }
