package headers

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type fileSet map[string]string

// A made-up release 7.1, as it is installed and as its source.
var (
	tinyInstalled = fileSet{"infiniband/verbs.h": "int v;", "infiniband/abi.h": "int a;", "infiniband/xdv.h": "int x;", "rdma/rdma_cma.h": "int c;"}
	tinySource    = fileSet{
		"CMakeLists.txt":             "# set(PACKAGE_VERSION \"1.0\")\nset(PACKAGE_VERSION \"7.1\")\n",
		"libibverbs/CMakeLists.txt":  "publish_headers(infiniband\n  verbs.h # old.h (gone)\n)\npublish_internal_headers(infiniband driver.h)\n",
		"libibverbs/verbs.h":         "int v;",
		"libibverbs/driver.h":        "int private;",
		"librdmacm/CMakeLists.txt":   "publish_headers(rdma \"rdma_cma.h\")",
		"librdmacm/rdma_cma.h":       "int c;",
		"providers/x/CMakeLists.txt": "publish_headers(infiniband\r\n\t../../kernel-headers/rdma/abi.h\r\n\txdv.h\r\n)",
		"providers/x/xdv.h":          "int x;",
		"kernel-headers/rdma/abi.h":  "int a;",
	}
)

func (s fileSet) with(name, content string) fileSet {
	changed := maps.Clone(s)
	changed[name] = content
	return changed
}

func (s fileSet) under(dir string) fileSet {
	moved := fileSet{}
	for name, content := range s {
		moved[dir+"/"+name] = content
	}
	return moved
}

// write returns a new directory that holds the files.
func (s fileSet) write(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range s {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

// tarball returns a .tar.gz of the files and then the extra entries, whose
// content is left out.
func (s fileSet) tarball(t *testing.T, extra ...tar.Header) []byte {
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(s)) {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(s[name]))}))
		_, err := archive.Write([]byte(s[name]))
		require.NoError(t, err)
	}
	for _, entry := range extra {
		require.NoError(t, archive.WriteHeader(&entry))
	}
	_ = archive.Close() // fails after an entry that claims content
	require.NoError(t, zipped.Close())
	return data.Bytes()
}

func writeArchive(t *testing.T, data []byte) string {
	return filepath.Join(fileSet{"a.tar.gz": string(data)}.write(t), "a.tar.gz")
}

func filesOf(t *testing.T, release *Release) fileSet {
	files := fileSet{}
	require.NoError(t, fs.WalkDir(release.FS, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(release.FS, name)
		files[name] = string(data)
		return err
	}))
	return files
}

func tinyPin(t *testing.T) *Pin {
	release, err := Open(tinySource.write(t))
	require.NoError(t, err)
	pin, err := NewPin(release)
	require.NoError(t, err)
	return pin
}
