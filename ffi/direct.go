//go:build linux && !android && !nordma && !nodirect && (amd64 || arm64)

package ffi

// HasDirect reports whether this build makes direct calls. Where it does not,
// [Direct3], [Direct6] and [DirectOut] are scheduler-aware.
const HasDirect = true

// Direct3 calls fn, which takes at most three arguments, on s. See [Stack] for
// what fn must not do. It does not report errno.
//
//go:uintptrescapes
func Direct3(s *Stack, fn Func, a0, a1, a2 uintptr) uintptr

// Direct6 is [Direct3] for a function of up to six arguments.
//
//go:uintptrescapes
func Direct6(s *Stack, fn Func, a0, a1, a2, a3, a4, a5 uintptr) uintptr

// DirectOut is the direct form of [CallOut].
//
//go:uintptrescapes
func DirectOut(s *Stack, fn Func, a0, a1 uintptr) (r, out uintptr)

// Only the assembly refers to these.
var _, _, _ = indirect3, indirect6, indirectOut
