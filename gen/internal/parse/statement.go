package parse

import (
	"slices"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// blockItems lists a block's items, less the __func__ that the front end adds.
func blockItems(block *cc.CompoundStatement) (items []*cc.BlockItem) {
	for l := block.BlockItemList; l != nil; l = l.BlockItemList {
		if d := l.BlockItem.Declaration; d != nil && d.InitDeclaratorList != nil &&
			d.InitDeclaratorList.InitDeclarator.Declarator.Name() == "__func__" {
			continue
		}
		items = append(items, l.BlockItem)
	}
	return items
}

func (b *body) block(block *cc.CompoundStatement) []*model.Stmt { return b.items(blockItems(block)) }

func (b *body) items(items []*cc.BlockItem) (list []*model.Stmt) {
	for _, item := range items {
		switch item.Case {
		case cc.BlockItemDecl:
			list = append(list, b.locals(item.Declaration)...)
		case cc.BlockItemStmt:
			list = append(list, b.statement(item.Statement)...)
		default:
			refuse(item, "a nested function or a local label")
		}
	}
	return list
}

// statement may return several, as a nested block is merged into its parent.
func (b *body) statement(n *cc.Statement) []*model.Stmt {
	defer b.nest(n)()
	switch n.Case {
	case cc.StatementCompound:
		return b.block(n.CompoundStatement)
	case cc.StatementExpr:
		if n.ExpressionStatement.ExpressionList == nil {
			return nil
		}
		return []*model.Stmt{evaluate(b.effect(n.ExpressionStatement.ExpressionList))}
	case cc.StatementSelection:
		return []*model.Stmt{b.selection(n.SelectionStatement)}
	case cc.StatementIteration:
		return b.loop(n.IterationStatement)
	case cc.StatementJump:
		return b.jump(n.JumpStatement)
	case cc.StatementLabeled:
		l := n.LabeledStatement
		if l.Case != cc.LabeledStatementLabel {
			refuse(n, "a case label that lies inside another statement")
		}
		return append([]*model.Stmt{{Kind: model.StmtLabel, Name: l.Token.SrcStr()}}, b.statement(l.Statement)...)
	}
	refuse(n, "inline assembly")
	return nil
}

func evaluate(e *model.Expr) *model.Stmt { return &model.Stmt{Kind: model.StmtExpr, Expr: e} }

func (b *body) selection(n *cc.SelectionStatement) *model.Stmt {
	if n.Case == cc.SelectionStatementSwitch {
		return b.switchStatement(n)
	}
	s := &model.Stmt{Kind: model.StmtIf, Expr: b.scalar(n.ExpressionList), Body: b.statement(n.Statement)}
	if n.Statement2 != nil {
		s.Else = b.statement(n.Statement2)
	}
	return s
}

func (b *body) switchStatement(n *cc.SelectionStatement) *model.Stmt {
	s := &model.Stmt{Kind: model.StmtSwitch, Expr: b.promote(b.integer(n.ExpressionList))}
	items := []*cc.BlockItem{{Case: cc.BlockItemStmt, Statement: n.Statement}}
	if n.Statement.CompoundStatement != nil {
		items = blockItems(n.Statement.CompoundStatement)
	}
	for _, item := range items {
		inner := *item
		for inner.Statement != nil && inner.Statement.LabeledStatement != nil {
			l := inner.Statement.LabeledStatement
			if l.Case == cc.LabeledStatementRange {
				refuse(item, "a case label that is a range")
			} else if l.Case != cc.LabeledStatementCaseLabel && l.Case != cc.LabeledStatementDefault {
				break
			}
			label := &model.Stmt{Kind: model.StmtCase}
			if l.Case == cc.LabeledStatementCaseLabel {
				label.Expr = convert(b.constantExpr(l.ConstantExpression), s.Expr.Type)
			}
			s.Body, inner.Statement = append(s.Body, label), l.Statement
		}
		if len(s.Body) == 0 {
			refuse(item, "code before the first case of a switch")
		}
		last := s.Body[len(s.Body)-1]
		last.Body = append(last.Body, b.items([]*cc.BlockItem{&inner})...)
	}
	return s
}

func (b *body) loop(n *cc.IterationStatement) (list []*model.Stmt) {
	s := &model.Stmt{Kind: model.StmtLoop}
	condition, post := n.ExpressionList, n.ExpressionList2
	switch n.Case {
	case cc.IterationStatementDo:
		s.Kind = model.StmtDo
	case cc.IterationStatementForDecl:
		list = b.locals(n.Declaration)
	case cc.IterationStatementFor:
		if n.ExpressionList != nil {
			list = []*model.Stmt{evaluate(b.effect(n.ExpressionList))}
		}
		condition, post = n.ExpressionList2, n.ExpressionList3
	}
	if condition != nil {
		s.Expr = b.scalar(condition)
	}
	if post != nil {
		s.Post = b.effect(post)
	}
	// Go has no place for these in a loop's head.
	model.Walk([]*model.Stmt{s}, func(inner *model.Stmt) {
		if inner.Kind == model.StmtBreak || inner.Kind == model.StmtContinue {
			refuse(n, "a break or continue in the head of a loop")
		}
	}, nil)
	s.Body = b.statement(n.Statement)
	return append(list, s)
}

func (b *body) jump(n *cc.JumpStatement) []*model.Stmt {
	s := new(model.Stmt)
	switch n.Case {
	case cc.JumpStatementGoto:
		s.Kind, s.Name = model.StmtGoto, n.Token2.SrcStr()
	case cc.JumpStatementBreak:
		s.Kind = model.StmtBreak
	case cc.JumpStatementContinue:
		s.Kind = model.StmtContinue
	case cc.JumpStatementReturn:
		s.Kind = model.StmtReturn
		switch void := b.result == nil || b.result.Kind == model.KindVoid; {
		case n.ExpressionList == nil && !void:
			refuse(n, "a return without a value")
		case n.ExpressionList != nil && void:
			return []*model.Stmt{evaluate(b.effect(n.ExpressionList)), s}
		case n.ExpressionList != nil:
			s.Expr = b.cast(b.value(n.ExpressionList), b.result, n)
		}
	default:
		refuse(n, "a computed goto")
	}
	return []*model.Stmt{s}
}

// checkJumps refuses a goto into a block, which Go forbids. Outer holds the
// labels of the enclosing lists.
func (b *body) checkJumps(list []*model.Stmt, outer []string, at cc.Node) {
	labels := slices.Clone(outer)
	for _, s := range list {
		if s.Kind == model.StmtLabel {
			labels = append(labels, s.Name)
		}
	}
	for _, s := range list {
		if s.Kind == model.StmtGoto && !slices.Contains(labels, s.Name) {
			refuse(at, "a goto into the block that holds the label %s", s.Name)
		}
		model.Walk([]*model.Stmt{{Expr: s.Expr, Post: s.Post}}, func(inner *model.Stmt) {
			if inner.Kind == model.StmtGoto || inner.Kind == model.StmtLabel {
				refuse(at, "a goto or label inside an expression")
			}
		}, nil)
		b.checkJumps(s.Body, labels, at)
		b.checkJumps(s.Else, labels, at)
	}
}
