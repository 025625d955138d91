package hostmem

import (
	"fmt"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	hugePage = 2 << 20

	protection = unix.PROT_READ | unix.PROT_WRITE
	anonymous  = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
)

// Map returns at least size bytes.
func Map(size int, pages Pages) (Mapping, error) {
	if size <= 0 || size > math.MaxInt-hugePage {
		return Mapping{}, fmt.Errorf("map %d bytes: %w", size, unix.EINVAL)
	}
	if size >= hugePage && pages == Reserved {
		if b := mapHuge(roundUp(size, hugePage)); b != nil {
			return Mapping{Bytes: live.add(b, len(b)), Huge: true}, nil
		}
	}
	b, err := mapOrdinary(roundUp(size, os.Getpagesize()), pages)
	if err != nil {
		return Mapping{}, fmt.Errorf("map %d bytes: %w", size, err)
	}
	return Mapping{Bytes: b}, nil
}

// mapHuge takes the pages at once, since a cgroup refuses them only then, and
// at a later fault with SIGBUS. A kernel that cannot do so gives EINVAL.
func mapHuge(size int) []byte {
	b, err := mmap(nil, size, unix.MAP_HUGETLB|unix.MAP_HUGE_2MB)
	if err != nil {
		return nil
	}
	if err := unix.Madvise(b, unix.MADV_POPULATE_WRITE); err != nil && err != unix.EINVAL {
		munmap(b)
		return nil
	}
	return b
}

func mapOrdinary(size int, pages Pages) ([]byte, error) {
	if size < hugePage {
		return live.takeSlot(size)
	}
	flags := 0
	if pages == Sparse {
		flags = unix.MAP_NORESERVE
	}
	// Whole huge pages, so that the kernel leaves no gap between neighbours to align them.
	b, err := mmap(nil, roundUp(size, hugePage), flags)
	if err != nil {
		return nil, err
	}
	if pages != Sparse {
		_ = unix.Madvise(b[:size], unix.MADV_HUGEPAGE) // only a hint
	}
	return live.add(b, size), nil
}

// Free drops the reference that Map gave. With the last one the pages go back
// to the system, and the addresses read as zeros.
func (m Mapping) Free() {
	if len(m.Bytes) > 0 {
		live.release(m.Bytes)
	}
}

// Retain keeps the mapping that has memory's first byte until release is
// called, once. It does nothing for other memory.
func Retain(memory []byte) (release func()) {
	if !live.retain(memory) {
		return func() {}
	}
	return func() { live.release(memory) }
}

func munmap(b []byte) {
	_ = unix.MunmapPtr(unsafe.Pointer(&b[0]), uintptr(len(b))) // fails only on a bad range
}

// LockLimit returns RLIMIT_MEMLOCK in bytes, or false if there is none.
func LockLimit() (uint64, bool) {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
	return limit.Cur, err == nil && limit.Cur != unix.RLIM_INFINITY
}

func mmap(at unsafe.Pointer, size, flags int) ([]byte, error) {
	p, err := unix.MmapPtr(-1, 0, at, uintptr(size), protection, anonymous|flags)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(p), size), nil
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func start(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

func end(b []byte) uintptr { return start(b) + uintptr(len(b)) }

// Duplicate returns another descriptor for a file, which lasts until release.
func Duplicate(fd int) (other int, release func(), err error) {
	if other, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return 0, nil, fmt.Errorf("duplicate descriptor %d: %w", fd, err)
	}
	return other, func() { _ = unix.Close(other) }, nil
}
