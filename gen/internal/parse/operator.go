package parse

import (
	"math/big"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// This file holds C's rules for the types of operands and results.

func isPointer(t *model.Type) bool { return t.Kind == model.KindPointer || t.Kind == model.KindFunc }
func isScalar(t *model.Type) bool  { return t.IsInteger() || isPointer(t) }

func convert(e *model.Expr, t *model.Type) *model.Expr {
	if t = unqualified(t); e.Type.String() == t.String() && sameQualifiers(e.Type, t) {
		return e
	}
	return operation(model.OpConvert, t, e)
}

// cast is convert for any pair of types, refusing those with no translation.
func (b *body) cast(e *model.Expr, t *model.Type, at cc.Node) *model.Expr {
	if t.Kind != model.KindVoid && (!isScalar(e.Type) || !isScalar(t)) && (e.Type.String() != t.String() || t.Kind == model.KindArray) {
		refuse(at, "a conversion from %s to %s", e.Type, t)
	}
	if b.bits(e) != 0 && t.Kind != model.KindVoid {
		return operation(model.OpConvert, unqualified(t), e) // the result is no bitfield
	}
	return convert(e, t)
}

// promoted applies the integer promotions to t.
func promoted(t *model.Type) *model.Type {
	if t.Size < 4 {
		return intType
	}
	return integer(t.Size, t.Signed)
}

func (b *body) promote(e *model.Expr) *model.Expr {
	switch bits := b.bits(e); {
	case bits == 0:
		return convert(e, promoted(e.Type))
	case bits < 32:
		return operation(model.OpConvert, intType, e)
	case bits == 32:
		return operation(model.OpConvert, integer(4, e.Type.Signed), e)
	default:
		return operation(model.OpConvert, promoted(e.Type), e)
	}
}

// balance applies the usual arithmetic conversions.
func (b *body) balance(x, y *model.Expr, at cc.Node) (*model.Expr, *model.Expr) {
	b.checkArithmetic(x, at)
	b.checkArithmetic(y, at)
	x, y = b.promote(x), b.promote(y)
	t := x.Type
	if y.Type.Size > t.Size || y.Type.Size == t.Size && !y.Type.Signed {
		t = y.Type
	}
	return convert(x, t), convert(y, t)
}

func (b *body) checkArithmetic(e *model.Expr, at cc.Node) {
	if !e.Type.IsInteger() {
		refuse(at, "arithmetic on %s", e.Type)
	}
	if bits := b.bits(e); bits > 32 && bits < 64 {
		refuse(at, "arithmetic on a bitfield of %d bits, on whose width compilers disagree", bits)
	}
}

func (b *body) binary(op string, x, y *model.Expr, at cc.Node) *model.Expr {
	switch op {
	case "==", "!=", "<", "<=", ">", ">=":
		if isPointer(x.Type) || isPointer(y.Type) {
			t := commonPointer(x.Type, y.Type)
			return operation(model.Op(op), intType, b.cast(x, t, at), b.cast(y, t, at))
		}
		x, y = b.balance(x, y, at)
		return operation(model.Op(op), intType, x, y)
	case "<<", ">>":
		b.checkArithmetic(x, at)
		b.checkArithmetic(y, at)
		x, y = b.promote(x), b.promote(y)
		if n := b.knownOperand(y); n != nil && (n.Sign() < 0 || n.Cmp(big.NewInt(8*x.Type.Size)) >= 0) {
			refuse(at, "a shift by %s bits, which C leaves undefined", n)
		}
		return operation(model.Op(op), x.Type, x, y)
	case "/", "%":
		if n := b.knownOperand(y); n != nil && n.Sign() == 0 {
			refuse(at, "a division by zero")
		}
	case "+", "-":
		if op == "+" && y.Type.Kind == model.KindPointer {
			x, y = y, x
		}
		if x.Type.Kind == model.KindPointer {
			return b.pointerArithmetic(op, x, y, at)
		}
	}
	x, y = b.balance(x, y, at)
	return operation(model.Op(op), x.Type, x, y)
}

// knownOperand is the value of a constant operand inside a function, where Go's
// compiler would reject what C leaves undefined, even on a path never taken.
func (b *body) knownOperand(e *model.Expr) *big.Int {
	if b.result == nil {
		return nil
	}
	return b.target.Value(e)
}

func (b *body) pointerArithmetic(op string, p, y *model.Expr, at cc.Node) *model.Expr {
	size := constOf(1, sizeType) // of void, in GNU C
	if p.Type.Elem.Kind != model.KindVoid {
		size = b.measure(model.OpSizeof, p.Type.Elem, at)
	}
	if op == "-" && y.Type.Kind == model.KindPointer {
		bytes := operation("-", longType, convert(p, longType), convert(y, longType))
		return operation("/", longType, bytes, convert(size, longType))
	}
	b.checkArithmetic(y, at)
	y = convert(y, longType)
	if op == "-" {
		y = operation(model.OpNegate, longType, y)
	}
	return advance(p, y)
}

func advance(p, n *model.Expr) *model.Expr { return operation(model.OpAdvance, p.Type, p, n) }

// commonPointer picks the type in which two operands meet, at least one of
// them a pointer. It prefers the more specific, since NULL is a void *.
func commonPointer(x, y *model.Type) *model.Type {
	if !isPointer(x) || isPointer(y) && x.String() == voidPointer.String() {
		return y
	}
	return x
}

func (b *body) choose(n *cc.ConditionalExpression) *model.Expr {
	if n.ExpressionList == nil {
		refuse(n, "a conditional with no middle operand")
	}
	if test, ok := n.LogicalOrExpression.(*cc.UnaryExpression); ok && test.TypeName != nil && cc.NodeSource(test.TypeName) == "__genverbs_folded" {
		return b.value(n.ConditionalExpression)
	}
	test, x, y := b.scalar(n.LogicalOrExpression), b.value(n.ExpressionList), b.value(n.ConditionalExpression)
	switch {
	case x.Type.Kind == model.KindVoid || y.Type.Kind == model.KindVoid:
		x, y = convert(x, voidType), convert(y, voidType)
	case x.Type.IsInteger() && y.Type.IsInteger():
		x, y = b.balance(x, y, n)
	default:
		t := commonPointer(x.Type, y.Type)
		if isPointer(x.Type) && isPointer(y.Type) && x.Type.String() != y.Type.String() && b.target.Value(x) == nil && b.target.Value(y) == nil {
			t = voidPointer
		}
		for _, other := range []*model.Type{x.Type, y.Type} {
			if t.Kind == model.KindPointer && other.Kind == model.KindPointer && other.Elem.Volatile {
				t = qualify(t, []step{{kind: elementStep}, {volatile: true}})
			}
		}
		x, y = b.cast(x, t, n), b.cast(y, t, n)
	}
	return operation(model.OpChoose, x.Type, test, x, y)
}
