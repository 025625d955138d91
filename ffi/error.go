package ffi

import (
	"fmt"
	"syscall"
)

// Error is the failure of a C function. It wraps a [syscall.Errno], so
// errors.Is(err, syscall.EINVAL) works, and EOPNOTSUPP and ENOSYS match
// [errors.ErrUnsupported].
type Error struct {
	// Func is the function's C name.
	Func string
	// Errno is the cause. It is EIO when the function gave none.
	Errno syscall.Errno
	// Code is what the function returned, when that is a code of its own or
	// the only thing it said. Otherwise it is 0.
	Code int

	detail string
}

func (e *Error) Error() string {
	switch {
	case e.detail != "":
		return e.Func + ": " + e.detail
	case e.Code != 0:
		return fmt.Sprintf("%s: returned %d: %v", e.Func, e.Code, e.Errno)
	default:
		return e.Func + ": " + e.Errno.Error()
	}
}

// Unwrap returns e.Errno.
func (e *Error) Unwrap() error { return e.Errno }

// StatusError is the failure of a function that returns an errno as its
// status. Either sign is accepted, because providers disagree. A status of -1
// defers to errno when the call set one.
func StatusError(fn string, status int, errno syscall.Errno) error {
	if status == -1 && errno != 0 {
		return ErrnoError(fn, errno)
	}
	return &Error{Func: fn, Errno: syscall.Errno(max(status, -status))}
}

// ErrnoError is the failure of a function that leaves its cause in errno.
func ErrnoError(fn string, errno syscall.Errno) error {
	if errno == 0 {
		return &Error{Func: fn, Errno: syscall.EIO, detail: "failed without setting errno"}
	}
	return &Error{Func: fn, Errno: positive(errno)}
}

// CodeError is the failure of a function whose result is not an errno.
func CodeError(fn string, code int, errno syscall.Errno) error {
	if errno == 0 {
		return &Error{Func: fn, Errno: syscall.EIO, Code: code, detail: fmt.Sprintf("returned %d without setting errno", code)}
	}
	return &Error{Func: fn, Errno: positive(errno), Code: code}
}

// Enum is a generated enum type.
type Enum interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
	String() string
}

// EnumError is [CodeError] for a result that has a name.
func EnumError[T Enum](fn string, code T, errno syscall.Errno) error {
	if errno == 0 {
		return &Error{Func: fn, Errno: syscall.EIO, Code: int(code), detail: code.String()}
	}
	errno = positive(errno)
	return &Error{Func: fn, Errno: errno, Code: int(code), detail: code.String() + ": " + errno.Error()}
}

// positive mends an errno that was copied from a provider's negative status, as
// librdmacm's inline functions do.
func positive(errno syscall.Errno) syscall.Errno {
	n := int64(int32(errno))
	return syscall.Errno(max(n, -n))
}

// SlotError says that fn would have called through a nil function pointer.
func SlotError(fn, slot string) error {
	return &Error{Func: fn, Errno: syscall.EOPNOTSUPP, detail: "not supported: the provider left " + slot + " unset"}
}

// ArgumentError says that an argument of fn cannot be passed to C.
func ArgumentError(fn, problem string) error {
	return &Error{Func: fn, Errno: syscall.EINVAL, detail: problem}
}
