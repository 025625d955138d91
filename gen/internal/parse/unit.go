package parse

import (
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/model"
)

// unit extracts one CPU's view of the headers. It converts declarations on
// demand, and keeps those that the bound headers declare or reach.
type unit struct {
	in      Input
	macros  *macroSurvey
	macroAt func(offset int) string
	target  fold.Target
	translation
	out model.Package

	typedefs      map[string]typedef
	typedefOrder  []*cc.Declarator
	typedefAligns map[string]int64
	// qualifiers says where volatile and _Atomic stand in a type that is declared at file scope.
	qualifiers map[*cc.Declarator][]step
	// typeDepth and typeParts measure the type that is being converted.
	typeDepth, typeParts int
	// bodies holds the definition of each record that has members, by first field.
	bodies map[*cc.Field]*cc.StructOrUnionSpecifier

	records     map[string]*record
	recordNames map[*cc.Field]string // of records without a tag, by first field
	recordOrder []*record
	roots       []*model.Type

	enums       map[*cc.Enumerator]*enum // by first enumerator
	enumOrder   []*enum
	enumerators map[*cc.Enumerator]*model.Constant
	// enumAttributes holds the offsets of the attributes that belong to an enum.
	enumAttributes map[int]bool

	definitions map[string]*cc.FunctionDefinition
	inlines     map[string]*inline
	declared    map[string]bool // functions and variables already seen
	// relabelled holds the functions and variables that have an assembler name.
	relabelled map[string]bool
	// statics holds the static const variables whose values are known.
	statics map[*cc.Declarator]*model.Constant
	// lostNames and lostTags say why the front end was not given a declaration.
	lostNames, lostTags map[string]*refusal
}

func newUnit(in Input, v *view) *unit {
	return &unit{
		in: in, macros: v.macros, macroAt: v.pp.MacroAt,
		target:   fold.Target{CPU: v.cpu, Records: map[string]*model.Record{}},
		typedefs: map[string]typedef{}, typedefAligns: map[string]int64{}, qualifiers: map[*cc.Declarator][]step{},
		bodies: map[*cc.Field]*cc.StructOrUnionSpecifier{}, records: map[string]*record{}, recordNames: map[*cc.Field]string{},
		enums: map[*cc.Enumerator]*enum{}, enumerators: map[*cc.Enumerator]*model.Constant{}, enumAttributes: map[int]bool{},
		definitions: map[string]*cc.FunctionDefinition{}, inlines: map[string]*inline{}, declared: map[string]bool{}, relabelled: map[string]bool{},
		statics: map[*cc.Declarator]*model.Constant{}, lostNames: map[string]*refusal{}, lostTags: map[string]*refusal{},
	}
}

// extraction is a package as one CPU has it.
type extraction struct {
	*model.Package
	cpu string
	// roots are the records that are bound even if nothing uses them.
	roots []*model.Type
}

// extract takes in all types before any function, since a body may come long
// after the prototype at which it is converted.
func (u *unit) extract(t translation) (*extraction, error) {
	u.translation = t
	u.out.Unbound = slices.Clone(u.macros.unbound)
	u.noteLost()
	var objects []*cc.Declarator
	if r := attempt(func() {
		for l := u.ast.TranslationUnit; l != nil; l = l.TranslationUnit {
			switch d := l.ExternalDeclaration; {
			case d == nil:
			case d.FunctionDefinition != nil:
				f := d.FunctionDefinition
				u.definitions[f.Declarator.Name()], objects = f, append(objects, f.Declarator)
				u.noteQualifiers(f.DeclarationSpecifiers, f.Declarator)
			case d.Declaration != nil:
				objects = append(objects, u.declaration(d.Declaration)...)
			}
		}
	}); r != nil {
		return nil, *r
	}
	for _, d := range objects {
		if !u.probe(d) {
			u.object(d)
		}
	}
	u.callbacks()
	u.collect()
	return &extraction{&u.out, u.target.CPU, u.roots}, nil
}

// noteLost lists what the bound headers declare and the front end could not read.
func (u *unit) noteLost() {
	for _, lost := range u.lost {
		if lost.isTag {
			u.lostTags[lost.name] = &lost.refusal
		} else {
			u.lostNames[lost.name], u.declared[lost.name] = &lost.refusal, true
		}
		if file, _, _ := strings.Cut(lost.position, ":"); slices.Contains(u.in.Headers, file) && !isPrivate(lost.name) {
			u.leaveOut(lost.name, &lost.refusal)
		}
	}
}

// isRelabelled reports whether a function or variable has a symbol of another name.
func (u *unit) isRelabelled(name string) bool {
	return u.relabelled[name] || u.linkage.renamed[name] || slices.Contains(u.pragmas.renamed, name)
}

func (u *unit) isBound(n cc.Node) bool { return slices.Contains(u.in.Headers, header(n)) }

// try runs f, and lists name as unbound if f refuses it.
func (u *unit) try(name string, f func()) {
	if r := attempt(f); r != nil {
		u.leaveOut(name, r)
	}
}

