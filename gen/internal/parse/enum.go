package parse

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/internal/cpp"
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

// modes holds the size of each integer mode, as [unit.attributesAfter] names it.
var modes = map[string]int64{"(QI": 1, "(byte": 1, "(HI": 2, "(SI": 4, "(DI": 8, "(word": 8, "(pointer": 8}

func (e *enum) label() string { return cmp.Or(e.Name, e.first) }

// defineEnum evaluates the enum that s defines.
func (u *unit) defineEnum(s *cc.EnumSpecifier, typedef string) {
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
		e.Name = u.macros.renamed(tag)
		e.CName = "enum " + e.Name
		e.renamed = e.Name != tag
		e.bound = e.bound || u.renamedHere(tag)
	}
	u.enums[first] = e
	u.enumOrder = append(u.enumOrder, e)
	e.refused = attempt(func() {
		attributes := slices.Concat(u.attributesAfter(s.Token), u.attributesAfter(s.Token5))
		u.enumerate(e, t, slices.Contains(attributes, "packed"))
		if s.EnumTypeSpecifier != nil || slices.Contains(attributes, "aligned") {
			refuse(s, "an enum with an underlying type, or the attribute aligned")
		}
		if i := slices.Index(attributes, "mode"); i >= 0 {
			if e.Size = modes[attributes[min(i+1, len(attributes)-1)]]; e.Size == 0 {
				refuse(s, "an enum of this mode")
			}
			e.GoSize = e.Size
		}
	})
}

func (u *unit) enumerate(e *enum, t *cc.EnumType, packed bool) {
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
	underlying, candidates := longType, []*model.Type{integer(4, false), intType, sizeType}
	if packed {
		candidates = append([]*model.Type{integer(1, false), integer(1, true), integer(2, false), integer(2, true)}, candidates...)
	}
	for _, candidate := range candidates {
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

// attributeWords yields the tokens of the attributes that begin at an offset of
// text, each with its offset and the depth of its brackets.
func attributeWords(text string, start int, yield func(offset int, word string, depth int)) {
	depth := 0
	for offset, word := range cpp.Words(text[start:]) {
		if word == "(" {
			depth++
		} else if depth == 0 && word != "__attribute__" && word != "__attribute" {
			return
		}
		if yield(start+offset, word, depth); word == ")" {
			depth--
		}
	}
}

// attributesAfter names the attributes that directly follow an enum's keyword or
// its closing brace, and so are the enum's. The front end would give the second
// kind to what is being declared. A name among an attribute's arguments gets a "(".
func (u *unit) attributesAfter(t cc.Token) (names []string) {
	attributeWords(u.text, t.Position().Offset+len(t.SrcStr()), func(offset int, word string, depth int) {
		switch depth {
		case 0:
			u.enumAttributes[offset] = true
		case 2:
			names = append(names, strings.Trim(word, "_"))
		case 3:
			if isName(word) {
				names = append(names, "("+strings.Trim(word, "_"))
			}
		}
	})
	return names
}

// withoutEnumAttributes blanks the attributes after the keyword enum, which the
// front end cannot parse.
func withoutEnumAttributes(text string) string {
	blanked, previous := []byte(text), ""
	for start, word := range cpp.Words(text) {
		if previous == "enum" && strings.HasPrefix(word, "__attribute") && blanked[start] != ' ' {
			attributeWords(text, start, func(offset int, word string, _ int) { copy(blanked[offset:], strings.Repeat(" ", len(word))) })
		}
		previous = word
	}
	return string(blanked)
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
