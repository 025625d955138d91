// Package driver is the interface between package ibverbs and a device.
//
// Its methods mirror the verbs of the same names, and fail with the same errno
// values. Objects are named by the handle structs of package verbs. A driver
// written in Go allocates those itself, and fills in the fields that
// libibverbs would.
package driver

import (
	"context"
	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// Info identifies a device.
type Info struct {
	Name string
	// GUID is the node GUID, in host order.
	GUID uint64
}

// Host is the devices of one machine.
type Host interface {
	Devices() ([]Info, error)
	// Open takes a name from Devices.
	Open(name string) (Device, error)
	System() System
}

// Device is an open device. Its methods may be called concurrently, except
// that calls on one queue never overlap.
type Device interface {
	Identity
	Events
	Memory
	Queues
	Addresses
	// Close is called last, and only by whoever opened the device.
	Close() error
}

// Identity says what a device is.
type Identity interface {
	// Context tells open devices apart, and has NumCompVectors.
	Context() *verbs.Context
	// HasHandles reports whether handles may be passed to package verbs.
	HasHandles() bool
	Name() string
	Transport() verbs.TransportType
	Quirks() quirks.Quirks
	System() System
	QueryDevice(attr *verbs.DeviceAttrEx) error
	QueryPort(port uint8, attr *verbs.PortAttr) error
	// QueryGIDs returns the entries of a port's table that are in use.
	QueryGIDs(port uint8, attr *verbs.PortAttr) ([]verbs.GIDEntry, error)
	// QueryPKey returns a P_Key in host order, or 0 for a free slot.
	QueryPKey(port uint8, index uint16) (uint16, error)
	// WallClock converts a completion's timestamp to nanoseconds since 1970, or gives errors.ErrUnsupported.
	WallClock(ticks uint64) (uint64, error)
}

// Event is an asynchronous event, with at most one subject.
type Event struct {
	Type verbs.EventType
	Port uint8
	CQ   *verbs.CQ
	QP   *verbs.QP
	SRQ  *verbs.SRQ
}

// Events delivers notifications. Each watch calls back from one goroutine of
// its own, with no lock of the driver held. failed is the last call of a watch
// that ends by itself. stop waits for a call in progress.
type Events interface {
	// WatchEvents calls find for each event while its subject cannot be
	// destroyed, acknowledges the event, and calls what find returned.
	WatchEvents(find func(Event) (handle func()), failed func(error)) (stop func(), err error)
	CreateChannel() (*verbs.CompChannel, error)
	DestroyChannel(channel *verbs.CompChannel) error
	// OpenBell is called once for a channel. One that is not owned gets its blocking mode back.
	OpenBell(channel *verbs.CompChannel, owned bool) (Bell, error)
	// GetCQEvent never blocks while the channel has a bell. EAGAIN and EINTR from it are harmless.
	// With direct it does not tell the scheduler, which would wake the runtime's monitor thread.
	GetCQEvent(channel *verbs.CompChannel, direct bool) (*verbs.CQ, error)
	AckCQEvents(cq *verbs.CQ, events uint32)
}

// Bell tells when a channel has an event. It may err towards true.
type Bell interface {
	// Wait blocks until there is an event, ctx is done or Interrupt is called,
	// and reports whether there is one. One call runs at a time.
	Wait(ctx context.Context) (bool, error)
	// Interrupt ends the Wait in progress, or else the next. It takes no lock of the driver.
	Interrupt()
	Pending() bool
	// Close may overlap Wait and Interrupt.
	Close()
}

// Memory manages domains, regions and windows.
type Memory interface {
	AllocPD() (*verbs.PD, error)
	DeallocPD(pd *verbs.PD) error
	RegMR(pd *verbs.PD, memory []byte, access verbs.AccessFlags) (*verbs.MR, error)
	// RegDMABufMR makes a region that requests address from iova on.
	RegDMABufMR(pd *verbs.PD, fd int32, offset, length, iova uint64, access verbs.AccessFlags) (*verbs.MR, error)
	DeregMR(mr *verbs.MR) error
	// AwaitPlacement returns once a software device has placed each segment whose key it has already checked.
	AwaitPlacement() error
	AllocMW(pd *verbs.PD, kind verbs.MWType) (*verbs.MW, error)
	DeallocMW(mw *verbs.MW) error
}

// Addresses manages the destinations of datagrams.
type Addresses interface {
	CreateAH(pd *verbs.PD, attr *verbs.AHAttr) (*verbs.AH, error)
	DestroyAH(ah *verbs.AH) error
	AttachMcast(qp *verbs.QP, gid *verbs.GID, lid uint16) error
	DetachMcast(qp *verbs.QP, gid *verbs.GID, lid uint16) error
}
