package parse

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/genverbs/verbs/gen/model"
)

// merge folds each CPU's layouts and constants into the first one's package.
// The declarations must otherwise be the same, as Go gets one API for all.
func merge(cpus []string, packages []*model.Package) (*model.Package, error) {
	base := packages[0]
	for i, other := range packages[1:] {
		cpu := cpus[i+1]
		differs := cmp.Or(
			pair(base.Unbound, other.Unbound, func(u *model.Unbound) string { return u.Position + ": " + u.Name },
				func(a, b *model.Unbound) bool { return a.Name == b.Name }),
			pair(base.Records, other.Records, func(r *model.Record) string { return r.Position + ": " + r.Name }, mergeRecord),
			pair(base.Enums, other.Enums, func(e *model.Enum) string { return e.Position + ": " + e.Name },
				func(a, b *model.Enum) bool { return a.Name == b.Name && a.Size == b.Size && a.Signed == b.Signed }),
			pair(base.Constants, other.Constants, func(c *model.Constant) string { return c.Position + ": " + c.Name },
				func(a, b *model.Constant) bool { return mergeConstant(a, b, cpus, cpu) }),
			pair(base.Functions, other.Functions, func(f *model.Function) string { return f.Position + ": " + f.Name },
				func(a, b *model.Function) bool { b.Position = a.Position; return reflect.DeepEqual(a, b) }),
		)
		if differs != "" {
			return nil, fmt.Errorf("%s is declared differently on %s and %s; only layouts and constants may differ between CPUs", differs, cpus[0], cpu)
		}
	}
	return base, nil
}

// pair merges two lists item by item, and describes the first that differs.
func pair[T any](a, b []*T, describe func(*T) string, merge func(a, b *T) bool) string {
	for i := range min(len(a), len(b)) {
		if !merge(a[i], b[i]) {
			if len(b) > len(a) {
				return describe(b[i])
			}
			return describe(a[i])
		}
	}
	if extra := slices.Concat(a[min(len(a), len(b)):], b[min(len(a), len(b)):]); len(extra) > 0 {
		return describe(extra[0])
	}
	return ""
}

func mergeRecord(a, b *model.Record) bool {
	same := a.Name == b.Name && (a.Size == nil) == (b.Size == nil) && slices.EqualFunc(a.Fields, b.Fields, func(x, y *model.Field) bool {
		return x.Name == y.Name && x.Bits == y.Bits && x.InUnion == y.InUnion && reflect.DeepEqual(x.Type, y.Type)
	})
	if same && a.Size != nil {
		maps.Copy(a.Size, b.Size)
		maps.Copy(a.Align, b.Align)
		for i, f := range a.Fields {
			maps.Copy(f.BitOffset, b.Fields[i].BitOffset)
		}
	}
	return same
}

func mergeConstant(a, b *model.Constant, cpus []string, cpu string) bool {
	if a.Name != b.Name || a.Type.Kind != b.Type.Kind {
		return false
	}
	if a.Value != b.Value {
		if a.Values == nil {
			a.Values = map[string]string{}
			for _, each := range cpus {
				a.Values[each] = a.Value
			}
		}
		a.Values[cpu] = b.Value
	}
	return true
}
