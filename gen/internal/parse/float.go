package parse

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// number is the value of a constant expression that may be a float or a double.
// Go code gets such values, but does no arithmetic on them for C.
type number struct {
	value float64
	// size is 4 or 8, and 0 for an integer, which is then exact.
	size  int64
	exact *big.Int
}

func isFloating(t cc.Type) bool { return t != nil && (t.Kind() == cc.Float || t.Kind() == cc.Double) }

// as rounds n to a size, once.
func (n number) as(size int64) number {
	x := n.value
	if n.exact != nil {
		x, _ = new(big.Float).SetPrec(map[int64]uint{4: 24, 8: 53}[size]).SetInt(n.exact).Float64()
	} else if size == 4 {
		x = float64(float32(x))
	}
	return number{value: x, size: size}
}

// into makes n the value of c.
func (n number) into(c *model.Constant, at cc.Node) {
	if math.IsInf(n.value, 0) || math.IsNaN(n.value) || n.value == 0 && math.Signbit(n.value) {
		refuse(at, "the value %v, which no Go constant has", n.value)
	}
	c.Type, c.Value = &model.Type{Kind: model.KindFloat, Size: n.size}, strconv.FormatFloat(n.value, 'g', -1, 64)
}

func (b *body) number(n cc.ExpressionNode) number {
	defer b.nest(n)()
	if !isFloating(n.Type()) {
		return number{exact: b.constant(n)}
	}
	switch x := n.(type) {
	case *cc.PrimaryExpression:
		return b.primaryNumber(x)
	case *cc.ExpressionList:
		if x.ExpressionList == nil {
			return b.number(x.AssignmentExpression)
		}
	case *cc.CastExpression:
		return b.number(x.CastExpression).as(x.Type().Size())
	case *cc.UnaryExpression:
		switch x.Case {
		case cc.UnaryExpressionPlus:
			return b.number(x.CastExpression)
		case cc.UnaryExpressionMinus:
			operand := b.number(x.CastExpression)
			return number{value: -operand.value, size: operand.size}
		}
	case *cc.MultiplicativeExpression:
		return arithmetic(b.number(x.MultiplicativeExpression), x.Token.SrcStr(), b.number(x.CastExpression))
	case *cc.AdditiveExpression:
		return arithmetic(b.number(x.AdditiveExpression), x.Token.SrcStr(), b.number(x.MultiplicativeExpression))
	}
	refuse(n, "the expression %s", cc.NodeSource(n))
	return number{}
}

func (b *body) primaryNumber(n *cc.PrimaryExpression) number {
	if n.Case == cc.PrimaryExpressionExpr {
		return b.number(n.ExpressionList)
	}
	text, size := n.Token.SrcStr(), int64(8)
	if d, ok := n.ResolvedTo().(*cc.Declarator); ok && b.statics[d] != nil {
		text, size = b.statics[d].Value, b.statics[d].Type.Size
	} else if digits := strings.TrimRight(text, "fF"); digits != text {
		text, size = digits, 4
	}
	value, err := strconv.ParseFloat(text, int(8*size))
	if err != nil {
		refuse(n, "the number %s", n.Token.SrcStr())
	}
	return number{value: value, size: size}
}

// arithmetic computes floats as doubles, which round to the same result.
func arithmetic(x number, op string, y number) number {
	size := max(x.size, y.size)
	a, b := x.as(size).value, y.as(size).value
	return number{value: map[string]float64{"+": a + b, "-": a - b, "*": a * b, "/": a / b}[op]}.as(size)
}
