package emit

import (
	"cmp"
	"fmt"
	"go/token"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

// body builds the statements of one Go function.
type body struct {
	*generator
	fn *model.Function

	statements []jen.Code
	variables  map[string]*variable
	labels     map[string]*label
	names      map[string]bool
	// slices maps each C parameter that Go takes as a slice to its name.
	slices map[string]string
	// taken lists the names in the order of their scopes, and made counts all that there have been.
	taken []string
	made  int
	// hoist moves declarations to the top, as C may jump past one and Go may not.
	hoist   bool
	hoisted []jen.Code
	// repeats says that the statement at hand may run more than once.
	repeats bool
	// broke says that the innermost loop or switch has a break.
	broke bool

	// stack is the *ffi.Stack of a direct form.
	stack jen.Code
	// errno is where calls leave errno, if anything needs it later.
	errno *place
	// outCall is the call, if any, whose last argument needs no memory in Go.
	outCall *model.Expr
	// failure lists the results that go before the error, in a function that
	// has one. It is nil in one that has to panic instead.
	failure func() []jen.Code
	// leave returns from the function. It is given the C result, if there is one.
	leave func(result *value, errno jen.Code)
}

// variable is a C variable or parameter.
type variable struct {
	name   string
	typ, c *model.Type
	// fixed, if set, computes a parameter that the Go function does not have.
	fixed *value
	// excuse marks the variable as used until something else does.
	excuse *jen.Statement
}

func (v *variable) place() place { return place{typ: v.typ, c: v.c, code: jen.Id(v.name), variable: v} }

func (v *variable) use() {
	if v.excuse != nil {
		*v.excuse = nil
	}
}

func (g *generator) newBody(f *model.Function) *body {
	b := &body{generator: g, fn: f, variables: map[string]*variable{}, labels: map[string]*label{}, names: map[string]bool{}, slices: map[string]string{}}
	model.Walk(f.Body, func(s *model.Stmt) {
		b.hoist = b.hoist || s.Kind == model.StmtLabel || s.Kind == model.StmtCase && declares(s.Body)
	}, nil)
	return b
}

func declares(list []*model.Stmt) (found bool) {
	for _, s := range list {
		found = found || s.Kind == model.StmtVar
	}
	return found
}

func (b *body) text() jen.Code { return lines(append(b.hoisted, b.statements...)...) }

func (b *body) emit(format string, args ...jen.Code) {
	b.statements = append(b.statements, code(format, args...))
}

// nested returns the statements that build emits, for a block of their own.
func (b *body) nested(build func()) []jen.Code {
	outer, taken := b.statements, len(b.taken)
	b.statements = nil
	build()
	inner := b.statements
	if b.statements = outer; !b.hoist {
		for _, name := range b.taken[taken:] {
			delete(b.names, name)
		}
		b.taken = b.taken[:taken]
	}
	return inner
}

func (b *body) when(condition value, build func()) {
	b.emit("if $ {$\n}", condition.code, lines(b.nested(build)...))
}

// respellings are for common C names that mean something else in Go.
var respellings = map[string]string{"type": "typ", "len": "length", "cap": "capacity", "func": "fn"}

func (b *body) newName(hint string) string {
	if token.IsKeyword(hint) || b.globals[hint] {
		hint = cmp.Or(respellings[hint], "the"+capital(hint))
	}
	// In a long function, counting up from 2 for each name would take quadratic time.
	if b.made++; b.made > 200 && b.names[hint] {
		hint = fmt.Sprint(hint, b.made)
	}
	return b.take(unused(hint, func(name string) bool { return b.names[name] || b.globals[name] }))
}

func (b *body) take(name string) string {
	b.names[name], b.taken = true, append(b.taken, name)
	return name
}

// declare makes a Go variable that starts as zero.
func (b *body) declare(name string, t *model.Type) {
	declaration := code("var $ $", jen.Id(name), b.typ(t))
	if !b.hoist {
		b.statements = append(b.statements, declaration)
		return
	}
	if b.hoisted = append(b.hoisted, declaration); b.repeats {
		b.emit("$ = $", jen.Id(name), b.zero(t))
	}
}

// result is one of the variables that an expression initializes. The blank
// name and the name err need no type.
type result struct {
	name string
	typ  *model.Type
}

func (b *body) initialize(source jen.Code, results ...result) {
	var names []jen.Code
	for _, r := range results {
		if names = append(names, jen.Id(r.name)); b.hoist && r.typ != nil {
			b.hoisted = append(b.hoisted, code("var $ $", jen.Id(r.name), b.typ(r.typ)))
		} else if b.hoist && r.name == "err" && !b.names["err"] {
			b.hoisted, b.names["err"] = append(b.hoisted, code("var err error")), true
		}
	}
	if b.hoist {
		b.emit("$ = $", jen.List(names...), source)
	} else {
		b.emit("$ := $", jen.List(names...), source)
	}
}

// define saves v in a new variable of the type t.
func (b *body) define(hint string, v value, t *model.Type) value {
	source, name := b.typed(v, t), b.newName(hint)
	b.initialize(source.code, result{name, t})
	saved := named(name, t, t)
	saved.untypedMemory = v.untypedMemory
	return saved
}

// settle makes v, as the type t, safe to use more than once.
func (b *body) settle(hint string, v value, t *model.Type) value {
	if v = b.as(v, t); v.stable || v.n != nil {
		return v
	}
	return b.define(hint, v, t)
}

// fail ends the function with the error err.
func (b *body) fail(err jen.Code) {
	if b.failure == nil {
		b.emit("panic($)", err)
	} else {
		b.emit("return $", jen.List(append(b.failure(), err)...))
	}
}

func (b *body) failOnErr() {
	b.when(value{code: code("err != nil")}, func() { b.fail(jen.Err()) })
}

func (b *body) refuseArgument(condition value, problem string) {
	b.when(condition, func() { b.fail(code("ffi.ArgumentError($, $)", jen.Lit(b.fn.Name), jen.Lit(problem))) })
}

// errnoPlace holds C's errno. Go keeps it wider, which no errno notices.
func (b *body) errnoPlace() place {
	if b.errno == nil {
		panic("errno is used where it is not kept")
	}
	return *b.errno
}
