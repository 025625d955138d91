//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package ffi

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
)

// cpu is GOARCH as gcc and qemu spell it.
var cpu = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64le", "riscv64": "riscv64"}[runtime.GOARCH]

// buildCallee compiles testdata/callee.c for the CPU that the test runs on,
// which under qemu-user is not the host's.
func buildCallee(tb testing.TB, path string, flags ...string) {
	tb.Helper()
	gcc, err := exec.LookPath(cpu + "-linux-gnu-gcc")
	if err != nil {
		gcc = testenv.Tool(tb, "gcc")
	}
	source := filepath.Join(testenv.Root(tb), "ffi", "testdata", "callee")
	args := []string{"-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-o", path, source + ".c", "-Wl,--version-script=" + source + ".map"}
	output, err := exec.Command(gcc, append(args, flags...)...).CombinedOutput()
	require.NoError(tb, err, "%s", output)
}

var shared struct {
	sync.Mutex
	library *Library
}

// callee returns a function of testdata/callee.c.
func callee(tb testing.TB, name string) Func {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.library == nil {
		dir := tb.TempDir()
		buildCallee(tb, filepath.Join(dir, "libcallee.so"))
		library := NewLibrary(filepath.Join(dir, "libcallee.so"))
		require.NoError(tb, library.Load())
		require.NoError(tb, os.RemoveAll(dir)) // now, as some tests crash on purpose
		shared.library = library
	}
	fn, err := shared.library.Symbol(name).Resolve()
	require.NoError(tb, err)
	return fn
}

func newStack(tb testing.TB) *Stack {
	tb.Helper()
	s, err := NewStack()
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, s.Close()) })
	return s
}

// node is callee.c's struct node.
type node struct {
	next  *node
	value *uintptr
}
