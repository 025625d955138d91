// Package golden runs the tests that compare a stage's output with a file.
// `go test -update` writes those files again.
package golden

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
)

var update = flag.Bool("update", false, "write the golden files")

// Run binds each testdata/NAME.h as the package acme, with the further rules in
// NAME.toml, and compares what show makes of the model with NAME.golden.
func Run(t *testing.T, show func(*testing.T, *model.Model) string) {
	paths, err := filepath.Glob("testdata/*.h")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		stem := strings.TrimSuffix(path, ".h")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			got := show(t, load(t, stem))
			if *update {
				require.NoError(t, os.WriteFile(stem+".golden", []byte(got), 0o644))
			}
			want, err := os.ReadFile(stem + ".golden")
			require.NoError(t, err)
			assert.Equal(t, string(want), got)
		})
	}
}

func load(t *testing.T, stem string) *model.Model {
	more, err := os.ReadFile(stem + ".toml")
	require.NoError(t, err)
	name := filepath.Base(stem)
	rules, err := gen.ParseRules(name+".toml", append([]byte(
		"format = 1\npackage = 'acme'\nlibrary = 'libacme.so.1'\nprefixes = ['acme_']\nheaders = ['"+name+".h']\n"), more...))
	require.NoError(t, err)
	m, err := gen.Load(gen.Config{Release: &headers.Release{FS: os.DirFS("testdata")}, Rules: []*gen.Rules{rules}})
	require.NoError(t, err)
	return m
}
