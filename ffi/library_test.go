//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package ffi

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoadFailureNamesItsCause(t *testing.T) {
	dir := t.TempDir()
	text, unbound := filepath.Join(dir, "text.so"), filepath.Join(dir, "unbound.so")
	require.NoError(t, os.WriteFile(text, make([]byte, 4096), 0o600))
	buildCallee(t, unbound, "-Dusleep=defined_nowhere")

	for name, cause := range map[string]string{
		"libabsent.so.1": "No such file or directory",
		text:             "invalid ELF header",
		unbound:          "undefined symbol: defined_nowhere",
		"":               "empty",
		"libc.so.6\x00x": "NUL",
	} {
		library := NewLibrary(name)
		_, pathErr := library.Path()
		_, symbolErr := library.Symbol("wanted").Resolve()
		for _, err := range []error{library.Load(), pathErr, symbolErr} {
			require.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, err, "cannot load "+name)
			assert.ErrorContains(t, err, cause)
		}
		assert.ErrorContains(t, symbolErr, "wanted")
	}
}

func TestALibraryForOtherCPUsIsUnsupported(t *testing.T) {
	require.NoError(t, NewLibraryFor("libc.so.6", "mips", runtime.GOARCH).Load())
	_, err := NewLibraryFor("libc.so.6", "mips").Symbol("getpid").Resolve()
	require.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "its bindings are for mips, not "+runtime.GOARCH)
}

func TestFailedLoadIsTriedAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "late.so")
	symbol := NewLibrary(path).Symbol("digits3")
	_, err := symbol.Resolve()
	require.Error(t, err)
	buildCallee(t, path)
	_, err = symbol.Resolve()
	require.NoError(t, err)
}

func TestConcurrentFailuresKeepTheirOwnMessages(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for i := range 16 {
		name, cause := filepath.Join(dir, strconv.Itoa(i)), "No such file"
		if i%2 == 0 {
			cause = "too short"
			require.NoError(t, os.WriteFile(name, nil, 0o600))
		}
		wg.Go(func() {
			for range 100 {
				assert.ErrorContains(t, NewLibrary(name).Load(), cause)
			}
		})
	}
	wg.Wait()
}

func TestSonameFindsALibraryLoadedByPath(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	// Nothing is ever unloaded, so each run of the test needs names of its own.
	soname := "libstandin.so." + strconv.FormatInt(time.Now().UnixNano(), 10)
	file := filepath.Join(dir, "real.so")
	buildCallee(t, file, "-Wl,-soname,"+soname)
	require.NoError(t, os.Symlink("real.so", filepath.Join(dir, soname)))

	t.Chdir(dir)
	relative := NewLibrary("./" + soname)
	require.NoError(t, relative.Load())
	path, err := NewLibrary(soname).Path()
	require.NoError(t, err)
	assert.Equal(t, file, path)

	t.Chdir("/")
	path, err = relative.Path()
	require.NoError(t, err)
	assert.Equal(t, file, path)
}

func TestSymbolVersions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "versions.so")
	buildCallee(t, path)
	library := NewLibrary(path)

	for symbol, want := range map[*Symbol]int32{
		library.Symbol("versioned"):                        2,
		library.VersionedSymbol("versioned", "CALLEE_1.0"): 1,
		library.VersionedSymbol("versioned", "CALLEE_1.1"): 2,
		library.VersionedSymbol("retired", "CALLEE_1.0"):   3,
	} {
		fn, err := symbol.Resolve()
		require.NoError(t, err)
		r, _ := Call(fn, 0, 0, 0, 0, 0, 0)
		assert.Equal(t, want, int32(r), "%s@%s", symbol.name, symbol.version)
		assert.Zero(t, testing.AllocsPerRun(10, func() { _, _ = symbol.Resolve() }))
	}

	for _, symbol := range []*Symbol{
		library.Symbol("absent"),
		library.Symbol("retired"), // has only a compatibility version
		library.Symbol("versioned\x00"),
		library.VersionedSymbol("versioned", "CALLEE_9.9"),
	} {
		for range 2 {
			fn, err := symbol.Resolve()
			assert.Zero(t, fn)
			require.ErrorIs(t, err, errors.ErrUnsupported)
			assert.Equal(t, &UnsupportedError{Library: path, Symbol: symbol.name, Version: symbol.version}, err)
		}
	}
}

func TestConcurrentFirstUse(t *testing.T) {
	symbol := NewLibrary("libc.so.6").Symbol("getpid")
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			if fn, err := symbol.Resolve(); assert.NoError(t, err) {
				pid, _ := Call(fn, 0, 0, 0, 0, 0, 0)
				assert.Equal(t, os.Getpid(), int(int32(pid)))
			}
		})
	}
	wg.Wait()
}
