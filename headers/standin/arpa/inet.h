#ifndef _STANDIN_ARPA_INET_H
#define _STANDIN_ARPA_INET_H
#include <netinet/in.h>
#endif
