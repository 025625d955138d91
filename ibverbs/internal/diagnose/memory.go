package diagnose

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
	"github.com/genverbs/verbs/ibverbs/internal/hostmem"
)

// Region is a registration that was refused.
type Region struct {
	Memory             []byte
	Access             fmt.Stringer
	Writable, OnDemand bool
	Device             string
	Limits             *verbs.DeviceAttr
}

// Registration adds the likely cause, since the kernel gives only an errno. If
// that is RLIMIT_MEMLOCK, it returns what memlock makes of the limit.
func Registration(r Region, err error, memlock func(limit uint64) error) error {
	limit, limited := hostmem.LockLimit()
	switch most := r.Limits.MaxMRSize; {
	case most != 0 && uint64(len(r.Memory)) > most:
		return fmt.Errorf("%w: a region of %s has at most %d bytes, not %d: register it in parts: %w", errs.ErrInvalid, r.Device, most, len(r.Memory), err)
	case limited && !r.OnDemand && (errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EPERM)):
		return memlock(limit)
	case errors.Is(err, syscall.EFAULT):
		return fmt.Errorf("%w: %s: %w", errs.ErrCannotPin, whyUnpinnable(hostmem.Inspect(r.Memory), r), err)
	case errors.Is(err, syscall.ENOMEM):
		return fmt.Errorf("%w (the host or a cgroup is out of memory, or %s has its most of %d regions)", err, r.Device, r.Limits.MaxMR)
	case errors.Is(err, syscall.EAGAIN):
		return errs.Hint(err, errs.CgroupLimit+"; with fork protection, vm.max_map_count has the same effect")
	case errors.Is(err, syscall.EINVAL) && hostmem.Inspect(r.Memory).Huge:
		return fmt.Errorf("%w (with fork protection, part of a huge page needs RDMAV_HUGEPAGES_SAFE=1)", err)
	}
	return err
}

func whyUnpinnable(memory hostmem.Kind, region Region) string {
	switch {
	case memory.Inaccessible:
		return "part of it is not mapped, or not readable"
	case memory.ReadOnly && region.Writable:
		return fmt.Sprintf("it is read-only, and %v needs writable memory", region.Access)
	case memory.ReadOnly && memory.Shared:
		return "it is a read-only shared mapping, and this kernel pins only what it could write: map it with MAP_PRIVATE"
	case memory.Huge:
		return "its huge pages could not be allocated: check the cgroup's hugetlb limit"
	case memory.Shared:
		return "it is a shared mapping that reaches past the end of its file, or whose pages are written back to a disk: " +
			"use MAP_PRIVATE, tmpfs or OnDemand"
	}
	return "it may reach past the end of a mapped file, or be a device's memory, which needs RegisterDMABuf"
}
