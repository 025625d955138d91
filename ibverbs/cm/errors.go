package cm

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// Match these with [errors.Is]. After Close, errors match both [net.ErrClosed]
// and [ibverbs.ErrClosed].
var (
	// ErrRefused means that the host answered and nobody listens on the port.
	// It matches [syscall.ECONNREFUSED], as a [*RejectError] does.
	ErrRefused error = refusedError{}
	// ErrUnreachable means that no RDMA device has a route to the address, or
	// that the host did not answer.
	ErrUnreachable = ibverbs.ErrUnreachable
	// ErrDisconnected means that the peer ended the connection or gave up the
	// handshake, or that its process ended.
	ErrDisconnected = errors.New("peer disconnected")
	// ErrDeviceRemoved means that the local device went away.
	ErrDeviceRemoved = errors.New("RDMA device removed")
	// ErrPeerSilent means that the peer did not answer within [Config.KeepAlive],
	// or before a request's retries ran out.
	ErrPeerSilent = errors.New("peer does not answer")
	// ErrPathMTU means that the dialler's packets are too large for the
	// listener's port. It is matched by a [*RejectError] that gives both sizes.
	ErrPathMTU = errors.New("path MTU too large for the peer")
	// ErrPeerShortage means that the listener lacks the memory, descriptors or
	// device resources for one more connection. It is matched by a [*RejectError]
	// that says which.
	ErrPeerShortage = errors.New("the peer is short of resources")
)

var (
	errOtherDevice  = errors.New("the PD is of another device")
	errSlowListener = errors.New("the listener did not answer")
	errAddressMoved = errors.New("the local address moved to another port")
	errHungUp       = errors.New("this end disconnected")
	errQPClosed     = fmt.Errorf("%w: its QP was aborted, reset or closed", errClosed)
)

// twofoldError is a QP's failure that may also be reported as a disconnection:
// any on iWARP, and one at the peer. It matches both, whichever was heard of first.
type twofoldError struct{ error }

func (e twofoldError) Unwrap() []error { return []error{e.error, ErrDisconnected} }

// failedAtPeer reports whether the peer's QP has failed with a request. It
// does when its process dies, since the kernel frees its regions before it disconnects.
func failedAtPeer(cause error) bool {
	failed, ok := errors.AsType[*ibverbs.CompletionError](cause)
	return ok && slices.Contains([]verbs.WCStatus{verbs.IBV_WC_REM_ACCESS_ERR, verbs.IBV_WC_REM_OP_ERR, verbs.IBV_WC_REM_INV_REQ_ERR}, failed.Status)
}

type refusedError struct{}

func (refusedError) Error() string { return "connection refused: nobody is listening" }

func (refusedError) Is(target error) bool { return target == syscall.ECONNREFUSED }

var errClosed error = closedError{}

type closedError struct{}

func (closedError) Error() string { return "use of closed RDMA connection" }

func (closedError) Is(target error) bool {
	return target == net.ErrClosed || target == ibverbs.ErrClosed
}

// failure returns the error that an event stands for, or nil if it is none.
func failure(e driver.ConnEvent) error {
	switch e.Kind {
	case driver.Unreachable:
		return fmt.Errorf("%w: %w", ErrUnreachable, e.Errno)
	case driver.Refused:
		return ErrRefused
	case driver.Rejected:
		return &RejectError{Code: e.Code, Reason: e.Data}
	case driver.Disconnected:
		return ErrDisconnected
	case driver.DeviceRemoved:
		return ErrDeviceRemoved
	case driver.Failed:
		return dialError(e.Err)
	}
	return nil
}

func isAny(err error, errnos ...syscall.Errno) bool {
	return slices.ContainsFunc(errnos, func(errno syscall.Errno) bool { return errors.Is(err, errno) })
}

// dialError names the errors with which the kernel ends a dial by itself.
func dialError(err error) error {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return ErrRefused
	case isAny(err, syscall.ENETUNREACH, syscall.EHOSTUNREACH, syscall.ENETDOWN, syscall.ENODEV, syscall.EADDRNOTAVAIL, syscall.ETIMEDOUT):
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	case isAny(err, syscall.ECONNRESET, syscall.EPIPE):
		return abandoned(err)
	}
	return err
}

// abandoned names the error of a step in a handshake that the peer gave up.
// The kernel sends no event for a request that is not yet accepted.
func abandoned(err error) error {
	if isAny(err, syscall.EINVAL, syscall.ECONNRESET, syscall.EPIPE) {
		return fmt.Errorf("%w during the handshake: %w", ErrDisconnected, err)
	}
	return err
}

// portInUse adds the remedy to EADDRINUSE.
func portInUse(err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w (`rdma resource show cm_id` lists who has which port, and on iWARP so does `ss -tanp`)", err)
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
