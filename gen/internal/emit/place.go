package emit

import (
	"go/token"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/model"
)

// place is a C object: something that can be read, written or pointed at.
type place struct {
	// typ is its type in Go, and c that in C.
	typ, c *model.Type

	// code names it in Go. If it is *p, then pointer is p.
	code, pointer jen.Code
	// variable is set if it is a whole local variable.
	variable *variable

	// A place without code lies in plain bytes at address. A bitfield starts
	// bitOffset bits further.
	address   jen.Code
	bits      int64
	bitOffset jen.Code
	// computed, if set, is the address of a place that has code, found without
	// touching memory. For &p.f, Go reads *p to check for nil, and a device may notice.
	computed jen.Code
	// getter and setter, if set, are the methods that reach it.
	getter, setter jen.Code
}

// object translates an expression that designates a place.
func (b *body) object(e *model.Expr) place {
	switch e.Op {
	case model.OpVar:
		v := b.variables[e.Name]
		if v == nil {
			panic("no variable is named " + e.Name)
		}
		return v.place()
	case model.OpErrno:
		return b.errnoPlace()
	case model.OpDeref:
		return b.deref(b.expr(e.Args[0]))
	case model.OpMember:
		return b.member(b.object(e.Args[0]), e.Name)
	}
	// A struct that a call returned, for one.
	return place{typ: e.Type, c: e.Type, code: b.define("temp", b.expr(e), e.Type).code}
}

func (b *body) deref(p value) place {
	t := p.c.Elem
	switch {
	case p.pointee != nil && p.pointee.c.String() == t.String():
		return *p.pointee
	case p.untypedMemory:
		return place{typ: t, c: t, address: b.cast(p, voidPointer).code}
	}
	pointer := b.typed(p, pointerTo(t))
	return place{typ: t, c: t, code: code("*$", pointer.operand(token.UnaryPrec)), pointer: pointer.operand(token.HighestPrec)}
}

func (b *body) member(base place, name string) place {
	r := b.records[base.c.Name]
	m := b.layoutOf(r).members[name]
	if base.code == nil || b.isHidden(r, m) || m.isFlexible() {
		return b.rawMember(base, m)
	}
	selector := func(name string) jen.Code {
		if base.pointer != nil {
			return code("$.$", base.pointer, jen.Id(name))
		}
		return code("$.$", base.code, jen.Id(name))
	}
	if base.variable != nil {
		base.variable.use()
	}
	if !m.stored {
		p := place{typ: m.shown(), c: m.Type, code: selector(m.GoName)}
		// The start of a container may not exist: an older library's verbs_context
		// lacks the first members. For p.f, Go may read that start to check for nil.
		if b.containers[base.c.Name] && base.pointer != nil {
			offset := code("unsafe.Offsetof(${}.$)", b.typ(base.typ), jen.Id(m.GoName))
			p.pointer = code("(*$)(unsafe.Add(unsafe.Pointer($), $))", b.typ(p.typ), base.pointer, offset)
			p.code = code("*$", p.pointer)
			return p
		}
		if b.hasVolatile && (base.pointer != nil || base.computed != nil) {
			p.computed = b.rawMember(base, m).address
		}
		return p
	}
	p := b.rawMember(base, m)
	p.getter, p.setter = selector(m.GoName), selector(m.setter)
	return p
}

// isHidden reports whether the package cannot count on a Go name for m. A package
// that is for more CPUs may have made a method of what would be a field here.
func (g *generator) isHidden(r *model.Record, m *member) bool {
	return r.Package != "" && (!token.IsExported(m.GoName) || len(r.Size) != len(g.targets))
}

// rawMember reaches m by its offset.
func (b *body) rawMember(base place, m *member) place {
	p := place{typ: m.shown(), c: m.Type, address: b.cast(b.addressOf(base), voidPointer).code, bits: m.Bits}
	hint := "offsetOf" + b.records[base.c.Name].GoName + capital(m.GoName)
	if m.Bits != 0 {
		p.bitOffset = b.number(hint, b.each64(func(_ int, cpu fold.Target) int64 { return m.BitOffset[cpu.CPU] }))
	} else if offset := b.offset(m.Field); !offset.is(0) {
		p.address = code("unsafe.Add($, $)", p.address, b.number(hint, offset))
	}
	return p
}

func (b *body) addressOf(p place) value {
	v := value{typ: pointerTo(p.typ), c: pointerTo(p.c), pointee: &p}
	switch {
	case p.code == nil:
		v.code, v.typ, v.untypedMemory = p.address, voidPointer, true
	case p.pointer != nil:
		v.code = p.pointer
	case p.computed != nil:
		v.code, v.typ = p.computed, voidPointer
	default:
		v.code, v.precedence = code("&$", p.code), token.UnaryPrec
	}
	if p.variable != nil {
		p.variable.use()
	}
	return v
}

func (b *body) load(p place) value {
	v := value{typ: p.typ, c: p.c}
	switch {
	case p.variable != nil:
		p.variable.use()
		v.code, v.stable = p.code, true
	case p.pointer != nil:
		v.code, v.precedence = p.code, token.UnaryPrec
	case p.code != nil:
		v.code = p.code
	case p.getter != nil:
		v.code = code("$()", p.getter)
	case p.bits != 0:
		return b.loadBits(p)
	default:
		v.code = code("ffi.Load[$]($)", b.typ(p.typ), p.address)
	}
	return v
}

func (b *body) loadBits(p place) value {
	v := value{code: code("ffi.LoadBits($, $, $)", p.address, p.bitOffset, decimal(p.bits)), typ: uint64Type, c: p.c}
	rest := decimal(64 - p.bits)
	switch {
	case p.c.Kind == model.KindBool:
		v.c = uint64Type
		return b.convert(v, p.c)
	case p.c.Kind == model.KindChar:
		// The sign, where there is one, comes from shifting the field to the top of a char.
		rest = decimal(8 - p.bits)
		v.code, v.typ = code("$(byte($) << $) >> $", b.support("charToInt"), v.code, rest, rest), int32Type
		v.precedence = token.SHR.Precedence()
	case p.c.Signed:
		v.code, v.typ, v.precedence = code("int64($ << $) >> $", v.code, rest, rest), int64Type, token.SHR.Precedence()
	}
	return v
}

func (b *body) store(p place, v value) {
	switch {
	case p.code != nil:
		b.emit("$ = $", p.code, b.as(v, p.typ).code)
	case p.setter != nil:
		b.emit("$($)", p.setter, b.as(v, p.typ).code)
	case p.bits != 0:
		b.emit("ffi.StoreBits($, $, $, $)", p.address, p.bitOffset, decimal(p.bits), b.as(v, uint64Type).code)
	default:
		b.emit("ffi.Store($, $)", p.address, b.typed(v, p.typ).code)
	}
}
