// Carries out one request, checking each key and bound first.
#include "efa.h"

enum { NO_AH = 0xffff };

// reach returns a segment's memory, or null.
static uint8_t *reach(struct qp *qp, struct segment s, uint32_t access) { return translate(qp, s.key, s.address, s.length, access); }

// ah_of_sender returns the number of an address handle that the receiver has for this port.
static uint16_t ah_of_sender(struct qp *to)
{
	EACH(struct ah, ah, AH)
		if (ah->pd == to->pd && has_gid(port_at(1), ah->attr.grh.dgid))
			return ah->object.handle;
	return NO_AH;
}

static struct completion arrival(struct qp *from, struct qp *to, struct send_entry *e, uint16_t id, uint32_t length)
{
	return (struct completion){
		.id = id,
		.flags = (e->kind & OPERATION_MASK) << OPERATION_SHIFT | (e->kind & WITH_IMM ? HAS_IMM : 0),
		.length = length,
		.length_high = length >> 16,
		.ah = ah_of_sender(to),
		.source_qpn = from->object.handle,
		.imm = e->imm,
	};
}

static enum status scatter(struct qp *qp, struct receive *r, const uint8_t *data, uint32_t length)
{
	uint8_t *memory[RECV_SGES];
	uint32_t room = 0;
	for (int i = 0; i < r->count; room += r->segments[i++].length)
		if (!(memory[i] = reach(qp, r->segments[i], IBV_ACCESS_LOCAL_WRITE)))
			return BAD_LKEY;
	if (length > room)
		return TOO_LONG;
	for (int i = 0; length; i++) {
		uint32_t n = length < r->segments[i].length ? length : r->segments[i].length;
		memcpy(memory[i], data, n);
		data += n, length -= n;
	}
	return OK;
}

// gather appends a send's bytes to the message.
static enum status gather(struct qp *qp, struct send_entry *e, uint8_t *message, uint32_t *length)
{
	uint32_t most = is_srd(qp) ? MAX_SEND : GRH + PORT_MTU;
	if (e->count > (e->kind & INLINE ? MAX_INLINE : SEND_SGES))
		return BAD_OPERATION;
	if (e->kind & INLINE) {
		memcpy(message + *length, e->data, e->count);
		*length += e->count;
		return OK;
	}
	for (int i = 0; i < e->count; *length += e->segments[i++].length) {
		uint8_t *memory = reach(qp, e->segments[i], 0);
		if (!memory)
			return BAD_LKEY;
		if (e->segments[i].length > most - *length)
			return TOO_LONG;
		memcpy(message + *length, memory, e->segments[i].length);
	}
	return OK;
}

static enum status find_peer(struct qp *qp, struct send_entry *e, struct qp **peer)
{
	struct ah *ah = object_find(qp->object.context, AH, e->ah);
	if (!ah || ah->pd != qp->pd)
		return BAD_AH;
	if (port_at(1)->state != IBV_PORT_ACTIVE || !has_gid(port_at(1), ah->attr.grh.dgid))
		return UNREACHABLE;
	struct qp *to = *peer = object_find(ANY_CONTEXT, QP, e->qpn);
	if (!to || to->type != qp->type || to->attr.qkey != e->qkey || to->attr.qp_state < IBV_QPS_RTR || to->attr.qp_state == IBV_QPS_ERR)
		return NO_SUCH_QP;
	read_rings(to);
	bool needs_receive = (e->kind & OPERATION_MASK) == SEND || e->kind & WITH_IMM;
	return needs_receive && !queues_of(to)->receive_count ? NO_RECEIVE : OK;
}

static enum status send_message(struct qp *qp, struct send_entry *e)
{
	uint8_t message[MAX_SEND];
	uint32_t length = is_srd(qp) ? 0 : GRH; // UD leaves room for a header, and has none
	memset(message, 0, length);
	struct qp *to;
	enum status status = gather(qp, e, message, &length) ?: find_peer(qp, e, &to);
	if (!status) {
		struct receive r = take_receive(to);
		struct completion c = arrival(qp, to, e, r.id, length);
		c.status = scatter(to, &r, message, length);
		complete(to, RECV_RING, c);
		status = c.status == OK ? OK : c.status == TOO_LONG ? PEER_TOO_SHORT : PEER_ABORTED;
	}
	return is_srd(qp) || status <= TOO_LONG ? status : OK;
}

static enum status read_or_write(struct qp *qp, struct send_entry *e, bool writes)
{
	if (!is_srd(qp) || e->kind & INLINE || e->count != 1)
		return BAD_OPERATION;
	uint32_t length = e->local.length;
	if (length > MAX_RDMA || length != e->remote.length)
		return TOO_LONG;
	uint8_t *local = reach(qp, e->local, writes ? 0 : IBV_ACCESS_LOCAL_WRITE);
	struct qp *to;
	enum status status = local ? find_peer(qp, e, &to) : BAD_LKEY;
	if (status)
		return status;
	if (ah_of_sender(to) == NO_AH)
		return UNKNOWN_PEER;
	uint8_t *remote = reach(to, e->remote, writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ);
	if (!remote)
		return BAD_RKEY;
	memmove(writes ? remote : local, writes ? local : remote, length);
	if (e->kind & WITH_IMM)
		complete(to, RECV_RING, arrival(qp, to, e, take_receive(to).id, length));
	return OK;
}

enum status execute(struct qp *qp, struct send_entry *e)
{
	switch (e->kind & OPERATION_MASK) {
	case SEND:
		return send_message(qp, e);
	case READ:
		return read_or_write(qp, e, false);
	case WRITE:
		return read_or_write(qp, e, true);
	}
	report("operation %d is not emulated", e->kind & OPERATION_MASK);
	return BAD_OPERATION;
}
