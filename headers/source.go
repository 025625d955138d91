package headers

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing/fstest"
)

const cmakeLists = "CMakeLists.txt"

var (
	cmakeComment = regexp.MustCompile(`#.*`)
	cmakePublish = regexp.MustCompile(`\bpublish_headers\s*\(\s*(?:infiniband|rdma)\s[^)]*`)
	cmakeVersion = regexp.MustCompile(`(?m)^\s*set\(\s*PACKAGE_VERSION\s+"?([\d.]+)"?\s*\)`)
)

// fromSource lays a source tree's headers out as `make install` would.
func fromSource(tree fs.FS) (*Release, error) {
	files, manual := fstest.MapFS{}, fstest.MapFS{}
	release := &Release{FS: files, Manual: manual}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case sourcePage.MatchString(name):
			addPage(manual, tree, name)
			return nil
		case entry.Name() != cmakeLists:
			return nil
		}
		script, err := readLimited(tree, name)
		if err != nil {
			return err
		}
		script = cmakeComment.ReplaceAll(script, nil)
		if match := cmakeVersion.FindSubmatch(script); match != nil && name == cmakeLists {
			release.Version, _ = canonicalVersion(string(match[1])) // else unknown
		}
		return publish(files, tree, name, script)
	})
	if err != nil {
		return nil, err
	}
	if files[mainHeader] == nil {
		return nil, errors.New("the source tree publishes no " + mainHeader)
	}
	return release, nil
}

// publish adds to files the headers that one CMake script installs.
func publish(files fstest.MapFS, tree fs.FS, name string, script []byte) error {
	for _, span := range cmakePublish.FindAllIndex(script, -1) {
		_, list, _ := strings.Cut(string(script[span[0]:span[1]]), "(")
		args := strings.Fields(strings.ReplaceAll(list, `"`, ""))
		for _, header := range args[1:] {
			source := path.Join(path.Dir(name), header)
			data, err := readLimited(tree, source)
			if path.IsAbs(header) || !fs.ValidPath(source) {
				err = errors.New("it is outside the source tree")
			} else if errors.Is(err, fs.ErrNotExist) {
				err = errors.New("it is missing")
			}
			if err != nil {
				line := 1 + bytes.Count(script[:span[0]], []byte("\n"))
				return fmt.Errorf("%s:%d: published header %q: %w", name, line, header, err)
			}
			files[path.Join(args[0], path.Base(header))] = &fstest.MapFile{Data: data}
		}
	}
	return nil
}
