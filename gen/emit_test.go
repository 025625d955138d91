package gen_test

import (
	"bytes"
	"go/parser"
	"go/token"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/model"
)

func TestTextStaysText(t *testing.T) {
	const header = "#define ACME_TEXT \"x\"\nenum acme_e { ACME_A }; struct acme_s { int n; }; int acme_f(void);"
	const awkward = "*/ \" ` $ \\\nfunc Extra() {}\n//go:generate echo\r//line x:1\n+build ignore \x00\ufeff\xff"
	m := mustLoad(t, header, "")
	p := m.Packages[0]
	f := p.Function("acme_f")
	declarations := func() int {
		file, err := parser.ParseFile(token.NewFileSet(), "", mustEmit(t, m)["acme_gen.go"], parser.ParseComments)
		require.NoError(t, err)
		for _, group := range file.Comments {
			for _, c := range group.List {
				assert.Regexp(t, `^//($| [^+])`, c.Text, "could be a directive")
			}
		}
		return len(file.Decls)
	}
	plain := declarations()

	m.Pinned = true
	for _, text := range []*string{&m.Release, &p.Doc, &p.Library, &f.Doc, &f.Note, &f.Version, &f.Man, &p.Records[0].Fields[0].CDecl, &p.Enums[0].Doc, &p.Records[0].Doc, &p.Constant("ACME_TEXT").Value} {
		*text = awkward
	}
	f.Slots, p.Doc = []string{awkward}, strings.Repeat("+build ignore ", 20)+awkward
	assert.Equal(t, plain, declarations())
}

func TestCommentsSayWhatCHas(t *testing.T) {
	source := string(mustEmit(t, mustLoad(t, `#include <stdint.h>
		#define ACME_MASK 0xffffffffffUL
		struct acme_s { const uint8_t *keys[2 * 2]; volatile unsigned flag : 3; int (*poll)(struct acme_s *s, char name[]); };
		int acme_open(void);
		int acme_close(void);`, "[functions.acme_open]\n[functions.acme_close]\nerrors = 'minus-one'\n[man]\nacme_open = ['acme_close']"))["acme_gen.go"])
	for _, want := range []string{
		"// unsigned long ACME_MASK\n", "// const uint8_t *keys[4]\n", "// int (*poll)(struct acme_s *s, char *name)\n",
		"// Flag returns the bitfield unsigned flag:3, volatile.\n",
		"// C returns 0, or an errno that becomes the error. See acme_open(3).\nfunc Open(",
		"// When C returns other than 0, the error holds errno. See acme_open(3).\nfunc Close(",
	} {
		assert.Contains(t, source, want)
	}
}

func TestAnEditedModelThatCannotBeEmittedIsAnError(t *testing.T) {
	const header = "struct acme_s { int a, b; }; static inline int acme_f(int n) { return -n; }"
	for want, edit := range map[string]func(*model.Package, *model.Function){
		`bad Go name "F()"`:            func(_ *model.Package, f *model.Function) { f.GoName = "F()" },
		"acme_f: the operation ; x":    func(_ *model.Package, f *model.Function) { f.Body[0].Expr.Op = "; x" },
		"acme_f: a statement of":       func(_ *model.Package, f *model.Function) { f.Body[0].Kind = "asm" },
		"acme_f: no variable is named": func(_ *model.Package, f *model.Function) { f.Params[0].Name = "m" },
		"unknown error convention":     func(_ *model.Package, f *model.Function) { f.Errors = "odd" },
		"unknown role":                 func(_ *model.Package, f *model.Function) { f.Params[0].Role = "odd" },
		"cannot emit acme_f":           func(_ *model.Package, f *model.Function) { f.Body[0].Expr.Args = nil },
		"acme_s: its members overlap":  func(p *model.Package, _ *model.Function) { p.Records[0].Fields[1].BitOffset["arm64"] = 0 },
	} {
		m := mustLoad(t, header, "")
		edit(m.Packages[0], m.Packages[0].Function("acme_f"))
		_, err := gen.Emit(m)
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlyWhatDiffersByCPUGetsFilesOfItsOwn(t *testing.T) {
	names := func(header string) []string { return slices.Sorted(maps.Keys(mustEmit(t, mustLoad(t, header, "")))) }
	assert.Equal(t, []string{"acme_gen.go"}, names("int acme_f(void);"))
	assert.Equal(t, []string{"acme_gen.go", "acme_gen_layout.go"}, names("struct acme_s { long n; };"))
	assert.Equal(t, []string{
		"acme_gen.go", "acme_gen_amd64.go", "acme_gen_arm64.go", "acme_gen_layout.go", "acme_gen_other.go", "acme_gen_ppc64le.go", "acme_gen_riscv64.go",
	}, names("#include <pthread.h>\nstruct acme_s { pthread_mutex_t lock; };"))
}

func TestASavedModelEmitsTheSameFiles(t *testing.T) {
	m := mustLoad(t, "struct acme_s { char c : 3; }; static inline long acme_f(struct acme_s *s) { return s->c + sizeof(*s); }", "")
	var saved bytes.Buffer
	require.NoError(t, m.WriteJSON(&saved))
	again, err := model.ReadJSON("saved", &saved)
	require.NoError(t, err)
	assert.Equal(t, mustEmit(t, m), mustEmit(t, again))
}
