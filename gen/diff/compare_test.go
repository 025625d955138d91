package diff_test

import (
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/diff"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
)

const rules = "format = 1\npackage = 'p'\nlibrary = 'libp.so.1'\nheaders = ['p.h']\nprefixes = ['p_']\ndefault_errors = 'errno'\n"

// load takes a header, and after any "---" more rules.
func load(t *testing.T, source string) *model.Model {
	header, more, _ := strings.Cut(source, "---")
	r, err := gen.ParseRules("p.toml", []byte(rules+more))
	require.NoError(t, err)
	files := fstest.MapFS{"p.h": {Data: []byte(header + "\n")}}
	m, err := gen.Load(gen.Config{Release: &headers.Release{FS: files}, Rules: []*gen.Rules{r}})
	require.NoError(t, err)
	return m
}

var choice = regexp.MustCompile(`<([^<|]*)\|([^>]*)>`)

// releases takes a source in which <old|new> is where the two differ.
func releases(source string) (old, new string) {
	return choice.ReplaceAllString(source, "$1"), choice.ReplaceAllString(source, "$2")
}

// lines returns the text of each change.
func lines(t *testing.T, old, new *model.Model) (changes []string) {
	report, err := diff.Compare(old, new)
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, report.WriteText(&text))
	for line := range strings.Lines(text.String()) {
		if strings.HasPrefix(line, "  ") {
			changes = append(changes, strings.TrimSpace(line))
		}
	}
	assert.Equal(t, strings.Contains(text.String(), "BREAKS"), report.Breaks())
	return changes
}

