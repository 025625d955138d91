package gen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/gen/model"
)

func TestNames(t *testing.T) {
	p := mustLoad(t, `
		typedef struct { int qp_num, _hidden; struct { int x; } inner; } acme_queue_t;
		enum { acme_lower = 1 };
		int acme_2d_qp(int type, int remote_qp);
		static inline int _acme_helper(void) { return 0; }
		static inline int acme_caller(void) { return _acme_helper(); }
	`, `words = ["QP"]`).Packages[0]

	queue := p.Record("acme_queue_t")
	assert.Equal(t, "Queue", queue.GoName)
	assert.Equal(t, "QPNum", queue.Field("qp_num").GoName)
	assert.Equal(t, "hidden", queue.Field("_hidden").GoName)
	assert.Equal(t, "QueueInner", p.Record("acme_queue_t.inner").GoName)
	assert.Equal(t, "Acme_lower", p.Constant("acme_lower").GoName)
	assert.Equal(t, "Acme2dQP", p.Function("acme_2d_qp").GoName)
	assert.Equal(t, "remoteQP", p.Function("acme_2d_qp").Param("remote_qp").GoName)
	assert.Empty(t, p.Function("_acme_helper").GoName)
}

func TestANewDeclarationRenamesNoOlderOne(t *testing.T) {
	const header = "struct acme_stat { int n; }; int acme_stat(struct acme_stat *);"
	newFunction := mustLoad(t, header, "").Packages[0]
	assert.Equal(t, "Stat", newFunction.Record("acme_stat").GoName)
	assert.Equal(t, "StatFunc", newFunction.Function("acme_stat").GoName)

	newType := mustLoad(t, header, "[functions.acme_stat]").Packages[0]
	assert.Equal(t, "StatType", newType.Record("acme_stat").GoName)
	assert.Equal(t, "Stat", newType.Function("acme_stat").GoName)

	const alike = "struct acme_x; struct acme_x_;"
	p := mustLoad(t, alike, "").Packages[0]
	assert.Equal(t, "X_", p.Record("acme_x_").GoName)
	assert.Equal(t, []string{"acme.h:1: acme_x_ and acme_x would both be X in Go, so the first gets a _; give one a name"}, p.Review)
	_, err := load(alike, "types.acme_x_.name = 'X'")
	assert.ErrorContains(t, err, "would both be X in Go")
}

func TestAFunctionWithoutARuleGetsADefaultAndIsListed(t *testing.T) {
	p := mustLoad(t, "int acme_a(void);\nvoid *acme_b(void);\nunsigned acme_c(void);", `default_errors = "minus-one"`).Packages[0]
	assert.Equal(t, model.ConventionMinusOne, p.Function("acme_a").Errors)
	assert.Equal(t, model.ConventionNull, p.Function("acme_b").Errors)
	assert.Equal(t, model.ConventionNone, p.Function("acme_c").Errors)
	assert.Contains(t, p.Review, `acme.h:2: acme_b has no rule; bound with errors = "null"`)
}

func TestARuleForSomethingAbsentIsOnlyListed(t *testing.T) {
	p := mustLoad(t, "struct acme_s { int n; }; int acme_f(int a);", `functions.acme_f.out = ["b"]
		functions.acme_g = {}
		types.acme_s.fields = { m = "bool" }
		types.acme_t = {}
		exclude.ACME_X = "why not"`).Packages[0]
	assert.ElementsMatch(t, []string{
		`acme.toml:6: these headers have no parameter "b" in acme_f`,
		`acme.toml:7: these headers have no function acme_g`,
		`acme.toml:8: these headers have no member "m" in acme_s`,
		`acme.toml:9: these headers have no type acme_t`,
		`acme.toml:10: these headers have no ACME_X to exclude`,
	}, p.Review)
}

func TestARuleThatContradictsTheHeaderIsAnError(t *testing.T) {
	const header = "enum acme_e { ACME_A }; struct acme_s { int n; int *p; }; int acme_f(int n, int *p, void *v);" +
		"enum acme_odd { ACME_B = 1 }; struct acme_r { const void *at; unsigned bits : 9; };" +
		"static inline void acme_keep(struct acme_r *r, const char *text, int *n) { r[0].at = text; r[1].at = n; }"
	for rule, want := range map[string]string{
		`functions.acme_f.slices = { n = "p" }`:                           "n is int32, not a pointer",
		`functions.acme_f.slices = { v = "p" }`:                           "p is *int32, which cannot hold a length",
		`functions.acme_f = { slices = { p = "n" }, out = ["p"] }`:        "p cannot be both slice and out",
		`functions.acme_f.out = ["v"]`:                                    "v is a void *",
		`functions.acme_f.types = { p = "acme_e" }`:                       "cannot be shown as acme_e",
		`functions.acme_f.errors = "null"`:                                "does not suit a result of type int32",
		`functions.acme_f = { errors = "value", direct = true }`:          "a direct call does not report errno",
		`functions."acme_?".slices = { n = "p" }`:                         "n is int32, not a pointer",
		`functions."acme_*".name = "F"`:                                   "name is for one function",
		`functions.acme_keep.types = { text = "string" }`:                 "keeps the address in text",
		`functions.acme_keep.out = ["n"]`:                                 "keeps the address in n",
		`functions.acme_f.needs = { p = "n" }`:                            "p is in needs, so it must be listed in slices",
		`functions.acme_f.needs = { p = "1); } int x(void) { (2" }`:       "is not a C expression",
		`functions.acme_f = { slices = { p = "" }, needs = { p = "m" } }`: "what it needs of p: the C parser cannot read it at m",
		`types.acme_odd.errors = "code"`:                                  "takes 0 for success",
		`types.acme_e.errors = "errno"`:                                   "does not suit the enum",
		`types.acme_s.fields = { n = "be16" }`:                            "cannot be shown as be16",
		`types.acme_r.fields = { bits = "be32" }`:                         "which has no byte order",
		`cpus = ["x86_64"]`:                                               "is not one of amd64, arm64",
		`cpus = []`:                                                       "cpus is empty",
		`type_names = "typedef"`:                                          `is not "tags" or "typedefs"`,
		`types.acme_s.bits = 8`:                                           "are for enums",
		`types.acme_e.fields = { n = "bool" }`:                            "this is an enum",
		`types.acme_s.slices = { p = "p" }`:                               "p cannot hold a length",
	} {
		_, err := load(header, rule)
		assert.ErrorContains(t, err, "acme.toml:6: ", rule)
		assert.ErrorContains(t, err, want, rule)
	}
}
