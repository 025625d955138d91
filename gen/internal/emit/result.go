package emit

import (
	"cmp"
	"slices"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

func convention(f *model.Function) model.Convention { return cmp.Or(f.Errors, model.ConventionNone) }

// reportsErrno says whether the function's error may come from errno.
func (b *body) reportsErrno() bool {
	c := convention(b.fn)
	return c != model.ConventionNone && c != model.ConventionNullUnsupported
}

// mainResult describes what Go makes of the C result, if anything.
func (b *body) mainResult() (name string, typ, zero jen.Code) {
	f := b.fn
	shown := cmp.Or(f.ResultAs, f.Result)
	switch convention(f) {
	case model.ConventionErrno, model.ConventionMinusOne, model.ConventionCode:
		return "", nil, nil
	case model.ConventionPoll:
		return "found", jen.Bool(), jen.False()
	case model.ConventionValue, model.ConventionCount, model.ConventionCountOrCode:
		shown = countType(f)
	}
	switch {
	case f.Result.Kind == model.KindVoid:
		return "", nil, nil
	case f.ResultString:
		return "text", jen.String(), jen.Lit("")
	case f.ResultLength != "":
		return "result", code("[]$", b.typ(element(f.Result))), jen.Nil()
	}
	return "result", b.typ(shown), b.zero(shown)
}

// statusEnum returns the enum that names f's results, or nil.
func statusEnum(f *model.Function) *model.Type {
	if t := cmp.Or(f.ResultAs, f.Result); t.Kind == model.KindEnum {
		return t
	}
	return nil
}

// countType is that of a result that is not a failure.
func countType(f *model.Function) *model.Type { return cmp.Or(f.ResultAs, statusEnum(f), intType) }

// declareResults puts the C result first, then the outs, then the error.
func (b *body) declareResults(s *signature) {
	name, typ, zero := b.mainResult()
	declare := func(name string, typ jen.Code) {
		if s.outs != nil {
			typ = code("$ $", jen.Id(name), typ)
		}
		s.results = append(s.results, typ)
	}
	if typ != nil {
		if s.outs != nil {
			name = b.newName(name)
		}
		declare(name, typ)
	}
	for _, o := range s.outs {
		declare(o.name, b.typ(o.shown))
	}
	values := func(main jen.Code) (list []jen.Code) {
		if typ != nil {
			list = append(list, main)
		}
		for _, o := range s.outs {
			list = append(list, b.as(b.load(o.storage.place()), o.shown).code)
		}
		return list
	}
	if s.fails {
		declare("err", jen.Error())
		b.names["err"] = s.outs != nil
		b.failure = func() []jen.Code { return values(zero) }
	}
	succeed := func(main jen.Code) {
		list := values(main)
		if s.fails {
			list = append(list, jen.Nil())
		}
		b.emit("return $", jen.List(list...))
	}
	b.leave = func(result *value, errno jen.Code) {
		if result == nil {
			succeed(nil)
		} else {
			b.interpret(*result, errno, succeed)
		}
	}
}

// interpret returns the C result v, or the error that it stands for.
func (b *body) interpret(v value, errno jen.Code, succeed func(main jen.Code)) {
	f, name := b.fn, jen.Lit(b.fn.Name)
	c := convention(f)
	if c == model.ConventionNone {
		succeed(b.shownResult(v))
		return
	}
	// A constant result decides now which way the function ends.
	decided := false
	when := func(condition value, end func()) {
		if decided || condition.n.is(0) {
			return
		}
		if decided = condition.n.is(1); decided {
			end()
		} else {
			b.when(b.condition(condition), end)
		}
	}
	otherwise := func(end func()) { when(b.constant(b.everywhere(1), int32Type), end) }
	failing := func(format string, args ...jen.Code) func() { return func() { b.fail(code(format, args...)) } }

	if c == model.ConventionNull || c == model.ConventionNullUnsupported {
		if c == model.ConventionNullUnsupported {
			errno = code("syscall.EOPNOTSUPP")
		}
		v = b.settle("p", v, cmp.Or(f.ResultAs, f.Result))
		when(b.not(v), failing("ffi.ErrnoError($, $)", name, errno))
		otherwise(func() { succeed(b.shownResult(v)) })
		return
	}

	signed := f.Result
	if !signed.Signed && c != model.ConventionCode {
		signed = integerType(signed.Size, true)
		v = b.convert(v, signed)
	}
	if v.n == nil {
		v = b.settle("status", v, signed)
	}
	is := func(op model.Op, n int64) value {
		return b.binary(op, int32Type, v, b.constant(b.everywhere(n), signed))
	}
	status := b.as(v, intType).code
	byStatus, byErrno, byCode := failing("ffi.StatusError($, $, $)", name, status, errno),
		failing("ffi.ErrnoError($, $)", name, errno), failing("ffi.CodeError($, $, $)", name, status, errno)
	if enum := statusEnum(f); enum != nil {
		byCode = failing("ffi.EnumError($, $, $)", name, b.typed(v, enumType(b.enums[enum.Name])).code, errno)
	}
	fail := map[model.Convention]func(){
		model.ConventionErrno: byStatus, model.ConventionCount: byStatus, model.ConventionPoll: byStatus,
		model.ConventionMinusOne: byErrno, model.ConventionValue: byErrno,
		model.ConventionCode: byCode, model.ConventionCountOrCode: byCode,
	}[c]
	switch {
	case fail == nil:
		panic("the unknown error convention " + string(c))
	case c == model.ConventionPoll:
		enoent := b.namedConstant(&model.Expr{Op: model.OpConst, Type: f.Result, Name: "ENOENT", Value: portableErrnos["ENOENT"]})
		when(is("==", 0), func() { succeed(jen.True()) })
		when(b.binary("==", int32Type, v, enoent), func() { succeed(jen.False()) })
		otherwise(fail)
	case slices.Contains([]model.Convention{model.ConventionValue, model.ConventionCount, model.ConventionCountOrCode}, c):
		when(is("<", 0), fail)
		otherwise(func() { succeed(b.as(v, countType(f)).code) })
	default:
		when(is("!=", 0), fail)
		otherwise(func() { succeed(nil) })
	}
}

func (b *body) shownResult(v value) jen.Code {
	f := b.fn
	switch {
	case f.ResultString:
		return code("ffi.GoString($)", b.as(v, pointerTo(byteType)).code)
	case f.ResultLength != "":
		length := b.expr(&model.Expr{Op: model.OpVar, Name: f.ResultLength})
		if isPointer(length.c) {
			length = b.load(b.deref(length))
		}
		return code("unsafe.Slice($, $)", b.typed(v, pointerTo(element(f.Result))).code, length.code)
	}
	return b.as(v, cmp.Or(f.ResultAs, f.Result)).code
}
