//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
)

// newLibrary installs the headers under acme/include, and lets the workspace find
// the compiler for this CPU and no other.
func newLibrary(t *testing.T, files map[string]string) workspace {
	bin := t.TempDir()
	for _, tool := range []string{"gcc", "as", "ld"} {
		require.NoError(t, os.Symlink(testenv.Tool(t, tool), filepath.Join(bin, tool)))
	}
	w := newWorkspace(t)
	t.Setenv("PATH", bin)
	for name, text := range files {
		w.put("acme/include/"+name, text)
	}
	return w
}

func initAcme(args ...string) []string {
	return append([]string{"init", "-package", "acme", "-library", "libacme.so.1", "-out", "go"}, args...)
}

// draft requires that the rules generate and verify, and returns them with the bindings.
func (w workspace) draft(args ...string) (rules, bindings string) {
	w.Helper()
	w.succeeds(initAcme(args...)...)
	return w.regenerate()
}

func (w workspace) regenerate() (rules, bindings string) {
	w.Helper()
	w.succeeds("generate", "-config", "go/acme.toml", "-out", "go")
	assert.Contains(w, w.succeeds("verify", "-config", "go/acme.toml", "-out", "go"), "gcc agrees")
	return w.get("go/acme.toml"), w.get("go/acme_gen.go")
}

func TestInitFindsTheLibrarysOwnHeaders(t *testing.T) {
	w := newLibrary(t, map[string]string{
		"acme.h": "#pragma once\n#include <stdio.h>\n#include <other/other.h>\n#include \"acme/types.h\"\n#include <acme_plugin.h>\n#include <vendor/extra.h>\n" +
			"int acme_open(struct acme_info *info, struct other *o);\n",
		"acme/types.h":   "#pragma once\n#include \"once.h\"\nstruct acme_info { int size; };\n",
		"acme/once.h":    "struct acme_unguarded { int n; };\n",
		"acme_plugin.h":  "#pragma once\nint acme_plugin_load(void);\n",
		"vendor/extra.h": "#pragma once\nint acme_extra(void);\n",
		"other/other.h":  "#pragma once\n#include <acme/types.h>\nstruct other { int n; };\n#define OTHER_MAX 3\n",
	})
	w.put("acme/lib/acme.c", "int acme_open(void) { return 0; }\nint acme_extra(void) { return 0; }\n")
	output, err := exec.Command("gcc", "-shared", "-o", "acme/lib/libacme.so.1", "acme/lib/acme.c").CombinedOutput()
	require.NoError(t, err, "%s", output)

	rules, bindings := w.draft("acme/include/acme.h")
	assert.Contains(t, rules, `includes = ["acme.h"]`+"\n"+`headers = ["acme.h", "acme/types.h", "vendor/extra.h", "acme/once.h"]`)
	assert.Contains(t, rules, `include_dirs = ["../acme/include"]`)
	assert.Contains(t, rules, `cpus = ["`+runtime.GOARCH+`"]`)
	assert.Regexp(t, `# Not riscv64: no compiler`, rules)
	assert.Contains(t, bindings, "func Open(info *Info, o *Other) (int32, error)")
	assert.NotContains(t, bindings, "OTHER_MAX")
	assert.Contains(t, w.get("go/doc.go"), "package acme\n\n//go:generate go tool genverbs generate -config acme.toml\n")
}

func TestInitBindsHeadersThatCannotBeIncludedAlone(t *testing.T) {
	w := newLibrary(t, map[string]string{
		"acme.h":      "#define ACME_INSIDE\n#include <acme/file.h>\n#undef ACME_INSIDE\n",
		"acme/file.h": "#ifndef ACME_INSIDE\n#error include acme.h\n#endif\nint ACME_Dump(FILE *to);\n",
		"acme/more.h": "int ACME_More(void);\n",
	})
	w.refuses(`unknown type name .FILE.*such as stdio.h, goes before them`, initAcme("acme/include/acme.h")...)
	rules, bindings := w.draft("stdio.h", "acme/include/acme.h")
	assert.Contains(t, rules, `includes = ["stdio.h", "acme.h"]`+"\n"+`headers = ["acme.h", "acme/file.h"]`)
	assert.Contains(t, bindings, "func Dump(")
	assert.NotContains(t, bindings, "fopen")

	w.put("go/acme.toml", strings.Replace(rules, `"acme/file.h"`, `"acme/file.h", "acme/more.h"`, 1))
	w.refuses(`acme/more.h is in the rules' headers, but their includes do not lead to it`, "generate", "-config", "go/acme.toml", "-out", "go")
}

func TestInitTakesNoSubjectForAPrefix(t *testing.T) {
	w := newLibrary(t, map[string]string{"acme.h": "int inflateBegin(void), inflateEnd(void), deflateEnd(void), checksum(void);\n"})
	rules, _ := w.draft("acme/include/acme.h")
	assert.NotContains(t, rules, "prefixes")
}

func TestInitNotesAnotherLibrarysName(t *testing.T) {
	w := newLibrary(t, map[string]string{"acme.h": "int acme_open(void);\n"})
	assert.Contains(t, w.succeeds(initAcme("-library", "libm.so.6", "acme/include/acme.h")...), "libm.so.6 exports none of these functions")
}

