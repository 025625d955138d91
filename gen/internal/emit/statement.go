package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

// flow says how a statement ends, as Go's compiler sees it.
type flow int

const (
	terminates flow = iota // a "terminating statement"
	jumps                  // break or continue
	goesOn
)

// label is written only once a goto needs it, since Go refuses an unused one.
type label struct {
	name string
	mark *jen.Statement
}

func (b *body) label(name string) *label {
	if b.labels[name] == nil {
		b.labels[name] = &label{name: b.newName(lowerCamel(name)), mark: new(jen.Statement)}
	}
	return b.labels[name]
}

// list translates statements, leaving out those that nothing reaches.
func (b *body) list(list []*model.Stmt) flow {
	end := goesOn
	for i, s := range list {
		switch {
		case end != goesOn && s.Kind == model.StmtVar && b.hoist:
			b.local(&model.Stmt{Name: s.Name, Type: s.Type}, true)
		case end != goesOn && s.Kind != model.StmtLabel:
		case b.errno == nil && b.setsErrnoAndReturns(list[i:]):
			errno, result := b.as(b.expr(s.Expr.Args[1]), errnoType), b.expr(list[i+1].Expr)
			b.leave(&result, errno.code)
			end = terminates
		default:
			end = b.statement(s)
		}
	}
	return end
}

func (b *body) statement(s *model.Stmt) flow {
	switch s.Kind {
	case model.StmtExpr:
		b.effect(s.Expr)
	case model.StmtVar:
		b.local(s, false)
	case model.StmtIf:
		if s.Else != nil && returnsOnly(s.Body) {
			b.when(b.condition(b.expr(s.Expr)), func() { b.list(s.Body) })
			return b.list(s.Else)
		}
		then, otherwise := goesOn, goesOn
		b.branch(b.expr(s.Expr), func() { then = b.list(s.Body) }, func() { otherwise = b.list(s.Else) })
		return max(then, otherwise)
	case model.StmtLoop, model.StmtDo:
		return b.loop(s)
	case model.StmtSwitch:
		return b.switchStatement(s)
	case model.StmtBreak:
		b.emit("break")
		b.broke = true
		return jumps
	case model.StmtContinue:
		b.emit("continue")
		return jumps
	case model.StmtReturn:
		b.returnStatement(s.Expr)
		return terminates
	case model.StmtGoto:
		l := b.label(s.Name)
		*l.mark = *code("$:", jen.Id(l.name))
		b.emit("goto $", jen.Id(l.name))
		return terminates
	case model.StmtLabel:
		b.statements, b.repeats = append(b.statements, b.label(s.Name).mark), true
	default:
		panic("a statement of the kind " + string(s.Kind))
	}
	return goesOn
}

// local declares a variable. One that is jumped past needs no statement.
func (b *body) local(s *model.Stmt, skipped bool) {
	v := &variable{name: b.newName(lowerCamel(s.Name)), typ: s.Type, c: s.Type}
	b.variables[s.Name] = v
	switch {
	case skipped:
		b.hoisted = append(b.hoisted, code("var $ $", jen.Id(v.name), b.typ(v.typ)))
	case s.Expr == nil || s.Expr.Op == model.OpChoose || s.Expr.Op == model.OpBlock || mentions(s.Expr, s.Name):
		if b.declare(v.name, v.typ); s.Expr != nil {
			b.into(v.place(), s.Expr)
		}
	default:
		source := b.expr(s.Expr)
		if source.typ != nil && source.typ.Kind == model.KindUserData && isPointer(v.c) && !changes(b.fn.Body, s.Name) {
			v.typ = source.typ // it need not be a valid pointer
		}
		b.initialize(b.typed(source, v.typ).code, result{v.name, v.typ})
	}
	if v.excuse = code("_ = $", jen.Id(v.name)); b.hoist {
		b.hoisted = append(b.hoisted, v.excuse)
	} else {
		b.statements = append(b.statements, v.excuse)
	}
}

