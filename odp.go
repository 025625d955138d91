package verbs

import (
	"unsafe"

	"github.com/genverbs/verbs/ffi"
)

var symRegMR = lib_libibverbs_so_1.Symbol("ibv_reg_mr")

// RegMRImplicit registers the whole address space for implicit on-demand paging,
// which no slice for [RegMR] can describe. In C it is
// ibv_reg_mr(pd, NULL, SIZE_MAX, access | IBV_ACCESS_ON_DEMAND).
//
// The device needs IBV_ODP_SUPPORT_IMPLICIT. Memory that a request names must
// still be kept alive, and off a goroutine's stack, until the request completes.
//
// When C returns NULL, the error holds errno. See ibv_reg_mr(3).
func RegMRImplicit(pd *PD, access AccessFlags) (*MR, error) {
	fn, err := symRegMR.Resolve()
	if err != nil {
		return nil, err
	}
	mr, errno := ffi.Call(fn, uintptr(unsafe.Pointer(pd)), 0, ^uintptr(0), uintptr(access|IBV_ACCESS_ON_DEMAND), 0, 0)
	if mr == 0 {
		return nil, ffi.ErrnoError("ibv_reg_mr", errno)
	}
	return (*MR)(ffi.Pointer(mr)), nil
}
