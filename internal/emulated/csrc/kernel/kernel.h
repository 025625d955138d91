// A stand-in for the kernel's uverbs device. It keeps the objects, memory keys
// and events that every device has. Each adapter's folder is linked with it,
// defines `adapter`, and owns the rings.
//
// One lock guards everything. It is held in every function below and in every
// function of the adapter.
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define POINTER(address) ((void *)(uintptr_t)(address))

enum kind { PD, KEY, CQ, QP, SRQ, AH, XRCD, FLOW, KINDS };
enum { ANY_CONTEXT = 0, MAX_GROUPS = 8, PORT_MTU = 4096, MAX_PORTS = 2, MAX_ENTRIES = 8, MULTICAST_LID = 0xc000 };

struct port {
	bool infiniband;
	uint8_t state;
	uint16_t lid, sm_lid;
	int gid_count, pkey_count;
	uint8_t gids[MAX_ENTRIES][16];
	uint16_t pkeys[MAX_ENTRIES];
};

// An event_file is a completion channel or a context's async descriptor.
struct event_file {
	int fd, users;
	bool async, closed;
	struct event *first, *last;
};

struct context {
	struct event_file *async;
	struct context *next;
	uint32_t qps_created;
	int device; // the number of its node
};

struct object {
	enum kind kind;
	uint32_t handle; // also the number of a QP, CQ or SRQ, and the index of a key
	struct context *context;
	struct object *next, *previous; // of the same kind
	uint64_t user_handle;
	int users;
	uint32_t completion_events_read, async_events_read;
	void *driver; // the adapter's, freed with the object
	struct mapping *mappings;
};

// A key is a memory region or a memory window.
struct key {
	struct object object;
	struct object *pd;
	uint32_t value, access;
	uint64_t iova, length;
	uint64_t start; // a region's address in the process; a window's in its region
	bool valid;
	uint8_t window;       // 0 for a region, or the window's type
	uint32_t region, qpn; // what a window is bound to
};

struct cq {
	struct object object;
	struct event_file *channel;
	uint32_t entries, flags, vector;
	struct ib_uverbs_cq_moderation moderation;
};

struct srq {
	struct object object;
	struct object *pd;
	uint32_t max_wr, max_sge, limit;
	struct object *xrcd; // null, like cq, unless it is an XRC SRQ
	struct cq *cq;
};

struct qp {
	struct object object;
	struct object *pd;            // or an XRC target's XRC domain
	struct cq *send_cq, *recv_cq; // null where an XRC QP has no such queue
	struct srq *srq;
	uint8_t type;
	bool unnumbered; // until a transition gives it its number
	struct ib_uverbs_query_qp_resp attr;
	uint8_t groups[MAX_GROUPS][16];
	int group_count;
};

// A flow gives a raw packet QP every frame of its port.
struct flow {
	struct object object;
	struct qp *qp;
};

struct ah {
	struct object object;
	struct object *pd;
	struct ib_uverbs_ah_attr attr;
};

// A call is one command. Its four parts are copies padded with zeros, so any
// version of a structure fits.
struct call {
	struct context *context;
	void *in, *out, *driver_in, *driver_out;
};

// A function that returns int returns 0 or an errno. Those marked optional may be null.
struct adapter {
	int (*get_context)(struct call *);
	void (*query_device)(struct call *, struct ib_uverbs_ex_query_device_resp *);
	void (*query_port)(struct ib_uverbs_query_port_resp *); // optional: changes what a RoCE port says
	bool (*allows_access)(uint32_t access);                 // of a region
	void (*map)(void *page, size_t size, uint64_t offset); // optional: hears of memory that the provider has mapped
	int (*alloc_pd)(struct call *, struct object *);
	int (*create_ah)(struct call *, struct ah *);
	int (*create_cq)(struct call *, struct cq *);
	int (*resize_cq)(struct call *, struct cq *, uint32_t entries); // optional
	int (*create_srq)(struct call *, struct srq *);                 // optional
	int (*create_qp)(struct call *, struct qp *);
	void (*state_changed)(struct qp *);
	void (*destroy_qp)(struct qp *); // optional
	// Optional, in place of is_standard_transition. It may fill in the driver's answer.
	bool (*allows_transition)(struct call *, struct qp *, enum ibv_qp_state to, uint32_t mask);
	int (*check_query)(struct qp *, uint32_t mask);
	// step does the work that the rings hold, and tells whether there was any.
	bool (*step)(void);
};

