package emit

import (
	"go/token"
	"math/big"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/model"
)

// expr translates e for its value. What Go cannot do inside an expression is
// emitted as statements first.
func (b *body) expr(e *model.Expr) value {
	switch e.Op {
	case model.OpConst:
		return b.namedConstant(e)
	case model.OpSizeof, model.OpAlignof, model.OpOffsetof:
		return b.measure(e)
	case model.OpVar:
		if v := b.variables[e.Name]; v != nil && v.fixed != nil {
			return *v.fixed
		}
		return b.load(b.object(e))
	case model.OpErrno, model.OpMember, model.OpDeref:
		return b.load(b.object(e))
	case model.OpString:
		return value{code: code("unsafe.StringData($)", jen.Lit(e.Value+"\x00")), typ: pointerTo(byteType), c: e.Type}
	case model.OpSymbol:
		return b.symbolAddress(e)
	case model.OpAddress:
		return b.convert(b.addressOf(b.object(e.Args[0])), e.Type)
	case model.OpAdvance:
		p, count := b.expr(e.Args[0]), b.expr(e.Args[1])
		if size := b.sizeOf(element(e.Type)); !size.n.is(1) {
			count = b.binary("*", int64Type, count, b.convert(size, int64Type))
		}
		return b.advance(p, count, e.Type)
	case model.OpConvert:
		return b.converted(e)
	case model.OpNegate, model.OpComplement:
		return b.unary(e.Op, e.Type, b.expr(e.Args[0]))
	case model.OpNot:
		return b.convert(b.not(b.expr(e.Args[0])), e.Type)
	case model.OpByteSwap:
		return b.byteSwap(e.Type, b.expr(e.Args[0]))
	case model.OpLeadingZeros, model.OpTrailingZeros, model.OpCountOnes:
		return b.countBits(e, b.expr(e.Args[0]))
	case "&&", "||":
		return b.convert(b.logical(e), e.Type)
	case model.OpChoose:
		if n := b.folded(e); n != nil {
			return b.constant(n, e.Type)
		}
		v := &variable{name: b.newName("chosen"), typ: e.Type, c: e.Type}
		b.declare(v.name, v.typ)
		b.into(v.place(), e)
		return b.load(v.place())
	case model.OpAssign:
		target := b.object(e.Args[0])
		if target.variable != nil || target.bits != 0 {
			b.into(target, e.Args[1])
			return b.load(target)
		}
		v := b.settle("assigned", b.expr(e.Args[1]), target.typ)
		b.store(target, v)
		return b.convert(v, e.Type)
	case model.OpBlock:
		b.list(e.Body)
		return b.expr(e.Args[0])
	case model.OpCall, model.OpCallSymbol, model.OpCallSlot:
		return b.call(e, true)
	case model.OpCopy, model.OpClear:
		destination := b.settle("destination", b.expr(e.Args[0]), voidPointer)
		b.fill(e, destination)
		return destination
	}
	if accessors[e.Op] != "" {
		return b.access(e, true)
	}
	if _, ok := operators[e.Op]; !ok {
		panic("the operation " + string(e.Op) + " has no value")
	}
	return b.binary(e.Op, e.Type, b.expr(e.Args[0]), b.expr(e.Args[1]))
}

// effect translates e where its value is not used.
func (b *body) effect(e *model.Expr) {
	switch e.Op {
	case model.OpConvert:
		b.effect(e.Args[0])
	case model.OpAssign:
		b.into(b.object(e.Args[0]), e.Args[1])
	case model.OpBlock:
		if b.list(e.Body) == goesOn && len(e.Args) > 0 {
			b.effect(e.Args[0])
		}
	case model.OpChoose:
		b.branch(b.expr(e.Args[0]), func() { b.effect(e.Args[1]) }, func() { b.effect(e.Args[2]) })
	case model.OpCall, model.OpCallSymbol, model.OpCallSlot:
		b.call(e, false)
	case model.OpCopy, model.OpClear:
		b.fill(e, b.expr(e.Args[0]))
	case model.OpAssert:
		b.refuseArgument(b.not(b.expr(e.Args[0])), "an assertion in the header does not hold")
	case model.OpNeed:
		// C code that calls the function has no slice.
		if name := b.slices[e.Name]; name != "" {
			least := b.typed(b.expr(e.Args[0]), uint64Type)
			b.refuseArgument(value{code: code("uint64(len($)) < $", jen.Id(name), least.operand(token.LSS.Precedence()+1))}, name+" is too short")
		}
	default:
		if accessors[e.Op] != "" {
			b.access(e, false)
		} else if v := b.expr(e); v.n == nil {
			b.emit("_ = $", v.code)
		}
	}
}

