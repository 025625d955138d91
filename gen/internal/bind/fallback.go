package bind

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

func (b *binder) assignMinLengths(f *model.Function, rule rules.Function) {
	for _, name := range sortedKeys(rule.Needs) {
		key := functionKey(f, "needs", name)
		checked := func(s *model.Stmt) bool { return s.Expr != nil && s.Expr.Op == model.OpNeed && s.Expr.Name == name }
		if p := b.param(f, key, name); p != nil && p.Role != model.RoleSlice {
			b.fail(key, name+" is in needs, so it must be listed in slices")
		} else if p != nil && !slices.ContainsFunc(f.Body, checked) {
			b.fail(key, "needs is for a function that the header declares with named parameters")
		}
	}
	for _, name := range sortedKeys(rule.MinLen) {
		key := functionKey(f, "min_len", name)
		p := b.param(f, key, name)
		if p == nil {
			continue
		}
		if _, isSlice := rule.Slices[name]; !isSlice {
			b.fail(key, name+" has a min_len, so it must be listed in slices")
		}
		p.MinLength = rule.MinLen[name]
	}
}

func (b *binder) assignFallback(f *model.Function, rule rules.Fallback) {
	key := functionKey(f, "fallback")
	if rule.Without == "" {
		return
	}
	if !slices.Contains(b.pkg.Symbols(f), rule.Without) {
		b.lacks(key, fmt.Sprintf("call of %s in %s", rule.Without, f.Name))
		return
	}
	f.Fallback = &model.Fallback{Without: rule.Without, Symbol: cmp.Or(rule.Symbol, f.Name), Slice: rule.Slice}
	if f.Fallback.Symbol == rule.Without {
		b.fail(key, "a symbol cannot fall back to itself")
	}
	if rule.Slice == "" {
		return
	}
	slice := f.Param(rule.Slice)
	if slice == nil || slice.Role != model.RoleSlice || slice.Type.Elem.Kind != model.KindRecord {
		b.fail(key, rule.Slice+" is not a slice of structs")
		return
	}
	element := b.records[slice.Type.Elem.Name]
	// Moving the elements would hide such a pointer from the garbage collector.
	if slices.ContainsFunc(element.Fields, func(f *model.Field) bool { return !f.InUnion && b.holdsPointer(f.Type) }) {
		b.fail(key, element.Name+" has a pointer outside a union, so it cannot be given another size")
	}
	for _, text := range sortedKeys(rule.ElementSizes) {
		since, _ := strconv.ParseInt(text, 10, 64) // the rules were checked
		size := model.ElementSize{Since: since, Bytes: rule.ElementSizes[text]}
		if slices.ContainsFunc(b.pkg.Targets(), func(cpu string) bool { return size.Bytes > element.Size[cpu] }) {
			b.fail(key, fmt.Sprintf("%s has fewer than %d bytes", element.Name, size.Bytes))
		}
		f.Fallback.Sizes = append(f.Fallback.Sizes, size)
	}
	slices.SortFunc(f.Fallback.Sizes, func(x, y model.ElementSize) int { return cmp.Compare(x.Since, y.Since) })
}

func (b *binder) holdsPointer(t *model.Type) bool {
	seen := map[string]bool{}
	var holds func(*model.Type) bool
	holds = func(t *model.Type) bool {
		switch {
		case t.Kind == model.KindArray:
			return holds(t.Elem)
		case t.Kind == model.KindRecord && !seen[t.Name]:
			seen[t.Name] = true
			return slices.ContainsFunc(b.records[t.Name].Fields, func(f *model.Field) bool { return holds(f.Type) })
		}
		return t.Kind == model.KindPointer
	}
	return holds(t)
}
