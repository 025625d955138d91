package cm

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
)

// Match these with [errors.Is]. After Close, errors match both [net.ErrClosed]
// and [ibverbs.ErrClosed].
var (
	// ErrRefused means that the host answered and nobody listens on the port.
	ErrRefused = errors.New("connection refused: nobody is listening")
	// ErrUnreachable means that no RDMA device has a route to the address, or
	// that the host did not answer.
	ErrUnreachable = errors.New("address unreachable over RDMA")
	// ErrDisconnected means that the peer ended the connection or gave up the
	// handshake, or that its process ended.
	ErrDisconnected = errors.New("peer disconnected")
	// ErrDeviceRemoved means that the local device went away.
	ErrDeviceRemoved = errors.New("RDMA device removed")
)

var errClosed error = closedError{}

type closedError struct{}

func (closedError) Error() string { return "use of closed RDMA connection" }

func (closedError) Is(target error) bool {
	return target == net.ErrClosed || target == ibverbs.ErrClosed
}

// Reasons for a rejection, from the InfiniBand specification.
const (
	rejectNoService = 8
	rejectConsumer  = 28
)

// RejectError means that the listening end turned a connection away.
type RejectError struct {
	// Code is InfiniBand's reject reason. It is 28 when the peer's program
	// decided, and otherwise names a fault that the peer's kernel found.
	Code int
	// Reason is what the peer gave to [Request.Reject]. InfiniBand and RoCE
	// pad it with zeros.
	Reason []byte
}

func (e *RejectError) Error() string {
	text := "connection rejected"
	if e.Code != rejectConsumer {
		text += fmt.Sprintf(" with code %d", e.Code)
	}
	if reason := bytes.TrimRight(e.Reason, "\x00"); len(reason) > 0 {
		text += fmt.Sprintf(": %q", reason)
	}
	return text
}

// failure returns the error that an event stands for, or nil if it is none.
func (e event) failure() error {
	switch e.kind {
	case rdmacm.RDMA_CM_EVENT_ADDR_ERROR, rdmacm.RDMA_CM_EVENT_ROUTE_ERROR, rdmacm.RDMA_CM_EVENT_UNREACHABLE:
		// The kernel gives a negative errno. librdmacm gives -1 when it cannot
		// open the device that the kernel chose.
		if e.status == -1 {
			return diagnose(fmt.Errorf("%v: librdmacm could not open or query the device", e.kind))
		}
		return fmt.Errorf("%w: %v: %w", ErrUnreachable, e.kind, e.errno())
	case rdmacm.RDMA_CM_EVENT_CONNECT_ERROR:
		return fmt.Errorf("handshake failed: %w", e.errno())
	case rdmacm.RDMA_CM_EVENT_REJECTED:
		// iWARP gives an errno in place of a reason.
		if e.status == rejectNoService || e.status == -int32(syscall.ECONNREFUSED) && len(e.data) == 0 {
			return ErrRefused
		}
		return &RejectError{Code: int(e.status), Reason: e.data}
	case rdmacm.RDMA_CM_EVENT_DISCONNECTED:
		return ErrDisconnected
	case rdmacm.RDMA_CM_EVENT_DEVICE_REMOVAL:
		return ErrDeviceRemoved
	}
	return e.err
}

func (e event) errno() syscall.Errno { return syscall.Errno(max(e.status, -e.status)) }

// diagnose adds the descriptor limit to err if that is the likely cause, since
// the libraries report most failures to open a file as a missing device.
func diagnose(err error) error {
	if limit := spareDescriptors(); limit != nil && !errors.Is(err, limit) {
		return fmt.Errorf("%w: %w", err, limit)
	}
	return err
}

func opError(op string, address netip.AddrPort, err error) error {
	e := &net.OpError{Op: op, Net: network, Err: err}
	if address.IsValid() {
		e.Addr = netAddr{address}
	}
	return e
}

// The room for private data in InfiniBand's messages, which RoCE shares.
const (
	maxRequestData = 56
	maxAcceptData  = 196
	maxRejectData  = 148
)

func checkData(data []byte, limit int) error {
	if len(data) > limit {
		return fmt.Errorf("%w: %d bytes of private data, and %d fit", ibverbs.ErrInvalid, len(data), limit)
	}
	return nil
}
