package docs

import (
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/markdown"
)

var (
	// standard lists the packages of Go's own that the pages name.
	standard = []string{"context", "crypto/tls", "errors", "fmt", "io", "log/slog", "net", "net/http", "net/netip", "os", "runtime", "sync", "syscall", "testing", "testing/synctest", "time", "unsafe"}
	// forDevelopers may name what is internal, and the others only what users can import, and tests.
	forDevelopers = []string{"CONTRIBUTING.md", "docs/architecture.md", "docs/testing.md"}
	// compiled have code that another test builds.
	compiled = []string{"README.md", "docs/downstream.md", "docs/guide.md"}
	// madeUp lists what only looks like one of this module's names.
	madeUp = strings.Fields(`
		IBV_FORK_SAFE LimitMEMLOCK MAJOR.MINOR MiB Oops
		Ibdebug NamePtr NetSend NewSendNbxCallback
		NewQPC QPCSize SetMask SetOn SetPD
		Conformance Founding Side Sides Suite r.Need EveryFunction
	`)
	// foreign are packages and variables of code that is not in this module.
	foreign = strings.Fields(`grpc ifc in out param ucp`)

	dotted = regexp.MustCompile(`[\w/-]+(\.\w+)*`)
	// goName matches what has a small letter after a capital, or one of rdma-core's constants.
	goName   = regexp.MustCompile(`^([A-Z]\w*[a-z]\w*|(IBV|RDMA_CM|MLX5DV|EFADV)_\w*[^_])$`)
	testName = regexp.MustCompile(`^(Test|Benchmark|Fuzz|Example)`)
	notCode  = regexp.MustCompile(`"[^"\n]*"|//.*`)
)

// A checker knows what users can import, and all that the repository declares.
type checker struct{ public, all *index }

func newChecker(t *testing.T) checker {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	var public, all []string
	for _, name := range standard {
		files := goFiles(t, filepath.Join(strings.TrimSpace(string(goroot)), "src", name))
		public = append(public, slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") })...)
	}
	root, private := testenv.Root(t), regexp.MustCompile(`(^|/)(internal|tests|examples|cmd|scripts)/|_test\.go$`)
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !strings.HasSuffix(name, ".go") || strings.Contains(name, "testdata/"):
		case private.MatchString(name):
			all = append(all, filepath.Join(root, name))
		default:
			public = append(public, filepath.Join(root, name))
		}
		return err
	}))
	c := checker{newIndex(t, public), newIndex(t, append(all, public...))}
	c.public.inherit(c.all)
	c.all.inherit(c.all)
	return c
}

// missing returns the Go names on a page that nothing declares.
func (c checker) missing(name, page string) (names []string) {
	x := c.public
	if slices.Contains(forDevelopers, name) {
		x = c.all
	}
	check := func(code string, inBlock bool) {
		for _, word := range dotted.FindAllString(notCode.ReplaceAllString(code, ""), -1) {
			// In a block, a name that stands alone may be the block's own.
			if (!inBlock || strings.Contains(word, ".")) && !slices.Contains(madeUp, word) && !c.knows(x, word) {
				names = append(names, word)
			}
		}
	}
	blocks, text := markdown.Split(page)
	for _, code := range span.FindAllStringSubmatch(text, -1) {
		check(code[1], false)
	}
	for _, block := range blocks {
		if block.Language == "go" && !slices.Contains(compiled, name) {
			check(block.Code, true)
		}
	}
	return names
}

// knows reports whether word is declared, or is no Go name.
func (c checker) knows(x *index, word string) bool {
	parts := strings.Split(word, ".")
	last := parts[len(parts)-1]
	has := func(n int) bool { return x.declared[strings.Join(parts[:min(n, len(parts))], ".")] && x.declared[last] }
	switch {
	case strings.ContainsAny(word, "/-") || !token.IsExported(last) || last == "NAME" || len(parts) > 1 && slices.Contains(foreign, parts[0]):
		return true
	case len(parts) == 1:
		return !goName.MatchString(word) || x.declared[word] || testName.MatchString(word) && c.all.declared[word]
	case token.IsExported(parts[0]):
		return has(2)
	case c.public.packages[parts[0]]:
		return has(3)
	}
	return x.declared[last] // of a variable
}

func TestEveryGoNameExists(t *testing.T) {
	c, all := newChecker(t), pages(t, os.DirFS(testenv.Root(t)))
	delete(all, "CHANGELOG.md") // it names what was removed
	for name, page := range all {
		for _, missing := range c.missing(name, page) {
			t.Errorf("%s: nothing declares %s; if it is no name of ours, add it to madeUp", name, missing)
		}
	}

	const sample = "`ibverbs.Open`, `cm.Open`, `Dialer.KeepAlive`, `CQ.PostSend`, `cm.Conn.Wait`, `qp.Gone()`, `ErrGone`, `IBV_WC_GONE`, " +
		"`errors.Is`, `errors.Gone`, `newChecker`, `TestEveryGoNameExists`, `doc.go`\n```go\nMine := ibverbs.Gone{}\n```\n"
	assert.Equal(t, []string{"cm.Open", "CQ.PostSend", "cm.Conn.Wait", "qp.Gone", "ErrGone", "IBV_WC_GONE", "errors.Gone", "ibverbs.Gone"}, c.missing("sample.md", sample))
}
