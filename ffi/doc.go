// Package ffi loads C libraries at run time and calls C function pointers. It
// is what generated bindings are written against; programs seldom need more
// of it than its errors and [Stack].
//
// [Call], [Call12] and [CallOut] are scheduler-aware: the function may block,
// and other goroutines and the garbage collector carry on. They use cgo, or
// purego when cgo is off.
//
// [Direct3], [Direct6] and [DirectOut] cost little more than a call from C, but
// the Go runtime cannot interrupt them. [Stack] states their rules.
//
// Arguments and results are integers and pointers, one word each. Only the low
// bits of a narrower result are defined, so convert it to its C type before
// looking at it. Write a Go pointer as uintptr(unsafe.Pointer(p)) in the
// argument list itself: then it, and all it points to, is on the heap and
// stays alive for the call.
//
// The build tag nodirect makes direct calls scheduler-aware. The tag nordma
// removes all use of C, so that a program can be linked statically. With it,
// and on other systems than Linux, loading gives an [UnsupportedError].
package ffi
