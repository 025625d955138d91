package hostmem

import (
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// The latest blocks stay writable: a goroutine that lost a race with Close must not fault.
	quarantineCount = 1024
	quarantineBytes = 64 << 30

	// Older ones are read-only, which costs nothing but their addresses. Those
	// are given up only before they would run out: beyond an eighth of the
	// address space (16 TiB on amd64), or a quarter of the usual vm.max_map_count.
	retiredShare = 8
	retiredCount = 16384
)

// ranges is address space, oldest first.
type ranges struct {
	list  [][]byte
	bytes uint64
}

func (r *ranges) push(b []byte) { r.list, r.bytes = append(r.list, b), r.bytes+uint64(len(b)) }

func (r *ranges) remove(i int) []byte {
	b := r.list[i]
	r.list, r.bytes = slices.Delete(r.list, i, i+1), r.bytes-uint64(len(b))
	return b
}

// freedBlocks keeps the addresses of freed blocks mapped, to zeros.
type freedBlocks struct {
	mu                  sync.Mutex
	quarantine, retired ranges
}

var dead freedBlocks

func (f *freedBlocks) add(b []byte) {
	if !replace(b, protection) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	q := &f.quarantine
	for q.push(b); len(q.list) > quarantineCount || q.bytes > quarantineBytes && len(q.list) > 1; {
		f.retire(q.remove(0))
	}
}

// retire joins b to its neighbours, which frees the page tables that they shared.
func (f *freedBlocks) retire(b []byte) {
	r, limit := &f.retired, uint64(start(b))/retiredShare // mappings lie near the top
	for i := len(r.list) - 1; i >= 0; i-- {
		switch other := r.list[i]; {
		case uint64(len(other)+len(b)) > limit/64: // the oldest must be able to go alone
		case end(other) == start(b):
			b = unsafe.Slice(&r.remove(i)[0], len(other)+len(b))
		case end(b) == start(other):
			b = unsafe.Slice(&b[0], len(b)+len(r.remove(i)))
		}
	}
	if replace(b, unix.PROT_READ) {
		r.push(b)
	}
	for len(r.list) > retiredCount || r.bytes > limit {
		munmap(r.remove(0))
	}
}

// replace maps zeros over b. A failure may leave a hole, which is no longer ours.
func replace(b []byte, protection int) bool {
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&b[0]), uintptr(len(b)), protection, anonymous|unix.MAP_FIXED|unix.MAP_NORESERVE)
	if err == nil && unix.Munlock(b) == nil { // mlockall has filled it
		_ = unix.Madvise(b, unix.MADV_DONTNEED)
	}
	return err == nil
}
