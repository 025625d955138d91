package docs

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/markdown"
)

var (
	// ownPath matches what lies below one of the repository's directories.
	ownPath  = regexp.MustCompile(`(?:^|[\s"])(?:\./)?((?:\.ci|\.github|cmd|examples|ext|ffi|gen|headers|ibverbs|internal|scripts|tests)(?:/[\w.*-]+)+)`)
	makeCall = regexp.MustCompile(`(?m)^make((?: [a-z-]+)+)`)
	makeRule = regexp.MustCompile(`(?m)^([a-z -]+):`)
)

// missingFiles returns the paths and the make targets that a tree's pages name, and that it lacks.
func missingFiles(t *testing.T, tree fs.FS) (missing []string) {
	makefile, err := fs.ReadFile(tree, "Makefile")
	require.NoError(t, err)
	targets := map[string]bool{}
	for _, rule := range makeRule.FindAllStringSubmatch(string(makefile), -1) {
		for target := range strings.FieldsSeq(rule[1]) {
			targets[target] = true
		}
	}
	for name, page := range pages(t, tree) {
		code := codeOf(page)
		for _, path := range ownPath.FindAllStringSubmatch(code, -1) {
			if found, _ := fs.Glob(tree, strings.TrimSuffix(path[1], "/...")); found == nil {
				missing = append(missing, name+": "+path[1])
			}
		}
		for _, call := range makeCall.FindAllStringSubmatch(code, -1) {
			for target := range strings.FieldsSeq(call[1]) {
				if !targets[target] {
					missing = append(missing, name+": make "+target)
				}
			}
		}
	}
	return missing
}

// codeOf returns a page's blocks and spans, each from the start of a line.
func codeOf(page string) string {
	var code []string
	blocks, text := markdown.Split(page)
	for _, block := range blocks {
		code = append(code, block.Code)
	}
	for _, s := range span.FindAllStringSubmatch(text, -1) {
		code = append(code, s[1])
	}
	return strings.Join(code, "\n")
}

func TestEveryPathAndMakeTargetExists(t *testing.T) {
	for _, missing := range missingFiles(t, os.DirFS(testenv.Root(t))) {
		t.Error(missing)
	}

	assert.ElementsMatch(t, []string{"a.md: tests/gone", "a.md: cmd/gone", "a.md: make gone"}, missingFiles(t, fstest.MapFS{
		"Makefile":     {Data: []byte("lint test: deps\n")},
		"tests/a/a.go": {},
		"a.md":         {Data: []byte("`tests/a/*.go` `tests/gone` `os/exec` `make test gone`\n```sh\nmake lint # all\ngo test ./tests/a/... ./cmd/gone\n```\n")},
	}))
}
