//go:build linux && !android && !nordma && !nodirect && (amd64 || arm64)

package ffi

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"
)

const (
	stackSize = 256 << 10
	// guardSize is a whole page on every kernel, and too wide for an ordinary
	// C frame to step over.
	guardSize = 64 << 10
)

func (s *Stack) open() error {
	memory, err := syscall.Mmap(-1, 0, guardSize+stackSize, syscall.PROT_NONE,
		syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_STACK|syscall.MAP_NORESERVE)
	if err != nil {
		return mapError("mmap", err)
	}
	if err := syscall.Mprotect(memory[guardSize:], syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
		return errors.Join(mapError("mprotect", err), unmap(memory))
	}
	s.memory = memory
	// The two words above top take what a callee gives through a pointer: the
	// first for DirectOut, and the second, which is kept zero, for ShapePost.
	s.top = uintptr(unsafe.Pointer(&memory[len(memory)-16]))
	s.cleanup = runtime.AddCleanup(s, func(memory []byte) { _ = unmap(memory) }, memory)
	return nil
}

func unmap(memory []byte) error { return syscall.Munmap(memory) }

func mapError(call string, err error) error {
	if errors.Is(err, syscall.ENOMEM) {
		return fmt.Errorf("%s: %w (see vm.max_map_count, ulimit -v and, after mlockall, ulimit -l)", call, err)
	}
	return fmt.Errorf("%s: %w", call, err)
}
