package emit

import (
	"fmt"
	"go/token"
	"math/big"
	"slices"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/model"
)

// operators are the binary operators, which C and Go spell alike but rank differently.
var operators = map[model.Op]token.Token{
	"+": token.ADD, "-": token.SUB, "*": token.MUL, "/": token.QUO, "%": token.REM, "<<": token.SHL, ">>": token.SHR,
	"&": token.AND, "|": token.OR, "^": token.XOR, "&&": token.LAND, "||": token.LOR,
	"==": token.EQL, "!=": token.NEQ, "<": token.LSS, "<=": token.LEQ, ">": token.GTR, ">=": token.GEQ,
}

var opposites = map[model.Op]model.Op{"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}

func infix(x value, op model.Op, y value, typ, c *model.Type) value {
	t := operators[op]
	p := t.Precedence()
	return value{code: code("$ "+t.String()+" $", x.operand(p), y.operand(p+1)), typ: typ, c: c, precedence: p}
}

func comparison(x value, op model.Op, y value) value {
	v, negated := infix(x, op, y, boolType, int32Type), infix(x, opposites[op], y, boolType, int32Type)
	v.negated = &negated
	return v
}

// exact applies op to constants without wrapping. It returns nil unless all
// operands are constants and C defines the result.
func (g *generator) exact(op model.Op, t *model.Type, operands ...value) numbers {
	if slices.ContainsFunc(operands, func(v value) bool { return v.n == nil }) {
		return nil
	}
	return g.each(func(i int, cpu fold.Target) *big.Int {
		e := &model.Expr{Op: op, Type: t}
		for _, v := range operands {
			e.Args = append(e.Args, &model.Expr{Op: model.OpConst, Type: v.c, Value: v.n[i].String()})
		}
		return cpu.Exact(e)
	})
}

// binary is x op y with the C type t, for any operator but && and ||.
func (b *body) binary(op model.Op, t *model.Type, x, y value) value {
	n := b.exact(op, t, x, y)
	if opposites[op] != "" {
		if n != nil {
			return b.constant(n, t)
		}
		return b.compare(op, x, y)
	}
	if n != nil && !b.fits(n, t) {
		return b.constant(b.wrap(n, t), t)
	}
	isShift := op == "<<" || op == ">>"
	if n == nil && y.n != nil && (isShift || op == "/" || op == "%") && b.exact(op, t, b.constant(b.everywhere(0), t), y) == nil {
		y = b.define("undefined", y, y.c) // Go's compiler would refuse the constant
	}
	if isShift {
		if y.n == nil && (!isNumber(y.typ) || !within(y.typ, y.c)) {
			y = b.as(y, y.c)
		}
		if x = b.as(x, t); n == nil {
			x = b.typed(x, t)
		}
	} else {
		work := b.workType(op, x, y)
		if n != nil && !b.fits(n, work) {
			work = t
		}
		x, y = b.cast(x, work), b.cast(y, work)
	}
	typ := x.typ
	if typ == nil && !isShift {
		typ = y.typ
	}
	v := infix(x, op, y, typ, t)
	v.n = n
	return v
}

// workType is the Go type in which op gives C's result: the operands' own
// where that is safe, and otherwise C's.
func (g *generator) workType(op model.Op, x, y value) *model.Type {
	c := x.c
	if !isNumber(c) {
		c = wordType
	}
	if x.typ == nil || x.n != nil && y.n == nil {
		x, y = y, x
	}
	own := x.typ
	if own == nil || !isNumber(own) || own == errnoType && x.n != nil || y.n == nil && !g.identical(own, y.typ) {
		return c
	}
	if y.n != nil && (!g.fits(y.n, own) || isWord(own) && opposites[op] == "" && !g.fits(y.n, int32Type)) {
		return c
	}
	switch op {
	case "==", "!=", "&", "|", "^":
		if width(own) <= width(c) {
			return own
		}
	case "<", "<=", ">", ">=":
		if within(own, c) {
			return own
		}
	default:
		if width(own) == width(c) && own.Signed == c.Signed {
			return own
		}
	}
	return c
}

func (g *generator) compare(op model.Op, x, y value) value {
	if !isPointer(x.typ) && !isPointer(y.typ) {
		work := g.workType(op, x, y)
		return comparison(g.cast(x, work), op, g.cast(y, work))
	}
	isAddress := func(v value) bool { return isPointer(v.typ) || v.n.is(0) }
	if op != "==" && op != "!=" || !isAddress(x) || !isAddress(y) {
		return comparison(g.word(x), op, g.word(y))
	}
	common := voidPointer
	switch {
	case x.n != nil:
		common = y.typ
	case y.n != nil || g.identical(x.typ, y.typ):
		common = x.typ
	}
	return comparison(g.cast(x, common), op, g.cast(y, common))
}

// word is v as a uintptr. Unlike a conversion in C code it does not move what
// v points at to the heap, so it suits only comparisons and the calls of ffi.
func (g *generator) word(v value) value {
	if isPointer(v.typ) {
		return value{code: code("uintptr($)", g.cast(v, voidPointer).code), typ: wordType, c: wordType}
	}
	return g.as(v, wordType)
}

// unary is -v or ~v with the C type t.
func (g *generator) unary(op model.Op, t *model.Type, v value) value {
	n := g.exact(op, t, v)
	sign := "^"
	if op == model.OpNegate {
		if sign = "-"; n != nil && (v.typ == nil || !g.fits(n, t)) {
			return g.constant(g.wrap(n, t), t)
		}
	}
	if n != nil {
		n = g.wrap(n, t)
	}
	return value{code: code(sign+"$", g.typed(v, t).operand(token.UnaryPrec+1)), typ: t, c: t, n: n, precedence: token.UnaryPrec}
}

func (g *generator) byteSwap(t *model.Type, v value) value {
	if n := g.exact(model.OpByteSwap, t, v); n != nil {
		return g.constant(n, t)
	}
	plain := integerType(t.Size, false)
	swap := map[int64]string{2: "bits.ReverseBytes16($)", 4: "bits.ReverseBytes32($)", 8: "bits.ReverseBytes64($)"}[t.Size]
	return value{code: code(swap, g.as(v, plain).code), typ: plain, c: t}
}

var bitCounts = map[model.Op]string{model.OpLeadingZeros: "LeadingZeros", model.OpTrailingZeros: "TrailingZeros", model.OpCountOnes: "OnesCount"}

func (g *generator) countBits(e *model.Expr, v value) value {
	if n := g.exact(e.Op, e.Type, v); n != nil {
		return g.constant(n, e.Type)
	}
	t := integerType(e.Args[0].Type.Size, false)
	count := jen.Qual("math/bits", fmt.Sprint(bitCounts[e.Op], 8*t.Size))
	return value{code: code("int32($($))", count, g.as(v, t).code), typ: int32Type, c: e.Type}
}

// advance moves the pointer p by a number of bytes, giving the C type t.
func (b *body) advance(p, bytes value, t *model.Type) value {
	if !isPointer(p.typ) {
		return b.convert(b.binary("+", uint64Type, b.convert(p, uint64Type), b.convert(bytes, uint64Type)), t)
	}
	if bytes.n.is(0) {
		return b.convert(p, t)
	}
	if bytes.n == nil {
		bytes = b.as(bytes, int64Type)
	}
	return value{code: code("unsafe.Add($, $)", b.cast(p, voidPointer).code, bytes.code), typ: voidPointer, c: t, untypedMemory: p.untypedMemory}
}