func TestCompare(t *testing.T) {
	const (
		abi, api, both = " [BREAKS C ABI]", " [BREAKS Go API]", " [BREAKS C ABI and Go API]"

		poll      = "int p_poll(struct p_s *list, int n); --- functions.p_poll.slices.list = 'n'"
		container = "struct p_in in; }; static inline long p_back(void) { return __builtin_offsetof(struct p_s, in); }"
		forwards  = "int p_f2(int a, int size); static inline int p_f(int a) { return p_f2(a, 4); }"
		helper    = "static inline long p_f(void) { return _help(); }"
	)
	for name, c := range map[string]struct {
		source string
		want   []string
	}{
		"position and parameter name": {"int p_f(int <a|\n\nb>); int p_g(void);", nil},
		"function added":              {"int p_f(void); <|int p_g(void);>", []string{"+ function p_g (G)"}},
		"symbol removed":              {"int p_f(void); <int p_g(void);|>", []string{"- function p_g (G)" + both}},
		"inline removed":              {"int p_f(void); <static inline void p_g(void) {}|>", []string{"- function p_g (G)" + api}},
		"function excluded":           {"int p_f(void); int p_g(void); --- <|exclude.p_g = 'why'>", []string{"- function p_g (G)" + api, "+ unbound p_g: why"}},
		"parameter widened": {"int p_f(<int|long> a);", []string{
			"~ function p_f (F): type func(int32) int32 -> func(int64) int32; in Go func(int32) error -> func(int64) error" + both}},
		"parameter's sign": {"int p_f(<int|unsigned> a);", []string{
			"~ function p_f (F): type func(int32) int32 -> func(uint32) int32; in Go func(int32) error -> func(uint32) error" + api}},
		"function renamed by a rule": {"int p_f(void); --- <|functions.p_f.name = 'G'>", []string{"~ function p_f (G): Go has no F any more" + api}},
		"convention":                 {"int p_f(void); --- <|functions.p_f.errors = 'minus-one'>", []string{"~ function p_f (F): errors errno -> minus-one"}},
		"body":                       {"static inline long p_f(long a) { return a <+|-> 1; }", []string{"~ body p_f (F)"}},
		"helper's body":              {"static inline long _help(void) { return <1|2>; }" + helper, []string{"~ body _help"}},
		"constant that a body uses": {"enum { P_A = <1|2> }; static inline long p_f(void) { return P_A; }", []string{
			"~ constant P_A: value 1 -> 2" + both}},
		"constant on one CPU": {"#ifdef __aarch64__\n#define P_A <1|2>\n#else\n#define P_A 1\n#endif", []string{
			"~ constant P_A: value on arm64 1 -> 2" + both}},
		"constant removed": {"enum p_e { P_A<, P_B|> };", []string{"- constant P_B" + api}},
		"enum added":       {"int p_f(void); <|enum p_e { P_A };>", []string{"+ type p_e (E)", "+ constant P_A"}},
		"enum widened": {"enum p_e { P_A<|, P_B = 0x100000000> };", []string{
			"~ type p_e (E): size 4 -> 8; in Go type uint32 -> type uint64" + both, "+ constant P_B"}},
		"type removed":   {"int p_f(void); <struct p_s { int a; };|>", []string{"- type p_s (S)" + api}},
		"type completed": {"struct p_s<| { int a; }>;", []string{"~ type p_s (S): is incomplete -> a struct"}},
		"field appended": {"struct p_s { int a; <|long b;> };", []string{"+ field p_s.b (S.B)"}},
		"fields swapped": {"struct p_s { <int a, b|int b, a>; };", []string{
			"~ field p_s.b (S.B): offset 4 -> 0" + abi, "~ field p_s.a (S.A): offset 0 -> 4" + abi}},
		"field renamed": {"struct p_s { int <a|b>; };", []string{"+ field p_s.b (S.B)", "- field p_s.a (S.A): b takes its place" + api}},
		"field removed": {"struct p_s { int a; <int b;|> };", []string{"- field p_s.b (S.B)" + both, "~ type p_s (S): size 8 -> 4" + abi}},
		"field put in a union": {"struct p_s { <int a;|union { int a, b; };> };", []string{
			"~ field p_s.a (S.A): in Go int32 -> func() int32" + api, "+ field p_s.b (S.B)"}},
		"bitfield widened": {"struct p_s { unsigned a:<1|2>, b:1; };", []string{
			"~ field p_s.a (S.A): type uint32:1 -> uint32:2" + abi, "~ field p_s.b (S.B): offset 0 bit 1 -> 0 bit 2" + abi}},
		"reserved space used": {"struct p_s { <|short a;> short reserved[<2|1>]; };", []string{"+ field p_s.a (S.A)",
			"~ field p_s.reserved (S.Reserved): offset 0 -> 2; type [2]int16 -> [1]int16; in Go [2]int16 -> [1]int16; it is reserved space"}},
		"real fields named like reserved space": {"struct p_s { <int max_res_count, res_format|short res_format, spare; int other>; int depth; };", []string{
			"~ field p_s.res_format (S.ResFormat): offset 4 -> 0; type int32 -> int16; in Go int32 -> int16" + both,
			"+ field p_s.spare (S.Spare)", "+ field p_s.other (S.Other)", "- field p_s.max_res_count (S.MaxResCount)" + both}},
		"real field that begins with reserved": {"struct p_s { <int|unsigned> reserved_lkey, tfc_pad, res; };", []string{
			"~ field p_s.reserved_lkey (S.ReservedLkey): type int32 -> uint32; in Go int32 -> uint32" + api,
			"~ field p_s.tfc_pad (S.TfcPad): type int32 -> uint32; in Go int32 -> uint32" + api,
			"~ field p_s.res (S.Res): type int32 -> uint32; in Go int32 -> uint32" + api}},
		"pointer named pad": {"struct p_s { <char *|long >pad; };", []string{"~ field p_s.pad (S.Pad): type *char -> int64; in Go *byte -> int64" + both}},
		"slot in use, however named": {"struct p_s { int (*_compat_f)(<int|long>); };", []string{
			"~ field p_s._compat_f (S.compatF): type func(int32) int32 -> func(int64) int32" + abi}},
		"parameters swapped": {"int p_f(<unsigned lkey, unsigned rkey|unsigned rkey, unsigned lkey>);", []string{
			"~ function p_f (F): parameters changed places: (lkey, rkey) -> (rkey, lkey)" + both}},
		"parameters of an inline swapped": {"static inline void p_f(<int a, int b, int c|int c, int x, int a>) {}", []string{
			"~ function p_f (F): parameters changed places: (a, c) -> (c, a)" + api}},
		"parameters renamed in place": {"int p_f(<int a, int b|int b, int c>);", nil},
		"new symbol needed": {"<int p_f(int a);|" + forwards + ">", []string{"+ function p_f2 (F2)",
			"~ function p_f (F): linkage exported -> inline; needs the new symbol p_f2, which older libraries lack; give it a fallback" + api}},
		"new symbol with a fallback": {"<int p_f(int a);|" + forwards + "> --- functions.p_f.fallback.without = 'p_f2'", []string{"+ function p_f2 (F2)",
			"~ function p_f (F): linkage exported -> inline; calls the new symbol p_f2, and without it p_f"}},
		"old symbol newly called": {"<int p_f2(int a, int size); int p_f(int a);|" + forwards + ">", []string{"~ function p_f (F): linkage exported -> inline"}},
		"new symbol behind a helper": {"int _p_old(void); <|int _p_new(void);> static inline long _help(void) { return _p_<old|new>(); }" + helper, []string{
			"~ function p_f (F): needs the new symbol _p_new, which older libraries lack; give it a fallback" + api, "~ body _help"}},
		"variable widened": {"extern <int|long> p_v;", []string{
			"~ variable p_v (V): type int32 -> int64; in Go func() (*int32, error) -> func() (*int64, error)" + both}},
		"variable replaced": {"extern int p_<v|w>;", []string{"+ variable p_w (W)", "- variable p_v (V)" + both}},
		"callback's parameters swapped": {"typedef void (*p_cb)(<int a, int b|int b, int a>);", []string{
			"~ callback p_cb (NewCb): parameters changed places: (a, b) -> (b, a)" + both}},
		"element of a slice grows": {"struct p_s { int a; <|int b;> };" + poll, []string{
			"+ field p_s.b (S.B)", "~ type p_s (S): size 4 -> 8; it is used in arrays" + abi}},
		"embedded type grows": {"struct p_in { int a; <|int b;> }; struct p_s { struct p_in in; int c; };", []string{
			"+ field p_in.b (In.B)", "~ field p_s.c (S.C): offset 4 -> 8" + abi}},
		"container grows at its front": {"struct p_in { long x; }; struct p_s { <|long b;> long a;" + container, []string{"+ field p_s.b (S.B)"}},
		"container grows in its middle": {"struct p_in { long x; }; struct p_s { long a; <|long b;>" + container, []string{
			"~ field p_s.a (S.A): offset end-16 -> end-24" + abi, "+ field p_s.b (S.B)"}},
		"slice setter lost": {"struct p_s { int *list; int n; }; --- <types.p_s.slices.list = 'n'|>", []string{
			"~ field p_s.list (S.List): Go has no S.SetList any more" + api}},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := releases(c.source)
			assert.Equal(t, c.want, lines(t, load(t, before), load(t, after)))
		})
	}
}

func TestPackages(t *testing.T) {
	old, new := load(t, "int p_f(void);"), load(t, "int p_f(void);")
	new.Packages[0].Library = "libp.so.2"
	assert.Equal(t, []string{"~ package p: library libp.so.1 -> libp.so.2 [BREAKS C ABI]"}, lines(t, old, new))
	new.Packages[0].Name = "q"
	assert.Equal(t, []string{"+ package q", "- package p [BREAKS Go API]"}, lines(t, old, new))
	_, err := diff.Compare(old, &model.Model{})
	assert.ErrorContains(t, err, "the new model: ")
}
