package emit

import (
	"cmp"
	"math/big"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

// signature is that of an exported function.
type signature struct {
	params, results []jen.Code
	// fails says that the last result is an error.
	fails bool
	// names maps a C parameter to its Go name.
	names map[string]string
	// outs are the C parameters that Go returns.
	outs []out
}

// out is a result that C gives through a pointer.
type out struct {
	name  string
	shown *model.Type
	// storage is what C writes to. It is the named result, if that has C's width.
	storage *variable
}

// signature declares the Go function's parameters and results, and emits the
// code that turns them into C's parameters.
func (b *body) signature(direct bool, t traits) *signature {
	f := b.fn
	s := &signature{names: map[string]string{}, fails: t.symbol || f.Linkage == model.LinkageMember || convention(f) != model.ConventionNone}
	if direct {
		b.stack = jen.Id(b.newName("s"))
		s.params = append(s.params, code("$ *ffi.Stack", b.stack))
	}
	for _, p := range f.Params {
		s.names[p.Name] = b.newName(cmp.Or(p.GoName, lowerCamel(p.Name)))
		name := jen.Id(s.names[p.Name])
		switch p.Role {
		case "":
			s.params = append(s.params, code("$ $", name, b.typ(cmp.Or(p.As, p.Type))))
		case model.RoleSlice:
			b.slices[p.Name] = s.names[p.Name]
			s.params = append(s.params, code("$ []$", name, b.typ(element(p.Type))))
		case model.RoleString, model.RoleOptionalString:
			s.params = append(s.params, code("$ string", name))
		case model.RoleOut:
			s.outs = append(s.outs, b.newOut(p, s.names[p.Name]))
		}
	}
	b.declareResults(s)
	for _, p := range f.Params {
		v := b.parameter(s, p)
		if changes(f.Body, p.Name) && (v.fixed != nil || !b.identical(v.typ, p.Type)) {
			b.variables[p.Name] = v
			copied := &variable{name: b.newName("c" + capital(s.names[p.Name])), typ: p.Type, c: p.Type}
			b.initialize(b.typed(b.expr(&model.Expr{Op: model.OpVar, Name: p.Name}), p.Type).code, result{copied.name, p.Type})
			b.emit("_ = $", jen.Id(copied.name))
			v = copied
		}
		b.variables[p.Name] = v
	}
	return s
}

func (b *body) newOut(p *model.Param, name string) out {
	c := p.Type.Elem
	o := out{name: name, shown: cmp.Or(p.As, c)}
	o.storage = &variable{name: name, typ: o.shown, c: c}
	if isScalar(c) && (width(o.shown) != width(c) || o.shown.Kind == model.KindBool && c.Kind != model.KindBool) {
		o.storage = &variable{name: b.newName("c" + capital(name)), typ: c, c: c}
		b.declare(o.storage.name, c)
	}
	return o
}

func sliceData(slice jen.Code, c *model.Type) value {
	return value{code: code("unsafe.SliceData($)", slice), typ: pointerTo(element(c)), c: c}
}

// parameter returns what the C code sees as p.
func (b *body) parameter(s *signature, p *model.Param) *variable {
	name := s.names[p.Name]
	var v value
	switch p.Role {
	case "":
		return &variable{name: name, typ: cmp.Or(p.As, p.Type), c: p.Type}
	case model.RoleSlice:
		if p.MinLength > 0 {
			least := big.NewInt(p.MinLength)
			b.refuseArgument(value{code: code("len($) < $", jen.Id(name), literal(least))}, name+" is shorter than "+least.String())
		} else if !isCounted(b.fn, p) {
			b.refuseArgument(value{code: code("$ == nil", jen.Id(name))}, name+" is nil")
		}
		v = sliceData(jen.Id(name), p.Type)
	case model.RoleLength, model.RoleByteLength:
		v = value{code: code("len($)", jen.Id(s.names[p.Of])), typ: intType, c: intType}
		if size := b.sizeOf(element(b.fn.Param(p.Of).Type)); p.Role == model.RoleByteLength && !size.n.is(1) {
			v = b.binary("*", intType, v, b.convert(size, intType))
		}
		v.c = p.Type
		b.checkLength(v, s.names[p.Of])
	case model.RoleSize:
		v = b.convert(b.sizeOf(b.fn.Param(p.Of).Type.Elem), p.Type)
	case model.RoleOut:
		for _, o := range s.outs {
			if o.name == name {
				v = b.convert(b.addressOf(o.storage.place()), p.Type)
			}
		}
	case model.RoleResultLength:
		length := &variable{name: name, typ: p.Type.Elem, c: p.Type.Elem}
		b.declare(name, length.typ)
		v = b.addressOf(length.place())
	case model.RoleString, model.RoleOptionalString:
		v = b.cString(name, p)
	default:
		panic("the parameter " + p.Name + " has the unknown role " + string(p.Role))
	}
	return &variable{fixed: &v}
}

func isCounted(f *model.Function, slice *model.Param) bool {
	for _, p := range f.Params {
		if p.Of == slice.Name && (p.Role == model.RoleLength || p.Role == model.RoleByteLength) {
			return true
		}
	}
	return false
}

// checkLength refuses a length that its C type would cut short.
func (b *body) checkLength(length value, slice string) {
	bits := uint(8 * length.c.Size)
	if bits == 64 {
		return
	}
	if length.c.Signed {
		bits--
	}
	most := new(big.Int).SetUint64(1<<bits - 1)
	b.refuseArgument(value{code: code("uint64($) > $", length.code, literal(most))}, slice+" is too long")
}

func (b *body) cString(name string, p *model.Param) value {
	textName, okName := b.newName("c"+capital(name)), b.newName("ok")
	text, ok := named(textName, pointerTo(byteType), p.Type), named(okName, boolType, boolType)
	b.initialize(code("ffi.CString($)", jen.Id(name)), result{textName, text.typ}, result{okName, boolType})
	b.refuseArgument(b.not(ok), name+" holds a NUL")
	if p.Role == model.RoleOptionalString {
		b.when(value{code: code(`$ == ""`, jen.Id(name))}, func() { b.emit("$ = nil", text.code) })
	}
	if b.fn.Linkage != model.LinkageExported && !uses(b.fn.Body, p.Name) {
		b.emit("_ = $", text.code)
	}
	return text
}
