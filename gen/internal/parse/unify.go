package parse

import (
	"maps"
	"reflect"
	"slices"

	"github.com/genverbs/verbs/gen/model"
)

// targets are the CPUs that the headers were read for. Each method takes the versions
// of one thing, in their order, and returns one for all, or nil if there can be none.
type targets []string

func pick[T, V any](all []T, part func(T) V) []V {
	parts := make([]V, len(all))
	for i, each := range all {
		parts[i] = part(each)
	}
	return parts
}

func same[T any, K comparable](all []T, key func(T) K) bool {
	return !slices.ContainsFunc(all[1:], func(each T) bool { return key(each) != key(all[0]) })
}

// perCPU returns a value of each version by CPU, or nil if they are the same.
func perCPU[T any, V comparable](cpus targets, all []T, value func(T) V) map[string]V {
	if same(all, value) {
		return nil
	}
	values := map[string]V{}
	for i, cpu := range cpus {
		values[cpu] = value(all[i])
	}
	return values
}

// mergeEach merges lists item by item.
func mergeEach[T any](lists [][]*T, merge func([]*T) *T) (merged []*T, ok bool) {
	if !same(lists, func(list []*T) int { return len(list) }) {
		return nil, false
	}
	for i := range lists[0] {
		item := merge(pick(lists, func(list []*T) *T { return list[i] }))
		if item == nil {
			return nil, false
		}
		merged = append(merged, item)
	}
	return merged, true
}

// unifier merges the parts of one thing, and remembers a failure.
type unifier[T any] struct {
	all    []*T
	failed bool
}

// part merges something that may be absent, if it is on all CPUs.
func part[T, P any](u *unifier[T], get func(*T) *P, merge func([]*P) *P) *P {
	merged := list(u, func(each *T) []*P {
		if p := get(each); p != nil {
			return []*P{p}
		}
		return nil
	}, merge)
	if merged == nil {
		return nil
	}
	return merged[0]
}

func list[T, P any](u *unifier[T], get func(*T) []*P, merge func([]*P) *P) []*P {
	merged, ok := mergeEach(pick(u.all, get), merge)
	u.failed = u.failed || !ok
	return merged
}

func (u *unifier[T]) result(merged T) *T {
	if u.failed {
		return nil
	}
	return &merged
}

func (cpus targets) mergeTypes(all []*model.Type) *model.Type {
	type shape struct {
		kind  model.Kind
		size  int64
		name  string
		flags [6]bool
	}
	t := *all[0]
	u := &unifier[model.Type]{all, !same(all, func(t *model.Type) shape {
		return shape{t.Kind, t.Size, t.Name, [...]bool{t.Signed, t.BigEndian, t.Volatile, t.Atomic, t.Variadic, t.Len == 0}}
	})}
	t.Lens = perCPU(cpus, all, func(t *model.Type) int64 { return t.Len })
	u.failed = u.failed || t.Lens != nil && t.Kind != model.KindArray
	if t.Elem == nil && !u.failed {
		return all[0]
	}
	t.Elem = part(u, func(t *model.Type) *model.Type { return t.Elem }, cpus.mergeTypes)
	t.Params = list(u, func(t *model.Type) []*model.Type { return t.Params }, cpus.mergeTypes)
	return u.result(t)
}

func (cpus targets) mergeFields(all []*model.Field) *model.Field {
	type shape struct {
		name    string
		bits    int64
		inUnion bool
	}
	f := *all[0]
	u := &unifier[model.Field]{all, !same(all, func(f *model.Field) shape { return shape{f.Name, f.Bits, f.InUnion} })}
	f.Type, f.BitOffset = part(u, func(f *model.Field) *model.Type { return f.Type }, cpus.mergeTypes), model.PerCPU{}
	for _, each := range all {
		maps.Copy(f.BitOffset, each.BitOffset)
	}
	if !same(all, func(f *model.Field) string { return f.CDecl }) {
		f.CDecl += " on " + cpus[0]
	}
	return u.result(f)
}

func mergeEnums(all []*model.Enum) *model.Enum {
	if !same(all, func(e *model.Enum) int64 { return e.Size }) || !same(all, func(e *model.Enum) bool { return e.Signed }) {
		return nil
	}
	return all[0]
}

