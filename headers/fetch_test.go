//go:build unix

package headers

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/cachedir"
)

// A mirror is the only source that a test has until it adds more.
type mirror struct {
	cache    string
	requests atomic.Int32
}

func newMirror(t *testing.T, tarball []byte) *mirror {
	m := &mirror{cache: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		if r.URL.Path != "/v7.1/rdma-core-7.1.tar.gz" && r.URL.Path != "/v7.0/rdma-core-7.0.tar.gz" {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write(tarball)
	}))
	t.Cleanup(server.Close)
	t.Setenv(mirrorEnv, server.URL)
	t.Setenv(cachedir.Env, m.cache)
	t.Setenv("PATH", t.TempDir())
	saved := systemPrefixes
	t.Cleanup(func() { systemPrefixes = saved })
	systemPrefixes = []string{tinyInstalled.with(mainHeader, "another release").write(t)}
	return m
}

func (m *mirror) assertNothingCached(t *testing.T) {
	entries, err := os.ReadDir(m.cache)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func fakeConda(t *testing.T, script string) {
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("PATH"), "mamba"), []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+script), 0o755))
}

func TestFetchDownloadsThenCaches(t *testing.T) {
	m := newMirror(t, tinySource.under("rdma-core-7.1").tarball(t))
	fetch := func() {
		release, err := Fetch(t.Context(), "7.1")
		if assert.NoError(t, err) {
			assert.Equal(t, "7.1", release.Version)
			assert.Equal(t, tinyInstalled, filesOf(t, release))
		}
	}
	var racing sync.WaitGroup
	for range 4 {
		racing.Go(fetch)
	}
	racing.Wait()
	m.requests.Store(0)
	fetch()
	assert.Zero(t, m.requests.Load())
	entries, err := os.ReadDir(filepath.Join(m.cache, "headers"))
	require.NoError(t, err)
	assert.Len(t, entries, 1, "staging directories were left")
}

func TestFetchAsksCondaFirst(t *testing.T) {
	m := newMirror(t, nil)
	t.Setenv("PACKAGE", tinyInstalled.under("include").write(t))
	fakeConda(t, `case "$*" in *"--override-channels --channel conda-forge rdma-core==7.0") ;; *) exit 1;; esac
		while [ "$1" != --prefix ]; do shift; done; cp -r "$PACKAGE" "$2"`)
	release, err := Fetch(t.Context(), "7")
	require.NoError(t, err)
	assert.Equal(t, "7.0", release.Version)
	assert.Equal(t, tinyInstalled, filesOf(t, release))
	assert.Zero(t, m.requests.Load())
}

func TestFetchFailures(t *testing.T) {
	good := tinySource.tarball(t)
	for name, c := range map[string]struct {
		version, want string
		tarball       []byte
	}{
		"unknown version": {"8", "no such package; release tarball: http", good},
		"not found":       {"8", "rdma-core-8.0.tar.gz: 404 Not Found", good},
		"another release": {"7.0", "holds rdma-core 7.1, want 7.0", good},
		"cut short":       {"7.1", "broken archive", good[:len(good)-9]},
		"a path":          {"../7.1", "is not an rdma-core version", good},
		"a flag":          {"--file=7", "is not an rdma-core version", good},
		"two lines":       {"7.1\n", "is not an rdma-core version", good},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t, c.tarball)
			fakeConda(t, "echo no such; echo package; exit 1")
			_, err := Fetch(t.Context(), c.version)
			require.ErrorContains(t, err, c.want)
			assert.NotContains(t, err.Error(), "\n")
			m.assertNothingCached(t)
		})
	}
}

func TestFetchStops(t *testing.T) {
	m := newMirror(t, tinySource.tarball(t))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Fetch(ctx, "7.1")
	assert.ErrorIs(t, err, context.Canceled)

	t.Setenv(mirrorEnv, "off")
	_, err = Fetch(t.Context(), "7.1")
	assert.ErrorContains(t, err, "GENVERBS_MIRROR is off")
	assert.Zero(t, m.requests.Load())
}

func TestFindPrefersMatchingSystemHeaders(t *testing.T) {
	m := newMirror(t, nil)
	systemPrefixes = append(systemPrefixes, tinyInstalled.with("infiniband/unpinned.h", "").write(t))
	release, err := tinyPin(t).Find(t.Context())
	require.NoError(t, err)
	assert.Equal(t, tinyInstalled, filesOf(t, release))
	assert.Zero(t, m.requests.Load())
}

func TestFindChecksDownloads(t *testing.T) {
	m := newMirror(t, tinySource.with("libibverbs/verbs.h", "int changed;").tarball(t))
	_, err := tinyPin(t).Find(t.Context())
	assert.ErrorContains(t, err, "release tarball: not the pinned rdma-core 7.1: infiniband/verbs.h has SHA-256")
	m.assertNothingCached(t)
}

func TestFindChecksTheCache(t *testing.T) {
	m := newMirror(t, tinySource.tarball(t))
	pin := tinyPin(t)
	_, err := pin.Find(t.Context())
	require.NoError(t, err)

	dir := filepath.Join(m.cache, "headers", "7.1")
	require.NoError(t, os.WriteFile(filepath.Join(dir, mainHeader), nil, 0o644))
	_, err = pin.Find(t.Context())
	require.ErrorContains(t, err, "infiniband/verbs.h has SHA-256")
	assert.True(t, strings.HasPrefix(err.Error(), dir), err)
}
