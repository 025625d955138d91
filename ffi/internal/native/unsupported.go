//go:build !linux || android || nordma || !(amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package native

// Lookup finds nothing.
func Lookup(string) uintptr { return 0 }

// Call panics: this build has no C function to call.
func Call(_, _, _, _, _, _, _ uintptr) (uintptr, int32) { panic("ffi: " + Unsupported) }

// Call12 panics, like [Call].
func Call12(uintptr, *[12]uintptr) (uintptr, int32) { panic("ffi: " + Unsupported) }

// CallOut panics, like [Call].
func CallOut(_, _, _ uintptr) (r, out uintptr, errno int32) { panic("ffi: " + Unsupported) }
