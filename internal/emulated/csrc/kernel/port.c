// The ports, and which packets pass between them. Their settings are files of
// sysfs, which libibverbs reads too, and which port.go writes.
#include <stdarg.h>
#include <stdio.h>

#include "kernel.h"

// A router has this LID in every subnet. port.go has the same number.
enum { ROUTER_LID = 0xb000, FULL_MEMBER = 0x8000 };

static struct port ports[MAX_PORTS];
int port_count;

struct port *port_at(unsigned number) { return number - 1 < port_count ? &ports[number - 1] : NULL; }

// scan reads a file of a port, and tells whether it matched the format.
static bool scan(int port, const char *name, int index, const char *format, ...)
{
	static char *device;
	if (!device && asprintf(&device, "%s/class/infiniband/%s", getenv("SYSFS_PATH"), getenv("VERBS_EMULATED_DEVICE")) < 0)
		abort();
	char path[4096];
	snprintf(path, sizeof path, index < 0 ? "%s/ports/%d/%s" : "%s/ports/%d/%s/%d", device, port, name, index);
	FILE *file = fopen(path, "re");
	if (!file)
		return false;
	va_list args;
	va_start(args, format);
	int matched = vfscanf(file, format, args);
	va_end(args);
	fclose(file);
	return matched > 0;
}

static bool load(int number, struct port *p)
{
	*p = (struct port){};
	char layer;
	if (!scan(number, "link_layer", -1, "%c", &layer) || !scan(number, "state", -1, "%hhu", &p->state))
		return false;
	p->infiniband = layer == 'I';
	scan(number, "lid", -1, "%hx", &p->lid);
	scan(number, "sm_lid", -1, "%hx", &p->sm_lid);
	while (p->pkey_count < MAX_ENTRIES && scan(number, "pkeys", p->pkey_count, "%hx", &p->pkeys[p->pkey_count]))
		p->pkey_count++;
	for (char text[40]; p->gid_count < MAX_ENTRIES && scan(number, "gids", p->gid_count, "%39s", text); p->gid_count++)
		for (int i = 0; i < 16; i++)
			sscanf(text + 2 * i + i / 2, "%2hhx", &p->gids[p->gid_count][i]);
	return true;
}

// A change raises the events that it would from a subnet manager.
__attribute__((constructor)) EXPORT void emulated_load_ports(void)
{
	lock();
	int count = 0;
	for (struct port now; count < MAX_PORTS && load(count + 1, &now);) {
		struct port was = ports[count];
		ports[count++] = now;
		if (was.lid != now.lid)
			raise_port(IBV_EVENT_LID_CHANGE, count);
		if (memcmp(was.gids, now.gids, sizeof now.gids))
			raise_port(IBV_EVENT_GID_CHANGE, count);
		if (memcmp(was.pkeys, now.pkeys, sizeof now.pkeys))
			raise_port(IBV_EVENT_PKEY_CHANGE, count);
		if (was.sm_lid != now.sm_lid) {
			raise_port(IBV_EVENT_SM_CHANGE, count);
			raise_port(IBV_EVENT_CLIENT_REREGISTER, count);
		}
		if ((was.state == IBV_PORT_ACTIVE) != (now.state == IBV_PORT_ACTIVE))
			raise_port(now.state == IBV_PORT_ACTIVE ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, count);
	}
	port_count = count;
	unlock();
}

int query_port(struct call *call)
{
	struct port *p = port_at(((struct ib_uverbs_query_port *)call->in)->port_num);
	if (!p)
		return EINVAL;
	*(struct ib_uverbs_query_port_resp *)call->out = (struct ib_uverbs_query_port_resp){
		.port_cap_flags = p->infiniband ? 0 : IBV_PORT_IP_BASED_GIDS,
		.max_msg_sz = 1 << 30,
		.gid_tbl_len = p->gid_count,
		.pkey_tbl_len = p->pkey_count,
		.lid = p->lid,
		.sm_lid = p->sm_lid,
		.state = p->state,
		.phys_state = p->state == IBV_PORT_DOWN ? 3 : 5,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.active_width = 2,
		.active_speed = 32,
		.link_layer = p->infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
		.flags = p->infiniband ? 0 : IBV_QPF_GRH_REQUIRED,
	};
	if (adapter.query_port)
		adapter.query_port(call->out);
	return 0;
}

bool has_gid(const struct port *p, const uint8_t gid[16])
{
	for (int i = 0; i < p->gid_count; i++)
		if (!memcmp(gid, p->gids[i], 16))
			return true;
	return false;
}

bool is_ipv4(const uint8_t gid[16]) { return !memcmp(gid, (uint8_t[12]){[10] = 0xff, 0xff}, 12); }

bool is_multicast(const uint8_t gid[16]) { return gid[0] == 0xff || (is_ipv4(gid) && gid[12] >> 4 == 0xe); }

bool is_valid_path(unsigned port, bool global, unsigned sgid_index)
{
	struct port *p = port_at(port);
	return p && (global ? sgid_index < p->gid_count : p->infiniband);
}

// Two limited members of a partition do not reach each other.
static bool share_partition(uint16_t a, uint16_t b) { return a & ~FULL_MEMBER && !((a ^ b) & ~FULL_MEMBER) && (a | b) & FULL_MEMBER; }

bool reaches(const struct qp *from, const struct ib_uverbs_qp_dest *path, const struct qp *to)
{
	const struct port *a = port_at(from->attr.port_num), *b = port_at(to->attr.port_num);
	if (!a || !b || a->state != IBV_PORT_ACTIVE || b->state != IBV_PORT_ACTIVE || a->infiniband != b->infiniband ||
	    !share_partition(a->pkeys[from->attr.pkey_index], b->pkeys[to->attr.pkey_index]))
		return false;
	bool to_group = path->is_global && is_multicast(path->dgid);
	if (path->is_global && !to_group && !has_gid(b, path->dgid))
		return false;
	if (!a->infiniband)
		return true;
	if (!memcmp(a->gids[0], b->gids[0], 8))
		return to_group ? path->dlid >= MULTICAST_LID : path->dlid == b->lid;
	// Another subnet is reached through a router, by its own LID or by the FLID in the peer's GID.
	uint16_t flid = path->dgid[4] << 8 | path->dgid[5];
	return path->is_global && !to_group && path->hop_limit > 1 && (path->dlid == ROUTER_LID || (flid && path->dlid == flid));
}
