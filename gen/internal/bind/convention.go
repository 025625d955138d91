package bind

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

func isForPointers(c model.Convention) bool {
	return c == model.ConventionNull || c == model.ConventionNullUnsupported
}

// suits reports whether a result of type t can be read by the convention c.
func suits(c model.Convention, t *model.Type) bool {
	switch {
	case c == model.ConventionNone:
		return true
	case isForPointers(c):
		return t.Kind == model.KindPointer
	case t.Kind == model.KindEnum:
		return c == model.ConventionCode || c == model.ConventionCountOrCode && t.Signed
	}
	// A size_t can carry -1 too, and a code needs no sign.
	return t.Kind == model.KindInt && (t.Signed || c == model.ConventionValue && t.Size == 8 || c == model.ConventionCode)
}

// statusRule returns the convention that the rules give to f's result as a type, if any.
func (b *binder) statusRule(f *model.Function) model.Convention {
	if f.Result.Kind != model.KindEnum {
		return ""
	}
	for _, u := range b.used {
		if e := b.enums[f.Result.Name]; e.Package == u.Package.ImportPath {
			return cmp.Or(u.Rules.Types[e.Name].Errors, u.Rules.Types[e.Typedef].Errors)
		}
	}
	return b.rules.Types[b.typeKey(f.Result.Name)[1]].Errors
}

// assignConvention reports whether a rule states the convention. Nothing is assumed of
// a function that has no table, unless the rules have a default.
func (b *binder) assignConvention(f *model.Function, rule rules.Function) (stated bool) {
	f.Errors = cmp.Or(rule.Errors, b.statusRule(f))
	switch stated = f.Errors != ""; {
	case stated:
	case isArithmetic(f) || f.ResultAs != nil || b.rules.DefaultErrors == "" && !b.rules.Has(functionKey(f)):
		f.Errors = model.ConventionNone
	case f.Result.Kind == model.KindPointer && !f.ResultString:
		f.Errors = model.ConventionNull
	case f.Result.Kind == model.KindInt && f.Result.Signed && f.Result.Size == 4:
		f.Errors = cmp.Or(b.rules.DefaultErrors, model.ConventionErrno)
	default:
		f.Errors = model.ConventionNone
	}
	if key := functionKey(f, "errors"); !suits(f.Errors, f.Result) {
		b.fail(key, fmt.Sprintf("the convention %q does not suit a result of type %s", f.Errors, f.Result))
	} else if f.Result.Kind == model.KindEnum && rule.Errors != "" {
		b.checkStatus(b.enums[f.Result.Name], key, f.Errors)
	}
	if f.Direct && slices.Contains([]model.Convention{model.ConventionNull, model.ConventionMinusOne, model.ConventionValue}, f.Errors) {
		b.fail(functionKey(f, "direct"), fmt.Sprintf("a direct call does not report errno, which the convention %q needs", f.Errors))
	}
	return stated
}
