package ffi

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Library is a shared library that is loaded when first needed and never
// unloaded. It is safe for concurrent use.
type Library struct {
	name string
	// otherCPUs names those that its bindings are for, unless this is one.
	otherCPUs string

	mu      sync.Mutex
	loader  *loader // nil until loaded
	handle  uintptr
	path    string
	pathErr error
}

// NewLibrary returns the library with the given soname or path, without
// loading it. A soname is searched for as by dlopen(3), and so also matches a
// library that the process has already loaded from any path.
func NewLibrary(name string) *Library { return &Library{name: name} }

// NewLibraryFor is [NewLibrary] for bindings that hold only on the given values
// of GOARCH. On any other CPU the library fails to load.
func NewLibraryFor(name string, cpus ...string) *Library {
	if slices.Contains(cpus, runtime.GOARCH) {
		return NewLibrary(name)
	}
	return &Library{name: name, otherCPUs: strings.Join(cpus, ", ")}
}

// Load loads the library unless it is loaded already. A failure is an
// [*UnsupportedError], and the next use tries again.
func (l *Library) Load() error {
	if err := l.load(); err != nil {
		return &UnsupportedError{Library: l.name, Err: err}
	}
	return nil
}

// Path loads the library and returns its file's absolute path, with symbolic
// links resolved.
func (l *Library) Path() (string, error) {
	if err := l.Load(); err != nil {
		return "", err
	}
	if l.pathErr != nil {
		return "", fmt.Errorf("find the file of %s: %w", l.name, l.pathErr)
	}
	return l.path, nil
}

func (l *Library) load() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loader != nil {
		return nil
	}
	if l.otherCPUs != "" {
		return fmt.Errorf("its bindings are for %s, not %s", l.otherCPUs, runtime.GOARCH)
	}
	loader, err := systemLoader()
	if err != nil {
		return err
	}
	if l.handle, err = loader.open(l.name); err != nil {
		return err
	}
	l.loader = loader
	// Resolved now, before an upgrade or a change of directory can mislead.
	l.path, l.pathErr = realPath(loader.file(l.handle))
	return nil
}

func realPath(name string) (string, error) {
	if name == "" {
		return "", errors.New("the dynamic loader names none")
	}
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}
