/* Memory regions, and the checks that a device makes before it touches memory. */
#include <sys/mman.h>
#include <unistd.h>

#include "fake.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

static bool mapped(const char *memory, size_t length)
{
	uintptr_t offset = (uintptr_t)memory % getpagesize();

	return !msync((char *)memory - offset, length + offset, MS_ASYNC);
}

static bool pinned(const struct mr *mr) { return !mr->dmabuf && !(mr->access & IBV_ACCESS_ON_DEMAND); }

static int check_access(const struct device *dev, size_t length, unsigned access)
{
	if (!length)
		return EINVAL;
	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(access & IBV_ACCESS_LOCAL_WRITE))
		return EINVAL;
	if (access & IBV_ACCESS_ON_DEMAND && !(dev->config.features & FEATURE_ODP))
		return EOPNOTSUPP;
	return 0;
}

static struct mr *new_mr(struct ibv_pd *pd, char *memory, size_t length, uint64_t iova, unsigned access)
{
	struct device *dev = PD(pd)->obj.dev;
	struct mr *mr = new_object(dev, KIND_MR, sizeof(*mr));
	uint32_t key = ++dev->serial << 8;

	/* The keys differ, so that one used for the other fails. */
	mr->ibv = (struct ibv_mr){pd->context, pd, memory, length, dev->serial, key | 1, key | 2};
	mr->memory = memory;
	mr->iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova;
	dev->stats.last_access = mr->access = access;
	PD(pd)->obj.users++;
	return mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	LOCK(PD(pd)->obj.dev);
	int error = command(&PD(pd)->obj, V_reg_mr) ?: check_access(dev, length, access);
	if (error)
		return fail(error);

	if (!(access & IBV_ACCESS_ON_DEMAND)) {
		if (!mapped(addr, length))
			return fail(EFAULT);
		if (dev->config.memlock && dev->stats.locked_bytes + length > dev->config.memlock)
			return fail(ENOMEM);
		dev->stats.locked_bytes += length;
	}
	return &new_mr(pd, addr, length, iova, access)->ibv;
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

/* Any file that can be mapped, such as a memfd, stands for a dmabuf. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access)
{
	LOCK(PD(pd)->obj.dev);
	int error = command(&PD(pd)->obj, V_reg_dmabuf_mr) ?: check_access(dev, length, access);
	if (error)
		return fail(error);
	if (!(dev->config.features & FEATURE_DMABUF))
		return fail(EOPNOTSUPP);
	if ((offset ^ iova) % getpagesize())
		return fail(EINVAL);

	char *base = mmap(NULL, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (base == MAP_FAILED)
		return NULL;
	struct mr *mr = new_mr(pd, base + offset, length, iova, access);
	mr->dmabuf = true;
	mr->ibv.addr = (void *)offset; /* as libibverbs has it: not an address */
	return &mr->ibv;
}

int ibv_dereg_mr(struct ibv_mr *ibv)
{
	struct mr *mr = MR(ibv);
	LOCK(mr->obj.dev);
	int error = begin_destroy(&mr->obj, V_dereg_mr);
	if (error)
		return error;

	if (!mapped(mr->memory, ibv->length))
		misuse(dev, "memory was unmapped while it was registered");
	if (mr->dmabuf)
		munmap(mr->memory - (uintptr_t)ibv->addr, (uintptr_t)ibv->addr + ibv->length);
	if (pinned(mr))
		dev->stats.locked_bytes -= ibv->length;
	PD(ibv->pd)->obj.users--;
	return finish_destroy(&mr->obj);
}

int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags, struct ibv_sge *sge, uint32_t n)
{
	LOCK(PD(pd)->obj.dev);
	int error = command(&PD(pd)->obj, V_advise_mr) ?: dev->config.features & FEATURE_ODP ? 0 : EOPNOTSUPP;

	for (uint32_t i = 0; !error && i < n; i++)
		if (!local_memory(pd, &sge[i], IBV_ACCESS_ON_DEMAND))
			error = EFAULT;
	return error;
}

static bool within(uint64_t addr, uint64_t length, uint64_t start, uint64_t size)
{
	return addr >= start && length <= size && addr - start <= size - length;
}

static char *translate(struct mr *mr, struct ibv_pd *pd, uint64_t addr, uint64_t length, unsigned access)
{
	if (mr->ibv.pd != pd || (mr->access & access) != access || !within(addr, length, mr->iova, mr->ibv.length))
		return NULL;
	return mr->memory + (addr - mr->iova);
}

char *local_memory(struct ibv_pd *pd, const struct ibv_sge *sge, unsigned access)
{
	EACH(struct mr, mr, PD(pd)->obj.dev, KIND_MR)
		if (mr->ibv.lkey == sge->lkey)
			return translate(mr, pd, sge->addr, sge->length, access);
	return NULL;
}

char *remote_memory(struct ibv_pd *pd, uint32_t rkey, uint64_t addr, uint64_t length, unsigned access)
{
	EACH(struct mr, mr, PD(pd)->obj.dev, KIND_MR)
		if (mr->ibv.rkey == rkey)
			return translate(mr, pd, addr, length, access);
	EACH(struct mw, mw, PD(pd)->obj.dev, KIND_MW)
		if (mw->mr && mw->rkey == rkey && mw->bound.mw_access_flags & access &&
		    within(addr, length, mw->bound.addr, mw->bound.length))
			return translate(mw->mr, pd, addr, length, 0);
	return NULL;
}
