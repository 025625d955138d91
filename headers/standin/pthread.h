#ifndef _STANDIN_PTHREAD_H
#define _STANDIN_PTHREAD_H
#include <time.h>
/* A record whose only member is __opaque is bound by size and alignment. */
#ifdef __aarch64__
typedef struct { long __opaque[6]; } pthread_mutex_t;
#else
typedef struct { long __opaque[5]; } pthread_mutex_t;
#endif
typedef struct { long __opaque[6]; } pthread_cond_t;
typedef int pthread_spinlock_t;
typedef unsigned long pthread_t;
int pthread_mutex_init(pthread_mutex_t *, const void *);
int pthread_mutex_destroy(pthread_mutex_t *);
int pthread_cond_init(pthread_cond_t *, const void *);
int pthread_cond_destroy(pthread_cond_t *);
int pthread_cond_signal(pthread_cond_t *);
/* Locking is left out: a goroutine may change threads between two calls. */
#endif
