package rdmanet

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet/internal/rsocket"
)

// ErrProtocol means that the peer broke the protocol, or does not speak it. The
// error that matches it says how. Only that connection ends.
var ErrProtocol = rsocket.ErrProtocol

// ErrUnacknowledged means that a connection was closed, and the peer may lack
// some of what was written. See [Conn.Close].
var ErrUnacknowledged = errors.New("written data was not acknowledged")

const network = "rdma"

// opError puts err in a [*net.OpError], unless cm has done so.
func opError(op string, address net.Addr, err error) *net.OpError {
	if wrapped, ok := err.(*net.OpError); ok { //nolint:errorlint // Only the outermost error is replaced.
		return &net.OpError{Op: op, Net: network, Addr: wrapped.Addr, Err: wrapped.Err}
	}
	return &net.OpError{Op: op, Net: network, Addr: address, Err: err}
}

// like makes err also match the error that TCP would give.
func like(tcp, err error) error {
	if errors.Is(err, tcp) {
		return err
	}
	return fmt.Errorf("%w: %w", tcp, err)
}

func dialError(address net.Addr, err error) error {
	e := opError("dial", address, err)
	if errors.Is(err, cm.ErrUnreachable) {
		e.Err = like(syscall.EHOSTUNREACH, e.Err)
	}
	return e
}

// broken explains why an established connection ended.
func broken(cause error) error {
	var status verbs.WCStatus
	if failed, ok := errors.AsType[*ibverbs.CompletionError](cause); ok {
		status = failed.Status
	}
	switch {
	case errors.Is(cause, ErrProtocol):
		return cause
	case status == verbs.IBV_WC_REM_ACCESS_ERR:
		// A buffer that the peer offered is not there, as when its process is dying.
		return like(syscall.ECONNRESET, like(ErrProtocol, cause))
	case status == verbs.IBV_WC_LOC_LEN_ERR: // its message is too long
		return like(ErrProtocol, cause)
	case status == verbs.IBV_WC_RETRY_EXC_ERR, errors.Is(cause, cm.ErrPeerSilent):
		return like(syscall.ETIMEDOUT, cause)
	case errors.Is(cause, ibverbs.ErrPortDown), errors.Is(cause, ibverbs.ErrDeviceFailed), errors.Is(cause, cm.ErrDeviceRemoved):
		return like(syscall.ENETDOWN, cause)
	}
	return like(syscall.ECONNRESET, cause)
}

func badCount(method string, n, size int) error {
	return fmt.Errorf("%w: %s returned %d for a buffer of %d bytes", ibverbs.ErrInvalid, method, n, size)
}
