#ifndef _STANDIN_RDMA_IB_USER_VERBS_H
#define _STANDIN_RDMA_IB_USER_VERBS_H
/* Install prefixes lack this kernel header. rdma-core's headers embed one of
 * its structs in a type that no verb uses, so its size is enough. */
#include <linux/types.h>
struct ib_uverbs_query_port_resp {
	__u32 __opaque[10];
};
#endif
