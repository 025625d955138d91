package cm

import (
	"bytes"
	"errors"
	"fmt"
	"syscall"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// The reasons with which a listener itself turns a peer away. Diallers of other
// releases match on them.
const (
	reasonFull         = "not accepting connections"
	reasonOtherAddress = "nobody is listening on this address"
	reasonLoopback     = reasonOtherAddress + ": the listener is on a loopback address, which serves only its own host"
	reasonOtherDevice  = "not accepting connections on this device"
	reasonMTU          = "the path MTU is too large: " // and the sizes
	reasonShortage     = "the listener is out of "     // and what, with the remedy
)

// Shortage returns the reason with which to reject a peer, if err is a lack of
// locked memory, descriptors or the device's resources, and otherwise nil. The
// reason gives the remedy, and makes the peer's error match [ErrPeerShortage].
func Shortage(err error) (reason []byte) {
	_, memlock := errors.AsType[*ibverbs.MemlockError](err)
	switch {
	case memlock:
		return []byte(reasonShortage + "locked memory: raise its RLIMIT_MEMLOCK (ulimit -l)")
	case isAny(err, syscall.EMFILE, syscall.ENFILE):
		return []byte(reasonShortage + "file descriptors: raise its RLIMIT_NOFILE (ulimit -n)")
	case isAny(err, syscall.ENOMEM, syscall.EAGAIN, syscall.ENOSPC):
		return []byte(reasonShortage + "memory or RDMA resources: check its RLIMIT_MEMLOCK (ulimit -l), its cgroup's rdma.max and the device's limits")
	}
	return nil
}

// RejectError means that the listening end turned a connection away.
type RejectError struct {
	// Code is InfiniBand's reject reason. It is 28 when the peer's program
	// decided, as always on iWARP, and otherwise names a fault that the peer's
	// kernel found.
	Code int
	// Reason is what the peer gave to [Request.Reject]. InfiniBand and RoCE
	// pad it with zeros.
	Reason []byte
}

const (
	rejectStale   = 10
	rejectPathMTU = 26
)

// rejectCodes has the reasons of InfiniBand's REJ message.
var rejectCodes = map[int]string{
	1:             "the peer has no QP available",
	2:             "the peer has no EE context available",
	3:             "the peer has no resources available",
	4:             "the peer timed out",
	5:             "the peer does not support the request",
	6:             "invalid communication ID",
	7:             "invalid communication instance",
	8:             "invalid service ID, so nobody listens on the port",
	9:             "invalid transport service type",
	rejectStale:   "stale connection, as the peer still has one with this QP number",
	11:            "the reliable datagram channel does not exist",
	12:            "invalid primary GID",
	13:            "invalid primary LID",
	14:            "invalid primary service level",
	15:            "invalid primary traffic class",
	16:            "invalid primary hop limit",
	17:            "invalid primary packet rate",
	18:            "invalid alternate GID",
	19:            "invalid alternate LID",
	20:            "invalid alternate service level",
	21:            "invalid alternate traffic class",
	22:            "invalid alternate hop limit",
	23:            "invalid alternate packet rate",
	24:            "redirected to another port and connection manager",
	25:            "redirected to another port",
	rejectPathMTU: "invalid path MTU",
	27:            "insufficient responder resources",
	29:            "invalid RNR retry count",
	30:            "duplicate local communication ID",
	31:            "unsupported class version",
	32:            "invalid primary flow label",
	33:            "invalid alternate flow label",
	35:            "a vendor option (ECE) is not supported",
}

// Error names the code, and quotes the reason.
func (e *RejectError) Error() string {
	text := "connection rejected"
	if e.Code != driver.RejectedByPeer {
		text += fmt.Sprintf(" with code %d", e.Code)
	}
	if name, known := rejectCodes[e.Code]; known {
		text += " (" + name + ")"
	}
	if reason := bytes.TrimRight(e.Reason, "\x00"); len(reason) > 0 {
		text += fmt.Sprintf(": %q", reason)
	}
	return text
}

// Is matches [syscall.ECONNREFUSED], and [ErrRefused], [ErrPathMTU] or
// [ErrPeerShortage] if the listener gave that reason.
func (e *RejectError) Is(target error) bool {
	gave := func(reason string) bool { return bytes.HasPrefix(e.Reason, []byte(reason)) }
	return target == syscall.ECONNREFUSED ||
		target == ErrRefused && gave(reasonOtherAddress) ||
		target == ErrPathMTU && (e.Code == rejectPathMTU || gave(reasonMTU)) ||
		target == ErrPeerShortage && gave(reasonShortage)
}

// isUnexplained matches the rejection that a kernel sends for an address on which
// the port's listener is not. A program that gives no reason sends the same.
func isUnexplained(err error) bool {
	rejection, ok := errors.AsType[*RejectError](err)
	return ok && rejection.Code == driver.RejectedByPeer && len(bytes.TrimRight(rejection.Reason, "\x00")) == 0
}

func isStale(err error) bool {
	rejection, ok := errors.AsType[*RejectError](err)
	return ok && rejection.Code == rejectStale
}

// Reject turns away a connection from [Request.Open] in place of
// [Conn.Establish], and closes it. The reason is as for [Request.Reject].
func (c *Conn) Reject(reason []byte) error {
	c.mu.Lock()
	late := !c.passive || c.begun
	c.mu.Unlock()
	err := checkData(reason, maxRejectData)
	if late {
		err = fmt.Errorf("%w: only a request that has no answer yet can be rejected", ibverbs.ErrInvalid)
	}
	if err == nil {
		err = c.reject(reason)
	}
	if err != nil {
		return opError("reject", c.remote, err)
	}
	return nil
}

// reject turns a request away and closes it.
func (c *Conn) reject(reason []byte) (err error) {
	c.mu.Lock()
	if c.answerable && c.life.Err() == nil { // or the peer has had its answer
		err = abandoned(c.id.do(func(raw driver.ID) error { return raw.Reject(reason) }))
	}
	c.answerable = false
	c.mu.Unlock()
	if lost(err) {
		err = nil // there is nobody to tell
	}
	return errors.Join(err, c.Close())
}
