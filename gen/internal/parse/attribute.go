package parse

import (
	"cmp"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// biggestAlignment is what aligned means with no argument, on every CPU of the model.
const biggestAlignment = 16

// attributes holds what a declaration says about layout. They are read from the
// syntax, since the front end drops some and moves others to the wrong thing.
type attributes struct {
	packed bool
	// aligned is in bytes, and 0 if nothing asks for an alignment.
	aligned int64
}

func (u *unit) addAttributes(a *attributes, list *cc.AttributeSpecifierList) {
	for ; list != nil; list = list.AttributeSpecifierList {
		if u.enumAttributes[list.AttributeSpecifier.Token.Position().Offset] {
			continue
		}
		for l := list.AttributeSpecifier.AttributeValueList; l != nil; l = l.AttributeValueList {
			v := l.AttributeValue
			if v == nil {
				continue
			}
			switch name := strings.Trim(v.Token.SrcStr(), "_"); {
			case name == "packed":
				a.packed = true
			case name == "aligned" && v.ArgumentExpressionList == nil:
				a.aligned = max(a.aligned, biggestAlignment)
			case name == "aligned":
				a.aligned = max(a.aligned, u.alignment(v.ArgumentExpressionList.AssignmentExpression))
			case name == "ms_struct" || name == "scalar_storage_order" || name == "vector_size" || name == "copy":
				refuse(v, "the attribute %s, which changes a type's representation", name)
			}
		}
	}
}

func (u *unit) alignment(n cc.ExpressionNode) int64 {
	v := u.constant(n)
	if v.Sign() < 0 || v.BitLen() > 29 || v.Int64()&(v.Int64()-1) != 0 {
		refuse(n, "the alignment %s", v)
	}
	return v.Int64()
}

// specifiers is what comes before the declarators of a member or a typedef.
type specifiers struct {
	attributes
	// typeAlign is the alignment that a typedef gives the type, or 0.
	typeAlign int64
	// constant says that const is among them.
	constant bool
}

func (u *unit) memberSpecifiers(list *cc.SpecifierQualifierList) (s specifiers) {
	for ; list != nil; list = list.SpecifierQualifierList {
		u.addTypeSpecifier(&s, list.TypeSpecifier)
		u.addAttributes(&s.attributes, list.AttributeSpecifierList)
		if q := list.TypeQualifier; q != nil {
			u.addAttributes(&s.attributes, q.AttributeSpecifierList)
			s.constant = s.constant || q.Case == cc.TypeQualifierConst
		}
		if a := list.AlignmentSpecifier; a != nil && a.TypeName != nil {
			s.aligned = max(s.aligned, u.alignOfTypeName(a.TypeName))
		} else if a != nil {
			s.aligned = max(s.aligned, u.alignment(a.ConstantExpression))
		}
	}
	return s
}

func (u *unit) addTypeSpecifier(s *specifiers, t *cc.TypeSpecifier) {
	switch {
	case t == nil:
	case t.Case == cc.TypeSpecifierTypeName:
		s.typeAlign = u.typedefAlignment(t.Token.SrcStr())
	case t.AtomicTypeSpecifier != nil:
		s.typeAlign = u.typeNameAlignment(t.AtomicTypeSpecifier.TypeName)
	case t.TypeName != nil: // typeof
		s.typeAlign = u.typeNameAlignment(t.TypeName)
	case t.StructOrUnionSpecifier != nil:
		u.remember(t.StructOrUnionSpecifier)
	}
}

// typedef is where a typedef is declared.
type typedef struct {
	whole *cc.Declaration
	own   *cc.InitDeclarator
}

// typedefAlignment returns the alignment that attributes give a typedef, which
// unlike a member's may be less than the natural one, or 0.
func (u *unit) typedefAlignment(name string) int64 {
	d, ok := u.typedefs[name]
	if !ok {
		return 0
	}
	align, known := u.typedefAligns[name]
	if !known {
		align = u.declaredAlignment(d)
		u.typedefAligns[name] = align
	}
	return align
}

func (u *unit) declaredAlignment(d typedef) int64 {
	var s specifiers
	for l := d.whole.DeclarationSpecifiers; l != nil; l = l.DeclarationSpecifiers {
		u.addTypeSpecifier(&s, l.TypeSpecifier)
		u.addAttributes(&s.attributes, l.AttributeSpecifierList)
	}
	u.addAttributes(&s.attributes, d.own.AttributeSpecifierList)
	if pointer := u.hasPointer(d.own.Declarator); s.aligned != 0 || pointer {
		return s.aligned
	}
	return s.typeAlign
}

// typeNameAlignment is typedefAlignment for the operand of _Alignof or typeof.
func (u *unit) typeNameAlignment(n *cc.TypeName) int64 {
	s := u.memberSpecifiers(n.SpecifierQualifierList)
	t := n.Type().Undecay()
	for array, ok := t.(*cc.ArrayType); ok; array, ok = t.(*cc.ArrayType) {
		t = array.Elem()
	}
	if s.aligned != 0 || n.AbstractDeclarator != nil && t.Kind() == cc.Ptr {
		return s.aligned
	}
	return s.typeAlign
}

func (u *unit) alignOfTypeName(n *cc.TypeName) int64 {
	t := u.newBody().typeName(n)
	u.needComplete(t, n)
	return u.atomicAlignment(t, cmp.Or(u.typeNameAlignment(n), u.target.Align(t)))
}

// atomicAlignment raises align to the size of an atomic type that an instruction could hold.
func (u *unit) atomicAlignment(t *model.Type, align int64) int64 {
	if size := u.target.Size(t); t.Atomic && size <= 16 && size&(size-1) == 0 {
		return max(align, size)
	}
	return align
}

// hasPointer reports whether d declares a pointer or an array of them, whose
// alignment owes nothing to the specifiers' type.
func (u *unit) hasPointer(d *cc.Declarator) (found bool) {
	if d == nil {
		return false
	}
	var inside attributes
	for p := d.Pointer; p != nil; p = p.Pointer {
		found = true
		for q := p.TypeQualifiers; q != nil; q = q.TypeQualifiers {
			u.addAttributes(&inside, q.TypeQualifier.AttributeSpecifierList)
		}
	}
	if inside != (attributes{}) {
		refuse(d, "an aligned or packed attribute after a *")
	}
	for direct := d.DirectDeclarator; direct != nil; direct = direct.DirectDeclarator {
		found = u.hasPointer(direct.Declarator) || found
	}
	return found
}
