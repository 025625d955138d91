package hostmem

import (
	"fmt"
	"math"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	hugePage = 2 << 20

	protection = unix.PROT_READ | unix.PROT_WRITE
	anonymous  = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS

	// Limits on the address space that freed mappings keep.
	quarantineCount = 1024
	quarantineBytes = 64 << 30
)

// Map returns at least size bytes. From 2 MiB up it uses reserved huge pages
// if the host has them, and else asks for transparent ones. Sparse memory gets
// neither, and may exceed what the host has.
func Map(size int, sparse bool) (Mapping, error) {
	if size <= 0 || size > math.MaxInt-hugePage {
		return Mapping{}, fmt.Errorf("map %d bytes: %w", size, unix.EINVAL)
	}
	huge, flags := size >= hugePage && !sparse, 0
	if sparse {
		flags = unix.MAP_NORESERVE
	}
	if huge {
		if b, err := mmap(nil, roundUp(size, hugePage), unix.MAP_HUGETLB|unix.MAP_HUGE_2MB); err == nil {
			return Mapping{Bytes: b, Huge: true}, nil
		}
	}
	b, err := mmap(nil, roundUp(size, os.Getpagesize()), flags)
	if err != nil {
		return Mapping{}, fmt.Errorf("map %d bytes: %w", size, err)
	}
	if huge {
		_ = unix.Madvise(b, unix.MADV_HUGEPAGE) // only a hint
	}
	return Mapping{Bytes: b}, nil
}

// quarantine holds the addresses of the latest freed mappings, oldest first.
var quarantine struct {
	sync.Mutex
	ranges [][]byte
	bytes  int64
}

// Free gives the pages back to the system. The addresses stay mapped, to
// zeros, for a while: the collector cannot tell who still holds a slice of
// them, and a goroutine that lost a race with Close must not fault.
func (m Mapping) Free() {
	if len(m.Bytes) == 0 {
		return
	}
	if _, err := mmap(unsafe.Pointer(&m.Bytes[0]), len(m.Bytes), unix.MAP_FIXED|unix.MAP_NORESERVE); err != nil {
		// A failed fixed mapping may have left a hole, which is no longer ours to unmap.
		return
	}
	q := &quarantine
	q.Lock()
	defer q.Unlock()
	q.ranges = append(q.ranges, m.Bytes)
	q.bytes += int64(len(m.Bytes))
	for len(q.ranges) > quarantineCount || q.bytes > quarantineBytes && len(q.ranges) > 1 {
		oldest := q.ranges[0]
		q.ranges, q.bytes = q.ranges[1:], q.bytes-int64(len(oldest))
		_ = unix.MunmapPtr(unsafe.Pointer(&oldest[0]), uintptr(len(oldest))) // fails only on a bad range
	}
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
