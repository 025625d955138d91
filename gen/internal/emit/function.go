package emit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

func (g *generator) functions() (declarations []jen.Code) {
	for _, f := range g.pkg.Functions {
		if f.GoName == "" {
			continue
		}
		g.subject = f.Name
		declarations = append(declarations, g.function(f, false))
		if f.Direct {
			declarations = append(declarations, g.function(f, true))
		}
	}
	return declarations
}

// function is the exported form of f.
func (g *generator) function(f *model.Function, direct bool) jen.Code {
	list := f.Body
	if f.Linkage == model.LinkageExported {
		list = slices.Concat(f.Body, g.symbolCall(f))
	}
	b, t := g.newBody(f), g.traitsOf(list)
	s := b.signature(direct, t)
	b.fallBack(s)
	b.outCall = outCall(f, list)
	if t.reads || (b.reportsErrno() || t.errno) && g.carriesErrno(list) {
		b.declare("errno", errnoType)
		// It is assigned, but on a direct path perhaps never read.
		v := &variable{name: "errno", typ: errnoType, c: int32Type}
		if !b.reportsErrno() {
			b.emit("_ = errno")
		}
		errno := v.place()
		b.errno = &errno
	}
	b.translate(list, s.results != nil)

	name, paragraphs := f.GoName, functionComment(f, t, s.fails)
	if direct {
		name += "Direct"
		paragraphs = directComment(f)
		if via, ok := g.shortcutOf(f); ok {
			return documented(g.withShortcut(b, s, via), paragraphs...)
		}
	}
	return documented(code("func $($) ($) {$\n}", jen.Id(name), jen.List(s.params...), jen.List(s.results...), b.text()), paragraphs...)
}

// symbolCall is the body of a function that only calls its symbol.
func (g *generator) symbolCall(f *model.Function) []*model.Stmt {
	call := &model.Expr{Op: model.OpCallSymbol, Type: f.Result, Name: f.Symbol(), Value: g.pkg.Library, Variadic: f.Variadic != nil}
	for _, p := range f.Params {
		call.Args = append(call.Args, &model.Expr{Op: model.OpVar, Type: p.Type, Name: p.Name})
	}
	if f.Result.Kind == model.KindVoid {
		return evaluating(call)
	}
	return []*model.Stmt{{Kind: model.StmtReturn, Expr: call}}
}

func functionComment(f *model.Function, t traits, fails bool) []string {
	slots := ""
	if f.Linkage == model.LinkageMember {
		slots = "A nil function pointer is an unsupported error."
	} else if len(f.Slots) > 0 {
		slots = "It calls the provider's " + strings.Join(f.Slots, " or ") + "."
	}
	if t.slot && !fails {
		slots += " It panics if the provider has none."
	}
	manual := ""
	if f.Man != "" {
		manual = "See " + f.Man + "(3)."
	}
	kept := ""
	for _, p := range f.Params {
		if p.Kept {
			kept += " It keeps the address in " + cmp.Or(p.GoName, p.Name) + ": keep that memory alive until C is done with it."
		}
	}
	return []string{summary(f.GoName, f.Doc, f.Symbol()), f.Note, kept, errorSentence(f, fails) + " " + slots + " " + manual}
}

func directComment(f *model.Function) []string {
	return []string{
		f.GoName + "Direct is [" + f.GoName + "], C's " + f.Name + ", called on s without telling the scheduler.",
		"The garbage collector waits for the call, so the provider must not sleep in it, nor wait for a lock that " +
			"another goroutine holds between two calls. A nil s makes an ordinary call. See [ffi.Stack].",
		f.Note,
	}
}
