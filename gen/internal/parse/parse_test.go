package parse

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
)

// loadFiles binds x.h.
func loadFiles(files map[string]string) (*model.Package, error) {
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return Load(Input{Sources: []fs.FS{headers.StandIns(), tree}, Headers: []string{"x.h"}, Library: func(string) string { return "libx.so" }})
}

func load(t *testing.T, header string) *model.Package {
	t.Helper()
	p, err := loadFiles(map[string]string{"x.h": header})
	require.NoError(t, err)
	return p
}

// In each case the construct is on line 3, and the name to be listed is x.
func TestWhatCannotBeBoundIsListedWithItsLine(t *testing.T) {
	inline := func(line string) string {
		return "static inline int x(int a, int *p)\n{\n" + line + "\nreturn a;\n}"
	}
	member := func(line string) string { return "struct never; struct x {\nint a;\n" + line + "\n};" }
	for _, c := range []struct{ header, reason string }{
		{inline(`__asm__ volatile("nop");`), "inline assembly"},
		{inline(`static int calls;`), "the static or extern local calls"},
		{inline(`a = a ?: 1;`), "a conditional with no middle operand"},
		{inline(`a = 1.5 * a;`), "the expression 1.5"},
		{inline(`a = _Generic(a, int: 1, default: 0);`), "the expression _Generic"},
		{inline(`a = __builtin_powi(a);`), "a call of __builtin_powi, which no header declares"},
		{inline(`a = x(a - 1, p);`), "a recursive call of x"},
		{inline(`a <<= 32;`), "a shift by 32 bits"},
		{inline(`a /= 0;`), "a division by zero"},
		{inline(`int vla[a];`), "a variable-length array"},
		{inline(`struct local { int b; } l;`), "a struct or union defined inside a function"},
		{inline(`switch (a) { case 1 ... 5: a++; }`), "a case label that is a range"},
		{"\n\nint x(void) __attribute__((unavailable));", "the attribute unavailable"},
		{member(`int caf\u00e9, \u00e9;`), "which is not plain ASCII"},
		{inline(`switch (a) { case 0: a--; case 1 ... 5: a++; }`), "a case label that is a range"},
		{inline(`void *to = &&end; end: ;`), "the expression &&end"},
		{"static int _global;" + inline(`a = _global;`), "a use of the variable _global"},
		{"int _log();" + inline(`_log("", a);`), "a call whose arguments have no declared types"},

		{member(`struct never b;`), "needs the layout of never, which is incomplete"},
		{member(`struct never b[2];`), "needs the layout of never, which is incomplete"},
		{member(`long double b;`), "the type long double, which Go lacks"},
		{member(`__int128 b;`), "which Go lacks"},
		{member(`int b __attribute__((vector_size(16)));`), "the attribute vector_size"},
		{member(`int b __attribute__((mode(QI)));`), "the attribute mode"},
		{member(`int * __attribute__((aligned(16))) b;`), "attribute after a *"},
		{member(`int b __attribute__((aligned(3)));`), "the alignment 3"},
		{member(`char b : 9;`), "a bitfield of 9 bits"},
		{member(`char b[1UL << 40];`), "an array of length"},
		{member(`long b[1 << 20][1 << 20];`), "an array of more than"},
		{member(`int b, c; struct never;`), "a member that declares nothing"},

		{"\n\nint x(const char *, ...);", "a variadic function"},
		{"\n\ndouble x(void);", "passes float64 by value"},
		{"struct s { int a; };\n\nvoid x(struct s);", "passes s by value"},
		{"\n\nint x(void) __asm__(\"y\");", "a function with an assembler name"},
		{"\n\nint x();", "a function without a prototype"},
		{"\n\nstatic int x;", "each C file gets its own copy"},
		{"\n\nextern __thread int x;", "thread-local"},
		{"\n\n#define x(a) ((a)->b)", "no expression of integer parameters"},
		{"\n\n#define x(a) sizeof(a)", "not integer arithmetic"},
		{"\n\n#define x(a) ((char *)0 + (a))", "not integer arithmetic"},
		{"int _f(long);\n\n#define x(a) _f((a) + 1)", "not integer arithmetic"},
		{"\n\n#define x(a) ((a)++)", "no expression of integer parameters"},
		{"\n\n#define x(a) a##0", "pastes or quotes an argument"},
		{"\n\n#define x(a) #a[0]", "pastes or quotes an argument"},
		{"\n\n#define x(...) 1", "a variadic macro"},
		{"\n\n#define x __LINE__", "__LINE__ depends on where"},
		{"\n\n#define x 1) + (2", "not a constant number or string"},
		{"#ifdef __aarch64__\n\nint x(void);\n#endif", "declared only on arm64"},
		{"#ifdef __riscv\n\n#define x 1\n#endif", "declared only on riscv64"},
		{"#ifdef __x86_64__\n\nint x(int);\n#else\nint x(long);\n#endif", "differs between CPUs"},
		{"#ifdef __x86_64__\n\n#define x \"a\"\n#else\n#define x \"b\"\n#endif", "differs between CPUs"},
		{"\n\nint x(int) __attribute__((ms_abi));", "the attribute ms_abi"},
		{"\n\nstatic int x(int);", "never defined"},
		{"struct r { volatile int b : 3; };" + inline(`a = ((struct r *)p)->b;`), "a volatile or atomic access to a bitfield"},
		{"struct r { volatile int b; };" + inline(`struct r c = *(struct r *)p;`), "or a whole struct"},
		{"struct r { int b; };" + inline(`a = ((_Atomic struct r *)p)->b;`), "the member b of an atomic struct"},
		{inline(`__sync_synchronize();`), "__sync_synchronize, for which Go has no equal"},
		{inline(`__atomic_fetch_add(&p, 1, 5);`), "__atomic_fetch_add on *int32"},
		{inline(`_Static_assert(sizeof(long) == 4, "narrow");`), `a static assertion fails: "narrow"`},
		{inline(`typedef volatile int reg;`), "the local typedef reg"},
		{"int _spare, *__errno_location(void);" + inline(`p = __errno_location();`), "needs its caller to stay on one thread"},
		{inline("a = a" + strings.Repeat(" + a", maxDepth) + ";"), "nest deeper than the limit of 2000"},
		{"\n\nint x(int " + strings.Repeat("*", maxTypeParts) + ");", "more parts than the limit of 500"},
		{"\n\n#define x 1.5L", "not a constant number or string"},
		{"\n\n#define x (1 << 40)", "not a constant number or string"},
		{"\n\nenum x { A } __attribute__((aligned(8)));", "the attribute aligned"},
		{"typedef _Atomic struct { int a, b; } _both;" + member(`_both b[2];`), "an atomic struct without a tag"},
		{"\n\n#define x (1.0 / 0)", "+Inf, which no Go constant has"},
		{"\n\nstatic const char *x = \"mutable\";", "each C file gets its own copy"},
		{"\n\nstatic const int x[] = {1, 2};", "each C file gets its own copy"},
		{"int _log(int, ...);\n\n#define x _log", "another name for _log, whose parameters are not all declared"},
		{"void _put(int, long);\n\n#define x(a) _put(a, a)", "not integer arithmetic"},
		{"\n\ntypedef int (*x)(int) __attribute__((ms_abi));", "the attribute ms_abi"},
		{"\n\ntypedef int (__attribute__((__ms_abi__)) *x)(int);", "the attribute ms_abi"},
		{"typedef int __attribute__((ms_abi)) _fn(int); typedef _fn _again;\n\nvoid x(_again *);", "which Go lacks"},
		{member(`int (*b)(int) __attribute__((ms_abi));`), "the attribute ms_abi"},
		{"\n\nvoid x(int (*)(int) __attribute__((ms_abi)));", "the attribute ms_abi"},
		{"\n\n[[gnu::ms_abi]] int x(int);", "the attribute ms_abi"},
		{member(`int [[gnu::aligned(16)]] b;`), "gnu::aligned in this place"},
		{"\n\ntypedef int x __attribute__((mode(DI)));", "the attribute mode"},
		{"enum _e { _A }; typedef enum _e _wide __attribute__((mode(DI)));\n\nint x(_wide);", "needs _wide, which is not bound: the attribute mode"},
		{inline(`int b __attribute__((mode(QI))) = a;`), "the attribute mode"},
		{"\n\nint x(void);\n__asm__(\".symver x, y@V_1\");", "a function with an assembler name"},
		{"__asm__(\".set x, y\");\n\nint x(void);", "a function with an assembler name"},
		{"#pragma redefine_extname x y\n\nint x(void);", "a function with an assembler name"},
		{"int _old(void); __asm__(\".symver _old,_old@V_1\");" + inline(`a = _old();`), "a call of _old, which has an assembler name"},
		{"#pragma scalar_storage_order big-endian\n\nstruct x { int a; };", "#pragma scalar_storage_order"},
		{inline(`a = __DATE__[0];`), "__DATE__ depends on where or when"},
		{inline(`int a$b = 0;`), "the name a$b, which is not plain ASCII"},

		// The front end cannot read these.
		{"int _before(void);\n\nunknown_t x(void);\nint _after(void);", "the C parser cannot read it at x"},
		{"\ufeff\r\n\r\nunknown_t x(void);\r\n", "the C parser cannot read it"},
		{member(`unknown_t b;`), "the C parser cannot read it at b"},
		{"\n\nstruct x { int a; } _v = ??;", "the C parser cannot read it"},
		{inline(`a = __builtin_has_attribute(int, packed);`), "the C parser cannot read it"},
		{inline(`a = undeclared;`), "the C parser cannot read it at undeclared"},
		{"\n\nstatic inline int x(_Float16 a, _Float32 b) { return a * b; }", "the C parser cannot read it"},
		{"\n\nenum x : char { A };", "an enum with an underlying type"},
		{"\n\ntypedef struct { int a; } x __attribute__((aligned(16)));", "aligned to more than its size allows"},
	} {
		p, err := loadFiles(map[string]string{"x.h": c.header})
		if assert.NoError(t, err, c.header) && assert.Len(t, p.Unbound, 1, c.header) {
			assert.Equal(t, "x at x.h:3", p.Unbound[0].Name+" at "+p.Unbound[0].Position, c.header)
			assert.Contains(t, p.Unbound[0].Reason, c.reason, c.header)
			assert.Nil(t, p.Function("x"), c.header)
		}
	}
}

