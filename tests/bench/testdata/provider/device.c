/* One InfiniBand device with one active port, and the objects that need no queue. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "provider.h"

#undef ibv_query_port
#undef ibv_reg_mr

/* Package ibverbs chooses its call path by provider, and knows this name as one that never sleeps. */
static struct ibv_device device = {.node_type = IBV_NODE_CA, .name = "mlx5_0", .dev_name = "uverbs0"};
static struct ibv_device *list[] = {&device, NULL};

struct ibv_device **ibv_get_device_list(int *count)
{
	if (count)
		*count = 1;
	return list;
}

void ibv_free_device_list(struct ibv_device **list) {}

const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }

__be64 ibv_get_device_guid(struct ibv_device *device) { return htobe64(1); }

int ibv_get_device_index(struct ibv_device *device) { return 0; }

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	int fd = eventfd(0, EFD_CLOEXEC);
	if (fd < 0)
		return NULL;

	struct verbs_context *verbs = allocate(sizeof(*verbs));
	*verbs = (struct verbs_context){
		.create_cq_ex = create_cq_ex,
		.create_qp_ex = create_qp_ex,
		.sz = sizeof(*verbs),
		.context = {
			.device = device,
			.ops = {.poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send, .post_recv = post_recv},
			.cmd_fd = -1,
			.async_fd = fd,
			.num_comp_vectors = 1,
			.abi_compat = __VERBS_ABI_IS_EXTENDED,
		},
	};
	return &verbs->context;
}

int ibv_close_device(struct ibv_context *context)
{
	close(context->async_fd);
	free(OUTER(context, struct verbs_context, context));
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	enum { PLENTY = 1 << 16 };

	*attr = (struct ibv_device_attr){
		.max_mr_size = UINT64_MAX, .max_qp = PLENTY, .max_qp_wr = PLENTY, .max_sge = MAX_SGE,
		.max_cq = PLENTY, .max_cqe = PLENTY, .max_mr = PLENTY, .max_pd = PLENTY,
		.max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16, .max_pkeys = 1, .phys_port_cnt = 1,
	};
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *out)
{
	struct ibv_port_attr attr = {
		.state = IBV_PORT_ACTIVE, .max_mtu = IBV_MTU_4096, .active_mtu = IBV_MTU_4096, .gid_tbl_len = 1,
		.max_msg_sz = 1 << 30, .pkey_tbl_len = 1, .lid = 1, .link_layer = IBV_LINK_LAYER_INFINIBAND,
	};

	memcpy(out, &attr, offsetof(struct ibv_port_attr, port_cap_flags2));
	return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	*gid = (union ibv_gid){.raw = {0xfe, 0x80, [15] = 1}};
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
		      uint32_t flags, size_t size)
{
	*entry = (struct ibv_gid_entry){.gid_index = index, .port_num = port, .gid_type = IBV_GID_TYPE_IB};
	return ibv_query_gid(context, port, index, &entry->gid);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t n, uint32_t flags,
			     size_t size)
{
	return n ? 1 + _ibv_query_gid_ex(context, 1, 0, entries, flags, size) : -EINVAL;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	errno = EAGAIN;
	return -1;
}

void ibv_ack_async_event(struct ibv_async_event *event) {}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = allocate(sizeof(*pd));

	pd->context = context;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	free(pd);
	return 0;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	struct ibv_mr *mr = allocate(sizeof(*mr));

	*mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = addr, .length = length, .lkey = 0x11, .rkey = 0x22};
	return mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned int access)
{
	return ibv_reg_mr(pd, addr, length, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	free(mr);
	return 0;
}
