#ifndef _STANDIN_LINUX_IF_ETHER_H
#define _STANDIN_LINUX_IF_ETHER_H
#include <linux/types.h>
#define ETH_ALEN 6
#endif
