package ffi

import (
	"errors"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type state uint32

func (state) String() string { return "BROKEN" }

func TestErrorConventions(t *testing.T) {
	const busy, stale = syscall.EBUSY, syscall.EAGAIN
	negative := -int32(busy)
	for name, c := range map[string]struct {
		err   error
		errno syscall.Errno
		code  int
		text  string
	}{
		"positive status":  {StatusError("f", int(busy), stale), busy, 0, busy.Error()},
		"negative status":  {StatusError("f", -int(busy), stale), busy, 0, busy.Error()},
		"-1 with errno":    {StatusError("f", -1, busy), busy, 0, busy.Error()},
		"-1 without errno": {StatusError("f", -1, 0), 1, 0, syscall.Errno(1).Error()},
		"errno":            {ErrnoError("f", busy), busy, 0, busy.Error()},
		"negative errno":   {ErrnoError("f", syscall.Errno(negative)), busy, 0, busy.Error()},
		"no errno":         {ErrnoError("f", 0), syscall.EIO, 0, "failed without setting errno"},
		"code with errno":  {CodeError("f", -3, busy), busy, -3, "returned -3: " + busy.Error()},
		"code alone":       {CodeError("f", -3, 0), syscall.EIO, -3, "returned -3 without setting errno"},
		"enum with errno":  {EnumError("f", state(2), busy), busy, 2, "BROKEN: " + busy.Error()},
		"enum alone":       {EnumError("f", state(2), 0), syscall.EIO, 2, "BROKEN"},
		"slot":             {SlotError("f", "ops.g"), syscall.EOPNOTSUPP, 0, "not supported: the provider left ops.g unset"},
		"argument":         {ArgumentError("f", "name holds a NUL"), syscall.EINVAL, 0, "name holds a NUL"},
	} {
		t.Run(name, func(t *testing.T) {
			var e *Error
			require.ErrorAs(t, c.err, &e)
			assert.Equal(t, "f", e.Func)
			assert.Equal(t, c.code, e.Code)
			assert.ErrorIs(t, c.err, c.errno)
			assert.EqualError(t, c.err, "f: "+c.text)
			assert.Equal(t, name == "slot", errors.Is(c.err, errors.ErrUnsupported))
		})
	}
}
