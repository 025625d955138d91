package libverbs

import (
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/pollfd"
)

func (d *device) WatchEvents(find func(driver.Event) func(), failed func(error)) (func(), error) {
	watcher, err := pollfd.Watch(int(d.context.AsyncFD), func() error {
		var raw verbs.AsyncEvent
		if err := verbs.GetAsyncEvent(d.context, &raw); err != nil {
			return err
		}
		handle := find(describe(&raw))
		if err := verbs.AckAsyncEvent(&raw); err != nil {
			return err
		}
		if raw.EventType == verbs.IBV_EVENT_GID_CHANGE {
			d.oldGIDs.forget()
		}
		handle()
		return nil
	}, failed)
	if err != nil {
		return nil, err
	}
	return watcher.Stop, nil
}

func describe(raw *verbs.AsyncEvent) driver.Event {
	event := driver.Event{Type: raw.EventType}
	switch raw.EventType {
	case verbs.IBV_EVENT_CQ_ERR:
		event.CQ = raw.Element.CQ()
	case verbs.IBV_EVENT_QP_FATAL, verbs.IBV_EVENT_QP_REQ_ERR, verbs.IBV_EVENT_QP_ACCESS_ERR, verbs.IBV_EVENT_COMM_EST,
		verbs.IBV_EVENT_SQ_DRAINED, verbs.IBV_EVENT_PATH_MIG, verbs.IBV_EVENT_PATH_MIG_ERR, verbs.IBV_EVENT_QP_LAST_WQE_REACHED:
		event.QP = raw.Element.QP()
	case verbs.IBV_EVENT_SRQ_ERR, verbs.IBV_EVENT_SRQ_LIMIT_REACHED:
		event.SRQ = raw.Element.SRQ()
	case verbs.IBV_EVENT_PORT_ACTIVE, verbs.IBV_EVENT_PORT_ERR, verbs.IBV_EVENT_LID_CHANGE, verbs.IBV_EVENT_PKEY_CHANGE,
		verbs.IBV_EVENT_SM_CHANGE, verbs.IBV_EVENT_CLIENT_REREGISTER, verbs.IBV_EVENT_GID_CHANGE:
		event.Port = uint8(raw.Element.PortNum())
	}
	return event
}

func (d *device) CreateChannel() (*verbs.CompChannel, error) {
	return verbs.CreateCompChannel(d.context)
}

func (d *device) DestroyChannel(channel *verbs.CompChannel) error {
	return verbs.DestroyCompChannel(channel)
}

func (d *device) OpenBell(channel *verbs.CompChannel, owned bool) (driver.Bell, error) {
	bell, err := pollfd.NewBell(int(channel.FD), owned)
	if err != nil {
		return nil, err
	}
	return bell, nil
}

var (
	library       = ffi.NewLibrary("libibverbs.so.1")
	getCQEvent    = library.Symbol("ibv_get_cq_event")
	errnoLocation = library.Symbol("__errno_location")
	eventCalls    = sync.Pool{New: func() any { return new(eventCall) }}
)

// eventCall is what a call of ibv_get_cq_event needs. C takes the address of the
// result, which would otherwise move one to the heap for each event.
type eventCall struct {
	result *verbs.CQ
	stack  *ffi.Stack
}

func (d *device) GetCQEvent(channel *verbs.CompChannel, direct bool) (*verbs.CQ, error) {
	fn, err := getCQEvent.Resolve()
	if err != nil {
		return nil, err
	}
	c := eventCalls.Get().(*eventCall)
	defer eventCalls.Put(c)
	var status uintptr
	var errno syscall.Errno
	if direct && c.prepareDirect() {
		status, errno = c.callDirect(fn, channel)
	} else {
		status, _, errno = ffi.CallOut(fn, uintptr(unsafe.Pointer(channel)), uintptr(unsafe.Pointer(&c.result)))
	}
	if int32(status) != 0 {
		return nil, ffi.ErrnoError("ibv_get_cq_event", errno)
	}
	return c.result, nil
}

func (c *eventCall) prepareDirect() bool {
	if _, err := errnoLocation.Resolve(); err == nil && c.stack == nil {
		c.stack, _ = ffi.NewStack() // without one the call is scheduler-aware
	}
	return c.stack != nil
}

// callDirect stays on its thread, because a direct call leaves errno there.
func (c *eventCall) callDirect(fn ffi.Func, channel *verbs.CompChannel) (status uintptr, errno syscall.Errno) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if status, _ = ffi.DirectOut(c.stack, fn, uintptr(unsafe.Pointer(channel)), uintptr(unsafe.Pointer(&c.result))); int32(status) != 0 {
		locate, _ := errnoLocation.Resolve() // prepareDirect has found it
		errno = syscall.Errno(ffi.Load[int32](ffi.Pointer(ffi.Direct3(c.stack, locate, 0, 0, 0))))
	}
	return status, errno
}

func (d *device) AckCQEvents(cq *verbs.CQ, events uint32) {
	_ = verbs.AckCQEvents(cq, events) // fails only if the library lacks the symbol
}
