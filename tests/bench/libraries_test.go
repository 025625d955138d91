//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import (
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/testenv"
)

var (
	adapter  = flag.String("device", "", "run BenchmarkWrite on this adapter and not the software provider")
	port     = flag.Int("port", 1, "the adapter's port")
	gidIndex = flag.Int("gid", 0, "the adapter's GID index")
)

// cLibraries is the C that the benchmarks run. The loops are a library of their
// own, so that the compiler cannot see into the provider.
type cLibraries struct {
	provider, wakeup *ffi.Library // nil with an adapter
	loops            *ffi.Library
}

var built *cLibraries

// libraries builds and loads the C once. It must precede the first verb, since
// the provider takes libibverbs' place by having its soname.
func libraries(tb testing.TB) *cLibraries {
	if built == nil {
		l := &cLibraries{loops: build(tb, "loops.c", "libloops.so")}
		if *adapter == "" {
			l.provider = build(tb, "provider/*.c", "libibverbs.so.1")
			path, err := l.provider.Path()
			require.NoError(tb, err)
			l.wakeup = build(tb, "wakeup.c", "libwakeup.so", path)
		}
		built = l
	}
	return built
}

// needProvider skips what needs queues that never fill or drain.
func needProvider(tb testing.TB) {
	if *adapter != "" {
		tb.Skip("needs the software provider")
	}
}

func build(tb testing.TB, pattern, soname string, needs ...string) *ffi.Library {
	gcc, include := testenv.Tool(tb, "gcc"), testenv.Include(tb)
	tb.Chdir(filepath.Join(testenv.Root(tb), "tests", "bench", "testdata"))
	sources, err := filepath.Glob(pattern)
	require.NoError(tb, err)
	path := filepath.Join(tb.TempDir(), soname)
	args := []string{"-O2", "-Wall", "-shared", "-fPIC", "-I", include, "-Wl,-Bsymbolic,-soname," + soname, "-o", path}
	output, err := exec.Command(gcc, slices.Concat(args, sources, needs)...).CombinedOutput()
	require.NoError(tb, err, "%s", output)
	library := ffi.NewLibrary(path)
	require.NoError(tb, library.Load())
	return library
}

func resolve(tb testing.TB, library *ffi.Library, name string) ffi.Func {
	fn, err := library.Symbol(name).Resolve()
	require.NoError(tb, err)
	return fn
}