func (u *unit) leaveOut(name string, r *refusal) *model.Unbound {
	if m := u.macros.own[name]; m != nil && strings.HasPrefix(r.position, probeFile) {
		r = &refusal{m.position(), r.reason}
	}
	u.out.Unbound = append(u.out.Unbound, &model.Unbound{Name: name, Position: r.position, Reason: r.reason})
	return u.out.Unbound[len(u.out.Unbound)-1]
}

// declaration takes in the types of d, and returns its functions and variables.
func (u *unit) declaration(d *cc.Declaration) (objects []*cc.Declarator) {
	if d.Case == cc.DeclarationAssert {
		u.newBody().assertion(d.StaticAssertDeclaration)
	}
	for l := d.InitDeclaratorList; l != nil; l = l.InitDeclaratorList {
		// C lets a typedef be repeated, even in terms of itself.
		if own := l.InitDeclarator; own.Declarator.IsTypename() && u.typedefs[own.Declarator.Name()].own == nil {
			u.typedefs[own.Declarator.Name()] = typedef{d, own}
			u.typedefOrder = append(u.typedefOrder, own.Declarator)
		}
	}
	var typedef string
	if list := d.InitDeclaratorList; list != nil {
		if first := list.InitDeclarator.Declarator; first.IsTypename() && first.Pointer == nil && first.DirectDeclarator.Case == cc.DirectDeclaratorIdent {
			typedef = first.Name()
		}
	}
	for s := d.DeclarationSpecifiers; s != nil; s = s.DeclarationSpecifiers {
		u.specifier(s.TypeSpecifier, typedef)
	}
	for l := d.InitDeclaratorList; l != nil; l = l.InitDeclaratorList {
		declarator := l.InitDeclarator.Declarator
		if u.noteQualifiers(d.DeclarationSpecifiers, declarator); !declarator.IsTypename() {
			objects = append(objects, declarator)
			u.staticConstant(l.InitDeclarator)
		}
		if l.InitDeclarator.Asm != nil {
			u.relabelled[declarator.Name()] = true
		}
	}
	return objects
}

// specifier takes in the types that s defines.
func (u *unit) specifier(s *cc.TypeSpecifier, typedef string) {
	if s == nil {
		return
	}
	if e := s.EnumSpecifier; e != nil && e.Case == cc.EnumSpecifierDef {
		u.defineEnum(e, typedef)
	}
	r := s.StructOrUnionSpecifier
	if r == nil {
		return
	}
	u.remember(r)
	for l := r.StructDeclarationList; l != nil; l = l.StructDeclarationList {
		for q := l.StructDeclaration.SpecifierQualifierList; q != nil; q = q.SpecifierQualifierList {
			u.specifier(q.TypeSpecifier, "")
		}
	}
	t, ok := r.Type().(aggregate)
	if !ok || tag(t) == "" && typedef == "" || r.Case != cc.StructOrUnionSpecifierDef && !t.IsIncomplete() {
		return
	}
	record := u.record(t, r, typedef, typedef)
	if r.Case == cc.StructOrUnionSpecifierDef {
		record.Position = position(r)
	}
	if u.isBound(r) && !isPrivate(record.Name) || u.renamedHere(tag(t)) {
		u.roots = append(u.roots, record.typ())
		u.define(record)
	}
}

// renamedHere reports whether a bound header gives the tag its public name.
func (u *unit) renamedHere(tag string) bool {
	macro := u.macros.renames[tag]
	return macro != nil && slices.Contains(u.in.Headers, macro.File)
}

// object takes in a declared function or variable.
func (u *unit) object(d *cc.Declarator) {
	name := d.Name()
	if !u.isBound(d) || isPrivate(name) || u.declared[name] || u.macros.hides(name) {
		return
	}
	u.declared[name] = true
	u.try(name, func() {
		switch {
		case u.statics[d] != nil:
			u.out.Constants = append(u.out.Constants, u.statics[d])
		case d.Type().Kind() != cc.Function:
			u.exportedVariable(d)
		case u.isRelabelled(name):
			refuse(d, "a function with an assembler name")
		case u.definitions[name] != nil:
			u.out.Functions = append(u.out.Functions, u.inline(name, d))
		case d.IsStatic():
			refuse(d, "a static function that is never defined")
		default:
			u.exported(d)
		}
	})
}

// probe takes in the macro that d expands, if d is a probe.
func (u *unit) probe(d *cc.Declarator) bool {
	if header(d) != probeFile {
		return false
	}
	probe := u.definitions[d.Name()]
	if name, ok := strings.CutPrefix(d.Name(), constantProbe); ok && u.macros.own[name].alias {
		u.try(name, func() { u.out.Functions = append(u.out.Functions, u.aliasMacro(u.macros.own[name], probe)) })
	} else if ok {
		u.try(name, func() { u.macroConstant(u.macros.own[name], probe) })
	} else if index, ok := strings.CutPrefix(d.Name(), lengthProbe); ok {
		u.checkLength(index, probe)
	} else if name, ok := strings.CutPrefix(d.Name(), forwarderProbe); ok {
		u.try(name, func() { u.out.Functions = append(u.out.Functions, u.forwardingMacro(u.macros.own[name], probe)) })
	} else if name, ok := strings.CutPrefix(d.Name(), expressionProbe); ok {
		u.try(name, func() { u.out.Functions = append(u.out.Functions, u.expressionMacro(u.macros.own[name], probe)) })
	}
	return true
}
