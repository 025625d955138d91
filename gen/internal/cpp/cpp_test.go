package cpp

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/internal/gcc"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/internal/testenv"
)

// words returns the tokens of preprocessed text, without its directives.
func words(text string) (list []string) {
	lines, _ := scan("output", text)
	for _, line := range lines {
		for _, t := range line {
			if !line[0].is("#") {
				list = append(list, t.text)
			}
		}
	}
	return list
}

// agrees compares the tokens that text gives with gcc's.
func agrees(t *testing.T, cpu, text string) {
	t.Helper()
	paths, err := gcc.IncludeDirs(cpu)
	if err != nil {
		testenv.Skip(t, "%v", err)
	}
	var dirs []*Dir
	for _, path := range paths {
		dirs = append(dirs, NewDir(os.DirFS(path)))
	}
	want, err := gcc.Run(cpu, text, "-E", "-P", "-w")
	require.NoError(t, err)
	p := New(cpu, dirs)
	require.NoError(t, p.Read("main", text))
	// Each semicolon ends a line, for a readable difference.
	lines := func(text string) string { return strings.ReplaceAll(strings.Join(words(text), " "), ";", ";\n") }
	assert.Equal(t, lines(want), lines(p.Output()), cpu)
}

func TestCornersAgreeWithGCC(t *testing.T) {
	text, err := os.ReadFile("testdata/corners.h")
	require.NoError(t, err)
	for _, cpu := range model.CPUs() {
		agrees(t, cpu, string(text))
	}
}

func TestSystemHeadersAgreeWithGCC(t *testing.T) {
	text := "#define _GNU_SOURCE\n"
	for name := range strings.FieldsSeq("limits.h math.h netdb.h pthread.h signal.h stdatomic.h stdio.h sys/ioctl.h sys/stat.h wchar.h linux/netlink.h") {
		text += "#include <" + name + ">\n"
	}
	for _, cpu := range model.CPUs() {
		agrees(t, cpu, text+"TIOCGWINSZ PATH_MAX LLONG_MIN PTHREAD_MUTEX_INITIALIZER atomic_load(p) CPU_SET(1, s)")
	}
}

// The facts are those of one version of gcc. Another may differ in what names it.
func TestPredefinedMacrosAgreeWithGCC(t *testing.T) {
	for _, cpu := range model.CPUs() {
		listed, err := gcc.Run(cpu, "", "-dM", "-E")
		if err != nil {
			testenv.Skip(t, "%v", err)
		}
		text := ""
		for _, line := range slices.Concat(strings.Split(strings.TrimSpace(listed), "\n"), gcc.Macros(cpu)) {
			name, _, _ := strings.Cut(strings.Fields(line)[1], "(")
			if !slices.Contains([]string{"__VERSION__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"}, name) {
				text += fmt.Sprintf("#ifdef %s\n%[1]q %[1]s(1);\n#endif\n", name)
			}
		}
		agrees(t, cpu, text)
	}
}

func TestRandomMacrosAgreeWithGCC(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	var use func(depth int, leaves ...string) string
	use = func(depth int, leaves ...string) string {
		if depth == 0 || r.IntN(3) == 0 {
			return pick(append(leaves, "A", "B", "F", "G", "1", "")...)
		}
		inner := func() string { return use(depth-1, leaves...) }
		return pick("F("+inner()+")", "G("+inner()+", "+inner()+")", inner()+" "+inner(), "("+inner()+")")
	}
	var condition func(depth int) string
	condition = func(depth int) string {
		if depth == 0 {
			return pick("0", "1", "-1", "2u", "63", "64", "0x8000000000000000", `'\377'`, "none", "defined A")
		}
		x, y := condition(depth-1), condition(depth-1)
		op := pick(strings.Fields("+ - * << >> < <= > >= == != & | ^ && ||")...)
		return pick(x+" "+op+" "+y, pick("-", "~", "!", "")+"("+x+" "+op+" "+y+")", "("+x+" "+pick("/", "%")+" (("+y+") | 1))", "("+x+" ? "+y+" : "+condition(0)+")")
	}
	var text strings.Builder
	for range 400 {
		fmt.Fprintf(&text, "#undef A\n#undef B\n#undef F\n#undef G\n#define A %s\n#define B %s\n#define F(x) %s\n#define G(y, ...) %s\n%s;\n",
			use(1), use(1), use(2, "x", "x"), use(2, "y", "__VA_ARGS__", "__VA_OPT__(y)"), use(2))
		fmt.Fprintf(&text, "#if %s\nyes;\n#else\nno;\n#endif\n", condition(3))
	}
	agrees(t, "amd64", text.String())
	agrees(t, "arm64", text.String())
}

func preprocess(files map[string]string) error {
	tree := fstest.MapFS{"pipe.h": {Mode: fs.ModeNamedPipe}}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return New("amd64", []*Dir{NewDir(tree)}).Read("main", "#include <x.h>")
}

