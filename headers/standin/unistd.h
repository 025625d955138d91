#ifndef _STANDIN_UNISTD_H
#define _STANDIN_UNISTD_H
#include <sys/types.h>
#endif