func TestInitSettlesWhatWouldStopARun(t *testing.T) {
	w := newLibrary(t, map[string]string{"acme.h": `
struct acme_stat { int n; };
int acme_stat(struct acme_stat *s);
int acme_map__get(void);
int acme_map_get(void);
int acme_map___get(void);
int acme_log(const char *format, ...);
#define ACME_NAME(x) #x
#define acme_max 1
#define Acme_max 2
#ifndef ACME_V
#error "needs a \"version\""
#endif
`})
	w.refuses(`gcc cannot compile the headers: .*acme.h:12:.*needs a`, initAcme("-I", "acme/include", "acme.h")...)
	assert.Contains(t, w.succeeds(initAcme("-I", "acme/include", "-D", `ACME_V="2"`, "acme.h")...), "libacme.so.1 is not installed here")
	rules, bindings := w.regenerate()
	assert.Regexp(t, `\[exclude\]\nACME_NAME = ".+"\nAcme_max = "it would have the Go name of acme_max"\nacme_log = "a variadic function`, rules)
	for _, name := range []string{"type StatType ", "func Stat(", "func MapGet()", "func MapGetFunc() (int32, error)", "func MapGetFunc2() (int32, error)"} {
		assert.Contains(t, bindings, name)
	}
}

func TestInitOnlySuggestsConventions(t *testing.T) {
	w := newLibrary(t, map[string]string{"acme.h": `
typedef enum acmeReturn_enum { ACME_SUCCESS, ACME_BUSY } acmeReturn_t;
typedef enum { ACME_OK, ACME_PENDING, ACME_LOST = -1 } acmeProgress_t;
typedef enum { ACME_RED, ACME_GREEN } acmeColor_t;
typedef int acme_status_t;
acmeReturn_t acmeInit(void);
acmeProgress_t acmePoll(void);
acmeColor_t acmeShade(void);
acme_status_t acmeReset(void);
int acmeSubmit(void);
int acmeVersion(void);
`})
	w.put("acme/share/man/man3/acmeSubmit.3", ".SH RETURN VALUE\nIt gives the number of jobs, or\n.B \\-errno\nif it fails.\n")
	rules, bindings := w.draft("-I", "acme/include", "acme.h")
	assert.Equal(t, 4, strings.Count(rules, ".errors = "), rules)
	for _, plain := range []string{"Init() (Return, error)", "Submit() (int32, error)"} {
		assert.Contains(t, bindings, "func "+plain)
	}

	w.put("go/acme.toml", strings.ReplaceAll(rules, "\n# acme", "\nacme"))
	rules, bindings = w.regenerate()
	assert.Contains(t, rules, `acmeProgress_t.errors = "count-or-code"`)
	assert.Contains(t, rules, `acmeSubmit.errors = "count" # acmeSubmit(3)`)
	for _, checked := range []string{"Init() error", "Reset() error", "Submit() (int, error)", "Shade() (Color, error)"} {
		assert.Contains(t, bindings, "func "+checked)
	}
}

func TestInitCallsThroughAPlugInsTable(t *testing.T) {
	w := newLibrary(t, map[string]string{"acme.h": `
typedef enum { acmeSuccess, acmeBusy } acmeResult_t;
typedef struct { acmeResult_t (*init)(int flags); void (*log)(const char *format, ...); } acmeNet_t;
extern acmeNet_t acmeNetPlugin;
`})
	rules, bindings := w.draft("acme/include/acme.h")
	assert.Contains(t, rules, `# acmeResult_t.errors = "code"`)
	assert.Contains(t, rules, "[exclude]\n\"acmeNet_t.log\" = ")
	assert.Contains(t, bindings, "func NetInit(table *Net, flags int32)")
}

func TestInitRefuses(t *testing.T) {
	w := newLibrary(t, map[string]string{"acme.h": "int acme_open(void);\n", "a>b.h": ""})
	const header = "acme/include/acme.h"
	w.refuses(`HEADER... is missing`, initAcme()...)
	w.refuses(`HEADER... is empty`, initAcme(header, "")...)
	w.refuses(`needs -package NAME and -library SONAME`, "init", header)
	_, problem := w.exits(statusTrouble, initAcme("-package", "a-b", header)...)
	assert.Equal(t, "genverbs: package: \"a-b\" is not a Go package name\n", problem)
	w.refuses(`"../x" is not a Go package name`, initAcme("-package", "../x", header)...)
	w.refuses(`is not a library's name`, initAcme("-library", "a\n.so", header)...)
	w.refuses(`is not one line`, initAcme("-D", "A=1\n#include <x>", header)...)
	w.refuses(`"gone" is not a directory`, initAcme("-I", "gone", header)...)
	w.refuses(`acme_gone.h: no such header is installed`, initAcme("acme_gone.h")...)
	w.refuses(`a header's name may hold only`, initAcme("acme/include/a>b.h")...)
	w.put("first/acme.h", "")
	w.refuses(`is hidden by .*first/acme.h`, initAcme("-I", "first", header)...)

	w.put("go/doc.go", "package mine\n")
	w.refuses(`go/doc.go exists, and init overwrites nothing`, initAcme(header)...)
	require.NoError(t, os.Rename("go/doc.go", "go/acme.toml"))
	w.refuses(`go/acme.toml exists`, initAcme(header)...)

	t.Setenv("PATH", "")
	w.refuses(`no compiler for `+runtime.GOARCH, initAcme("-out", "new", header)...)
}

// go generate does not parse Go, so it takes a line of a raw string for a directive too.
func TestGoGenerateRunsNoTemplate(t *testing.T) {
	cmd := exec.Command(testenv.Tool(t, "go"), "generate", "-n", "./...")
	cmd.Dir = "../.."
	commands, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", commands)
	assert.Equal(t, "go run ./cmd/genverbs generate\n", string(commands))
}
