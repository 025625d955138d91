package main

import (
	_ "embed"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These were made from testdata/tiny.h when format 1 was new. People keep files
// like them, so they are never regenerated.
var (
	//go:embed testdata/format1/model.json
	format1Model string
	//go:embed testdata/format1/pin.json
	format1Pin string
)

func TestFormat2StillOpens(t *testing.T) {
	dir, err := filepath.Abs("testdata/format2")
	require.NoError(t, err)
	w := newWorkspace(t)
	w.succeeds("generate", "-config", filepath.Join(dir, "wide.toml"))
	// These lines give a function that has no table, and a macro, the signatures that the model has.
	w.put("wide.toml", "default_errors = 'errno'\nfunctions.WIDE_TWICE.params = ['int n']\n"+w.get(filepath.Join(dir, "wide.toml")))
	w.succeeds("generate", "-config", "wide.toml", "-I", dir)
	fromHeaders := w.code("wide_gen.go")
	w.succeeds("generate", "-model", filepath.Join(dir, "model.json"))
	assert.Equal(t, fromHeaders, w.code("wide_gen.go"))
}

func TestFormat3StillOpens(t *testing.T) {
	dir, err := filepath.Abs("testdata/format3")
	require.NoError(t, err)
	w := newWorkspace(t)
	w.succeeds("generate", "-config", filepath.Join(dir, "extended.toml"))
	fromHeaders := w.code("extended_gen.go")
	w.succeeds("generate", "-model", filepath.Join(dir, "model.json"))
	assert.Equal(t, fromHeaders, w.code("extended_gen.go"))
}

// code leaves out a file's comments, of which an older format may say less.
func (w workspace) code(name string) string {
	return regexp.MustCompile(`\s*//.*`).ReplaceAllString(w.get(name), "")
}

func TestFormat1StillOpens(t *testing.T) {
	w := newWorkspace(t)
	w.put(pinFile, format1Pin)
	w.put("model.json", format1Model)
	assert.Contains(t, w.succeeds("generate"), "7.1 (pinned)")
	fromHeaders := w.code("tiny_gen.go")
	w.succeeds("generate", "-model", "model.json")
	assert.Equal(t, fromHeaders, w.code("tiny_gen.go"))
	assert.Contains(t, w.succeeds("diff", "model.json", "7.1"), "0 added, 0 removed, 0 changed")
}
