package rdmanet

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/ibverbs/internal/hostmem"
)

// lockLimit returns RLIMIT_MEMLOCK, or false if it does not bind this process.
func lockLimit() (int64, bool) {
	limit, limited := hostmem.LockLimit()
	if !limited || limit >= math.MaxInt {
		return 0, false
	}
	// CAP_IPC_LOCK lifts the limit, but not from within a user namespace, so the
	// kernel is asked. A mapping without access takes no pages.
	beyond, err := unix.Mmap(-1, 0, int(limit)+1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_LOCKED)
	if err == nil {
		_ = unix.Munmap(beyond) // fails only on a bad range
	}
	return int64(limit), err != nil
}
