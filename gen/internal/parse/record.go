package parse

import (
	"cmp"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// opaqueMember is the one member of a stand-in whose contents are private.
const opaqueMember = "__opaque"

// aggregate is a struct or a union.
type aggregate interface {
	cc.Type
	Tag() cc.Token
	NumFields() int
	FieldByIndex(int) *cc.Field
	PackedABILayout() (size int64, align int, changed bool)
}

func tag(t interface{ Tag() cc.Token }) string {
	token := t.Tag()
	return token.SrcStr()
}

type record struct {
	*model.Record
	source  aggregate
	at      cc.Node
	defined bool
	// refused says why the record is left incomplete.
	refused *refusal
}

func (r *record) typ() *model.Type { return &model.Type{Kind: model.KindRecord, Name: r.Name} }

// record names t without looking at its members. One that has no tag is
// called name, and C spells it as typedef, if at all.
func (u *unit) record(t aggregate, at cc.Node, name, typedef string) *record {
	cName := typedef
	if tag := tag(t); tag != "" {
		name = cmp.Or(u.macros.renames[tag], tag)
		cName = "struct " + name
		if t.Kind() == cc.Union {
			cName = "union " + name
		}
	} else if t.NumFields() > 0 {
		first := t.FieldByIndex(0)
		name = cmp.Or(u.recordNames[first], name)
		u.recordNames[first] = name
	}
	if name == "" {
		refuse(at, "a struct or union that has no name")
	}
	r := u.records[name]
	if r == nil {
		r = &record{Record: &model.Record{Name: name, CName: cName, Union: t.Kind() == cc.Union, Position: position(at)}, source: t, at: at}
		u.records[name], u.target.Records[name] = r, r.Record
	} else if !r.defined && r.source.IsIncomplete() {
		r.source = t
	}
	return r
}

// define gives r its layout and members, once.
func (u *unit) define(r *record) {
	if r.defined {
		return
	}
	r.defined = true
	u.recordOrder = append(u.recordOrder, r)
	t := u.definitionOf(r)
	if t == nil {
		return
	}
	r.refused = attempt(func() {
		fields := u.members(r, t, 0, false)
		if len(fields) != 1 || fields[0].Name != opaqueMember {
			r.Fields = fields
		}
		r.Size = model.PerCPU{u.target.CPU: t.Size()}
		r.Align = model.PerCPU{u.target.CPU: int64(t.Align())}
	})
}

// definitionOf returns r's type as defined, without the attributes of any one
// use of it, or nil if it is never defined.
func (u *unit) definitionOf(r *record) aggregate {
	for _, n := range u.ast.Scope.Nodes[tag(r.source)] {
		if s, ok := n.(*cc.StructOrUnionSpecifier); ok && s.Case == cc.StructOrUnionSpecifierDef {
			r.at = s
			return s.Type().(aggregate)
		}
	}
	if tag(r.source) != "" && r.source.IsIncomplete() {
		return nil
	}
	return r.source
}

// members lists t's members as those of r, in which t starts at the bit base.
func (u *unit) members(r *record, t aggregate, base int64, inUnion bool) (fields []*model.Field) {
	inUnion = inUnion || t.Kind() == cc.Union
	for i := range t.NumFields() {
		f := t.FieldByIndex(i)
		at := r.at
		if f.Declarator() != nil {
			at = f.Declarator()
		}
		checkAlignment(t, f, at)
		offset := base + 8*f.Offset() + int64(f.OffsetBits())
		if f.Name() == "" {
			if inner, ok := f.Type().(aggregate); ok && tag(inner) == "" && inner.Typedef() == nil {
				fields = append(fields, u.members(r, inner, offset, inUnion)...)
			} else if !f.IsBitfield() {
				refuse(at, "a member that declares nothing")
			}
			continue
		}
		field := &model.Field{
			Name: f.Name(), Type: u.typ(f.Type(), at, r.Name+"."+f.Name()),
			BitOffset: model.PerCPU{u.target.CPU: offset}, InUnion: inUnion,
		}
		if f.IsBitfield() {
			field.Bits = f.ValueBits()
		}
		u.needComplete(field.Type, at)
		fields = append(fields, field)
	}
	return fields
}

// needComplete refuses a use of t by value unless its size is known. The front
// end would lay out a member of incomplete type without complaint.
func (u *unit) needComplete(t *model.Type, at cc.Node) {
	switch t.Kind {
	case model.KindArray:
		u.needComplete(t.Elem, at)
	case model.KindVoid:
		refuse(at, "a value of type void")
	case model.KindRecord:
		r := u.records[t.Name]
		if u.define(r); r.refused != nil {
			refuse(at, "needs the layout of %s, which is not bound", t.Name)
		} else if r.Size == nil {
			refuse(at, "needs the layout of %s, which is incomplete", t.Name)
		}
	}
}

// checkAlignment refuses a member whose aligned attribute the front end did
// not apply as gcc does: it drops the attribute under packed, and otherwise
// lets it lower the alignment.
func checkAlignment(parent aggregate, f *cc.Field, at cc.Node) {
	t := f.Type()
	want := alignedAttribute(t)
	if want <= 0 || t.Typedef() != nil && alignedAttribute(t.Typedef().Type()) == want {
		return
	}
	if f.IsBitfield() {
		refuse(at, "an aligned attribute on a bitfield")
	}
	if _, _, packed := parent.PackedABILayout(); !packed {
		want = max(want, naturalAlignment(t))
	}
	if f.Offset()%want != 0 || int64(parent.Align())%want != 0 {
		refuse(at, "the aligned member %s, which the C parser would misplace", f.Name())
	}
}

func alignedAttribute(t cc.Type) int64 {
	if a := t.Attributes(); a != nil {
		return a.Aligned()
	}
	return 0
}

func naturalAlignment(t cc.Type) int64 {
	switch x := t.(type) {
	case *cc.ArrayType:
		return naturalAlignment(x.Elem())
	case aggregate:
		_, align, _ := x.PackedABILayout()
		return int64(max(align, 1))
	}
	return max(t.Size(), 1)
}
