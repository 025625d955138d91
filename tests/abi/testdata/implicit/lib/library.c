#include <infiniband/verbs.h>

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	static struct ibv_mr mr;

	if (!pd) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	mr = (struct ibv_mr){.pd = pd, .addr = addr, .length = length, .lkey = access};
	return &mr;
}
