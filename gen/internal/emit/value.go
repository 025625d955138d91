package emit

import (
	"go/token"
	"math/big"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/model"
)

// value is a Go expression that stands for a C one. Converting code to the
// type c gives C's value. That conversion is put off until an operation needs
// it, so that flags keep their Go type and most conversions never appear.
type value struct {
	code jen.Code
	// typ is code's type in Go, and nil for an untyped constant.
	typ *model.Type
	c   *model.Type
	// n is code's value if Go takes it for a constant. Go refuses arithmetic on
	// constants that wraps, so such arithmetic is done here.
	n numbers
	// precedence is that of code's outermost operator, or 0 if it has none.
	precedence int
	// stable says that code is a name, which is cheap to use twice.
	stable bool
	// negated, if set, is the opposite of a condition.
	negated *value
	// pointee, if set, is what code takes the address of.
	pointee *place
	// untypedMemory says that code points into the bytes of stored members.
	untypedMemory bool
}

func named(name string, typ, c *model.Type) value {
	return value{code: jen.Id(name), typ: typ, c: c, stable: true}
}

// operand returns v's code for use under an operator of the given precedence.
func (v value) operand(precedence int) jen.Code {
	if v.precedence != 0 && v.precedence < precedence {
		return jen.Parens(v.code)
	}
	return v.code
}

func (g *generator) constant(n numbers, c *model.Type) value {
	v := value{code: g.number("cpuConstant", n), c: c, n: n, stable: true}
	if n.uniform() && n[0].Sign() < 0 {
		v.precedence = token.UnaryPrec
	}
	return v
}

// wrap converts constants to the scalar type t.
func (g *generator) wrap(n numbers, t *model.Type) numbers {
	return g.each(func(i int, cpu fold.Target) *big.Int { return cpu.Wrap(n[i], t) })
}

func (g *generator) fits(n numbers, t *model.Type) bool { return g.wrap(n, t).equal(n) }

// convert is C's conversion of v to the type t.
func (g *generator) convert(v value, t *model.Type) value {
	switch {
	case !isScalar(t):
	case v.n != nil:
		if n := g.wrap(g.wrap(v.n, v.c), t); !n.equal(v.n) || t.Kind == model.KindBool || v.typ != nil && !isNumber(v.typ) {
			return g.constant(n, t)
		}
	case t.Kind == model.KindBool:
		v = g.condition(v)
	case isPointer(v.typ):
		if !isPointer(t) {
			v = value{code: code("ffi.Address($)", g.cast(v, voidPointer).code), typ: wordType}
		}
	case width(t) <= width(v.c) && (v.typ.Kind != model.KindChar || width(t) == 1):
		// Only low bits count, and v has them.
	case v.c.Kind == model.KindChar:
		v = value{code: code("$($)", g.support("charToInt"), g.cast(v, v.c).code), typ: int32Type}
	case !within(v.typ, v.c):
		v = g.cast(v, v.c)
	}
	v.c = t
	return v
}

// as converts v to t, and gives it that type in Go too. A constant may stay untyped.
func (g *generator) as(v value, t *model.Type) value { return g.cast(g.convert(v, t), t) }

// typed is as for a place where nothing else would give a constant its type.
func (g *generator) typed(v value, t *model.Type) value {
	if v = g.as(v, t); v.typ == nil {
		v = value{code: g.conversion(t, v.code), typ: t, c: t, n: v.n}
	}
	return v
}

// cast is Go's conversion of v to the type t.
func (g *generator) cast(v value, t *model.Type) value {
	result := value{typ: t, c: t, untypedMemory: v.untypedMemory}
	switch {
	case v.n != nil:
		return g.castConstant(v, t)
	case g.identical(v.typ, t):
		v.typ, v.c = t, t
		return v
	case v.typ.Kind == model.KindBool:
		return g.cast(value{code: code("$($)", g.support("boolToInt"), v.code), typ: int32Type}, t)
	case isPointer(t) && !isPointer(v.typ):
		return g.cast(value{code: code("ffi.Pointer($)", g.cast(v, wordType).code), typ: voidPointer}, t)
	case isPointer(t) && !isVoidPointer(t) && !isVoidPointer(v.typ):
		result.code = g.conversion(t, code("unsafe.Pointer($)", v.code))
	default:
		result.code = g.conversion(t, v.code)
	}
	return result
}

func (g *generator) conversion(t *model.Type, operand jen.Code) jen.Code {
	if isPointer(t) && !isVoidPointer(t) {
		return code("($)($)", g.typ(t), operand)
	}
	return code("$($)", g.typ(t), operand)
}

func (g *generator) castConstant(v value, t *model.Type) value {
	switch {
	case t.Kind == model.KindBool:
		return g.condition(v)
	case isPointer(t) && v.n.is(0):
		return value{code: jen.Nil(), c: t, n: v.n, stable: true}
	case isPointer(t):
		return g.cast(value{code: g.castConstant(v, wordType).code, typ: wordType}, t)
	case t.Kind == model.KindChar && !g.fits(v.n, integerType(1, false)):
		return g.constant(g.wrap(v.n, integerType(1, false)), t)
	case isWord(t) && !g.fits(v.n, integerType(4, false)):
		word := code("$($)", g.support("toWord"), g.number("cpuConstant", v.n))
		return g.cast(value{code: word, typ: wordType}, t)
	case v.typ != nil && !g.identical(v.typ, t):
		return value{code: g.conversion(t, v.code), typ: t, c: t, n: v.n}
	}
	v.c = t
	return v
}

// condition is v != 0, as a Go bool.
func (g *generator) condition(v value) value {
	switch {
	case v.n != nil:
		n := g.wrap(g.wrap(v.n, v.c), boolType)
		if n.uniform() {
			return value{code: jen.Lit(n.is(1)), typ: boolType, c: int32Type, n: n, stable: true}
		}
		return value{code: code("($ != 0)", g.number("cpuConstant", n)), typ: boolType, c: int32Type, n: n}
	case v.typ.Kind == model.KindBool:
		return v
	case isPointer(v.typ):
		return comparison(v, "!=", value{code: jen.Nil()})
	case width(v.typ) > width(v.c):
		v = g.cast(v, v.c)
	}
	return comparison(v, "!=", value{code: code("0")})
}

func (g *generator) not(v value) value {
	switch v = g.condition(v); {
	case v.n != nil:
		return g.condition(g.constant(g.each64(func(i int, _ fold.Target) int64 { return 1 - v.n[i].Int64() }), int32Type))
	case v.negated != nil:
		opposite := *v.negated
		opposite.negated = &v
		return opposite
	}
	return value{code: code("!$", v.operand(token.UnaryPrec)), typ: boolType, c: int32Type, precedence: token.UnaryPrec, negated: &v}
}
