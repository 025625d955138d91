package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	_ "embed"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/headers"
)

var (
	//go:embed testdata/tiny.h
	tinyHeader string
	//go:embed testdata/tiny.toml
	tinyRules string
)

const (
	tinyHeaderFile = "include/infiniband/verbs.h"
	tinyRulesFile  = rulesDir + "/tiny.toml"
)

// A workspace is the current directory, laid out as a repository that pins the
// made-up release 7.1. Its only source of releases is a mirror on loopback.
type workspace struct {
	*testing.T
	mirror string
}

func newWorkspace(t *testing.T) workspace {
	w := workspace{t, t.TempDir()}
	server := httptest.NewServer(http.FileServer(http.Dir(w.mirror)))
	t.Cleanup(server.Close)
	t.Chdir(t.TempDir())
	t.Setenv("GENVERBS_MIRROR", server.URL)
	t.Setenv("GENVERBS_CACHE", t.TempDir())
	t.Setenv("PATH", "")

	w.put(tinyHeaderFile, tinyHeader)
	w.put(tinyRulesFile, tinyRules)
	w.publish("7.1", tinyHeader)
	release, err := headers.Open("include")
	require.NoError(t, err)
	release.Version = "7.1"
	pin, err := headers.NewPin(release)
	require.NoError(t, err)
	w.put(pinFile, string(pin.Marshal()))
	return w
}

func (w workspace) put(name, content string) {
	require.NoError(w, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(w, os.WriteFile(name, []byte(content), 0o644))
}

func (w workspace) get(name string) string {
	data, err := os.ReadFile(name)
	require.NoError(w, err)
	return string(data)
}

func (w workspace) edit(name, old, new string) {
	content := w.get(name)
	require.Contains(w, content, old)
	w.put(name, strings.Replace(content, old, new, 1))
}

func (w workspace) publish(version, header string) {
	w.put(filepath.Join(w.mirror, "v"+version, "rdma-core-"+version+".tar.gz"), w.tarball(tinyHeaderFile, header))
}

func (w workspace) tarball(name, content string) string {
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipped)
	require.NoError(w, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
	_, err := archive.Write([]byte(content))
	require.NoError(w, err)
	require.NoError(w, archive.Close())
	require.NoError(w, zipped.Close())
	return data.String()
}

// snapshot returns every file's content under dir, and "" for each directory.
func (w workspace) snapshot(dir string) map[string]string {
	files := map[string]string{}
	require.NoError(w, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if files[name] = ""; err == nil && !entry.IsDir() {
			files[name] = w.get(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

func (w workspace) exits(want int, args ...string) (stdout, stderr string) {
	w.Helper()
	var out, errs strings.Builder
	require.Equal(w, want, run(w.Context(), args, &out, &errs), "genverbs %s\n%s%s", args, &out, &errs)
	return out.String(), errs.String()
}

func (w workspace) succeeds(args ...string) (stdout string) {
	w.Helper()
	stdout, stderr := w.exits(0, args...)
	require.Empty(w, stderr)
	return stdout
}

// refuses requires one message that matches pattern, and no change to any file.
func (w workspace) refuses(pattern string, args ...string) {
	w.Helper()
	before := w.snapshot(".")
	stdout, stderr := w.exits(statusTrouble, args...)
	require.Regexp(w, `^genverbs: .*`+pattern+`.*\n$`, stderr)
	require.Empty(w, stdout)
	require.Equal(w, before, w.snapshot("."))
}
