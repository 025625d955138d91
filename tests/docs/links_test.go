package docs

import (
	"io/fs"
	"os"
	"path"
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
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)`)
	// notInAnchor matches what GitHub drops from a heading.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	span        = regexp.MustCompile("`([^`]+)`")
)

// pages returns the text of each Markdown file in a tree, by its path.
func pages(t *testing.T, tree fs.FS) map[string]string {
	all := map[string]string{}
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".md" {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		all[name] = string(text)
		return err
	}))
	return all
}

func brokenLinks(t *testing.T, tree fs.FS) (broken []string) {
	all, anchors := pages(t, tree), map[string]bool{}
	for name, page := range all {
		_, text := markdown.Split(page)
		for _, h := range heading.FindAllStringSubmatch(text, -1) {
			anchors[name+"#"+strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")] = true
		}
	}
	for name, page := range all {
		_, text := markdown.Split(page)
		for _, l := range link.FindAllStringSubmatch(span.ReplaceAllString(text, "code"), -1) {
			file, anchor, hasAnchor := strings.Cut(l[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(tree, target); !strings.HasPrefix(file, "https://") && (err != nil || hasAnchor && !anchors[target+"#"+anchor]) {
				broken = append(broken, name+": "+l[1])
			}
		}
	}
	return broken
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, broken := range brokenLinks(t, os.DirFS(testenv.Root(t))) {
		t.Error(broken)
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	assert.ElementsMatch(t, []string{"a.md: gone.md", "a.md: d/b.md#gone", "d/b.md: #comment"}, brokenLinks(t, fstest.MapFS{
		"a.md":   {Data: []byte("[x](gone.md) [x](d/b.md#gone) [x](d/b.md#whats-make-test) [`x`](d) `f[T](x)`\n")},
		"d/b.md": {Data: []byte("## What's `make test`?\n```sh\n# comment\n```\n[x](#comment) [x](../a.md)\n")},
	}))
}

func TestTheREADMELeadsToEveryPage(t *testing.T) {
	all := pages(t, os.DirFS(testenv.Root(t)))
	require.Contains(t, all, "docs/guide.md")
	for name := range all {
		if name != "README.md" && (path.Dir(name) == "docs" || path.Dir(name) == ".") {
			assert.True(t, strings.Contains(all["README.md"], "]("+name+")"), "README.md has no link to %s", name)
		}
	}
}
