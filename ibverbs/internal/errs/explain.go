package errs

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/genverbs/verbs/ffi"
)

// CgroupLimit is the hint for EAGAIN from a verb that makes something (rdmacg_try_charge).
const CgroupLimit = "the cgroup's rdma.max is reached: raise its hca_handle for devices, or its hca_object for all else"

// changedUser is the hint for EACCES from a command that is sent with write(2) (ib_safe_file_access).
const changedUser = "the process has changed its credentials, as with syscall.Setuid, and the kernel takes this call " +
	"only with those that opened the device's file: start the process as its final user"

type hinted struct {
	error
	hint string
}

func (h *hinted) Error() string { return h.error.Error() + " (" + h.hint + ")" }
func (h *hinted) Unwrap() error { return h.error }

// Hint adds a cause to err, to which [Explain] adds no other.
func Hint(err error, hint string) error { return &hinted{err, hint} }

// Explain adds the causes that any call can meet, for which the kernel gives a bare errno.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	call, failed := errors.AsType[*ffi.Error](err)
	if _, explained := errors.AsType[*hinted](err); !failed || explained || errors.Is(err, ErrNoDevice) {
		return err
	}
	makes := func(verb string) bool { return strings.Contains(call.Func, verb) }
	switch {
	case call.Errno == syscall.EAGAIN && slices.ContainsFunc([]string{"_open_", "_alloc_", "_create_", "_reg_"}, makes):
		return Hint(err, CgroupLimit)
	case Forbidden(err) && CredentialsChanged():
		return Hint(err, changedUser)
	}
	return err
}

// Forbidden reports whether the kernel refused a call for its credentials. libsiw gives
// -1, which reads as EPERM, for whatever fails its doorbell (siw_db), a failed QP too.
func Forbidden(err error) bool {
	call, failed := errors.AsType[*ffi.Error](err)
	return errors.Is(err, syscall.EACCES) || failed && call.Errno == syscall.EPERM && call.Func == "ibv_post_send" && CredentialsChanged()
}

var firstCredentials = credentials()

func credentials() []int {
	groups, _ := os.Getgroups() // a system without them has none to change
	return append(groups, os.Getuid(), os.Geteuid(), os.Getgid(), os.Getegid())
}

// CredentialsChanged reports whether the process has other users or groups than
// it started with. Each of its threads then has credentials of its own, which
// the kernel tells apart although they are equal.
func CredentialsChanged() bool { return !slices.Equal(credentials(), firstCredentials) }
