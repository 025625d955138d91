package gen_test

import (
	"bytes"
	"errors"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
)

// seeds returns the small headers that other tests bind.
func seeds(f *testing.F) (texts []string) {
	names, err := filepath.Glob("testdata/*.h")
	require.NoError(f, err)
	for _, name := range append(names, "../tests/translation/testdata/c/access.h", "../tests/translation/testdata/c/rules.h") {
		text, err := os.ReadFile(name)
		require.NoError(f, err)
		texts = append(texts, string(text))
	}
	return texts
}

// loadWhatItCan excludes what is refused, as a user would.
func loadWhatItCan(header string) (*model.Model, error) {
	m, err := load(header, "")
	refused, ok := errors.AsType[*gen.UnboundError](err)
	if !ok {
		return m, err
	}
	rules, seen := "[exclude]\n", map[string]bool{}
	for _, u := range refused.Unbound {
		if !seen[u.Name] {
			seen[u.Name], rules = true, rules+strconv.Quote(u.Name)+` = "refused"`+"\n"
		}
	}
	return load(header, rules)
}

// exports returns the compiled form of each package that generated code may import.
var exports = sync.OnceValues(func() (map[string]string, error) {
	list, err := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "../ffi/callback", "structs").Output()
	files := map[string]string{}
	for line := range strings.Lines(string(list)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	return files, err
})

var imports = importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
	files, err := exports()
	if err != nil {
		return nil, err
	}
	return os.Open(files[path])
})

// typeCheck returns the package that files make on a CPU. Their own assertions check its layouts.
func typeCheck(t *testing.T, files gen.Files, cpu string) *types.Package {
	t.Helper()
	set := token.NewFileSet()
	var parsed []*ast.File
	for _, name := range []string{"acme_gen.go", "acme_gen_layout.go", "acme_gen_" + cpu + ".go"} {
		if files[name] != nil {
			file, err := parser.ParseFile(set, name, files[name], 0)
			require.NoError(t, err)
			parsed = append(parsed, file)
		}
	}
	p, err := (&types.Config{Importer: imports, Sizes: types.SizesFor("gc", cpu)}).Check("acme", set, parsed, nil)
	require.NoError(t, err, "%.20000s", files["acme_gen.go"])
	return p
}

// A header is refused with its own fault named, or becomes Go that compiles.
func FuzzHeaderToCode(f *testing.F) {
	for _, text := range seeds(f) {
		f.Add(text)
	}
	_, err := exports() // now, as it may compile for longer than one input may take
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, header string) {
		m, err := loadWhatItCan(header)
		require.NotErrorIs(t, err, gen.ErrInternal)
		if err == nil {
			typeCheck(t, mustEmit(t, m), "amd64")
		}
	})
}

func FuzzRules(f *testing.F) {
	const header = `enum acme_e { ACME_A = 1 }; struct acme_s { int *items, count; void *user; }; extern int acme_v;
		typedef int (*acme_cb)(void *user); int acme_f(struct acme_s *s, char *name, int *items, int count); int acme_log(int level, ...);
		#define ACME_M(a) ((a) + 1)`
	f.Add("[exclude]\nacme_log = 'no'")
	f.Add(`user_data = ["user"]
		[functions]
		acme_f = { errors = "count", slices = { items = "count" }, types = { name = "string", return = "acme_e" }, direct = true }
		acme_log = { variadic = ["const char *text"], name = "Print" }
		ACME_M.params = ["long a"]
		[types.acme_s]
		slices = { items = "count" }
		[callbacks.acme_cb]
		types = { return = "bool" }
		[variables.acme_v]
		doc = "counts."
		[man]
		acme_f = ["acme_log"]`)
	f.Fuzz(func(t *testing.T, rules string) {
		if strings.Contains(rules, "include_dirs") || strings.Contains(rules, "stand_ins") || strings.Contains(rules, "system_headers") {
			return // these lead to the machine's own files
		}
		m, err := load(header, rules)
		require.NotErrorIs(t, err, gen.ErrInternal)
		if err == nil {
			mustEmit(t, m)
		}
	})
}

func FuzzModel(f *testing.F) {
	for _, text := range seeds(f) {
		if m, err := loadWhatItCan(text); err == nil && len(text) < 1000 {
			var saved bytes.Buffer
			require.NoError(f, m.WriteJSON(&saved))
			f.Add(saved.Bytes())
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := model.ReadJSON("saved", bytes.NewReader(data))
		if err != nil {
			require.ErrorContains(t, err, "saved")
			return
		}
		files, failure := gen.Emit(m)
		var saved bytes.Buffer
		require.NoError(t, m.WriteJSON(&saved))
		m, err = model.ReadJSON("again", &saved)
		require.NoError(t, err)
		again, err := gen.Emit(m)
		require.Equal(t, failure == nil, err == nil)
		require.Equal(t, files, again)
	})
}

func FuzzPin(f *testing.F) {
	f.Add(headers.Pinned().Marshal())
	f.Add([]byte(`{"format": 1, "version": "1.0", "headers": {"../a.h": ""}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		pin, err := headers.ParsePin("pin", data)
		if err != nil {
			require.ErrorContains(t, err, "pin")
			return
		}
		again, err := headers.ParsePin("again", pin.Marshal())
		require.NoError(t, err)
		require.Equal(t, pin.Marshal(), again.Marshal())
	})
}
