package headers

import (
	"io/fs"
	"path"
	"regexp"
	"testing/fstest"
)

// manualDir is where an install prefix, and the cache, have the manual's pages.
const manualDir = "share/man/man3"

// sourcePage matches the path of a page in the source tree, in roff or Markdown.
var sourcePage = regexp.MustCompile(`(^|/)man/[^/]+\.3(\.md|\.in)?$`)

// installedManual reads nothing yet: a system's manual has thousands of pages.
func installedManual(prefix fs.FS) fs.FS {
	manual, _ := fs.Sub(prefix, manualDir) // the path is valid
	return manual
}

// addPage passes over a page that cannot be read, since no output depends on it.
func addPage(manual fstest.MapFS, tree fs.FS, name string) {
	if data, err := readLimited(tree, name); err == nil {
		manual[path.Base(name)] = &fstest.MapFile{Data: data}
	}
}

// inMemory copies a manual whose directory is about to be removed.
func inMemory(manual fs.FS) fstest.MapFS {
	pages := fstest.MapFS{}
	names, _ := fs.Glob(manual, "*.3") // the pattern is valid
	for _, name := range names {
		addPage(pages, manual, name)
	}
	return pages
}
