package gen_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A shortcut passes registers on unseen, so a near miss must not get one.
func TestOnlyAPlainDispatchGetsAShortcut(t *testing.T) {
	const types = `struct acme_q; struct acme_r { int n; };
		struct acme_table { int (*count)(struct acme_q *, int, struct acme_r *); int (*post)(struct acme_q *, struct acme_r *, struct acme_r **); };
		struct acme_q {
			struct acme_table *first, *second;
			int (*pair)(struct acme_q *, int, int); int (*narrow)(struct acme_q *, short); _Bool (*truth)(struct acme_q *);
			int (*five)(struct acme_q *, int, int, int, int, int);
		};
		static inline `
	const slice = "errors = \"count-or-code\"\nslices = { r = \"n\" }"
	for _, c := range []struct{ want, function, rule string }{
		{"ShapeValue", "int acme_f(struct acme_q *q, int a, int b) { return q->pair(q, a, b); }", `errors = "none"`},
		{"ShapeFound", "int acme_f(struct acme_q *q, int a, int b) { return q->pair(q, a, b); }", `errors = "poll"`},
		{"ShapeCount", "int acme_f(struct acme_q *q, int n, struct acme_r *r) { return q->first->count(q, n, r); }", slice},
		{"ShapePost", "int acme_f(struct acme_q *q, struct acme_r *r, struct acme_r **b) { return q->first->post(q, r, b); }", "errors = \"errno\"\nout = [\"b\"]"},
		{"", "int acme_f(struct acme_q *q, int a, int b) { return q->pair(q, a, b); }", `errors = "errno"`},
		{"", "int acme_f(struct acme_q *q, int a, int b) { return q->pair(q, b, a); }", `errors = "none"`},
		{"", "int acme_f(struct acme_q *q, int a, int b) { a++; return q->pair(q, a, b); }", `errors = "none"`},
		{"", "long acme_f(struct acme_q *q, int a, int b) { return q->pair(q, a, b); }", `errors = "none"`},
		{"", "int acme_f(struct acme_q *q, short a) { return q->narrow(q, a); }", `errors = "none"`},
		{"", "_Bool acme_f(struct acme_q *q) { return q->truth(q); }", `errors = "none"`},
		{"", "int acme_f(struct acme_q *q, int a, int b, int c, int d, int e) { return q->five(q, a, b, c, d, e); }", `errors = "none"`},
		{"", "int acme_f(struct acme_q *q, int n, struct acme_r *r) { return q->second->count(q, n, r); }", slice},
		{"", "int acme_f(struct acme_q *q, struct acme_r *r, struct acme_r **b) { return q->first->post(q, r, b); }", `errors = "errno"`},
	} {
		code := mustEmit(t, mustLoad(t, types+c.function, "[functions.acme_f]\ndirect = true\n"+c.rule))["acme_gen.go"]
		assert.Equal(t, c.want, string(regexp.MustCompile(`Shape\w+`).Find(code)), "%s with %s", c.function, c.rule)
	}
}
