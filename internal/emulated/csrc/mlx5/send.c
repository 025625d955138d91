// The requester: decodes send queue entries, retries them and completes them.
#include "mlx5.h"

enum { FOREVER = 7, MAX_MESSAGE = 1 << 30 };

union entry {
	struct mlx5_wqe_ctrl_seg control;
	uint8_t segments[MAX_SEGMENTS][SEGMENT];
	uint64_t aligned;
};

static int segments_of(const union entry *entry) { return be32toh(entry->control.qpn_ds) & 0x3f; }

// fetch copies the next entry, which may wrap, and returns its size in blocks, or 0 if it is malformed.
static int fetch(struct qp *qp, union entry *entry, uint16_t posted)
{
	struct qp_rings *rings = rings_of(qp);
	int blocks = 1;
	for (int i = 0; i < blocks; i++) {
		memcpy(entry->segments[4 * i], rings->send + ((rings->consumed + i) & (rings->blocks - 1)) * MLX5_SEND_WQE_BB, MLX5_SEND_WQE_BB);
		blocks = (segments_of(entry) + 3) / 4;
	}
	uint32_t first = be32toh(entry->control.opmod_idx_opcode), second = be32toh(entry->control.qpn_ds);
	if (blocks && blocks <= posted && posted <= rings->blocks && first >> 8 == rings->consumed && second >> 8 == qp->object.handle)
		return blocks;
	report("QP %#x: entry %u of a send queue with %u blocks posted starts %08x %08x", qp->object.handle, rings->consumed, posted, first, second);
	return 0;
}

static bool fetches(uint8_t opcode)
{
	return opcode == MLX5_OPCODE_RDMA_READ || opcode == MLX5_OPCODE_ATOMIC_CS || opcode == MLX5_OPCODE_ATOMIC_FA;
}

static struct ib_uverbs_qp_dest path_of(struct qp *qp, const struct mlx5_wqe_av *av)
{
	uint32_t route = be32toh(av->grh_gid_fl);
	bool infiniband = port_at(qp->attr.port_num)->infiniband;
	struct ib_uverbs_qp_dest path = {
		.dlid = be16toh(av->rlid),
		.sl = infiniband ? av->stat_rate_sl & 0xf : 0,
		.is_global = !infiniband || route >> 30 & 1,
		.sgid_index = (route >> 20 & 0xff) % MAX_ENTRIES,
		.hop_limit = av->hop_limit,
		.traffic_class = av->tclass,
	};
	memcpy(path.dgid, av->rgid, sizeof path.dgid);
	return path;
}

// decode_header returns the index of the first data segment, or 0 if the QP has no such operation.
static int decode_header(struct request *request, union entry *entry)
{
	struct qp *qp = request->from;
	int i = 1;
	request->path = qp->attr.dest;
	if (qp->type == IBV_QPT_UD || rings_of(qp)->dc) {
		request->address = (void *)entry->segments[i];
		request->path = path_of(qp, request->address);
		i += sizeof *request->address / SEGMENT;
	}
	if (qp->type == IBV_QPT_XRC_SEND)
		request->srqn = be32toh(*(__be32 *)entry->segments[i++]);
	if (qp->type == IBV_QPT_RAW_PACKET) { // the frame starts in the Ethernet segment
		struct mlx5_wqe_eth_seg *eth = (void *)entry->segments[i];
		size_t start = offsetof(struct mlx5_wqe_eth_seg, inline_hdr_start), length = be16toh(eth->inline_hdr_sz);
		spans_append(&request->data, entry->segments[i] + start, length);
		return request->opcode == MLX5_OPCODE_SEND ? i + (start + length + SEGMENT - 1) / SEGMENT : 0;
	}
	switch (request->opcode) {
	case MLX5_OPCODE_SEND:
	case MLX5_OPCODE_SEND_IMM:
		return i;
	case MLX5_OPCODE_SEND_INVAL:
		return qp->type != IBV_QPT_UD ? i : 0;
	case MLX5_OPCODE_RDMA_WRITE:
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		request->remote = (void *)entry->segments[i];
		return qp->type != IBV_QPT_UD ? i + 1 : 0;
	case MLX5_OPCODE_RDMA_READ:
		request->remote = (void *)entry->segments[i];
		return is_reliable(qp) ? i + 1 : 0;
	case MLX5_OPCODE_ATOMIC_CS:
	case MLX5_OPCODE_ATOMIC_FA:
		request->remote = (void *)entry->segments[i];
		request->atomic = (void *)entry->segments[i + 1];
		return is_reliable(qp) ? i + 2 : 0;
	default:
		report("QP %#x: opcode %#x is not emulated", qp->object.handle, request->opcode);
		return 0;
	}
}

