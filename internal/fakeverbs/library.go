package fakeverbs

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/cachedir"
	"github.com/genverbs/verbs/internal/testenv"
)

// fileName is that of a current release, since callers read the release from it.
const fileName = "libibverbs.so.1.18.65.0"

//go:embed csrc
var sources embed.FS

var compilerFlags = []string{
	"-shared", "-fPIC", "-O1", "-g", "-Wall", "-D_GNU_SOURCE", "-pthread",
	"-Wl,-soname,libibverbs.so.1,-z,defs,-z,now,-Bsymbolic",
}

var loaded struct {
	sync.Once
	library *ffi.Library
	err     error
}

// Load puts the fake in place of libibverbs, with no device, or skips.
func Load(tb testing.TB) {
	tb.Helper()
	if runtime.GOOS != "linux" {
		testenv.Skip(tb, "the fake libibverbs needs Linux")
	}
	gcc, include := testenv.Tool(tb, "gcc"), testenv.Include(tb)
	loaded.Do(func() {
		var path string
		if path, loaded.err = build(gcc, include); loaded.err == nil {
			loaded.library = ffi.NewLibrary(path)
			loaded.err = install(loaded.library)
		}
	})
	if loaded.err != nil {
		tb.Fatalf("fake libibverbs: %v", loaded.err)
	}
}

func install(library *ffi.Library) error {
	if err := library.Load(); err != nil {
		return err
	}
	if _, err := ffi.NewLibrary("libibverbs.so.1").Symbol("fake_plug").Resolve(); err != nil {
		return fmt.Errorf("the real library was loaded first: %w", err)
	}
	return nil
}

// build compiles the library unless the cache has it, and returns its path.
func build(gcc, include string) (string, error) {
	names, err := fs.Glob(sources, "csrc/*")
	if err != nil {
		return "", err
	}
	args := slices.Concat(compilerFlags, []string{"-isystem", include, "-o", fileName})
	hash := sha256.New()
	for _, name := range names {
		text, err := sources.ReadFile(name)
		if err != nil {
			return "", err
		}
		hash.Write(text)
		if filepath.Ext(name) == ".c" {
			args = append(args, name)
		}
	}
	hash.Write(fmt.Append(nil, runtime.GOARCH, args))
	dir, err := cachedir.Path("fakeverbs", hex.EncodeToString(hash.Sum(nil)[:8]))
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, fileName)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	return path, cachedir.Publish(dir, func(staging string) error {
		if err := os.CopyFS(staging, sources); err != nil {
			return err
		}
		cmd := exec.Command(gcc, args...)
		cmd.Dir = staging
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("gcc: %w\n%s", err, output)
		}
		return nil
	})
}

// call runs one of the fake's control functions.
//
//go:uintptrescapes
func call(name string, args ...uintptr) uintptr {
	fn, err := loaded.library.Symbol(name).Resolve()
	if err != nil {
		panic(err)
	}
	var a [6]uintptr
	copy(a[:], args)
	result, _ := ffi.Call(fn, a[0], a[1], a[2], a[3], a[4], a[5])
	return result
}

// must fails the test unless result, a C bool, is true.
func must(tb testing.TB, result uintptr, problem string) {
	tb.Helper()
	if uint8(result) == 0 {
		tb.Errorf("fake libibverbs: %s", problem)
	}
}

func cBool(b bool) uintptr {
	if b {
		return 1
	}
	return 0
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }
