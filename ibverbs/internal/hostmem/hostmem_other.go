//go:build !linux

package hostmem

import (
	"fmt"
	"os"
	"syscall"
	"unsafe"
)

// Map takes the memory from the Go heap, for the in-memory device.
func Map(size int, _ Pages) (Mapping, error) {
	const largest = 1 << 36
	if size <= 0 || int64(size) > largest {
		return Mapping{}, fmt.Errorf("map %d bytes: %w", size, syscall.ENOMEM)
	}
	page := os.Getpagesize()
	b := make([]byte, size+page)
	return Mapping{Bytes: b[-uintptr(unsafe.Pointer(&b[0]))%uintptr(page):]}, nil
}

// Free does nothing.
func (Mapping) Free() {}

// Retain does nothing.
func Retain([]byte) (release func()) { return func() {} }

// LockLimit reports no limit.
func LockLimit() (uint64, bool) { return 0, false }

// Inspect knows nothing.
func Inspect([]byte) Kind { return Kind{} }

// Duplicate returns fd, since no device here takes one.
func Duplicate(fd int) (other int, release func(), err error) { return fd, func() {}, nil }
