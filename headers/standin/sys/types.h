#ifndef _STANDIN_SYS_TYPES_H
#define _STANDIN_SYS_TYPES_H
#include <endian.h>
#include <stddef.h>
#include <stdint.h>
typedef long ssize_t;
typedef long off_t;
typedef long time_t;
typedef int pid_t;
typedef unsigned int uid_t;
typedef unsigned int gid_t;
typedef unsigned int mode_t;
#endif
