package memdev

import (
	"fmt"
	"sync/atomic"
	"syscall"

	"github.com/genverbs/verbs/ffi"
)

// Verb is the C name of a call, for errors and for Intercept.
type Verb string

// The verbs.
const (
	OpenDevice     Verb = "ibv_open_device"
	CloseDevice    Verb = "ibv_close_device"
	QueryDevice    Verb = "ibv_query_device_ex"
	QueryPort      Verb = "ibv_query_port"
	QueryGIDs      Verb = "ibv_query_gid_table"
	GetAsyncEvent  Verb = "ibv_get_async_event"
	CreateChannel  Verb = "ibv_create_comp_channel"
	DestroyChannel Verb = "ibv_destroy_comp_channel"
	GetCQEvent     Verb = "ibv_get_cq_event"
	AllocPD        Verb = "ibv_alloc_pd"
	DeallocPD      Verb = "ibv_dealloc_pd"
	RegMR          Verb = "ibv_reg_mr"
	RegDMABufMR    Verb = "ibv_reg_dmabuf_mr"
	DeregMR        Verb = "ibv_dereg_mr"
	AllocMW        Verb = "ibv_alloc_mw"
	DeallocMW      Verb = "ibv_dealloc_mw"
	CreateAH       Verb = "ibv_create_ah"
	DestroyAH      Verb = "ibv_destroy_ah"
	AttachMcast    Verb = "ibv_attach_mcast"
	DetachMcast    Verb = "ibv_detach_mcast"
	CreateCQ       Verb = "ibv_create_cq"
	ResizeCQ       Verb = "ibv_resize_cq"
	ModifyCQ       Verb = "ibv_modify_cq"
	DestroyCQ      Verb = "ibv_destroy_cq"
	CreateQP       Verb = "ibv_create_qp_ex"
	ModifyQP       Verb = "ibv_modify_qp"
	QueryQP        Verb = "ibv_query_qp"
	DestroyQP      Verb = "ibv_destroy_qp"
	CreateSRQ      Verb = "ibv_create_srq"
	ModifySRQ      Verb = "ibv_modify_srq"
	DestroySRQ     Verb = "ibv_destroy_srq"
	PostSend       Verb = "ibv_post_send"
	PostRecv       Verb = "ibv_post_recv"
	PollCQ         Verb = "ibv_poll_cq"
	ArmCQ          Verb = "ibv_req_notify_cq"
)

// The verbs of the connection manager.
const (
	CreateID     Verb = "rdma_create_id"
	DestroyID    Verb = "rdma_destroy_id"
	SetOption    Verb = "rdma_set_option"
	BindAddr     Verb = "rdma_bind_addr"
	Listen       Verb = "rdma_listen"
	ResolveAddr  Verb = "rdma_resolve_addr"
	ResolveRoute Verb = "rdma_resolve_route"
	InitQPAttr   Verb = "rdma_init_qp_attr"
	Connect      Verb = "rdma_connect"
	Accept       Verb = "rdma_accept"
	Reject       Verb = "rdma_reject"
	Establish    Verb = "rdma_establish"
	Disconnect   Verb = "rdma_disconnect"

	JoinMulticast Verb = "rdma_join_multicast_ex"
)

// These are part of normal running, and so must not allocate.
var (
	errSendQueueFull error = &ffi.Error{Func: string(PostSend), Errno: syscall.ENOMEM}
	errRecvQueueFull error = &ffi.Error{Func: string(PostRecv), Errno: syscall.ENOMEM}
	errNoEvent       error = &ffi.Error{Func: string(GetCQEvent), Errno: syscall.EAGAIN}
)

// refuse returns the error that package verbs would, with the reason that a real device keeps to itself.
func refuse(verb Verb, errno syscall.Errno, format string, args ...any) error {
	return fmt.Errorf("%w (%s)", &ffi.Error{Func: string(verb), Errno: errno}, fmt.Sprintf(format, args...))
}

// interceptor is a [Device]'s for its verbs, and a [Host]'s for those of the connection manager.
type interceptor struct {
	f atomic.Pointer[func(Verb) error]
}

// Intercept has f called at the start of each verb, with no lock held, until
// it is given nil. f may block. If it returns an error, the verb fails with it
// and has no effect, except that with the quirk QueuesWithoutBadWR sends are queued.
func (i *interceptor) Intercept(f func(Verb) error) { i.f.Store(&f) }

// intercept needs the network unlocked.
func (i *interceptor) intercept(verb Verb) error {
	if f := i.f.Load(); f != nil && *f != nil {
		return (*f)(verb)
	}
	return nil
}

// enter starts a control verb. Unless it fails, the network is locked.
func (d *Device) enter(verb Verb) error {
	if err := d.intercept(verb); err != nil {
		return err
	}
	d.net.lock()
	if d.dead {
		d.net.unlock()
		return refuse(verb, syscall.EIO, "%s has failed", d.config.Name)
	}
	return nil
}

// create runs a verb that makes an object.
func create[T any](c *context, verb Verb, build func() (T, error)) (made T, err error) {
	if err := c.dev.enter(verb); err != nil {
		return made, err
	}
	defer c.net.unlock()
	if c.closed {
		return made, refuse(verb, syscall.EBADF, "the device is closed")
	}
	return build()
}

// with runs a verb on the object that a handle names.
func with[H, T any](c *context, verb Verb, objects map[*H]*T, handle *H, use func(*T) error) error {
	if err := c.dev.enter(verb); err != nil {
		return err
	}
	defer c.net.unlock()
	object, err := find(verb, objects, handle)
	if err != nil {
		return err
	}
	return use(object)
}

// destroy runs a verb that ends an object. That works on a failed device too.
// A removed one gives EIO, since the kernel has ended the object already.
func destroy[H, T any](c *context, verb Verb, objects map[*H]*T, handle *H, end func(*T) error) error {
	if err := c.dev.intercept(verb); err != nil {
		return err
	}
	c.net.lock()
	defer c.net.unlock()
	for c.reported != nil && c.reported.is(handle) {
		c.net.changed.Wait()
	}
	object, err := find(verb, objects, handle)
	if err != nil {
		return err
	}
	if err := end(object); err != nil {
		return err
	}
	delete(objects, handle)
	if c.dev.dead && c.dev.removed {
		return refuse(verb, syscall.EIO, "%s was removed", c.Name())
	}
	return nil
}

func find[H, T any](verb Verb, objects map[*H]*T, handle *H) (*T, error) {
	if object := objects[handle]; object != nil {
		return object, nil
	}
	return nil, refuse(verb, syscall.EINVAL, "the %T is nil, destroyed, or of another open device", handle)
}

func inUse(verb Verb, users int, by string) error {
	if users > 0 {
		return refuse(verb, syscall.EBUSY, "it is in use by %d %s", users, by)
	}
	return nil
}
