package bind

import (
	"slices"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/model"
)

// fate is what a body may do with the pointer in one of its parameters.
type fate struct {
	// kept says that it stores it, or makes an integer of it, which the collector cannot follow.
	kept     bool
	returned bool
}

type parameter struct {
	function *model.Function
	index    int
}

// fateOf follows a pointer through the locals and inline functions that it
// reaches. What the library does with one, no header shows.
func (b *binder) fateOf(p parameter) fate {
	if known, ok := b.fates[p]; ok {
		return known
	}
	b.fates[p] = fate{} // ends a cycle
	t := &tracker{binder: b, holders: map[string]bool{p.function.Params[p.index].Name: true}}
	for before := 0; before < len(t.holders); {
		// Only the last round counts, which knows every holder.
		before, t.carriers, t.fate = len(t.holders), map[*model.Expr]bool{}, fate{}
		model.Walk(p.function.Body, t.statement, t.effect)
	}
	b.fates[p] = t.fate
	return t.fate
}

type tracker struct {
	*binder
	fate
	// holders are the variables that may hold the pointer, or one that leads to it.
	holders  map[string]bool
	carriers map[*model.Expr]bool
	// subtracted holds the conversions in a difference of two pointers into the same text, which is no address.
	subtracted []*model.Expr
}

func (t *tracker) statement(s *model.Stmt) {
	if s.Kind == model.StmtVar && s.Expr != nil && t.carries(s.Expr) {
		t.holders[s.Name] = true
	}
	t.returned = t.returned || s.Kind == model.StmtReturn && s.Expr != nil && t.carries(s.Expr)
}

func isAddress(e *model.Expr) bool {
	return e.Op == model.OpConvert && e.Args[0].Type.Kind == model.KindPointer && e.Type.IsInteger() && e.Type.Kind != model.KindBool
}

func (t *tracker) effect(e *model.Expr) {
	switch e.Op {
	case "-":
		if isAddress(e.Args[0]) && isAddress(e.Args[1]) && t.carries(e.Args[0].Args[0]) && t.carries(e.Args[1].Args[0]) {
			t.subtracted = append(t.subtracted, e.Args...)
		}
	case model.OpConvert:
		t.kept = t.kept || isAddress(e) && t.carries(e.Args[0]) && !slices.Contains(t.subtracted, e) || t.recasts(e)
	case model.OpMember:
		t.kept = t.kept || t.overlays(e)
	case model.OpAssign:
		if target := whole(e.Args[0]); t.carries(e.Args[1]) && target.Op == model.OpVar {
			t.holders[target.Name] = true
		} else {
			t.kept = t.kept || t.carries(e.Args[1])
		}
	case model.OpVolatileStore, model.OpAtomicStore, model.OpCompareSwap:
		t.kept = t.kept || t.carries(e.Args[len(e.Args)-1])
	case model.OpCopy:
		source := e.Args[1]
		for source.Op == model.OpConvert {
			source = source.Args[0]
		}
		t.kept = t.kept || t.carries(source) && t.holdsPointer(source.Type.Elem)
	case model.OpCall:
		for i, arg := range e.Args {
			t.kept = t.kept || t.carries(arg) && t.fateOf(parameter{t.inlines[e.Name], i}).kept
		}
	}
}

// recasts reports whether e lets a variable that holds the pointer be read as another type.
func (t *tracker) recasts(e *model.Expr) bool {
	from := e.Args[0]
	return from.Op == model.OpAddress && e.Type.Kind == model.KindPointer && e.Type.String() != from.Type.String() &&
		whole(from.Args[0]).Op == model.OpVar && t.carries(from.Args[0])
}

// overlays reports whether e is a variable's member that shows the pointer as a number, as in a union.
func (t *tracker) overlays(e *model.Expr) bool {
	if whole(e).Op != model.OpVar || t.holdsPointer(e.Type) || !t.carries(e.Args[0]) {
		return false
	}
	r, target := t.records[e.Args[0].Type.Name], fold.Target{CPU: t.pkg.Targets()[0], Records: t.records}
	member := r.Field(e.Name)
	return member == nil || slices.ContainsFunc(r.Fields, func(f *model.Field) bool { return t.holdsPointer(f.Type) && target.Overlap(f, member) })
}

// whole returns the object that e is a member of.
func whole(e *model.Expr) *model.Expr {
	for e.Op == model.OpMember {
		e = e.Args[0]
	}
	return e
}

// carries reports whether the value of e may hold the pointer.
func (t *tracker) carries(e *model.Expr) bool {
	carries, known := t.carriers[e]
	if known || !t.holdsPointer(e.Type) {
		return carries
	}
	switch e.Op {
	case model.OpVar:
		carries = t.holders[e.Name]
	case model.OpAddress:
		if object := whole(e.Args[0]); object.Op == model.OpDeref {
			carries = t.carries(object.Args[0])
		} else {
			carries = t.carries(object)
		}
	case model.OpChoose, model.OpAssign:
		carries = slices.ContainsFunc(e.Args[1:], t.carries)
	case model.OpCall:
		for i, arg := range e.Args {
			carries = carries || t.carries(arg) && t.fateOf(parameter{t.inlines[e.Name], i}).returned
		}
	default:
		carries = slices.ContainsFunc(e.Args, t.carries)
	}
	t.carriers[e] = carries
	return carries
}

// markKept finds the parameters that Go would pass a temporary for, and that the body keeps.
func (b *binder) markKept(f *model.Function) {
	for i, p := range f.Params {
		temporary := p.Role == model.RoleOut || p.Role == model.RoleResultLength
		if f.Body == nil || !temporary && !isCharPointer(p.Type) {
			continue
		}
		if p.Kept = b.fateOf(parameter{f, i}).kept; p.Kept && temporary {
			b.fail(functionKey(f), "the function keeps the address in "+p.Name+", so that cannot be a result")
		}
	}
}
