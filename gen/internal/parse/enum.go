package parse

import (
	"cmp"
	"math/big"
	"slices"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

type enum struct {
	*model.Enum // Name is "" for one that only declares constants
	members     []*model.Constant
	first       string
	bound       bool
	renamed     bool
	refused     *refusal
}

func (e *enum) label() string { return cmp.Or(e.Name, e.first) }

// defineEnum evaluates the enum that s defines within the declaration whole.
func (u *unit) defineEnum(s *cc.EnumSpecifier, whole cc.Node, typedef string) {
	t, ok := s.Type().(*cc.EnumType)
	if !ok || len(t.Enumerators()) == 0 {
		return
	}
	first := t.Enumerators()[0]
	e := &enum{
		Enum:  &model.Enum{Name: typedef, CName: typedef, Position: position(s)},
		first: first.Token.SrcStr(), bound: u.isBound(s),
	}
	if tag := tag(t); tag != "" {
		e.Name = cmp.Or(u.macros.renames[tag], tag)
		e.CName = "enum " + e.Name
		e.renamed = e.Name != tag
		e.bound = e.bound || u.renamedHere(tag)
	}
	u.enums[first] = e
	u.enumOrder = append(u.enumOrder, e)
	e.refused = attempt(func() {
		u.enumerate(e, t)
		if s.EnumTypeSpecifier != nil || hasSizeAttribute(s, whole) {
			refuse(s, "an enum whose size is set by an attribute or an underlying type")
		}
	})
}

func (u *unit) enumerate(e *enum, t *cc.EnumType) {
	next, low, high, shifts := new(big.Int), new(big.Int), new(big.Int), 0
	for _, source := range t.Enumerators() {
		value, typ := next, longType
		if source.ConstantExpression != nil {
			expr := u.constantExpr(source.ConstantExpression)
			value, typ = u.target.Value(expr), promoted(expr.Type)
			if expr.Op == "<<" {
				shifts++
			}
		}
		if u.fits(value, intType) {
			typ = intType
		}
		c := &model.Constant{Name: source.Token.SrcStr(), Position: position(source), Type: typ, Enum: e.Name, Value: value.String()}
		u.enumerators[source] = c
		e.members = append(e.members, c)
		next = new(big.Int).Add(value, big.NewInt(1))
		if value.Cmp(low) < 0 {
			low = value
		} else if value.Cmp(high) > 0 {
			high = value
		}
	}
	// gcc takes the first of these that holds every value, and gives that type
	// to the members that do not fit an int.
	underlying := longType
	for _, candidate := range []*model.Type{integer(4, false), intType, sizeType} {
		if u.fits(low, candidate) && u.fits(high, candidate) {
			underlying = candidate
			break
		}
	}
	for _, c := range e.members {
		if c.Type != intType {
			c.Type = underlying
		}
	}
	e.Size, e.GoSize, e.Signed, e.Flags = underlying.Size, underlying.Size, underlying.Signed, 2*shifts > len(e.members)
}

func (u *unit) fits(n *big.Int, t *model.Type) bool { return u.target.Wrap(n, t).Cmp(n) == 0 }

// hasSizeAttribute looks at the tokens, as the front end ignores packed on
// an enum. They are costly to list, so it first checks for any attribute.
func hasSizeAttribute(s *cc.EnumSpecifier, whole cc.Node) bool {
	if d, ok := whole.(*cc.Declaration); ok && d.AttributeSpecifierList == nil && d.InitDeclaratorList == nil &&
		d.DeclarationSpecifiers.DeclarationSpecifiers == nil && d.DeclarationSpecifiers.AttributeSpecifierList == nil &&
		s.Token3.Seq()-s.Token.Seq() <= 2 {
		return false
	}
	return slices.ContainsFunc(cc.NodeTokens(whole), func(t cc.Token) bool {
		return slices.Contains([]string{"packed", "__packed__", "__mode__"}, t.SrcStr())
	})
}

func (u *unit) enumType(t *cc.EnumType, at cc.Node) *model.Type {
	var e *enum
	if members := t.Enumerators(); len(members) > 0 {
		e = u.enums[members[0]]
	}
	switch {
	case e == nil:
		refuse(at, "enum %s, which is not defined at file scope before its use", tag(t))
	case e.refused != nil:
		refuse(at, "needs the enum %s, which is not bound", e.label())
	case e.Name == "":
		return integer(e.Size, e.Signed)
	}
	return &model.Type{Kind: model.KindEnum, Name: e.Name, Size: e.Size, Signed: e.Signed}
}
