// Package errs has the errors of package ibverbs, for its internal packages.
package errs

import (
	"errors"
	"fmt"
)

// Package ibverbs exports these under the same names, and says what they mean.
var (
	ErrClosed          = errors.New("use of closed RDMA object")
	ErrNoDevice        = errors.New("no RDMA device")
	ErrNoLibrary       = fmt.Errorf("%w: no RDMA library", ErrNoDevice)
	ErrNoKernelSupport = fmt.Errorf("%w: no RDMA support in the kernel", ErrNoDevice)
	ErrNoProvider      = fmt.Errorf("%w: no provider library", ErrNoDevice)
	ErrNoDeviceNode    = fmt.Errorf("%w: a device node is missing", ErrNoDevice)
	ErrDeviceForbidden = fmt.Errorf("%w: a device node is forbidden", ErrNoDevice)
	ErrNoAddress       = errors.New("no usable RDMA address")
	ErrAddressGone     = errors.New("the local RDMA address was removed")
	ErrUnreachable     = errors.New("address unreachable over RDMA")
	ErrCannotPin       = errors.New("the memory cannot be pinned")
	ErrDeviceFailed    = errors.New("RDMA device failed or was removed")
	ErrPortDown        = errors.New("the RDMA port went down")
	ErrOverrun         = errors.New("completion queue overrun")
	ErrQueueFull       = errors.New("work queue is full")
	ErrFlushed         = errors.New("request flushed")
	ErrInvalid         = errors.New("invalid argument")
	ErrRange           = errors.New("outside the memory region")
)

// Invalid returns an error that matches [ErrInvalid].
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// InRange checks a setting. A limit of zero is one that the device does not report.
func InRange[L int | int32 | uint32](name string, value int, limit L) error {
	const largest = 1<<31 - 1
	switch {
	case value < 0:
		return Invalid("%s is %d", name, value)
	case limit > 0 && int64(value) > int64(limit):
		return Invalid("%s is %d, and the most is %d", name, value, limit)
	case value > largest:
		return Invalid("%s is %d, and the most is %d", name, value, largest)
	}
	return nil
}

// During says what was being done when err, which may be nil, happened.
func During(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", action, Explain(err))
}
