package ffi

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/genverbs/verbs/ffi/internal/native"
)

const (
	rtldNow       = 2 // bind at once, so that the loader never runs within a direct call
	rtldDILinkMap = 2
)

// loader is the C library's dynamic loader.
type loader struct {
	dlopen, dlerror, dlsym, dlvsym, dlinfo Func
}

// linkMap is the start of C's struct link_map.
type linkMap struct {
	_    uintptr
	name *byte
}

var systemLoader = sync.OnceValues(func() (*loader, error) {
	if native.Unsupported != "" {
		return nil, errors.New(native.Unsupported)
	}
	var missing []string
	find := func(name string) Func {
		fn := Func(native.Lookup(name))
		if fn == 0 {
			missing = append(missing, name)
		}
		return fn
	}
	l := &loader{find("dlopen"), find("dlerror"), find("dlsym"), find("dlvsym"), find("dlinfo")}
	if missing != nil {
		return nil, errors.New("this program is not dynamically linked to glibc: it lacks " + strings.Join(missing, ", "))
	}
	return l, nil
})

func (l *loader) open(name string) (handle uintptr, err error) {
	text, ok := CString(name)
	if !ok || name == "" { // dlopen takes "" for the program itself
		return 0, errors.New("its name is empty or holds a NUL")
	}
	// dlerror's message belongs to the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if handle, _ = Call(l.dlopen, uintptr(unsafe.Pointer(text)), rtldNow, 0, 0, 0, 0); handle != 0 {
		return handle, nil
	}
	message, _ := Call(l.dlerror, 0, 0, 0, 0, 0, 0)
	return 0, errors.New(strings.TrimPrefix(GoString((*byte)(Pointer(message))), name+": "))
}

// file returns the name under which the loader opened handle, or "".
func (l *loader) file(handle uintptr) string {
	status, info, _ := CallOut(l.dlinfo, handle, rtldDILinkMap)
	if int32(status) != 0 {
		return ""
	}
	return GoString((*linkMap)(Pointer(info)).name)
}

// symbol returns 0 for a missing symbol. An empty version means the default.
func (l *loader) symbol(handle uintptr, name, version string) Func {
	cName, nameOK := CString(name)
	cVersion, versionOK := CString(version)
	if !nameOK || !versionOK {
		return 0
	}
	find := l.dlsym
	if version != "" {
		find = l.dlvsym
	}
	address, _ := Call(find, handle, uintptr(unsafe.Pointer(cName)), uintptr(unsafe.Pointer(cVersion)), 0, 0, 0)
	return Func(address)
}
