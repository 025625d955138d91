// Package verbs is the whole of rdma-core's infiniband/verbs.h, generated from
// the header. It is as powerful and as unforgiving as C. For an API that owns
// its resources and never misses a completion, use
// [github.com/genverbs/verbs/ibverbs].
//
// # Loading
//
// The package is plain Go: building it needs no headers, library or C compiler.
// libibverbs is loaded by the first call that needs it. If the library or one
// of its symbols is missing, that call's error matches [errors.ErrUnsupported]
// and names it, so one binary serves old and new releases.
//
// # Names and errors
//
// Types, fields and functions lose the ibv_ prefix and are spelled in Go's way:
// ibv_poll_cq is [PollCQ]. Constants keep C's spelling. Each comment gives the
// C name. The members of a union are methods, such as [WC.ImmData].
//
// A failure is an [ffi.Error] that names the verb and wraps a [syscall.Errno].
// A function without an error result panics if the provider lacks it.
//
// # Memory
//
// The objects that libibverbs returns are C memory, and are released as in C.
// Requests, attributes and completions may be ordinary Go values. The garbage
// collector does not know what the device is using: keep registered memory
// alive until it is deregistered.
//
// # Direct calls
//
// A data-path verb has a second form, such as [PollCQDirect], that costs about
// as much as the call does in C. [ffi.Stack] says when it is safe.
package verbs

//go:generate go run ./cmd/genverbs generate
