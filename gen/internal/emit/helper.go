package emit

import (
	"cmp"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

// helper names the Go function through which other bodies call the inline
// function f. It keeps C's parameters and result, and adds an error for a
// missing symbol or slot.
func (g *generator) helper(f *model.Function, direct bool) jen.Code {
	kind := "inline_"
	if direct {
		kind = "direct_"
	}
	return g.once([2]string{"\x00" + kind, f.Name}, kind+f.Name, func(name string) {
		declaration := g.helperFunction(f, name, direct)
		g.private.helpers = append(g.private.helpers, declaration)
	})
}

func (g *generator) helperFunction(f *model.Function, name string, direct bool) jen.Code {
	bare := *f
	bare.ResultAs = nil
	b, t := g.newBody(&bare), g.inlineTraits(f.Name)
	var params, results []jen.Code
	if direct {
		b.stack = jen.Id(b.newName("s"))
		params = append(params, code("$ *ffi.Stack", b.stack))
	}
	if t.touchesErrno() {
		b.errno = &place{typ: errnoType, c: int32Type, code: code("*errno"), pointer: code("errno")}
		params = append(params, code("errno *syscall.Errno"))
	}
	for _, p := range f.Params {
		v := &variable{name: b.newName(cmp.Or(p.GoName, lowerCamel(p.Name))), typ: helperParam(p), c: p.Type}
		b.variables[p.Name] = v
		params = append(params, code("$ $", jen.Id(v.name), g.typ(v.typ)))
	}
	var zeros []jen.Code
	if f.Result.Kind != model.KindVoid {
		results, zeros = []jen.Code{g.typ(f.Result)}, []jen.Code{g.zero(f.Result)}
	}
	if t.callsC() {
		results, b.failure = append(results, jen.Error()), func() []jen.Code { return zeros }
	}
	b.leave = func(result *value, _ jen.Code) {
		var values []jen.Code
		if result != nil {
			values = append(values, b.as(*result, f.Result).code)
		}
		if t.callsC() {
			values = append(values, jen.Nil())
		}
		b.emit("return $", jen.List(values...))
	}
	b.translate(f.Body, results != nil)
	return documented(code("func $($) ($) {$\n}", jen.Id(name), jen.List(params...), jen.List(results...), b.text()),
		name+" is "+f.Name+" as C code calls it.")
}

// translate emits a whole function body.
func (b *body) translate(list []*model.Stmt, hasResults bool) {
	if b.list(list) == terminates || !hasResults {
		return
	}
	if b.fn.Result.Kind == model.KindVoid {
		b.returnStatement(nil)
	} else {
		b.emit("panic($)", jen.Lit(b.fn.Name+": the C code ends without a result"))
	}
}
