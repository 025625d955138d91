package probe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/gen/model"
)

// outcome is how a call from C ended.
type outcome struct {
	ending        ending
	result, errno uint64
	args          *arguments
}

// verdict is what a C caller concludes from a result and errno.
type verdict struct {
	failed bool
	// errno is the cause, or 0 where the convention does not say.
	errno syscall.Errno
	// code is a result that Go's error must carry.
	code int
	// vague is a result that the convention does not allow.
	vague bool
}

// conclude is the definition of each convention that the generated code is held to.
func conclude(convention model.Convention, r int64, errno syscall.Errno) verdict {
	// rdma_seterrno stores whatever a provider returned, of either sign.
	errno = syscall.Errno(max(int64(errno), -int64(errno)))
	fromErrno := verdict{failed: true, errno: cmp.Or(errno, syscall.EIO)}
	fromStatus := verdict{failed: true, errno: syscall.Errno(max(r, -r))}
	if r == -1 && errno != 0 {
		fromStatus = fromErrno
	}
	switch {
	case convention == model.ConventionNull && r == 0:
		return fromErrno
	case convention == model.ConventionNullUnsupported && r == 0:
		return verdict{failed: true, errno: syscall.EOPNOTSUPP}
	case convention == model.ConventionPoll && r == -int64(syscall.ENOENT), convention == model.ConventionMinusOne && r > 0:
		return verdict{vague: true}
	case convention == model.ConventionErrno && r != 0, convention == model.ConventionCount && r < 0,
		convention == model.ConventionPoll && r != 0 && r != int64(syscall.ENOENT):
		return fromStatus
	case (convention == model.ConventionMinusOne || convention == model.ConventionValue) && r < 0:
		if r != -1 {
			return verdict{failed: true}
		}
		return fromErrno
	case convention == model.ConventionCode && r != 0, convention == model.ConventionCountOrCode && r < 0:
		fromErrno.code = int(r)
		return fromErrno
	}
	return verdict{}
}

// judge compares what Go returned with C's outcome.
func (s *subject) judge(c outcome, results []reflect.Value, panicked string, direct bool) error {
	var err error
	if last := len(results) - 1; last >= 0 && results[last].Type() == reflect.TypeFor[error]() {
		err, _ = reflect.TypeAssert[error](results[last])
		results = results[:last]
	}
	switch {
	case c.ending == asserted && !strings.Contains(fmt.Sprint(panicked, err), "assert") && !strings.Contains(fmt.Sprint(panicked, err), "is too short"):
		return errors.New("does not report the assertion that fails in C")
	case c.ending == wild && panicked == "":
		return errors.New("does not follow a pointer that C follows")
	case c.ending == asserted, c.ending == wild:
		return nil
	case c.ending == nilSlot && errors.Is(err, errors.ErrUnsupported) && s.isNamedIn(err.Error()), c.ending == nilSlot && s.isNamedIn(panicked):
		return nil
	case c.ending == nilSlot:
		return fmt.Errorf("does not name the verb as unsupported where C jumps to address 0: error %v, panic %q", err, panicked) //nolint:errorlint // only a description
	case panicked != "":
		return fmt.Errorf("panics with %q", panicked)
	}

	f := s.function
	want := conclude(f.Errors, int64(c.result), syscall.Errno(c.errno))
	// A direct call does not see errno.
	if !want.admits(f, err) && (!direct || !conclude(f.Errors, int64(c.result), 0).admits(f, err)) {
		return fmt.Errorf("gives the error %#v where C gives %d and errno %d under the convention %q", err, int64(c.result), c.errno, f.Errors) //nolint:errorlint // only a description
	}
	if hasValue(f) {
		if err == nil && !want.vague && !s.sameValue(results[0], c) {
			return fmt.Errorf("returns %#v where C returns %#x for %#x", results[0], c.result, c.args.c[:len(f.Params)])
		}
		results = results[1:]
	}
	for _, p := range f.Params {
		if p.Role != model.RoleOut {
			continue
		}
		if got, want := bytesOf(results[0]), c.args.locals[p.Name]; !s.sameOut(p, got, want) {
			return fmt.Errorf("returns %x for %s where C stores %x", got, p.Name, want)
		}
		results = results[1:]
	}
	if len(results) > 0 {
		return fmt.Errorf("has a result too many, of type %s", results[0].Type())
	}
	return nil
}

func (s *subject) isNamedIn(message string) bool {
	for name := range s.reach.functions {
		if strings.Contains(message, name) {
			return true
		}
	}
	return false
}

func (v verdict) admits(f *model.Function, err error) bool {
	if v.vague || !v.failed || err == nil {
		return v.vague || v.failed == (err != nil)
	}
	e, ok := errors.AsType[*ffi.Error](err)
	return ok && e.Func == f.Name && (v.errno == 0 || errors.Is(err, v.errno)) && (v.code == 0 || e.Code == v.code)
}

func hasValue(f *model.Function) bool {
	return f.Result.Kind != model.KindVoid &&
		!slices.Contains([]model.Convention{model.ConventionErrno, model.ConventionMinusOne, model.ConventionCode}, f.Errors)
}

func (s *subject) sameValue(got reflect.Value, c outcome) bool {
	switch f := s.function; {
	case f.Errors == model.ConventionPoll:
		return got.Bool() == (c.result == 0)
	case f.ResultString:
		return got.String() == ffi.GoString((*byte)(pointer(c.result)))
	case f.ResultLength != "":
		length := c.args.c[slices.Index(f.Params, f.Param(f.ResultLength))]
		if stored, ok := c.args.locals[f.ResultLength]; ok {
			length = getBits(stored, 0, 8*int64(len(stored)))
		}
		return word(got) == c.result && (c.result == 0 || uint64(got.Len()) == length)
	case got.Kind() == reflect.Bool:
		return got.Bool() == (c.result != 0)
	case f.ResultAs != nil || f.Result.Kind == model.KindChar:
		return got.Equal(scalar(got.Type(), c.result))
	}
	return word(got) == c.result
}

func (s *subject) sameOut(p *model.Param, got, want []byte) bool {
	if p.As != nil && p.As.Kind == model.KindBool {
		return (got[0] != 0) == (getBits(want, 0, 8*int64(len(want))) != 0)
	}
	mask := make([]byte, len(want))
	s.types.markValue(mask, 0, p.Type.Elem)
	got, want = slices.Clone(got), slices.Clone(want)
	n := min(len(got), len(want)) // an enum may have another width in Go
	for i := range n {
		got[i], want[i] = got[i]&mask[i], want[i]&mask[i]
	}
	return bytes.Equal(got[:n], want[:n])
}
