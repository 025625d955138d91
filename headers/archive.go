package headers

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing/fstest"
)

// rdma-core 65.0 unpacks to under 20 MiB in under 2,000 entries.
const (
	maxArchiveSize  = 64 << 20
	maxUnpackedSize = 256 << 20
	maxEntries      = 100_000
	maxEntryDepth   = 32
)

var (
	errArchiveSize  = fmt.Errorf("the archive is over the limit of %d MiB", maxArchiveSize>>20)
	errUnpackedSize = fmt.Errorf("the archive unpacks to over the limit of %d MiB", maxUnpackedSize>>20)
)

func openArchive(name string, info fs.FileInfo) (*Release, error) {
	if !info.Mode().IsRegular() {
		return nil, errors.New("neither a directory nor a regular file")
	}
	if info.Size() > maxArchiveSize {
		return nil, errArchiveSize
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return fromArchive(file)
}

// fromArchive reads a .tar.gz in memory; no name in it ever reaches the disk.
func fromArchive(r io.Reader) (*Release, error) {
	files, err := unpack(&cappedReader{r: r, left: maxArchiveSize, err: errArchiveSize})
	if err != nil {
		return nil, err
	}
	var tree fs.FS = files
	if top, _ := files.ReadDir("."); len(top) == 1 && top[0].IsDir() && top[0].Name() != "infiniband" {
		if tree, err = files.Sub(top[0].Name()); err != nil {
			return nil, err
		}
	}
	return fromTree(tree)
}

// unpack keeps the files that fromTree may ask for, and checks the rest.
func unpack(r io.Reader) (fstest.MapFS, error) {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return nil, fmt.Errorf("not a .tar.gz archive: %w", err)
	}
	stream := &cappedReader{r: unzipped, left: maxUnpackedSize, err: errUnpackedSize}
	archive := tar.NewReader(stream)
	files := fstest.MapFS{}
	var unpacked int64 // counted apart from the stream, in which a sparse file is short
	for range maxEntries + 1 {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// gzip's checksum comes after tar's end marker.
			_, err := io.Copy(io.Discard, stream)
			return files, broken(err)
		}
		if err != nil {
			return nil, broken(err)
		}
		if entry.Size > maxUnpackedSize-unpacked {
			return nil, errUnpackedSize
		}
		unpacked += entry.Size
		if err := checkEntry(entry); err != nil {
			return nil, fmt.Errorf("unsafe archive: %q %w", entry.Name, err)
		}
		if err := keep(files, entry, archive); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the archive has over the limit of %d entries", maxEntries)
}

func keep(files fstest.MapFS, entry *tar.Header, content io.Reader) error {
	name := path.Clean(entry.Name)
	base := path.Base(name)
	isPage := sourcePage.MatchString(name) || strings.HasSuffix(path.Dir(name), manualDir)
	if entry.Typeflag != tar.TypeReg || path.Ext(base) != ".h" && base != cmakeLists && base != "libibverbs.pc" && !isPage {
		return nil
	}
	if files[name] != nil {
		return fmt.Errorf("unsafe archive: %q appears twice", name)
	}
	if err := checkHeaderSize(name, entry.Size); err != nil {
		return err
	}
	data := make([]byte, entry.Size)
	if _, err := io.ReadFull(content, data); err != nil {
		return broken(err)
	}
	files[name] = &fstest.MapFile{Data: data}
	return nil
}

// checkEntry refuses what no honest release contains.
func checkEntry(entry *tar.Header) error {
	name := path.Clean(entry.Name)
	if !fs.ValidPath(name) {
		return errors.New("is outside the archive")
	}
	if strings.Count(name, "/") >= maxEntryDepth {
		return fmt.Errorf("is over the limit of %d directories deep", maxEntryDepth)
	}
	var from string
	switch entry.Typeflag {
	case tar.TypeReg, tar.TypeDir, tar.TypeXGlobalHeader:
		return nil
	case tar.TypeSymlink:
		from = path.Dir(name)
	case tar.TypeLink:
	default:
		return errors.New("is neither a file, a directory nor a link")
	}
	if path.IsAbs(entry.Linkname) || !fs.ValidPath(path.Join(from, entry.Linkname)) {
		return fmt.Errorf("links to %q, outside the archive", entry.Linkname)
	}
	return nil
}

func broken(err error) error {
	if err == nil || errors.Is(err, errArchiveSize) || errors.Is(err, errUnpackedSize) {
		return err
	}
	return fmt.Errorf("broken archive: %w", err)
}

// cappedReader fails with err where io.LimitedReader would feign a clean end.
type cappedReader struct {
	r    io.Reader
	left int64
	err  error
}

func (c *cappedReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if c.left -= int64(n); c.left < 0 {
		return 0, c.err
	}
	return n, err
}