extern const struct adapter adapter;

// object.c
extern struct object *objects[KINDS];
#define EACH(type, name, kind) for (type *name = (type *)objects[kind]; name; name = (type *)((struct object *)name)->next)
void *allocate(size_t size);
void *object_new(struct context *, enum kind, size_t size);
void *object_find(struct context *, enum kind, uint32_t handle);
// object_map returns a second address for memory that the provider has just mapped.
// It lasts as long as the object, which a provider may unmap before destroying.
void *object_map(struct object *, void *page, size_t size);
// object_own unmaps memory when the object is destroyed.
void object_own(struct object *, void *address, size_t size);
int object_destroy(struct object *);
void context_destroy(struct context *);

// event.c
struct event_file *event_file_new(bool async);
void event_file_release(struct event_file *);
bool event_take(struct event_file *, void *buffer);
void events_forget(struct event_file *, struct object *);
void raise_completion(struct cq *);
void raise_async(struct object *, enum ibv_event_type);
void raise_port(enum ibv_event_type, int port);

// memory.c
struct key *region_new(struct context *, struct object *pd, uint64_t start, uint64_t length, uint64_t iova, uint32_t access);
struct key *key_find(uint32_t value);
// translate returns the memory that qp reaches through a key, or null if the
// key, its domain, its access or its bounds forbid it.
void *translate(struct qp *, uint32_t key, uint64_t address, uint64_t length, uint32_t access);
int reg_mr(struct call *), alloc_mw(struct call *);

// device.c
extern struct context *contexts;
// basic leaves the adapter without its optional features.
extern bool basic;
int get_context(struct call *), query_device(struct call *);
int alloc_pd(struct call *), create_ah(struct call *);

// dmabuf.c
int run_ioctl(struct context *, void *argument);

// port.c
extern int port_count;
struct port *port_at(unsigned number); // or null
bool has_gid(const struct port *, const uint8_t gid[16]);
bool is_ipv4(const uint8_t gid[16]), is_multicast(const uint8_t gid[16]);
bool is_valid_path(unsigned port, bool global, unsigned sgid_index);
// reaches tells whether a packet on that path arrives at a QP's port, and in its partition.
bool reaches(const struct qp *from, const struct ib_uverbs_qp_dest *path, const struct qp *to);
int query_port(struct call *);

// fault.c
extern bool device_failed, device_removed;
enum { READ_ASYNC_EVENT = -1, READ_CQ_EVENT = -2 }; // beside the numbers of commands
int injected_error(int command, int device);

// queue.c
int create_comp_channel(struct call *), create_cq(struct call *), resize_cq(struct call *), modify_cq(struct call *);
int open_xrcd(struct call *), create_xsrq(struct call *);
int create_srq(struct call *), modify_srq(struct call *), query_srq(struct call *);

// qp.c
void qp_set_state(struct qp *, enum ibv_qp_state);
bool is_standard_transition(struct qp *, enum ibv_qp_state to, uint32_t mask);
int qp_group(struct qp *, const uint8_t gid[16]);
int create_qp(struct call *), modify_qp(struct call *), query_qp(struct call *);
int attach_mcast(struct call *), detach_mcast(struct call *), create_flow(struct call *);

// command.c
int run_command(struct context *, const void *buffer, size_t size);

// file.c
void file_add_events(struct event_file *);
struct event_file *file_events(int fd);

// run.c
void lock(void), unlock(void);
void start_thread(void);
void catch_up(void);
// While it is held, the adapter starts no request.
extern enum hold { RELEASED, HELD, UNTIL_EVENT } hold;
void release(void);
uint64_t now_ns(void);
// expired tells whether a timer has run out. A step by hand ends every timer.
bool expired(uint64_t deadline);
// report records what the emulation does not understand, which fails the run.
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));
