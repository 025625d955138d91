package emit

import (
	"cmp"
	"slices"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

// shortcut is the arguments of ffi.Shortcut for a function.
type shortcut struct {
	shape string
	slot  jen.Code
}

// shortcutOf recognises a function that only hands its parameters to a slot, in
// one of the shapes that package ffi can call with no Go code in between.
func (g *generator) shortcutOf(f *model.Function) (s shortcut, ok bool) {
	call := forwardingCall(f)
	if call == nil || f.Linkage == model.LinkageMember {
		return s, false
	}
	holder, offset := g.locate(call.Args[0])
	if holder == nil {
		return s, false
	}
	s.slot = offset
	status := f.ResultAs == nil && f.Result.Kind == model.KindInt && f.Result.Size == 4 && f.Result.Signed

	if isParam(holder, f.Params[0]) {
		switch {
		case len(f.Params) > 5 || slices.ContainsFunc(f.Params, func(p *model.Param) bool { return !passesWhole(p) }):
		case convention(f) == model.ConventionPoll && status:
			s.shape = "ShapeFound"
		case convention(f) == model.ConventionNone && (f.Result.Kind == model.KindVoid || sameInteger(f.Result, f.ResultAs)):
			s.shape = "ShapeValue"
		}
	} else if g.isFirstField(holder, f.Params[0]) && status && len(f.Params) == 3 {
		second, third := f.Params[1], f.Params[2]
		switch {
		case convention(f) == model.ConventionCountOrCode && third.Role == model.RoleSlice &&
			second.Role == model.RoleLength && second.Type.String() == f.Result.String():
			s.shape = "ShapeCount"
		case convention(f) == model.ConventionErrno && isPointer(second.Type) && passesWhole(second) &&
			third.Role == model.RoleOut && third.As == nil && third.Type.Elem.String() == second.Type.String():
			s.shape = "ShapePost"
		}
	}
	return s, s.shape != ""
}

// forwardingCall returns f's body if that is one call of a slot with f's parameters.
func forwardingCall(f *model.Function) *model.Expr {
	if len(f.Body) != 1 || len(f.Params) == 0 || !isPointer(f.Params[0].Type) || !passesWhole(f.Params[0]) {
		return nil
	}
	kind, call := f.Body[0].Kind, f.Body[0].Expr
	if kind != model.StmtReturn && (kind != model.StmtExpr || f.Result.Kind != model.KindVoid) ||
		call == nil || call.Op != model.OpCallSlot || call.Args[0].Type.Variadic ||
		!slices.EqualFunc(arguments(call), f.Params, isParam) {
		return nil
	}
	return call
}

func isParam(e *model.Expr, p *model.Param) bool { return e.Op == model.OpVar && e.Name == p.Name }

// passesWhole reports whether Go's register for p suits C as it is. Go leaves
// the upper bits undefined, and C may rely on the lowest 32.
func passesWhole(p *model.Param) bool {
	if p.Role != "" {
		return false
	}
	return isPointer(p.Type) && p.As == nil || sameInteger(p.Type, p.As) && p.Type.Size >= 4
}

// sameInteger reports whether c is an integer that Go shows with the same bits.
func sameInteger(c, as *model.Type) bool {
	shown := cmp.Or(as, c)
	return c.IsInteger() && shown.IsInteger() && c.Size == shown.Size && c.Kind != model.KindBool && shown.Kind != model.KindBool
}

// locate splits p->a.b into p and the offset of a.b. For anything else it returns nil.
func (g *generator) locate(e *model.Expr) (pointer *model.Expr, offset jen.Code) {
	if e.Op != model.OpMember {
		return nil, nil
	}
	offset = g.offsetOf(e).code
	if record := e.Args[0]; record.Op == model.OpDeref {
		return record.Args[0], offset
	}
	pointer, outer := g.locate(e.Args[0])
	return pointer, code("$+$", outer, offset)
}

func (g *generator) offsetOf(member *model.Expr) value {
	return g.measure(&model.Expr{Op: model.OpOffsetof, Type: wordType, Of: member.Args[0].Type, Name: member.Name})
}

// isFirstField reports whether e is the field at the start of what p points at.
func (g *generator) isFirstField(e *model.Expr, p *model.Param) bool {
	return e.Op == model.OpMember && e.Args[0].Op == model.OpDeref && isParam(e.Args[0].Args[0], p) && g.offsetOf(e).n.is(0)
}

// withShortcut declares a direct form that is small enough to be inlined, and
// with the helpers the translated function that the shortcut falls back on.
func (g *generator) withShortcut(b *body, s *signature, via shortcut) jen.Code {
	f := b.fn
	taken := func(name string) bool { return g.globals[name] || b.names[name] }
	fast, general := jen.Id(g.newGlobal(unused("shortcut_"+f.Name, taken))), jen.Id(g.newGlobal("general_"+f.Name))
	args := []jen.Code{b.stack}
	for _, p := range f.Params {
		if p.Role == "" || p.Role == model.RoleSlice {
			args = append(args, jen.Id(s.names[p.Name]))
		}
	}
	call := code("$($)", fast, jen.List(args...))
	if s.results != nil {
		call = code("return $", call)
	}
	params, results := jen.List(s.params...), jen.List(s.results...)
	g.private.helpers = append(g.private.helpers,
		code("var $ = ffi.Shortcut($, $, $, $)", fast, general, jen.Qual(ffiPath, via.shape), jen.Lit(f.Name), via.slot),
		code("func $($) ($) {$\n}", general, params, results, b.text()))
	return code("func $($) ($) {\n$\n}", jen.Id(f.GoName+"Direct"), params, results, call)
}