func TestFaultsNameTheirPlace(t *testing.T) {
	for text, want := range map[string]string{
		"/* \n */ #error no":                  `x.h:2: #error "no"`,
		"a \\\n b\n/*":                        "x.h:3: a comment that never ends",
		"\n#if 1":                             "x.h:2: an #if without #endif",
		"#if 1\n#else\n#else\n#endif":         "x.h:3: #else without #if",
		"#if __has_feature(x)\n#endif":        `x.h:1: unexpected "(" in #if`,
		"#if 1 / 0\n#endif":                   "x.h:1: a division by zero",
		"#define F(a) a\nF(1,\n2)":            "x.h:2: F is given 2 arguments, and takes 1",
		"#define F(a) a\nF(1":                 "x.h:2: the arguments of F do not end",
		"#define F(a, a)":                     `x.h:1: "a" does not belong`,
		"#define F(a) a ## +\nF(b)":           `x.h:2: F makes "b+", which is not one token`,
		"#define H #\nH include <y.h>":        `x.h:2: a stray "#"`,
		"#include <pipe.h>":                   "x.h:1: include file not found",
		"\nenum __attribute__(() e { A };":    "x.h:2: a ( that never closes",
		"#assert a(b)":                        "x.h:1: the directive #assert is not known",
		"#if __DATE__\n#endif":                "x.h:1: __DATE__ depends on where or when",
		"__has_builtin(__builtin_ia32_pause)": "x.h:1: __has_builtin(__builtin_ia32_pause) asks about an instruction set",
	} {
		assert.ErrorContains(t, preprocess(map[string]string{"x.h": text}), want)
	}
}

func nested(open string, n int, closing string) string {
	return strings.Repeat(open, n) + "1" + strings.Repeat(closing, n)
}

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

// chain returns headers that include one another to the given depth.
func chain(depth int) map[string]string {
	files := map[string]string{"x.h": "#include <2.h>", fmt.Sprint(depth, ".h"): ""}
	for i := 2; i < depth; i++ {
		files[fmt.Sprint(i, ".h")] = fmt.Sprintf("#include <%d.h>", i+1)
	}
	return files
}

func TestLimits(t *testing.T) {
	one := func(text string) map[string]string { return map[string]string{"x.h": text} }
	for _, files := range []map[string]string{
		chain(maxIncludeDepth), one(strings.Repeat("if (a) b++; else { c--; }", maxChain)), one(nested("(", maxNesting, ")")), one(numbered("#define M%d M%d\n", maxMacros) + fmt.Sprint("M", maxMacros)),
	} {
		assert.NoError(t, preprocess(files))
	}
	for want, files := range map[string]map[string]string{
		"64.h:1: includes nest deeper than the limit of 64":    chain(maxIncludeDepth + 1),
		"x.h:20000: more includes than the limit":              {"x.h": strings.Repeat("#include <y.h>\n", maxIncludes), "y.h": ""},
		"x.h: larger than the limit of 8 MiB":                  one(strings.Repeat(" ", maxHeaderSize+1)),
		"more than the limit of 20000 macros":                  one(numbered("#define M%d %d\n", maxMacros+predefinedMacros)),
		"x.h:1: more than the limit of 500000 tokens":          one(strings.Repeat(";", maxOutputTokens+1)),
		"more than the limit of 2000000 tokens":                one(strings.Repeat(";;;;;;;;\n", maxSourceTokens/8+1)),
		"x.h:1: brackets nest deeper than the limit of 1000":   one(nested("(", maxNesting+1, ")")),
		"x.h:1: one expression or statement chains more":       one(strings.Repeat("a + ", maxChain+1)),
		"more operators than the limit of 5000":                one(strings.Repeat("if (a) { b; } else ", maxChain/3+1)),
		"x.h:1: operators nest deeper than the limit":          one("#if " + nested("!", maxNesting, "")),
		"x.h:1001: conditional groups nest deeper":             one(strings.Repeat("#if 1\n", maxNesting+1)),
		"x.h:1002: macro calls nest deeper than the limit":     one("#define M0(x) x\n" + numbered("#define M%d(x) M0(M%d(x))\n", maxNesting) + "M1000(1)"),
		"x.h:3: C makes a token longer than the limit of 64 K": one("#define C(a) a##a\n#define D(a) C(a)\n" + nested("D(", 34, ")")),
		"x.h:2: macro expansion passes the limit of 1000000":   one("#define D(a) a+a\n" + nested("D(", 30, ")")),
		"passes the limit of 20000000 tokens for one package":  one("#define M0\n" + numbered("#define M%d M%[2]d M%[2]d\n", 16) + strings.Repeat("M16\n", 200)),
	} {
		assert.ErrorContains(t, preprocess(files), want)
	}
}

func TestExpandLeavesNoTrace(t *testing.T) {
	p := New("amd64", nil)
	require.NoError(t, p.Read("main", "#define M0 1\n"+numbered("#define M%d M%[2]d M%[2]d\n", 40)+"#define HERE (__LINE__)"))
	_, err := p.Expand("M40")
	require.ErrorContains(t, err, "the limit of 50000 tokens for a bound macro")
	_, err = p.Expand("HERE")
	require.ErrorContains(t, err, "__LINE__ depends on where")
	got, err := p.Expand("M2")
	require.NoError(t, err)
	assert.Equal(t, []string{"1", "1", "1", "1"}, got)
	assert.Empty(t, words(p.Output()))
}