func TestARefusalSparesTheRest(t *testing.T) {
	p := load(t, `struct bad { long double a; };
		struct outer { struct bad b; };
		struct fine { struct bad *b; };
		static inline int reads(struct outer *o) { return sizeof(*o); }
		int passes(struct outer *o);`)
	var names []string
	for _, u := range p.Unbound {
		names = append(names, u.Name)
	}
	assert.ElementsMatch(t, []string{"bad", "outer", "reads"}, names)
	assert.Nil(t, p.Record("outer").Size)
	assert.NotNil(t, p.Record("fine").Size)
	assert.NotNil(t, p.Function("passes"))
}

func TestWhatTheFrontEndRejectsSparesTheRest(t *testing.T) {
	p, err := loadFiles(map[string]string{
		"other.h": "static inline _Float16 unused(_Float16 a, _Float32 b) { return a * b; }\nunknown_t unneeded(void);\nenum",
		"x.h": `#define LIMIT 7
			typedef unknown_t lost_t, *lost_p; int needs(lost_p); int first(void); int bad(1); int second(void);
			struct half { unknown_t a; }; int points(struct half *);
			static inline int broken(void) { return 1 +; } static inline int limit(void) { return LIMIT; }
			#include "other.h"`,
	})
	require.NoError(t, err)
	var unbound, bound []string
	for _, u := range p.Unbound {
		unbound = append(unbound, u.Name)
	}
	for _, f := range p.Functions {
		bound = append(bound, f.Name)
	}
	assert.ElementsMatch(t, []string{"lost_t", "lost_p", "needs", "bad", "half", "broken"}, unbound)
	assert.Equal(t, []string{"first", "second", "points", "limit"}, bound)
	assert.Equal(t, "LIMIT", p.Function("limit").Body[0].Expr.Name)
}

