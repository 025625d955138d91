#ifndef _STANDIN_STDIO_H
#define _STANDIN_STDIO_H
#include <stddef.h>
typedef struct FILE FILE;
#endif