// into stores e in target.
func (b *body) into(target place, e *model.Expr) {
	switch {
	case e.Op == model.OpBlock:
		b.list(e.Body)
		b.into(target, e.Args[0])
	case e.Op == model.OpChoose && b.folded(e) == nil:
		b.branch(b.expr(e.Args[0]), func() { b.into(target, e.Args[1]) }, func() { b.into(target, e.Args[2]) })
	default:
		b.store(target, b.expr(e))
	}
}

func (g *generator) folded(e *model.Expr) numbers {
	return g.each(func(_ int, cpu fold.Target) *big.Int { return cpu.Value(e) })
}

func (b *body) converted(e *model.Expr) value {
	// Arithmetic on a pointer by way of an integer stays visible to the collector.
	if sum := e.Args[0]; isPointer(e.Type) && (sum.Op == "+" || sum.Op == "-") && width(sum.Type) == 8 {
		if base := sum.Args[0]; base.Op == model.OpConvert && isPointer(base.Args[0].Type) {
			p, bytes := b.expr(base.Args[0]), b.convert(b.expr(sum.Args[1]), int64Type)
			if sum.Op == "-" {
				bytes = b.unary(model.OpNegate, int64Type, bytes)
			}
			return b.advance(p, bytes, e.Type)
		}
	}
	return b.convert(b.expr(e.Args[0]), e.Type)
}

// logical translates && and ||, whose right side may not run at all.
func (b *body) logical(e *model.Expr) value {
	if n := b.folded(e); n != nil {
		return b.constant(n, e.Type)
	}
	x := b.condition(b.expr(e.Args[0]))
	var y value
	var name string
	steps := b.nested(func() {
		if y = b.condition(b.expr(e.Args[1])); len(b.statements) > 0 {
			name = b.newName("holds")
			b.emit("$ = $", jen.Id(name), y.code)
		}
	})
	if steps == nil {
		v := infix(x, e.Op, y, boolType, e.Type)
		v.n = b.exact(e.Op, e.Type, x, y)
		return v
	}
	b.take(name)
	b.initialize(x.code, result{name, boolType})
	v := named(name, boolType, e.Type)
	undecided := v
	if e.Op == "||" {
		undecided = b.not(v)
	}
	b.emit("if $ {$\n}", undecided.code, lines(steps...))
	return v
}

// fill translates memcpy and memset.
func (b *body) fill(e *model.Expr, destination value) {
	bytes := func(p, n value) jen.Code {
		return code("unsafe.Slice($, $)", b.typed(p, pointerTo(byteType)).code, n.code)
	}
	if e.Op == model.OpClear {
		b.emit("clear($)", bytes(destination, b.size(e.Args[1])))
		return
	}
	source, n := b.expr(e.Args[1]), b.size(e.Args[2])
	b.emit("copy($, $)", bytes(destination, n), bytes(source, n))
}

func (b *body) size(e *model.Expr) value {
	n := b.expr(e)
	if n.n != nil || n.stable && isNumber(n.typ) && within(n.typ, n.c) {
		return n
	}
	return b.define("size", n, uint64Type)
}

// portableErrnos are those that package syscall has on every system, with Linux's values.
var portableErrnos = map[string]string{
	"EPERM": "1", "ENOENT": "2", "EIO": "5", "EAGAIN": "11", "ENOMEM": "12", "EACCES": "13", "EFAULT": "14", "EBUSY": "16",
	"EEXIST": "17", "ENODEV": "19", "EINVAL": "22", "ENOSPC": "28", "ENOSYS": "38", "EOPNOTSUPP": "95",
}

func (g *generator) namedConstant(e *model.Expr) value {
	v := g.constant(g.folded(e), e.Type)
	if c := g.constants[e.Name]; c != nil && isScalar(c.Type) && g.constantValues(c).equal(v.n) {
		if v.code, v.precedence = qualified(c.Package, c.GoName), 0; c.Enum != "" {
			v.typ = enumType(g.enums[c.Enum])
		}
	} else if portableErrnos[e.Name] == e.Value && e.Values == nil {
		v.code, v.typ = jen.Qual("syscall", e.Name), errnoType
	}
	return v
}

func (g *generator) sizeOf(t *model.Type) value {
	return g.measure(&model.Expr{Op: model.OpSizeof, Type: uint64Type, Of: t})
}

// measure names the struct where it can, so that a reader sees what the number is.
func (g *generator) measure(e *model.Expr) value {
	v := value{typ: wordType, c: e.Type, n: g.folded(e), stable: true}
	if e.Of.Kind == model.KindRecord && e.Op == model.OpSizeof {
		v.code = code("unsafe.Sizeof(${})", g.typ(e.Of))
		return v
	}
	if e.Op == model.OpOffsetof {
		r := g.records[e.Of.Name]
		if m := g.layoutOf(r).members[e.Name]; !m.stored && token.IsExported(m.GoName) && !g.isHidden(r, m) {
			v.code = code("unsafe.Offsetof(${}.$)", g.typ(e.Of), jen.Id(m.GoName))
			return v
		}
	}
	return g.constant(v.n, e.Type)
}
