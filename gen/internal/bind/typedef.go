package bind

import (
	"cmp"

	"github.com/genverbs/verbs/gen/internal/rules"
)

// indexTypedefs lets rules name a type by its tag or by its typedef. A typedef
// that is another type's tag counts as that.
func (b *binder) indexTypedefs() {
	add := func(name, typedef string) {
		if typedef != "" && (typedef == name || b.records[typedef] == nil && b.enums[typedef] == nil) {
			b.tags[typedef], b.typedefs[name] = name, typedef
		}
	}
	for _, r := range b.pkg.Records {
		add(r.Name, r.Typedef)
	}
	for _, e := range b.pkg.Enums {
		add(e.Name, e.Typedef)
	}
}

// tagOf returns the Name of the type that a rule calls name.
func (b *binder) tagOf(name string) string { return cmp.Or(b.tags[name], name) }

// typeKey returns where the rule for the type of this Name is, if it has one.
func (b *binder) typeKey(name string) rules.Key {
	if key := (rules.Key{"types", b.typedefs[name]}); !b.rules.Has(rules.Key{"types", name}) && b.rules.Has(key) {
		return key
	}
	return rules.Key{"types", name}
}

// typedefNames returns the Go name of each type that is to be named after its
// typedef. One whose name would then be another type's is left to its tag.
func (b *binder) typedefNames() map[string]string {
	if b.rules.TypeNames != rules.ByTypedefs {
		return nil
	}
	names, wanted := map[string]string{}, map[string]int{}
	want := func(name, cName, importPath string) {
		if typedef := b.typedefs[name]; importPath == "" && typedef != "" {
			names[name] = b.typeName(typedef, typedef)
			wanted[names[name]]++
		} else if importPath == "" {
			wanted[b.typeName(name, cName)]++
		}
	}
	for _, r := range b.pkg.Records {
		want(r.Name, r.CName, r.Package)
	}
	for _, e := range b.pkg.Enums {
		want(e.Name, e.CName, e.Package)
	}
	for name, goName := range names {
		if wanted[goName] > 1 {
			delete(names, name)
		}
	}
	return names
}
