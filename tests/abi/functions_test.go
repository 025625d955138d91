package abi

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/tests/internal/oracle"
)

// A line of -aux-info is like: /* FILE:LINE:NC */ extern int NAME (int);
// One that is declared through a typedef has no parameters.
var prototype = regexp.MustCompile(`(?m)^/\* (\S+):\d+:\w+ \*/ .*?(\w+)(?: \([^*]|;)`)

func TestEveryFunctionIsBound(t *testing.T) {
	s, bound := pinned(t), map[string]bool{}
	for _, p := range s.Model.Packages {
		declared := declaredFunctions(t, s, p)
		generated, verbs := goFunctions(t, s, p), 0
		for _, name := range declared {
			f := p.Function(name)
			bound[name] = assert.True(t, f != nil && slices.Contains(generated, f.GoName), "%s is not in the generated files of %s", name, p.Name)
			if strings.HasPrefix(name, "ibv_") {
				verbs++
			}
		}
		for _, f := range p.Functions {
			if f.GoName != "" && f.Linkage != model.LinkageMacro {
				assert.Contains(t, declared, f.Name, "gcc's list for %s", p.Name)
			}
		}
		t.Logf("%s: gcc lists %d public functions, of which %d are named ibv_*", p.Name, len(declared), verbs)
		if p.Name == "verbs" && s.Model.Release == "65.0" {
			assert.Equal(t, 175, verbs)
		}
	}
	if testing.Short() {
		return // only the root package is loaded
	}

	// This count starts from the release's files, so that no header can be forgotten.
	names, err := fs.Glob(s.Config.Release.FS, "*/*.h")
	require.NoError(t, err)
	total := 0
	for _, header := range slices.DeleteFunc(names, func(name string) bool { return slices.Contains(notBound, name) }) {
		for _, name := range declaredFunctions(t, s, &model.Package{Headers: []string{header}}) {
			assert.True(t, bound[name], "no package binds %s of %s", name, header)
			total++
		}
	}
	t.Logf("%d of the %d functions that gcc finds are bound", len(bound), total)
	if s.Model.Release == "65.0" {
		assert.Equal(t, 716, total)
	}
}

// notBound are a daemon's interface to its plug-ins, and a header that calls itself obsolete.
var notBound = []string{"infiniband/acm_prov.h", "infiniband/arch.h"}

// declaredFunctions asks gcc for the public functions of p's headers.
func declaredFunctions(t *testing.T, s *oracle.Subject, p *model.Package) (declared []string) {
	t.Helper()
	dir := source(t, p.Prologue())
	s.GCC(t, runtime.GOARCH, dir, "-fsyntax-only", "-aux-info", "list", "main.c")
	list, err := os.ReadFile(filepath.Join(dir, "list"))
	require.NoError(t, err)
	for _, match := range prototype.FindAllStringSubmatch(string(list), -1) {
		if isPublic(p, match[1], match[2]) && !slices.Contains(declared, match[2]) {
			declared = append(declared, match[2])
		}
	}
	return declared
}

func source(t *testing.T, text string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.c"), []byte(text), 0o644))
	return dir
}

// isPublic reports whether p should bind a name that gcc found in file.
func isPublic(p *model.Package, file, name string) bool {
	return !strings.HasPrefix(name, "_") &&
		slices.ContainsFunc(p.Headers, func(header string) bool { return strings.HasSuffix(file, "/"+header) })
}

// goFunctions lists the functions in p's generated files.
func goFunctions(t *testing.T, s *oracle.Subject, p *model.Package) (names []string) {
	t.Helper()
	for name, text := range s.Files {
		if path.Dir(name) != p.Dir {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments|parser.SkipObjectResolution)
		require.NoError(t, err)
		require.True(t, ast.IsGenerated(file), name)
		for _, d := range file.Decls {
			if f, ok := d.(*ast.FuncDecl); ok && f.Recv == nil {
				names = append(names, f.Name.Name)
			}
		}
	}
	return names
}
