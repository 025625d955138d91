// Registers a dmabuf, the one command that has only an ioctl. Any file that can be mapped stands for one.
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel.h"

int run_ioctl(struct context *context, void *argument)
{
	struct ib_uverbs_ioctl_hdr *header = argument;
	if (header->object_id != UVERBS_OBJECT_MR || header->method_id != UVERBS_METHOD_REG_DMABUF_MR)
		return ENOTTY;
	if (device_failed || basic)
		return device_failed ? EIO : EOPNOTSUPP;
	struct ib_uverbs_attr *attrs[UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY + 1] = {};
	for (int i = 0; i < header->num_attrs; i++)
		if (header->attrs[i].attr_id < COUNT(attrs))
			attrs[header->attrs[i].attr_id] = &header->attrs[i];
#define ATTR(name) attrs[UVERBS_ATTR_REG_DMABUF_MR_##name]->data
	struct object *pd = object_find(context, PD, ATTR(PD_HANDLE));
	uint64_t offset = ATTR(OFFSET), length = ATTR(LENGTH);
	if (!pd || (offset ^ ATTR(IOVA)) & (sysconf(_SC_PAGESIZE) - 1))
		return EINVAL;
	void *memory = mmap(NULL, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED, (int32_t)ATTR(FD), 0);
	if (memory == MAP_FAILED)
		return errno;
	struct key *key = region_new(context, pd, (uintptr_t)memory + offset, length, ATTR(IOVA), ATTR(ACCESS_FLAGS));
	object_own(&key->object, memory, offset + length);
	ATTR(HANDLE) = key->object.handle;
	*(uint32_t *)POINTER(ATTR(RESP_LKEY)) = *(uint32_t *)POINTER(ATTR(RESP_RKEY)) = key->value;
	return 0;
}
