package parse

import (
	"math/big"
	"strings"
	"unicode/utf8"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// constantExpr converts an expression that must be an integer constant.
func (u *unit) constantExpr(n cc.ExpressionNode) *model.Expr {
	e := u.newBody().value(n)
	if u.target.Value(e) == nil {
		refuse(n, "an expression that is not an integer constant")
	}
	return e
}

func (u *unit) constant(n cc.ExpressionNode) *big.Int { return u.target.Value(u.constantExpr(n)) }

// assertion refuses a _Static_assert that is known to fail.
func (b *body) assertion(n *cc.StaticAssertDeclaration) {
	var value *big.Int
	condition := n.ConstantExpression
	if c, ok := condition.(*cc.ConstantExpression); ok {
		condition = c.ConditionalExpression
	}
	condition = condition.(*cc.LogicalOrExpression).LogicalAndExpression // see the prelude
	if attempt(func() { value = b.target.Value(b.value(condition)) }) == nil && value != nil && value.Sign() == 0 {
		refuseIfFault(n)
		refuse(n, "a static assertion fails: %s", n.Token4.SrcStr())
	}
}

// refuseIfFault refuses the assertion that stands in for a body that cannot be read.
func refuseIfFault(n *cc.StaticAssertDeclaration) {
	if _, reason, ours := strings.Cut(n.Token4.SrcStr(), faultMark); ours {
		refuse(n, "%s", strings.TrimSuffix(reason, `"`))
	}
}

// macroConstant evaluates the macro that a probe expands.
func (u *unit) macroConstant(m *ownMacro, probe *cc.FunctionDefinition) {
	c := &model.Constant{Name: m.Name, Position: m.position()}
	if r := attempt(func() { u.evaluate(c, probeExpression(probe), nil) }); r != nil {
		refuse(probe, "%s: %s", notConstant, r.reason)
	}
	u.out.Constants = append(u.out.Constants, c)
}

// evaluate gives c the value of n, as the type t if that is set.
func (u *unit) evaluate(c *model.Constant, n cc.ExpressionNode, t *model.Type) {
	b := u.newBody()
	if t != nil && t.Kind == model.KindFloat {
		b.number(n).as(t.Size).into(c, n)
		return
	} else if t == nil && isFloating(n.Type()) {
		b.number(n).into(c, n)
		return
	}
	e := b.value(n)
	if e.Op == model.OpString && (t == nil || t.Kind == model.KindArray && t.Elem.Kind == model.KindChar && (t.Len == 0 || t.Len == int64(len(e.Value))+1)) {
		c.Type, c.Value = &model.Type{Kind: model.KindArray, Elem: charType, Len: int64(len(e.Value)) + 1}, e.Value
		return
	}
	if t != nil {
		e = b.cast(e, t, n)
	}
	value := u.target.Value(e)
	if value == nil {
		refuse(n, "its value is not known before it runs")
	}
	if c.Type, c.Value = e.Type, value.String(); e.Type.IsInteger() && t == nil {
		c.Type = promoted(e.Type)
	}
}

// staticConstant evaluates a static const variable. A pointer, a struct or an array of numbers stays a variable.
func (u *unit) staticConstant(d *cc.InitDeclarator) {
	own := d.Declarator
	if !own.IsStatic() || !own.IsConst() || d.Initializer == nil || d.Initializer.Case != cc.InitializerExpr {
		return
	}
	c := &model.Constant{Name: own.Name(), Position: position(own)}
	// One that is refused here is so again as a variable.
	_ = attempt(func() {
		t := qualify(u.typ(own.Type(), own, ""), u.qualifiers[own])
		if t.Volatile || t.Atomic || isPointer(t) {
			return
		}
		if u.evaluate(c, d.Initializer.AssignmentExpression, t); t.Kind == model.KindEnum {
			c.Enum = t.Name
		}
		u.statics[own] = c
	})
}

// probeExpression returns the last statement of a probe, after the
// declaration of __func__ that the front end adds.
func probeExpression(probe *cc.FunctionDefinition) cc.ExpressionNode {
	items := blockItems(probe.CompoundStatement)
	if len(items) > 0 && items[0].Declaration != nil && items[0].Declaration.Case == cc.DeclarationAssert {
		refuseIfFault(items[0].Declaration.StaticAssertDeclaration)
	}
	if len(items) != 1 || items[0].Statement == nil || items[0].Statement.ExpressionStatement == nil ||
		items[0].Statement.ExpressionStatement.ExpressionList == nil {
		refuse(probe, "a macro that is not one expression")
	}
	return items[0].Statement.ExpressionStatement.ExpressionList
}

func constOf(n int64, t *model.Type) *model.Expr {
	return &model.Expr{Op: model.OpConst, Type: t, Value: big.NewInt(n).String()}
}

// integerLiteral gives a literal the first type that its suffix and base
// allow and that holds it.
func (u *unit) integerLiteral(n *cc.PrimaryExpression) *model.Expr {
	text := strings.ToLower(n.Token.SrcStr())
	digits := strings.TrimRight(text, "ul")
	suffix := text[len(digits):]
	value, ok := new(big.Int).SetString(digits, 0)
	if !ok {
		refuse(n, "the number %s", text)
	}
	unsigned, decimal := strings.Contains(suffix, "u"), digits[0] != '0'
	for _, t := range []*model.Type{intType, integer(4, false), longType, sizeType} {
		if t.Size == 4 && strings.Contains(suffix, "l") || t.Signed && unsigned || !t.Signed && decimal && !unsigned {
			continue
		}
		if u.fits(value, t) {
			return &model.Expr{Op: model.OpConst, Type: t, Value: value.String(), Name: u.macroAt(u.original(n.Position().Offset))}
		}
	}
	refuse(n, "the number %s, which no 64-bit type holds", text)
	return nil
}

func charLiteral(n *cc.PrimaryExpression) *model.Expr {
	value, ok := n.Value().(cc.Int64Value)
	text := n.Token.SrcStr()
	if !ok || value < -128 || value > 255 || len(text) > 3 && text[1] != '\\' {
		refuse(n, "the character constant %s", text)
	}
	if value >= 0 && value < 128 {
		return constOf(int64(value), intType)
	}
	// The sign depends on the CPU.
	return convert(convert(constOf(int64(value)&0xff, intType), charType), intType)
}

func stringLiteral(n *cc.PrimaryExpression) *model.Expr {
	value, ok := n.Value().(cc.StringValue)
	text := strings.TrimSuffix(string(value), "\x00")
	if !ok || !utf8.ValidString(text) {
		refuse(n, "a string that is not UTF-8")
	}
	return &model.Expr{Op: model.OpString, Type: pointerTo(charType), Value: text}
}
