//go:build linux && !android && !nordma && !nodirect && (amd64 || arm64) && !go1.28

package ffi

import (
	"syscall"
	"unsafe"
)

// The routines in shortcut_*.s are called as closures, and so take and return
// values in registers. That convention is Go's own and may change, which is why
// the build constraint admits only the releases that the tests have passed on.

// shortcut has the layout of a closure: its code comes first, and finds the
// rest through the context register.
type shortcut struct {
	code uintptr
	slot uintptr
	// The code ends by jumping to one of these closures, or by returning.
	general, failed unsafe.Pointer
}

// shortcutCode returns the routines, by Shape.
func shortcutCode() (count, post, found, value uintptr)

func shortcutFor[F any](general F, shape Shape, name string, slot uintptr) F {
	s := newShortcut(closure(general), shape, name, slot)
	return *(*F)(unsafe.Pointer(&s))
}

func closure[F any](f F) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&f)) }

func newShortcut(general unsafe.Pointer, shape Shape, name string, slot uintptr) *shortcut {
	s := &shortcut{slot: slot, general: general}
	switch count, post, found, value := shortcutCode(); shape {
	case ShapeCount:
		s.code, s.failed = count, closure(func(status int32) (int, error) { return 0, CodeError(name, int(status), 0) })
	case ShapePost:
		s.code, s.failed = post, closure(func(status int32, bad unsafe.Pointer) (unsafe.Pointer, error) {
			if status == 0 {
				return bad, nil
			}
			return bad, StatusError(name, int(status), 0)
		})
	case ShapeFound:
		s.code, s.failed = found, closure(func(status int32) (bool, error) {
			if status == int32(syscall.ENOENT) {
				return false, nil
			}
			return false, StatusError(name, int(status), 0)
		})
	case ShapeValue:
		s.code = value
	default:
		panic("ffi: unknown Shape")
	}
	return s
}
