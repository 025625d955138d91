package bind

import (
	"fmt"
	"slices"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

// goMaxAlign is the strictest alignment that a Go type can have.
const goMaxAlign = 8

func (b *binder) bindRecords() {
	for _, r := range b.pkg.Records {
		table := b.typeKey(r.Name)
		rule, ruled := b.rules.Types[table[1]]
		if r.Package != "" {
			if ruled {
				b.fail(table, "the type belongs to "+r.Package+", so its rule does too")
			}
			continue
		}
		r.Doc = rule.Doc
		for _, f := range r.Fields {
			if b.isUserData(f.Name, f.Type) {
				f.As = userDataType
			}
		}
		for _, name := range sortedKeys(rule.Fields) {
			key := append(table, "fields", name)
			if f := b.field(r, key, name); f != nil {
				b.retypeField(f, key, rule.Fields[name])
			}
		}
		for _, name := range sortedKeys(rule.Slices) {
			b.pairFields(r, append(table, "slices", name), name, rule.Slices[name])
		}
		if align := r.Align[b.pkg.Targets()[0]]; align > goMaxAlign && !ruled {
			b.review(fmt.Sprintf("%s: %s is aligned to %d bytes, and Go aligns to at most %d; a table for the type accepts that", r.Position, r.Name, align, goMaxAlign))
		}
	}
}

func (b *binder) field(r *model.Record, key rules.Key, name string) *model.Field {
	f := r.Field(name)
	if f == nil {
		b.lacks(key, fmt.Sprintf("member %q in %s", name, r.Name))
	}
	return f
}

func (b *binder) retypeField(f *model.Field, key rules.Key, wanted string) {
	// Byte order goes for each element of an array, such as an IPv6 address.
	if array := *f.Type; array.Kind == model.KindArray && slices.Contains([]string{"be16", "be32", "be64"}, wanted) {
		array.Elem, _ = b.retype(array.Elem, key, wanted)
		f.As = &array
		return
	}
	as, ok := b.retype(f.Type, key, wanted)
	if !ok {
		return
	}
	if as != nil && as.BigEndian && f.Bits != 0 {
		b.fail(key, f.Name+" is a bitfield, which has no byte order")
	}
	if as != nil && as.IsInteger() && as.Size != f.Type.Size {
		b.review(fmt.Sprintf("%s: %s has %d bits and %s has %d, so the member keeps C's type",
			b.rules.At(key), f.Name, 8*f.Type.Size, wanted, 8*as.Size))
		return
	}
	f.As = as
}

func (b *binder) pairFields(r *model.Record, key rules.Key, pointerName, countName string) {
	pointer, count := b.field(r, key, pointerName), b.field(r, key, countName)
	if pointer == nil || count == nil || !b.canSlice(pointer.Type, key, pointerName) {
		return
	}
	if count.Type.Kind != model.KindInt || count.Type.BigEndian || count.Bits != 0 {
		b.fail(key, countName+" cannot hold a length: it is not a plain integer")
	}
	pointer.Length, pointer.As = countName, nil
}
