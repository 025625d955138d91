package verbs

import (
	"math"
	"unsafe"

	"github.com/genverbs/verbs/ffi"
)

// NewSGE describes buf, which lies in the memory region whose local key is lkey.
//
// An [SGE] holds only an address. NewSGE makes sure that buf is not on a
// goroutine's stack, which can move, but the caller keeps buf alive until the
// request completes. It panics if buf has 4 GiB or more.
func NewSGE(buf []byte, lkey uint32) SGE {
	if uint64(len(buf)) > math.MaxUint32 {
		panic("verbs: a scatter entry holds less than 4 GiB")
	}
	return SGE{Addr: uint64(ffi.Address(unsafe.Pointer(unsafe.SliceData(buf)))), Length: uint32(len(buf)), LKey: lkey}
}