// decode returns a syndrome, or 0.
static uint8_t decode(struct request *request, union entry *entry)
{
	int i = decode_header(request, entry), end = segments_of(entry);
	if (!i || i > end)
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	while (i < end) {
		const struct mlx5_wqe_data_seg *segment = (void *)entry->segments[i];
		uint32_t length = be32toh(segment->byte_count);
		if (length & MLX5_INLINE_SEG) {
			length &= ~MLX5_INLINE_SEG;
			spans_append(&request->data, entry->segments[i] + sizeof length, length);
			i += (sizeof length + length + SEGMENT - 1) / SEGMENT;
			if (i > end || fetches(request->opcode))
				return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
			continue;
		}
		uint8_t syndrome = spans_add(&request->data, request->from, segment, fetches(request->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0);
		if (syndrome)
			return syndrome;
		i++;
	}
	uint64_t length = request->data.length;
	return length > (request->from->type == IBV_QPT_UD ? PORT_MTU : MAX_MESSAGE) || (request->atomic && length != 8) ? MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR : 0;
}

// peer_of returns the QP that would answer a request, or null.
static struct qp *peer_of(struct qp *qp, const struct request *request)
{
	const struct mlx5_wqe_av *dc = request->address;
	struct qp *peer = object_find(ANY_CONTEXT, QP, dc ? be32toh(dc->dqp_dct) & 0xffffff : qp->attr.dest_qp_num);
	if (!peer || peer->type != (qp->type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : qp->type) || !is_receiving(peer) || !reaches(qp, &request->path, peer))
		return NULL;
	if (dc)
		return rings_of(peer)->dc == DCT && rings_of(peer)->dc_key == be64toh(dc->key.dc_key) ? peer : NULL;
	bool in_sequence = !((peer->attr.rq_psn ^ qp->attr.sq_psn) & 0xffffff);
	bool answers = peer->attr.dest_qp_num == qp->object.handle && in_sequence && reaches(peer, &peer->attr.dest, qp);
	return qp->type == IBV_QPT_UC || answers ? peer : NULL;
}

// The standard's RNR timers start at 10 µs and double every second code. Code 0 is the longest.
static uint64_t rnr_delay(uint8_t code) { return (code & 1 && code > 1 ? 15000ull : 10000ull) << ((code & 31) ?: 32) / 2; }

// keep_trying counts a request's retries, and gives it a syndrome when they have run out.
static bool keep_trying(struct qp *qp, struct qp *peer, enum outcome why, struct request *request)
{
	struct qp_rings *rings = rings_of(qp);
	bool rnr = why == NOT_READY;
	if (rings->waiting != why) {
		rings->waiting = why;
		rings->retries = rnr; // a refusal comes at once, whereas silence takes a timeout to notice
	} else if (expired(rings->deadline)) {
		rings->retries++;
	} else {
		return true;
	}
	rings->deadline = now_ns() + (rnr ? rnr_delay(peer->attr.min_rnr_timer) : 4096ull << (qp->attr.timeout & 31));
	if (rnr ? qp->attr.rnr_retry == FOREVER || rings->retries <= qp->attr.rnr_retry : !qp->attr.timeout || rings->retries <= qp->attr.retry_cnt)
		return true;
	request->syndrome = rnr ? MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR : MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
	return false;
}

// transmit tells whether the request has ended.
static bool transmit(struct qp *qp, struct request *request)
{
	if (qp->type == IBV_QPT_UD || qp->type == IBV_QPT_RAW_PACKET) {
		(qp->type == IBV_QPT_UD ? deliver_datagram : deliver_frame)(request);
		return true;
	}
	struct qp *peer = peer_of(qp, request);
	enum outcome outcome = peer ? respond(peer, request) : NO_ANSWER;
	if (qp->type == IBV_QPT_UC) {
		request->syndrome = 0;
		return true;
	}
	if (outcome != DONE)
		return !keep_trying(qp, peer, outcome, request);
	// Sequence numbers count messages here, not packets.
	qp->attr.sq_psn = peer->attr.rq_psn = (qp->attr.sq_psn + 1) & 0xffffff;
	return true;
}

// execute tells whether the entry has ended.
static bool execute(struct qp *qp, union entry *entry)
{
	struct qp_rings *rings = rings_of(qp);
	struct request request;
	memset(&request, 0, offsetof(struct request, data));
	spans_clear(&request.data);
	request.from = qp;
	request.opcode = be32toh(entry->control.opmod_idx_opcode);
	request.solicited = entry->control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED;
	request.immediate = entry->control.imm;
	bool signalled = entry->control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE, scattered = false;
	uint8_t fetched[64];

	if (qp->attr.qp_state != IBV_QPS_RTS) {
		request.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	} else if (request.opcode == MLX5_OPCODE_UMR) {
		request.syndrome = run_umr(qp, entry, segments_of(entry));
	} else if (!(request.syndrome = decode(&request, entry))) {
		uint64_t length = request.data.length;
		scattered = signalled && rings->scatters_reads && fetches(request.opcode) && length && length <= cq_inline_room(qp->send_cq);
		if (scattered) {
			spans_clear(&request.data);
			spans_append(&request.data, fetched, length);
		}
		if (!transmit(qp, &request))
			return false;
	}

	rings->waiting = DONE;
	if (request.syndrome) {
		if (qp->attr.qp_state == IBV_QPS_RTS)
			qp_set_state(qp, is_reliable(qp) ? IBV_QPS_ERR : IBV_QPS_SQE);
		complete_error(qp, true, request.opcode, rings->consumed, request.syndrome);
	} else if (signalled) {
		struct mlx5_cqe64 cqe = {
			.byte_cnt = htobe32(request.data.length),
			.sop_drop_qpn = htobe32(request.opcode << 24),
			.wqe_counter = htobe16(rings->consumed),
			.op_own = MLX5_CQE_REQ << 4,
		};
		complete(qp, qp->send_cq, &cqe, scattered ? &request.data : NULL, false);
	}
	return true;
}

bool run_sends(struct qp *qp)
{
	enum ibv_qp_state state = qp->attr.qp_state;
	if (state != IBV_QPS_RTS && state != IBV_QPS_SQE && state != IBV_QPS_ERR)
		return false;
	struct qp_rings *rings = rings_of(qp);
	uint16_t end = load_record(rings->send_record);
	bool worked = false;
	while (rings->consumed != end) {
		union entry entry;
		int blocks = fetch(qp, &entry, end - rings->consumed);
		if (!blocks) {
			rings->consumed = end;
			raise_async(&qp->object, IBV_EVENT_QP_FATAL);
			qp_set_state(qp, IBV_QPS_ERR);
			return true;
		}
		if (!execute(qp, &entry))
			break;
		rings->consumed += blocks;
		worked = true;
	}
	return worked;
}
