package parse

import (
	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// value converts n for its value: an array decays to a pointer.
func (b *body) value(n cc.ExpressionNode) *model.Expr { return b.load(decay(b.expr(n)), n) }

func (b *body) integer(n cc.ExpressionNode) *model.Expr {
	e := b.value(n)
	if !e.Type.IsInteger() {
		refuse(n, "arithmetic on %s", e.Type)
	}
	return e
}

func (b *body) scalar(n cc.ExpressionNode) *model.Expr {
	e := b.value(n)
	if !isScalar(e.Type) {
		refuse(n, "a test of %s", e.Type)
	}
	return e
}

// effect converts n where its value is not used, so that i++ needs no copy.
func (b *body) effect(n cc.ExpressionNode) *model.Expr {
	if p, ok := n.(*cc.PostfixExpression); ok && (p.Case == cc.PostfixExpressionInc || p.Case == cc.PostfixExpressionDec) {
		return b.update(b.expr(p.PostfixExpression), p.Token.SrcStr()[:1], constOf(1, intType), false, n)
	}
	return b.value(n)
}

func (b *body) expr(n cc.ExpressionNode) *model.Expr {
	defer b.nest(n)()
	binary := func(left cc.ExpressionNode, op cc.Token, right cc.ExpressionNode) *model.Expr {
		return b.binary(op.SrcStr(), b.value(left), b.value(right), n)
	}
	switch x := n.(type) {
	case *cc.PrimaryExpression:
		return b.primary(x)
	case *cc.PostfixExpression:
		return b.postfix(x)
	case *cc.UnaryExpression:
		return b.unary(x)
	case *cc.CastExpression:
		return b.cast(b.value(x.CastExpression), b.typeName(x.TypeName), x)
	case *cc.MultiplicativeExpression:
		return binary(x.MultiplicativeExpression, x.Token, x.CastExpression)
	case *cc.AdditiveExpression:
		return binary(x.AdditiveExpression, x.Token, x.MultiplicativeExpression)
	case *cc.ShiftExpression:
		return binary(x.ShiftExpression, x.Token, x.AdditiveExpression)
	case *cc.RelationalExpression:
		return binary(x.RelationalExpression, x.Token, x.ShiftExpression)
	case *cc.EqualityExpression:
		return binary(x.EqualityExpression, x.Token, x.RelationalExpression)
	case *cc.AndExpression:
		return binary(x.AndExpression, x.Token, x.EqualityExpression)
	case *cc.ExclusiveOrExpression:
		return binary(x.ExclusiveOrExpression, x.Token, x.AndExpression)
	case *cc.InclusiveOrExpression:
		return binary(x.InclusiveOrExpression, x.Token, x.ExclusiveOrExpression)
	case *cc.LogicalAndExpression:
		return operation("&&", intType, b.scalar(x.LogicalAndExpression), b.scalar(x.InclusiveOrExpression))
	case *cc.LogicalOrExpression:
		return operation("||", intType, b.scalar(x.LogicalOrExpression), b.scalar(x.LogicalAndExpression))
	case *cc.ConditionalExpression:
		return b.choose(x)
	case *cc.AssignmentExpression:
		target, source := b.expr(x.UnaryExpression), b.value(x.AssignmentExpression)
		if op := x.Token.SrcStr(); op != "=" {
			return b.update(target, op[:len(op)-1], source, false, x)
		}
		return b.assign(target, source, x)
	case *cc.ConstantExpression:
		return b.expr(x.ConditionalExpression)
	case *cc.ExpressionList:
		var before []*model.Stmt
		for ; x.ExpressionList != nil; x = x.ExpressionList {
			before = append(before, evaluate(b.effect(x.AssignmentExpression)))
		}
		return sequence(before, b.value(x.AssignmentExpression))
	}
	refuse(n, "the expression %s", cc.NodeSource(n))
	return nil
}

func (b *body) primary(n *cc.PrimaryExpression) *model.Expr {
	switch n.Case {
	case cc.PrimaryExpressionIdent:
		return b.identifier(n)
	case cc.PrimaryExpressionInt:
		return b.integerLiteral(n)
	case cc.PrimaryExpressionChar:
		return charLiteral(n)
	case cc.PrimaryExpressionString:
		return stringLiteral(n)
	case cc.PrimaryExpressionExpr:
		return b.expr(n.ExpressionList)
	case cc.PrimaryExpressionStmt:
		items := blockItems(n.CompoundStatement)
		if last := len(items) - 1; last >= 0 && items[last].Statement != nil {
			if s := items[last].Statement.ExpressionStatement; s != nil && s.ExpressionList != nil {
				return sequence(b.items(items[:last]), b.value(s.ExpressionList))
			}
		}
		return &model.Expr{Op: model.OpBlock, Type: voidType, Body: b.items(items)}
	}
	refuse(n, "the expression %s", cc.NodeSource(n))
	return nil
}

func (b *body) identifier(n *cc.PrimaryExpression) *model.Expr {
	name := n.Token.SrcStr()
	switch x := n.ResolvedTo().(type) {
	case *cc.Enumerator:
		if c := b.enumerators[x]; c != nil {
			return &model.Expr{Op: model.OpConst, Type: c.Type, Name: c.Name, Value: c.Value}
		}
	case *cc.Parameter:
		if v := b.params[name]; v != nil {
			return v
		}
	case *cc.Declarator:
		if v := b.variables[x]; v != nil {
			return v
		}
		if v := b.params[name]; v != nil && x.IsParam() {
			return v
		}
		if c := b.statics[x]; c != nil && isScalar(c.Type) {
			return &model.Expr{Op: model.OpConst, Type: c.Type, Name: c.Name, Value: c.Value}
		}
		if name == "__func__" && b.name != "" {
			return &model.Expr{Op: model.OpString, Type: pointerTo(charType), Value: b.name}
		}
		if name == "errno" {
			return &model.Expr{Op: model.OpErrno, Type: intType}
		}
		if x.LexicalScope().Parent == nil && !x.IsSynthetic() && x.Type().Kind() != cc.Function {
			return b.globalObject(x, n)
		}
	}
	refuse(n, "a use of %s, which is neither a local variable nor a known constant", name)
	return nil
}

func (b *body) postfix(n *cc.PostfixExpression) *model.Expr {
	switch n.Case {
	case cc.PostfixExpressionIndex:
		return b.deref(b.binary("+", b.value(n.PostfixExpression), b.value(n.ExpressionList), n), n)
	case cc.PostfixExpressionCall:
		return b.call(n)
	case cc.PostfixExpressionSelect:
		return b.member(b.expr(n.PostfixExpression), n.Token2.SrcStr(), n)
	case cc.PostfixExpressionPSelect:
		return b.member(b.deref(b.value(n.PostfixExpression), n), n.Token2.SrcStr(), n)
	case cc.PostfixExpressionInc, cc.PostfixExpressionDec:
		return b.update(b.expr(n.PostfixExpression), n.Token.SrcStr()[:1], constOf(1, intType), true, n)
	case cc.PostfixExpressionComplit:
		v := b.variable("literal", b.typeName(n.TypeName))
		b.needComplete(v.Type, n)
		init := &cc.Initializer{Case: cc.InitializerInitList, InitializerList: n.InitializerList, Token: n.Token3}
		list := append([]*model.Stmt{{Kind: model.StmtVar, Name: v.Name, Type: v.Type}}, b.initialize(v, init)...)
		return b.deref(sequence(list, b.address(v, n)), n)
	}
	refuse(n, "the expression %s", cc.NodeSource(n))
	return nil
}

func (b *body) unary(n *cc.UnaryExpression) *model.Expr {
	switch n.Case {
	case cc.UnaryExpressionInc, cc.UnaryExpressionDec:
		return b.update(b.expr(n.UnaryExpression), n.Token.SrcStr()[:1], constOf(1, intType), false, n)
	case cc.UnaryExpressionAddrof:
		return b.address(b.expr(n.CastExpression), n)
	case cc.UnaryExpressionDeref:
		if isErrnoLocation(n.CastExpression) {
			return &model.Expr{Op: model.OpErrno, Type: intType}
		}
		return b.deref(b.value(n.CastExpression), n)
	case cc.UnaryExpressionPlus:
		return b.promote(b.integer(n.CastExpression))
	case cc.UnaryExpressionMinus:
		e := b.promote(b.integer(n.CastExpression))
		return operation(model.OpNegate, e.Type, e)
	case cc.UnaryExpressionCpl:
		e := b.promote(b.integer(n.CastExpression))
		return operation(model.OpComplement, e.Type, e)
	case cc.UnaryExpressionNot:
		return operation(model.OpNot, intType, b.scalar(n.CastExpression))
	case cc.UnaryExpressionSizeofExpr:
		e := b.expr(n.UnaryExpression)
		if e.Op == model.OpString {
			return constOf(int64(len(e.Value))+1, sizeType)
		}
		return b.measure(model.OpSizeof, e.Type, n)
	case cc.UnaryExpressionSizeofType:
		return b.measure(model.OpSizeof, b.typeName(n.TypeName), n)
	case cc.UnaryExpressionAlignofType:
		t := b.typeName(n.TypeName)
		if b.typeNameAlignment(n.TypeName) != 0 || t.Atomic {
			return constOf(b.alignOfTypeName(n.TypeName), sizeType)
		}
		return b.measure(model.OpAlignof, t, n)
	}
	refuse(n, "the expression %s", cc.NodeSource(n))
	return nil
}

func (b *body) measure(op model.Op, t *model.Type, at cc.Node) *model.Expr {
	b.needComplete(t, at)
	return &model.Expr{Op: op, Type: sizeType, Of: t}
}

func operation(op model.Op, t *model.Type, args ...*model.Expr) *model.Expr {
	return &model.Expr{Op: op, Type: t, Args: args}
}

// sequence runs before and then has the value e.
func sequence(before []*model.Stmt, e *model.Expr) *model.Expr {
	if len(before) == 0 {
		return e
	}
	return &model.Expr{Op: model.OpBlock, Type: e.Type, Body: before, Args: []*model.Expr{e}}
}
