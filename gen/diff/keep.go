package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

// keeper writes the lines for a rules file's [keep] table. Each method gives ""
// where no rule can make the old name mean what it meant.
type keeper struct{ old, new *model.Package }

// canName reports whether a rule can spell t, in the new release.
func (k keeper) canName(t *model.Type) bool {
	switch t.Kind {
	case model.KindArray:
		return t.Len > 0 && t.Elem.Kind != model.KindArray && k.canName(t.Elem)
	case model.KindEnum:
		before, after := k.old.Enum(t.Name), k.new.Enum(t.Name)
		return after != nil && after.GoSize == before.GoSize
	case model.KindRecord:
		before, after := k.old.Record(t.Name), k.new.Record(t.Name)
		return after != nil && sameSize(before, after) && !slices.ContainsFunc(after.Fields, func(f *model.Field) bool { return !isPlain(f.Type) })
	}
	return t.IsInteger()
}

func sameSize(a, b *model.Record) bool {
	return a.Size != nil && !slices.ContainsFunc(model.CPUs(), func(cpu string) bool { return a.Size[cpu] != b.Size[cpu] })
}

// field is for a plain Go field whose bytes C has not moved.
func (k keeper) field(old, new *model.Record, f *model.Field) string {
	t, bits := cmp.Or(f.As, f.Type), f.BitOffset[k.old.Targets()[0]]
	unfit := func(cpu string) bool { return f.BitOffset[cpu] != bits || new.Size[cpu] < old.Size[cpu] }
	if !k.canName(t) || slices.ContainsFunc(k.old.Targets(), unfit) {
		return ""
	}
	return fmt.Sprintf("%q = { offset = %d, type = %q }", old.GoName+"."+f.GoName, bits/8, t)
}

// grewInPlace is true of an array that still begins with its old elements.
func grewInPlace(old, new *model.Field) bool {
	return new != nil && old.Type.Kind == model.KindArray && new.Type.Kind == model.KindArray && maps.Equal(old.BitOffset, new.BitOffset) &&
		old.Type.Len < new.Type.Len && sameRepresentation(old.Type.Elem, new.Type.Elem)
}

func (k keeper) constant(before, after *model.Constant) string {
	typ := "untyped"
	if before.Enum != "" {
		typ = "enum " + before.Enum
	}
	switch {
	case !before.Type.IsInteger() || before.Enum != "" && k.new.Enum(before.Enum) == nil:
		return ""
	case after == nil && before.Values == nil:
		return fmt.Sprintf("%s = { value = %q, type = %q }", before.GoName, before.Value, typ)
	case after != nil && after.Enum != before.Enum:
		return fmt.Sprintf("%s = { type = %q }", before.GoName, typ)
	}
	return ""
}

func (k keeper) function(before, after *model.Function) string {
	if len(before.Params) != len(after.Params) || before.Errors != after.Errors || before.Direct != after.Direct {
		return ""
	}
	var types []string
	retype := func(name string, was, is, c *model.Type) bool {
		if was.String() == is.String() {
			return true
		}
		types = append(types, fmt.Sprintf("%s = %q", name, was))
		// A parameter may not be cut short on its way to C, nor a result on its way back.
		fits := was.Size == c.Size || was.Size < c.Size == (name != "return")
		return was.IsInteger() && c.IsInteger() && was.BigEndian == c.BigEndian && fits && k.canName(was)
	}
	for i, p := range after.Params {
		q := before.Params[i]
		passed := p.Role == "" || p.Type.String() == q.Type.String() && p.As == nil && q.As == nil
		if p.Role != q.Role || !passed || !retype(p.Name, cmp.Or(q.As, q.Type), cmp.Or(p.As, p.Type), p.Type) {
			return ""
		}
	}
	if !retype("return", cmp.Or(before.ResultAs, before.Result), cmp.Or(after.ResultAs, after.Result), after.Result) {
		return ""
	}
	switch {
	case types != nil:
		return fmt.Sprintf("%s = { of = %q, types = { %s } }", before.GoName, after.Name, strings.Join(types, ", "))
	case before.GoName != after.GoName:
		return fmt.Sprintf("%s = { of = %q }", before.GoName, after.Name)
	}
	return ""
}

func keepType(oldGoName, newGoName, name string) string {
	if oldGoName == newGoName {
		return ""
	}
	return fmt.Sprintf("%s = { of = %q }", oldGoName, "type."+name)
}

// renamedRecord looks for a new record with the members of one that is gone.
func (k keeper) renamedRecord(gone *model.Record) string {
	for _, r := range k.new.Records {
		alike := len(r.Fields) > 0 && slices.EqualFunc(gone.Fields, r.Fields, func(a, b *model.Field) bool { return a.Name == b.Name })
		if alike && r.Package == "" && sameSize(gone, r) && k.old.Record(r.Name) == nil {
			return keepType(gone.GoName, r.GoName, r.Name)
		}
	}
	return ""
}

// renamedEnum looks for a new enum with a constant of one that is gone.
func (k keeper) renamedEnum(gone *model.Enum) string {
	for _, before := range k.old.Constants {
		if before.Enum != gone.Name {
			continue
		}
		if after := k.new.Constant(before.Name); after != nil && after.Enum != "" && k.old.Enum(after.Enum) == nil {
			return keepType(gone.GoName, k.new.Enum(after.Enum).GoName, after.Enum)
		}
	}
	return ""
}
