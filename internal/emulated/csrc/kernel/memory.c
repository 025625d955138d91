// Memory regions and windows.
#include <sys/mman.h>
#include <unistd.h>

#include "kernel.h"

enum {
	WRITES = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	REMOTE = WRITES | IBV_ACCESS_REMOTE_READ,
};

static struct key *key_new(struct context *context, struct object *pd)
{
	static uint8_t variant;
	struct key *key = object_new(context, KEY, sizeof *key);
	(key->pd = pd)->users++;
	key->value = key->object.handle << 8 | variant++;
	return key;
}

struct key *region_new(struct context *context, struct object *pd, uint64_t start, uint64_t length, uint64_t iova, uint32_t access)
{
	struct key *key = key_new(context, pd);
	key->access = access;
	key->iova = iova;
	key->start = start;
	key->length = length;
	key->valid = true;
	return key;
}

struct key *key_find(uint32_t value)
{
	struct key *key = object_find(ANY_CONTEXT, KEY, value >> 8);
	return key && key->value == value ? key : NULL;
}

int reg_mr(struct call *call)
{
	struct ib_uverbs_reg_mr *in = call->in;
	struct object *pd = object_find(call->context, PD, in->pd_handle);
	uint64_t in_page = sysconf(_SC_PAGESIZE) - 1;
	bool writable = in->access_flags & IBV_ACCESS_LOCAL_WRITE;
	if (!pd || !in->length || (in->access_flags & WRITES && !writable) || (in->start ^ in->hca_va) & in_page)
		return EINVAL;
	if (!adapter.allows_access(in->access_flags))
		return EOPNOTSUPP;
	// This fails where pinning would. Unlike a pin, it does not outlast munmap.
	if (!(in->access_flags & IBV_ACCESS_ON_DEMAND) &&
	    madvise(POINTER(in->start & ~in_page), in->length + (in->start & in_page), writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return EFAULT;

	struct key *key = region_new(call->context, pd, in->start, in->length, in->hca_va, in->access_flags);
	*(struct ib_uverbs_reg_mr_resp *)call->out = (struct ib_uverbs_reg_mr_resp){key->object.handle, key->value, key->value};
	return 0;
}

int alloc_mw(struct call *call)
{
	struct ib_uverbs_alloc_mw *in = call->in;
	struct object *pd = object_find(call->context, PD, in->pd_handle);
	if (!pd || (in->mw_type != IBV_MW_TYPE_1 && in->mw_type != IBV_MW_TYPE_2))
		return EINVAL;
	struct key *key = key_new(call->context, pd);
	key->window = in->mw_type;
	*(struct ib_uverbs_alloc_mw_resp *)call->out = (struct ib_uverbs_alloc_mw_resp){key->object.handle, key->value};
	return 0;
}

void *translate(struct qp *qp, uint32_t value, uint64_t address, uint64_t length, uint32_t access)
{
	struct key *key = key_find(value);
	// A receive from an SRQ is in the SRQ's domain. Both are accepted for local access.
	// An XRC target has only that of the SRQ which the request names.
	bool in_domain = key && (key->pd == qp->pd || (qp->srq && key->pd == qp->srq->pd && (access == IBV_ACCESS_LOCAL_WRITE || qp->srq->xrcd)));
	if (!in_domain || !key->valid || (key->access & access) != access)
		return NULL;
	uint64_t offset = address - key->iova;
	if (address < key->iova || offset > key->length || length > key->length - offset)
		return NULL;
	if (!key->window)
		return POINTER(key->start + offset);
	if (!(access & REMOTE) || (key->window == IBV_MW_TYPE_2 && key->qpn != qp->object.handle))
		return NULL;
	return translate(qp, key->region, key->start + offset, length, access & WRITES ? IBV_ACCESS_LOCAL_WRITE : 0);
}
