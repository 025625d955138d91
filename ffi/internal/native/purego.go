//go:build linux && !android && !nordma && !cgo && (amd64 || arm64)

package native

import (
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// purego starts the runtime's threads through glibc, which gives them C's
// thread-local storage, and finds the dynamic loader. Its own SyscallN does
// not return errno on Linux, so calls enter C through the assembly here.

// Unsupported is why this build cannot call C, or "" if it can.
const Unsupported = ""

// frame carries one call to the assembly and back. It lives on the heap,
// because a callback into Go may move the goroutine's stack.
type frame struct {
	fn     uintptr
	args   [12]uintptr
	result uintptr
	out    uintptr
	errno  int32
}

var frames = sync.Pool{New: func() any { return new(frame) }}

// errnoLocation is read by the assembly.
var errnoLocation = Lookup("__errno_location") //nolint:unused

// entry returns the address of the assembly that C's convention calls with a *frame.
func entry() unsafe.Pointer

// The runtime promises to keep this name and signature: see go.dev/issue/67401.
//
//go:linkname cgocall runtime.cgocall
func cgocall(fn, arg unsafe.Pointer) int32

// Lookup returns the address of one of the process's global symbols, or 0.
func Lookup(name string) uintptr {
	address, err := purego.Dlsym(purego.RTLD_DEFAULT, name)
	if err != nil {
		return 0
	}
	return address
}

// Call calls fn with six arguments.
func Call(fn, a0, a1, a2, a3, a4, a5 uintptr) (uintptr, int32) {
	f := newFrame(fn)
	f.args[0], f.args[1], f.args[2], f.args[3], f.args[4], f.args[5] = a0, a1, a2, a3, a4, a5
	r, _, errno := f.run()
	return r, errno
}

// Call12 calls fn with twelve arguments.
func Call12(fn uintptr, a *[12]uintptr) (uintptr, int32) {
	f := newFrame(fn)
	f.args = *a
	r, _, errno := f.run()
	return r, errno
}

// CallOut calls fn(a0, a1, &out).
func CallOut(fn, a0, a1 uintptr) (r, out uintptr, errno int32) {
	f := newFrame(fn)
	f.out = 0
	f.args[0], f.args[1], f.args[2] = a0, a1, uintptr(unsafe.Pointer(&f.out))
	return f.run()
}

func newFrame(fn uintptr) *frame {
	f := frames.Get().(*frame)
	f.fn = fn
	return f
}

// run makes the call and gives f up.
func (f *frame) run() (r, out uintptr, errno int32) {
	cgocall(entry(), unsafe.Pointer(f))
	r, out, errno = f.result, f.out, f.errno
	frames.Put(f)
	return r, out, errno
}
