//go:build linux

package raw

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/testenv"
)

// referenceVariable names the built testdata/reference.c, so that gcc, which is
// slow in the VM, runs once for all tests and releases.
const referenceVariable = "VERBS_TEST_REFERENCE"

func referencePath(t *testing.T) string {
	if path := os.Getenv(referenceVariable); path != "" {
		return path
	}
	testenv.Device(t)
	dir, err := os.MkdirTemp("", "reference") // it ends with the VM
	require.NoError(t, err)
	path := filepath.Join(dir, "libreference.so")
	output, err := exec.CommandContext(t.Context(), testenv.Tool(t, "gcc"), "-shared", "-fPIC", "-I", testenv.Include(t),
		"-o", path, "testdata/reference.c", "-l:libibverbs.so.1").CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NoError(t, os.Setenv(referenceVariable, path))
	return path
}

// inC calls a function of testdata/reference.c.
func inC[A, B any](t *testing.T, name string, a *A, b *B) int32 {
	fn, err := ffi.NewLibrary(referencePath(t)).Symbol(name).Resolve()
	require.NoError(t, err)
	r, _ := ffi.Call(fn, uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(b)), 0, 0, 0, 0)
	return int32(r)
}

// bytesOf returns v as it lies in memory, in an array of its size.
func bytesOf[Array, T any](v T) Array { return *(*Array)(unsafe.Pointer(&v)) }
