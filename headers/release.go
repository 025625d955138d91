package headers

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing/fstest"
)

// maxHeaderSize bounds each file that is read from a release.
const maxHeaderSize = 8 << 20

// mainHeader is how a set of rdma-core's headers is recognised.
const mainHeader = "infiniband/verbs.h"

var rdmacmHeaders = []string{"rdma/rdma_cma.h", "rdma/rdma_cma_abi.h", "rdma/rdma_verbs.h", "rdma/rsocket.h"}

// A Release is the public headers of one version of rdma-core.
type Release struct {
	// Version is like "65.0", or empty if the source does not tell.
	Version string
	// FS holds the headers as they are installed, under infiniband/ and rdma/.
	FS fs.FS
	// Manual holds the pages of section 3, as they are installed or as the source
	// tree has them. It may be nil or lack its directory.
	Manual fs.FS
}

// Open reads the release at path: an install prefix, an include directory, an
// rdma-core source tree, or a .tar.gz of one of those. All give the same files
// for the same release. Open does not compare them with a pin; see [Pin.Check].
//
// It refuses a header over 8 MiB, and an archive that is over 64 MiB, unpacks to
// over 256 MiB or has over 100,000 entries.
func Open(path string) (*Release, error) {
	release, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if pin := Pinned(); release.Version == "" && pin.Check(release) == nil {
		release.Version = pin.Version
	}
	return release, nil
}

func open(name string) (*Release, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	if !info.IsDir() {
		return openArchive(name, info)
	}
	release, err := fromTree(os.DirFS(name))
	if err != nil {
		return nil, err
	}
	// An include directory's version is told by the libraries beside it.
	if dir, err := filepath.Abs(name); err == nil && release.Version == "" && filepath.Base(dir) == "include" {
		prefix := os.DirFS(filepath.Dir(dir))
		release.Version, release.Manual = installedVersion(prefix), installedManual(prefix)
	}
	return release, nil
}

// fromTree tells the three directory layouts apart.
func fromTree(tree fs.FS) (*Release, error) {
	switch {
	case exists(tree, "libibverbs/CMakeLists.txt"):
		return fromSource(tree)
	case exists(tree, "include/"+mainHeader):
		files, err := installedHeaders(tree, "include")
		return &Release{Version: installedVersion(tree), FS: files, Manual: installedManual(tree)}, err
	case exists(tree, mainHeader):
		files, err := installedHeaders(tree, ".")
		return &Release{FS: files, Manual: installedManual(tree)}, err
	}
	return nil, errors.New("no " + mainHeader + " here: want an install prefix, an include directory, or rdma-core's source tree or tarball")
}

func installedHeaders(tree fs.FS, include string) (fstest.MapFS, error) {
	// A system shares rdma/ with the kernel's headers, which would make the
	// output depend on the host.
	shared := exists(tree, path.Join(include, "rdma/ib_user_verbs.h"))
	files := fstest.MapFS{}
	for _, dir := range []string{"infiniband", "rdma"} {
		entries, err := fs.ReadDir(tree, path.Join(include, dir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if path.Ext(name) != ".h" || dir == "rdma" && shared && !slices.Contains(rdmacmHeaders, name) {
				continue
			}
			data, err := readLimited(tree, path.Join(include, name))
			if err != nil {
				return nil, err
			}
			files[name] = &fstest.MapFile{Data: data}
		}
	}
	return files, nil
}

func readLimited(tree fs.FS, name string) ([]byte, error) {
	info, err := fs.Stat(tree, name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	if err := checkHeaderSize(name, info.Size()); err != nil {
		return nil, err
	}
	file, err := tree.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}

func checkHeaderSize(name string, size int64) error {
	if size > maxHeaderSize {
		return fmt.Errorf("%q is %d bytes, over the limit of %d MiB for a header", name, size, maxHeaderSize>>20)
	}
	return nil
}

func exists(tree fs.FS, name string) bool {
	_, err := fs.Stat(tree, name)
	return err == nil
}
