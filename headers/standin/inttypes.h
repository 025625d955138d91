#ifndef _STANDIN_INTTYPES_H
#define _STANDIN_INTTYPES_H
#include <stdint.h>
#endif
