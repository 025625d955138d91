package releases

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/headers"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/oracle"
)

// homes says where upstream keeps each header, by the start of its name.
var homes = []struct{ prefix, dir string }{
	{"infiniband/ib_user_ioctl", "kernel-headers/rdma"},
	{"infiniband/mlx5_user_ioctl", "kernel-headers/rdma"},
	{"infiniband/mlx5", "providers/mlx5"},
	{"infiniband/efa", "providers/efa"},
	{"infiniband/umad", "libibumad"},
	{"rdma/", "librdmacm"},
	{"", "libibverbs"},
}

// sourceTree lays a release out as upstream's repository does, among files that
// an installed prefix lacks and that must make no difference.
func sourceTree(t *testing.T, release *headers.Release) fstest.MapFS {
	t.Helper()
	files := map[string]string{
		"CMakeLists.txt":                      fmt.Sprintf("set(PACKAGE_VERSION %q)\n", release.Version),
		"kernel-headers/rdma/ib_user_verbs.h": "#error not published\n",
		"libibverbs/driver.h":                 "#error not published\n",
		"libibverbs/CMakeLists.txt":           "publish_internal_headers(infiniband\n  driver.h\n  )\n",
		"buildlib/fixup-include/stdint.h":     "#error not published\n",
	}
	names, err := fs.Glob(release.FS, "*/*.h")
	require.NoError(t, err)
	for _, name := range names {
		data, err := fs.ReadFile(release.FS, name)
		require.NoError(t, err)
		for _, home := range homes {
			if strings.HasPrefix(name, home.prefix) {
				source := path.Join(home.dir, path.Base(name))
				files[source] = string(data)
				files["libibverbs/CMakeLists.txt"] += fmt.Sprintf("publish_headers(%s\n  ../%s\n  )\n", path.Dir(name), source)
				break
			}
		}
	}
	tree := fstest.MapFS{}
	for name, text := range files {
		tree["rdma-core/"+name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	return tree
}

func TestSourceTreeAndPrefixGiveTheSameBytes(t *testing.T) {
	// Only for the pin does the output name its release.
	for _, version := range []string{headers.Pinned().Version, oldest} {
		prefix, dir := oracle.Open(t, testenv.Prefix(t, version)), t.TempDir()
		tree := sourceTree(t, prefix)
		require.NoError(t, os.CopyFS(dir, tree))
		sources := []string{filepath.Join(dir, "rdma-core")}
		if testing.Short() {
			assert.NoError(t, headers.Pinned().Check(oracle.Open(t, sources[0])), "the headers, at least, are the same")
			return
		}
		if version != oldest {
			sources = append(sources, tarball(t, tree))
		}

		want := oracle.Load(t, prefix).Emit(t).Files
		require.NotEmpty(t, want)
		for _, source := range sources {
			got := oracle.Load(t, oracle.Open(t, source)).Emit(t).Files
			assert.Len(t, got, len(want))
			for name, data := range want {
				assert.True(t, string(data) == string(got[name]), "%s of %s differs from %s", name, version, filepath.Base(source))
			}
		}
	}
}

func tarball(t *testing.T, tree fs.FS) string {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "rdma-core.tar.gz"))
	require.NoError(t, err)
	zipped := gzip.NewWriter(f)
	archive := tar.NewWriter(zipped)
	require.NoError(t, errors.Join(archive.AddFS(tree), archive.Close(), zipped.Close(), f.Close()))
	return f.Name()
}
