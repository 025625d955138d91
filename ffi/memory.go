package ffi

import "unsafe"

// UserData is a C void * that the library stores and hands back but never
// reads. It is an integer, because the garbage collector cannot see a pointer
// that only C holds: put an index, a map key or a runtime/cgo.Handle in it.
type UserData uintptr

// Pointer turns an address that C gave, or of memory known to be alive and on
// the heap, into a pointer.
func Pointer(address uintptr) unsafe.Pointer {
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// Address returns p as an integer for a device or C to keep. It forces what p
// points at onto the heap, where it does not move; the caller keeps it alive.
func Address(p unsafe.Pointer) uintptr {
	if sink.never {
		sink.pointer = p
	}
	return uintptr(p)
}

// sink defeats escape analysis. It is never written.
var sink struct {
	never   bool
	pointer unsafe.Pointer
}

// Load reads a T at p, which need not be aligned.
func Load[T any](p unsafe.Pointer) (v T) {
	copy(bytesOf(&v), unsafe.Slice((*byte)(p), unsafe.Sizeof(v)))
	return v
}

// Store writes v at p, which need not be aligned. It is for the storage of
// unions and packed structs, where an assignment's write barrier would take
// the old bytes for a pointer. Whatever v points at is forced onto the heap,
// but p does not keep it alive.
func Store[T any](p unsafe.Pointer, v T) {
	if sink.never {
		escaped := v
		sink.pointer = unsafe.Pointer(&escaped)
	}
	copy(unsafe.Slice((*byte)(p), unsafe.Sizeof(v)), bytesOf(&v))
}

func bytesOf[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// LoadBits reads the bitfield of the given width that starts offset bits past p.
func LoadBits(p unsafe.Pointer, offset, width uint) uint64 {
	var v uint64
	for done := uint(0); done < width; {
		at := offset + done
		v |= uint64(*(*byte)(unsafe.Add(p, at/8))>>(at%8)) << done
		done += 8 - at%8
	}
	return v & (1<<width - 1)
}

// StoreBits writes the low bits of v to the bitfield of the given width that
// starts offset bits past p. It touches only bytes that the field overlaps.
func StoreBits(p unsafe.Pointer, offset, width uint, v uint64) {
	for done := uint(0); done < width; {
		at := offset + done
		n := min(8-at%8, width-done)
		mask := byte(1<<n-1) << (at % 8)
		b := (*byte)(unsafe.Add(p, at/8))
		*b = *b&^mask | byte(v>>done)<<(at%8)&mask
		done += n
	}
}