func (b *body) branch(condition value, then, otherwise func()) {
	test := b.condition(condition).code
	first, second := b.nested(then), b.nested(otherwise)
	if second == nil {
		b.emit("if $ {$\n}", test, lines(first...))
	} else {
		b.emit("if $ {$\n} else {$\n}", test, lines(first...), lines(second...))
	}
}

func (b *body) returnStatement(e *model.Expr) {
	switch {
	case e == nil:
		b.leave(nil, b.currentErrno())
	case e.Op == model.OpChoose && b.folded(e) == nil:
		b.when(b.condition(b.expr(e.Args[0])), func() { b.returnStatement(e.Args[1]) })
		b.returnStatement(e.Args[2])
	case b.errno == nil && callsC(unconverted(e)):
		v, errno := b.callC(unconverted(e), true, b.reportsErrno())
		v = b.reconvert(v, e)
		b.leave(&v, errno)
	default:
		v := b.expr(e)
		b.leave(&v, b.currentErrno())
	}
}

func unconverted(e *model.Expr) *model.Expr {
	for e.Op == model.OpConvert {
		e = e.Args[0]
	}
	return e
}

// reconvert applies to v the conversions that unconverted took off e.
func (b *body) reconvert(v value, e *model.Expr) value {
	if e.Op != model.OpConvert {
		return v
	}
	return b.convert(b.reconvert(v, e.Args[0]), e.Type)
}

func (b *body) loop(s *model.Stmt) flow {
	broke, repeats := b.broke, b.repeats
	defer func() { b.broke, b.repeats = broke, repeats }()
	b.broke, b.repeats = false, true

	var head jen.Code = jen.Null()
	always := s.Expr == nil || b.folded(s.Expr).is(1)
	test := func() {
		if !always {
			b.when(b.not(b.expr(s.Expr)), func() { b.statement(&model.Stmt{Kind: model.StmtBreak}) })
		}
	}
	// Between two rounds a do loop tests, and a for loop runs its last clause.
	var between func()
	if s.Kind == model.StmtDo && !always {
		between = test
	} else if s.Post != nil {
		between = func() { b.effect(s.Post) }
	}
	inner := b.nested(func() {
		if between != nil && continues(s.Body) {
			again := named(b.newName("again"), boolType, boolType)
			head = code("$ := false; ; $ = true", again.code, again.code)
			b.when(again, between)
			between = nil
		}
		if s.Kind == model.StmtLoop {
			test()
		}
		if b.list(s.Body) == goesOn && between != nil {
			between()
		}
	})
	if b.emit("for $ {$\n}", head, lines(inner...)); b.broke {
		return goesOn
	}
	return terminates
}

func (b *body) switchStatement(s *model.Stmt) flow {
	tag := b.typed(b.expr(s.Expr), s.Expr.Type)
	broke := b.broke
	defer func() { b.broke = broke }()
	b.broke = false

	var clauses, values []jen.Code
	end, hasDefault := terminates, false
	for i, c := range s.Body {
		last := i == len(s.Body)-1
		if c.Expr != nil {
			values = append(values, b.as(b.expr(c.Expr), s.Expr.Type).code)
			if len(c.Body) == 0 && !last && s.Body[i+1].Expr != nil {
				continue
			}
		}
		head := code("case $:", jen.List(values...))
		if values = nil; c.Expr == nil {
			head, hasDefault = code("default:"), true
		}
		list := c.Body
		closed := len(list) > 0 && list[len(list)-1].Kind == model.StmtBreak
		if closed {
			list = list[:len(list)-1]
		}
		clauses = append(append(clauses, head), b.nested(func() {
			if ends := b.list(list); ends == goesOn && !closed && !last {
				b.emit("fallthrough")
			} else if end = max(end, ends); ends == goesOn && !last && len(b.labels) > 0 {
				b.emit("break") // the case may end in a label, which needs a statement
			}
		})...)
	}
	if b.emit("switch $ {$\n}", tag.code, lines(clauses...)); b.broke || !hasDefault {
		return goesOn
	}
	return end
}
