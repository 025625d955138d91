/* Ports, GID tables and P_Keys. */
#include "fake.h"

#undef ibv_query_port

struct port *find_port(struct device *dev, uint32_t number)
{
	return number >= 1 && number <= dev->config.ports ? &dev->ports[number - 1] : NULL;
}

static bool in_use(const struct ibv_gid_entry *entry) { return entry->port_num != 0; }

int check_address(struct device *dev, const struct ibv_ah_attr *attr)
{
	struct port *port = find_port(dev, attr->port_num);

	if (!port)
		return EINVAL;
	if (!attr->is_global)
		return dev->config.infiniband && attr->dlid ? 0 : EINVAL;
	if (attr->grh.sgid_index >= MAX_GIDS)
		return EINVAL;
	return in_use(&port->gids[attr->grh.sgid_index]) ? 0 : ENODATA;
}

int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr, size_t size)
{
	LOCK(CONTEXT(context)->obj.dev);
	struct port *port = find_port(dev, number);

	int error = command(&CONTEXT(context)->obj, V_query_port) ?: port ? 0 : EINVAL;
	if (!error)
		memcpy(attr, &port->attr, size < sizeof(*attr) ? size : sizeof(*attr));
	return error;
}

/* The exported symbol knows only the struct of old. */
int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *attr)
{
	return query_port(context, number, (struct ibv_port_attr *)attr, offsetof(struct ibv_port_attr, port_cap_flags2));
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t number, uint32_t index, struct ibv_gid_entry *entry,
		      uint32_t flags, size_t size)
{
	LOCK(CONTEXT(context)->obj.dev);
	struct port *port = find_port(dev, number);

	int error = command(&CONTEXT(context)->obj, V_query_gid);
	if (error)
		return error;
	if (!port || index >= MAX_GIDS || flags || size < sizeof(*entry))
		return EINVAL;
	if (!in_use(&port->gids[index]))
		return ENODATA;
	*entry = port->gids[index];
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t max, uint32_t flags,
			     size_t size)
{
	size_t n = 0;

	for (uint32_t port = 1; port <= CONTEXT(context)->obj.dev->config.ports; port++)
		for (uint32_t index = 0; index < MAX_GIDS; index++) {
			struct ibv_gid_entry entry;
			int error = _ibv_query_gid_ex(context, port, index, &entry, flags, size);
			if (error == ENODATA)
				continue;
			if (error || n == max)
				return -(error ?: EINVAL);
			entries[n++] = entry;
		}
	return n;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	struct ibv_gid_entry entry = {0};
	int error = ibv_query_gid_ex(context, port, index, &entry, 0);

	if (error && error != ENODATA)
		return -1;
	*gid = entry.gid;
	return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	LOCK(CONTEXT(context)->obj.dev);

	if (command(&CONTEXT(context)->obj, V_query_pkey) || !find_port(dev, port) || index != 0)
		return -1;
	*pkey = 0xffff;
	return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey) { return pkey == 0xffff ? 0 : -1; }
