package ibverbs

import (
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

// Errors to test for with [errors.Is].
var (
	// ErrClosed means that the object, or one that it depends on, was closed.
	ErrClosed = errs.ErrClosed
	// ErrNoDevice means that the host has no such device, or none that this
	// process can use. The next five say why, and match it too.
	ErrNoDevice = errs.ErrNoDevice
	// ErrNoLibrary means that libibverbs or librdmacm cannot be loaded.
	ErrNoLibrary = errs.ErrNoLibrary
	// ErrNoKernelSupport means that the kernel offers no RDMA to programs.
	ErrNoKernelSupport = errs.ErrNoKernelSupport
	// ErrNoProvider means that the kernel has the device, and libibverbs has no driver for it.
	ErrNoProvider = errs.ErrNoProvider
	// ErrNoDeviceNode means that the kernel has the device, and /dev/infiniband lacks its file.
	ErrNoDeviceNode = errs.ErrNoDeviceNode
	// ErrDeviceForbidden means that this process may not open the device's file.
	ErrDeviceForbidden = errs.ErrDeviceForbidden
	// ErrNoAddress means that a port has no GID that this network namespace can
	// use, or none that matches a [Source].
	ErrNoAddress = errs.ErrNoAddress
	// ErrAddressGone means that the local address of a QP or an [AH] was removed.
	ErrAddressGone = errs.ErrAddressGone
	// ErrUnreachable means that the host has no route to a peer's address, or
	// that the next hop does not answer.
	ErrUnreachable = errs.ErrUnreachable
	// ErrCannotPin means that the kernel refuses to register this kind of
	// memory. Too much memory gives a [*MemlockError] instead.
	ErrCannotPin = errs.ErrCannotPin
	// ErrDeviceFailed means that the device failed or was removed. All that is left to do is to close it.
	ErrDeviceFailed = errs.ErrDeviceFailed
	// ErrPortDown is the cause of a QP that failed along with its link. See [QP.Err].
	ErrPortDown = errs.ErrPortDown
	// ErrOverrun means that a CQ had no room for a completion, and lost it.
	ErrOverrun = errs.ErrOverrun
	// ErrQueueFull means that a work queue has no room until completions are taken.
	ErrQueueFull = errs.ErrQueueFull
	// ErrFlushed marks a request that was discarded because its QP had already failed.
	ErrFlushed = errs.ErrFlushed
	// ErrInvalid means that an argument was refused before it reached the device.
	ErrInvalid = errs.ErrInvalid
	// ErrRange means that a request reaches outside its local or remote region.
	ErrRange = errs.ErrRange
)

func invalid(format string, args ...any) error { return errs.Invalid(format, args...) }

func inRange[L int | int32 | uint32](name string, value int, limit L) error {
	return errs.InRange(name, value, limit)
}

func during(action string, err error) error { return errs.During(action, err) }