func (cpus targets) mergeConstants(all []*model.Constant) *model.Constant {
	c := *all[0]
	c.Values = perCPU(cpus, all, func(c *model.Constant) string { return c.Value })
	if !same(all, func(c *model.Constant) model.Kind { return c.Type.Kind }) || c.Values != nil && !isScalar(c.Type) {
		return nil
	}
	if !c.Type.IsInteger() && cpus.mergeTypes(pick(all, func(c *model.Constant) *model.Type { return c.Type })) == nil {
		return nil
	}
	return &c
}

func (cpus targets) mergeVariables(all []*model.Variable) *model.Variable {
	v, u := *all[0], &unifier[model.Variable]{all: all}
	v.Type = part(u, func(v *model.Variable) *model.Type { return v.Type }, cpus.mergeTypes)
	return u.result(v)
}

func (cpus targets) mergeFunctions(all []*model.Function) *model.Function {
	if !slices.ContainsFunc(all[1:], func(f *model.Function) bool { return !reflect.DeepEqual(f, all[0]) }) {
		return all[0]
	}
	f := *all[0]
	u := &unifier[model.Function]{all, !same(all, func(f *model.Function) [2]string { return [2]string{string(f.Linkage), f.Version} }) ||
		slices.ContainsFunc(all, func(other *model.Function) bool { return !reflect.DeepEqual(other.Variadic, f.Variadic) })}
	f.Result = part(u, func(f *model.Function) *model.Type { return f.Result }, cpus.mergeTypes)
	f.Params = list(u, func(f *model.Function) []*model.Param { return f.Params }, cpus.mergeParams)
	f.Body = list(u, func(f *model.Function) []*model.Stmt { return f.Body }, cpus.mergeStmts)
	return u.result(f)
}

func (cpus targets) mergeParams(all []*model.Param) *model.Param {
	p, u := *all[0], &unifier[model.Param]{all, !same(all, func(p *model.Param) string { return p.Name })}
	p.Type = part(u, func(p *model.Param) *model.Type { return p.Type }, cpus.mergeTypes)
	return u.result(p)
}

func (cpus targets) mergeStmts(all []*model.Stmt) *model.Stmt {
	s := *all[0]
	u := &unifier[model.Stmt]{all, !same(all, func(s *model.Stmt) [2]string { return [2]string{string(s.Kind), s.Name} })}
	s.Type = part(u, func(s *model.Stmt) *model.Type { return s.Type }, cpus.mergeTypes)
	s.Expr = part(u, func(s *model.Stmt) *model.Expr { return s.Expr }, cpus.mergeExprs)
	s.Post = part(u, func(s *model.Stmt) *model.Expr { return s.Post }, cpus.mergeExprs)
	s.Body = list(u, func(s *model.Stmt) []*model.Stmt { return s.Body }, cpus.mergeStmts)
	s.Else = list(u, func(s *model.Stmt) []*model.Stmt { return s.Else }, cpus.mergeStmts)
	return u.result(s)
}

func (cpus targets) mergeExprs(all []*model.Expr) *model.Expr {
	type shape struct {
		op          model.Op
		name, value string
		variadic    bool
	}
	e := *all[0]
	u := &unifier[model.Expr]{all, !same(all, func(e *model.Expr) shape {
		if e.Op == model.OpConst {
			return shape{op: e.Op}
		}
		return shape{e.Op, e.Name, e.Value, e.Variadic}
	})}
	e.Values = perCPU(cpus, all, func(e *model.Expr) string { return e.Value })
	e.Type = part(u, func(e *model.Expr) *model.Type { return e.Type }, cpus.mergeTypes)
	e.Of = part(u, func(e *model.Expr) *model.Type { return e.Of }, cpus.mergeTypes)
	e.Args = list(u, func(e *model.Expr) []*model.Expr { return e.Args }, cpus.mergeExprs)
	e.Body = list(u, func(e *model.Expr) []*model.Stmt { return e.Body }, cpus.mergeStmts)
	return u.result(e)
}
