/* What a C program sends and sees, for the tests to compare with. */
#include <endian.h>
#include <infiniband/verbs.h>

int query_port(struct ibv_context *context, struct ibv_port_attr *attr) { return ibv_query_port(context, 1, attr); }

int get_guid(struct ibv_device *device, uint8_t *bytes)
{
	__be64 guid = ibv_get_device_guid(device);

	memcpy(bytes, &guid, sizeof(guid));
	return 0;
}

int get_pkey(struct ibv_context *context, void *bytes) { return ibv_query_pkey(context, 1, 0, bytes); }

int send_imm(struct ibv_qp *qp, const uint32_t *value)
{
	struct ibv_send_wr *bad, wr = {.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = htobe32(*value)};

	return ibv_post_send(qp, &wr, &bad);
}

/* Returns 1 if a successful completion had immediate data. */
int poll_imm(struct ibv_cq *cq, uint8_t *bytes)
{
	struct ibv_wc wc;

	if (ibv_poll_cq(cq, 1, &wc) != 1 || wc.status != IBV_WC_SUCCESS || !(wc.wc_flags & IBV_WC_WITH_IMM))
		return 0;
	memcpy(bytes, &wc.imm_data, sizeof(wc.imm_data));
	return 1;
}
