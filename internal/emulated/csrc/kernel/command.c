// Decodes the commands of <rdma/ib_user_verbs.h>.
#include "kernel.h"

enum { PART = 1024 };

struct command {
	int (*run)(struct call *);
	size_t in, out; // the sizes of the parts that are not the driver's
	// An extended command has no response field. Skipping this much of the
	// copy lets it share the plain command's structure.
	size_t skip;
	bool destroys;
	enum kind kind;
};

// destroy serves each command that names one object to destroy.
static int destroy(struct call *call, const struct command *command)
{
	const uint32_t *handle = call->in + (command->out ? sizeof(uint64_t) : 0);
	struct object *o = object_find(call->context, command->kind, *handle);
	if (!o)
		return EINVAL;
	if (o->kind == QP && ((struct qp *)o)->group_count)
		return EBUSY;
	if (o->kind == QP && adapter.destroy_qp)
		adapter.destroy_qp((struct qp *)o);
	uint32_t *events = call->out;
	if (o->kind == CQ)
		*events++ = o->completion_events_read;
	*events = o->async_events_read;
	return object_destroy(o) ?: device_removed ? EIO : 0;
}

static int destroy_flow(struct call *call)
{
	struct object *flow = object_find(call->context, FLOW, ((struct ib_uverbs_destroy_flow *)call->in)->flow_handle);
	return flow ? object_destroy(flow) : EINVAL;
}

#define IN(name) sizeof(struct ib_uverbs_##name)
#define ASKS(name) {name, IN(name), IN(name##_resp)}
#define TELLS(name) {name, IN(name)}
#define DESTROYS(what, name, answer) {.in = IN(name), .out = answer, .destroys = true, .kind = what}

static const struct command plain[] = {
	[IB_USER_VERBS_CMD_GET_CONTEXT] = ASKS(get_context),
	[IB_USER_VERBS_CMD_QUERY_DEVICE] = ASKS(query_device),
	[IB_USER_VERBS_CMD_QUERY_PORT] = ASKS(query_port),
	[IB_USER_VERBS_CMD_ALLOC_PD] = ASKS(alloc_pd),
	[IB_USER_VERBS_CMD_DEALLOC_PD] = DESTROYS(PD, dealloc_pd, 0),
	[IB_USER_VERBS_CMD_CREATE_AH] = ASKS(create_ah),
	[IB_USER_VERBS_CMD_DESTROY_AH] = DESTROYS(AH, destroy_ah, 0),
	[IB_USER_VERBS_CMD_REG_MR] = ASKS(reg_mr),
	[IB_USER_VERBS_CMD_DEREG_MR] = DESTROYS(KEY, dereg_mr, 0),
	[IB_USER_VERBS_CMD_ALLOC_MW] = ASKS(alloc_mw),
	[IB_USER_VERBS_CMD_DEALLOC_MW] = DESTROYS(KEY, dealloc_mw, 0),
	[IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL] = ASKS(create_comp_channel),
	[IB_USER_VERBS_CMD_CREATE_CQ] = ASKS(create_cq),
	[IB_USER_VERBS_CMD_RESIZE_CQ] = ASKS(resize_cq),
	[IB_USER_VERBS_CMD_DESTROY_CQ] = DESTROYS(CQ, destroy_cq, IN(destroy_cq_resp)),
	[IB_USER_VERBS_CMD_CREATE_QP] = ASKS(create_qp),
	[IB_USER_VERBS_CMD_QUERY_QP] = ASKS(query_qp),
	[IB_USER_VERBS_CMD_MODIFY_QP] = TELLS(modify_qp),
	[IB_USER_VERBS_CMD_DESTROY_QP] = DESTROYS(QP, destroy_qp, IN(destroy_qp_resp)),
	[IB_USER_VERBS_CMD_ATTACH_MCAST] = TELLS(attach_mcast),
	[IB_USER_VERBS_CMD_DETACH_MCAST] = TELLS(detach_mcast),
	[IB_USER_VERBS_CMD_CREATE_SRQ] = ASKS(create_srq),
	[IB_USER_VERBS_CMD_MODIFY_SRQ] = TELLS(modify_srq),
	[IB_USER_VERBS_CMD_QUERY_SRQ] = ASKS(query_srq),
	[IB_USER_VERBS_CMD_DESTROY_SRQ] = DESTROYS(SRQ, destroy_srq, IN(destroy_srq_resp)),
	[IB_USER_VERBS_CMD_OPEN_XRCD] = ASKS(open_xrcd),
	[IB_USER_VERBS_CMD_CLOSE_XRCD] = DESTROYS(XRCD, close_xrcd, 0),
	[IB_USER_VERBS_CMD_CREATE_XSRQ] = {create_xsrq, IN(create_xsrq), IN(create_srq_resp)},
};

static const struct command extended[] = {
	[IB_USER_VERBS_EX_CMD_QUERY_DEVICE] = {query_device},
	[IB_USER_VERBS_EX_CMD_CREATE_CQ] = {create_cq, .skip = sizeof(uint64_t)},
	[IB_USER_VERBS_EX_CMD_CREATE_QP] = {create_qp, .skip = sizeof(uint64_t)},
	[IB_USER_VERBS_EX_CMD_MODIFY_QP] = {modify_qp},
	[IB_USER_VERBS_EX_CMD_MODIFY_CQ] = {modify_cq},
	[IB_USER_VERBS_EX_CMD_CREATE_FLOW] = {create_flow},
	[IB_USER_VERBS_EX_CMD_DESTROY_FLOW] = {destroy_flow},
};

int run_command(struct context *context, const void *buffer, size_t size)
{
	const struct ib_uverbs_cmd_hdr *header = buffer;
	bool ex = header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	uint32_t number = header->command & IB_USER_VERBS_CMD_COMMAND_MASK;
	const struct command *command = number >= (ex ? COUNT(extended) : COUNT(plain)) ? NULL : ex ? &extended[number] : &plain[number];
	if (!command || !(command->run || command->destroys)) {
		report("uverbs command %#x is not emulated", header->command);
		return EOPNOTSUPP;
	}
	if (device_failed && !command->destroys && command->run != detach_mcast)
		return EIO;
	int err = injected_error(number, context->device);
	if (err)
		return err;

	const void *body = header + 1;
	size_t in = command->in, out = command->out, driver_in, driver_out;
	void *response = NULL;
	if (ex) {
		const struct ib_uverbs_ex_cmd_hdr *more = body;
		body = more + 1;
		in = header->in_words * 8, driver_in = more->provider_in_words * 8;
		out = header->out_words * 8, driver_out = more->provider_out_words * 8;
		response = POINTER(more->response);
	} else {
		driver_in = size - sizeof *header - in;
		driver_out = header->out_words * 4 - out;
		if (out)
			response = POINTER(*(const uint64_t *)body);
	}
	if (in + command->skip > PART || out > PART || driver_in > PART || driver_out > PART) {
		report("uverbs command %#x has parts of %zu, %zu, %zu and %zu bytes", header->command, in, driver_in, out, driver_out);
		return EINVAL;
	}

	uint64_t parts[4][PART / 8] = {};
	struct call call = {context, parts[0], parts[1], parts[2], parts[3]};
	memcpy(call.in + command->skip, body, in);
	memcpy(call.driver_in, body + in, driver_in);
	err = command->destroys ? destroy(&call, command) : command->run(&call);
	if (!err && response) {
		memcpy(response, call.out, out);
		memcpy(response + out, call.driver_out, driver_out);
	}
	return err;
}
