package probe

import (
	"reflect"
	"strconv"

	"github.com/genverbs/verbs/gen/model"
)

// arguments is one call's input, in the forms of both languages.
type arguments struct {
	c      [maxArgs]uint64
	goArgs []reflect.Value
	// locals holds, by parameter, the variables that a C caller would declare
	// where Go's function declares its own.
	locals map[string][]byte
}

// choose draws arguments for f, whose plain Go form has the type fn.
func (w *world) choose(f *model.Function, fn reflect.Type) *arguments {
	a := &arguments{locals: map[string][]byte{}}
	slices := map[string]reflect.Value{}
	for i, p := range f.Params {
		switch p.Role {
		case model.RoleLength, model.RoleByteLength: // once the slices are known
		case model.RoleSize:
			a.c[i] = uint64(w.types.size(f.Param(p.Of).Type.Elem, cpu))
		case model.RoleOut, model.RoleResultLength:
			a.locals[p.Name] = aligned(w.types.size(p.Type.Elem, cpu))
			a.c[i] = address(a.locals[p.Name])
		default:
			var v reflect.Value
			a.c[i], v = w.argument(f, p, fn.In(len(a.goArgs)), a)
			a.goArgs, slices[p.Name] = append(a.goArgs, v), v
		}
	}
	for i, p := range f.Params {
		switch s := slices[p.Of]; p.Role {
		case model.RoleLength:
			a.c[i] = uint64(s.Len())
		case model.RoleByteLength:
			a.c[i] = uint64(s.Len()) * uint64(s.Type().Elem().Size())
		}
	}
	return a
}

func (w *world) argument(f *model.Function, p *model.Param, t reflect.Type, a *arguments) (uint64, reflect.Value) {
	switch p.Role {
	case model.RoleSlice:
		return w.slice(p, t, isCounted(f, p), needOf(f, p) != "")
	case model.RoleString, model.RoleOptionalString:
		text := oneOf(w.rng, "", "x", "mlx5_"+strconv.Itoa(w.rng.Int()))
		if text == "" && p.Role == model.RoleOptionalString {
			return 0, reflect.ValueOf(text)
		}
		a.locals[p.Name] = append([]byte(text), 0)
		return address(a.locals[p.Name]), reflect.ValueOf(text)
	}
	v := w.value(p.Type, 16)
	if p.As != nil && p.As.IsInteger() {
		v = narrow(v, p.As)
		return narrow(v, p.Type), scalar(t, v)
	}
	if p.Type.Kind == model.KindPointer && v != 0 {
		w.arguments = append(w.arguments, v)
	}
	return v, scalar(t, v)
}

func isCounted(f *model.Function, slice *model.Param) bool {
	for _, p := range f.Params {
		if p.Of == slice.Name {
			return true
		}
	}
	return false
}

// checkedLength is that of a slice whose length a rule's expression checks, so that some pass and some fail.
const checkedLength = 600

// needOf returns that expression, if any.
func needOf(f *model.Function, slice *model.Param) (source string) {
	model.Walk(f.Body, nil, func(e *model.Expr) {
		if e.Op == model.OpNeed && e.Name == slice.Name {
			source = e.Value
		}
	})
	return source
}

func (w *world) slice(p *model.Param, t reflect.Type, counted, checked bool) (uint64, reflect.Value) {
	n := max(p.Type.Len, maxElements)
	if checked {
		n = checkedLength
	} else if counted {
		n = w.rng.Int64N(maxElements)
	}
	if n = max(n, p.MinLength); n == 0 {
		return 0, reflect.Zero(t)
	}
	// Spare capacity shows a function that takes cap for len.
	memory := w.allocate((n + 1) * int64(t.Elem().Size()))
	w.fill(memory, &model.Type{Kind: model.KindArray, Elem: p.Type.Elem, Len: n}, true)
	if p.Type.Elem.Kind == model.KindVoid {
		w.objects[p.Type.Elem.String()] = []uint64{address(memory)}
	}
	return address(memory), reflect.SliceAt(t.Elem(), pointer(address(memory)), int(n+1)).Slice(0, int(n))
}