func TestAnImportedHeaderIsReadOnce(t *testing.T) {
	p, err := loadFiles(map[string]string{
		"a.h": "struct a { int n; };", "b.h": "struct b { int n; };",
		"x.h": "#import <a.h>\n#include <a.h>\n#include <b.h>\n#import \"b.h\"\n#include <b.h>\nenum { BOTH = sizeof(struct a) + sizeof(struct b) };",
	})
	require.NoError(t, err)
	assert.Empty(t, p.Unbound)
	assert.Equal(t, "8", p.Constant("BOTH").Value)
}

func TestAnOutlineNamesWhatIsDeclared(t *testing.T) {
	for text, want := range map[string]string{
		"int a, *b[3] = {0, 1}, (*c)(int x, int y);":                  "a b c",
		"static size_t (f)(void) { return 0; }":                       "f",
		"struct s *f(void) { }":                                       "f",
		"int (*f(void))[3] { }":                                       "f",
		"struct [[gnu::packed]] s { int a; } v __asm__(\"w\");":       "v",
		"typedef struct { int a; } t;":                                "t",
		"struct s { int a; };":                                        "",
		"enum e : unsigned { A } __attribute__((packed)) v;":          "v",
		"extern __thread __typeof__(int) v __attribute__((used, a));": "v",
	} {
		o := newOutline(text + " int next;")
		if assert.Len(t, o.entries, 2, text) {
			assert.Equal(t, want, strings.Join(o.entries[0].names(), " "), text)
		}
	}
}

