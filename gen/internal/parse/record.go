package parse

import (
	"cmp"
	"slices"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/internal/gcc"
	"github.com/genverbs/verbs/gen/model"
)

// opaqueMember is the one member of a stand-in whose contents are private.
const opaqueMember = "__opaque"

// maxObjectSize keeps offsets in bits far from overflow, and types within what Go compiles.
const maxObjectSize = 1<<31 - 1

// aggregate is a struct or a union.
type aggregate interface {
	cc.Type
	Tag() cc.Token
	NumFields() int
	FieldByIndex(int) *cc.Field
	FieldByName(string) *cc.Field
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
	// qualified says that a member is volatile or atomic.
	qualified bool
	// raised says that it is aligned to its size for being atomic, which gcc's arrays of it are not.
	raised bool
	// refused says why the record is left incomplete.
	refused *refusal
}

func (r *record) typ() *model.Type { return &model.Type{Kind: model.KindRecord, Name: r.Name} }

// record names t without looking at its members. One that has no tag is
// called name, and C spells it as typedef, if at all.
func (u *unit) record(t aggregate, at cc.Node, name, typedef string) *record {
	cName := typedef
	if tag := tag(t); tag != "" {
		name = u.macros.renamed(tag)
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
	if r.refused = u.lostTags[tag(r.source)]; r.refused != nil {
		return
	}
	if t == nil {
		// A stand-in may leave out what the real header defines. Go must not
		// make less room for that than C expects.
		if size, align, ok := gcc.Record(u.target.CPU, r.CName); ok {
			r.Size, r.Align, r.Libc = model.PerCPU{u.target.CPU: size}, model.PerCPU{u.target.CPU: align}, true
		}
		return
	}
	r.refused = attempt(func() {
		fields, l := u.members(r, t)
		size := l.size()
		// Without a tag, the typedef is the type.
		if r.CName == r.Name {
			if l.align = cmp.Or(u.typedefAlignment(r.Name), l.align); size%l.align != 0 {
				refuse(r.at, "a typedef that is aligned to more than its size allows")
			}
			d := u.typedefs[r.Name]
			if qualify(voidType, u.newBody().declarationSteps(d.whole.DeclarationSpecifiers, nil)).Atomic && size <= 16 && size&(size-1) == 0 && size > l.align {
				l.align, r.raised = size, true
			}
		}
		if len(fields) != 1 || fields[0].Name != opaqueMember {
			r.Fields = fields
		}
		r.qualified = slices.ContainsFunc(fields, func(f *model.Field) bool { return u.isQualified(f.Type) })
		r.Size = model.PerCPU{u.target.CPU: size}
		r.Align = model.PerCPU{u.target.CPU: l.align}
	})
}

// definitionOf returns r's type as defined, without the attributes of any one
// use of it, or nil if it is never defined.
func (u *unit) definitionOf(r *record) aggregate {
	for _, n := range u.ast.Scope.Nodes[tag(r.source)] {
		if s, ok := n.(*cc.StructOrUnionSpecifier); ok && s.Case == cc.StructOrUnionSpecifierDef {
			r.at = s
			u.remember(s)
			return s.Type().(aggregate)
		}
	}
	if tag(r.source) != "" && r.source.IsIncomplete() {
		return nil
	}
	return r.source
}

// needComplete refuses a use of t by value unless its size is known. The front
// end would lay out a member of incomplete type without complaint.
func (u *unit) needComplete(t *model.Type, at cc.Node) {
	switch t.Kind {
	case model.KindArray:
		if u.needComplete(t.Elem, at); t.Len > maxObjectSize/max(u.target.Size(t.Elem), 1) {
			refuse(at, "an array of more than %d bytes", maxObjectSize)
		} else if t.Elem.Kind == model.KindRecord && u.records[t.Elem.Name].raised {
			refuse(at, "an array of %s, which is an atomic struct without a tag", t.Elem.Name)
		}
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