func TestBrokenHeadersGiveOneMessage(t *testing.T) {
	for header, want := range map[string]string{
		"int a;\nint b(;\nint c(;":                          "x.h:2:",
		"\n#include <absent.h>":                             "x.h:2:",
		"\n#error no":                                       "x.h:2:",
		"#include \"../outside.h\"":                         "only what is below an include directory is read",
		"\n_Static_assert((char)-1 < 0, \"signed\");":       `x.h:2: a static assertion fails: "signed" (on arm64); if the headers are not for that CPU, name the others, as in cpus = ["amd64"]`,
		strings.Repeat("unknown_t f(void);\n", maxRounds+1): "more declarations cannot be read than the limit of 200",
	} {
		_, err := loadFiles(map[string]string{"x.h": header})
		if assert.ErrorContains(t, err, want, header) {
			assert.NotContains(t, err.Error(), "\n")
		}
	}
	_, err := loadFiles(nil)
	assert.ErrorContains(t, err, "x.h: no such header")
}

func TestConstantsHaveCsTypesAndValues(t *testing.T) {
	p := load(t, `#include <pthread.h>
		enum wide { SMALL = 1, LARGE = 1UL << 63 };
		#define DECIMAL 4294967295
		#define HEX 0xffffffff
		#define WRAPS (0u - 1)
		#define COMPARES (-1 < 1u)
		#define PROMOTES (-SMALL)
		#define TEXT "a" "b"
		#define HIGH '\xff'
		#define MUTEX sizeof(pthread_mutex_t)`)
	for name, want := range map[string]string{
		"SMALL": "int32 1", "LARGE": "uint64 9223372036854775808", "DECIMAL": "int64 4294967295", "HEX": "uint32 4294967295",
		"WRAPS": "uint32 4294967295", "COMPARES": "int32 0", "PROMOTES": "int32 -1", "TEXT": "[3]char ab",
	} {
		assert.Equal(t, want, p.Constant(name).Type.String()+" "+p.Constant(name).Value, name)
	}
	assert.Equal(t, map[string]string{"amd64": "-1", "arm64": "255", "ppc64le": "255", "riscv64": "255"}, p.Constant("HIGH").Values)
	assert.Equal(t, map[string]string{"amd64": "40", "arm64": "48", "ppc64le": "40", "riscv64": "40"}, p.Constant("MUTEX").Values)
}

func TestAMacroHidesTheFunctionThatItShadows(t *testing.T) {
	p := load(t, `struct ops { int (*get)(struct ops *, long); };
		int get(struct ops *o, int n);
		static inline int _get(struct ops *o, long wide) { return o->get ? o->get(o, wide) : get(o, wide); }
		#define get(a, b) _get(a, b)`)
	f := p.Function("get")
	assert.Equal(t, model.LinkageMacro, f.Linkage)
	assert.Equal(t, "wide int64", f.Params[1].Name+" "+f.Params[1].Type.String())
	assert.Equal(t, []string{"ops.get"}, f.Slots)
	assert.Len(t, p.Functions, 2)
}

func TestAMacroThatOnlyCallsHasTheFunctionsTypes(t *testing.T) {
	p := load(t, `int f(const char *, unsigned long, int flags);
		#define unnamed(s, n) f(s, n, 0)
		#define bracketed(flags) ((f("", 0, (flags))))
		#define twice(flags) (f("", 0, flags)) + (f("", 0, 1))`)
	assert.Equal(t, "func(*char, uint64) int32", typeOf(p.Function("unnamed")).String())
	assert.Equal(t, "func(int32) int32", typeOf(p.Function("bracketed")).String())
	assert.Nil(t, p.Function("twice"))
}
