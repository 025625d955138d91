package verify

import (
	"debug/dwarf"
	"fmt"
	"go/token"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

// prototypes claims the types of p's functions, variables and callbacks.
func (c *claimer) prototypes(p *model.Package) {
	called := map[string]bool{}
	for _, f := range p.Functions {
		called[f.Symbol()] = called[f.Symbol()] || f.Linkage == model.LinkageExported
	}
	for _, f := range p.Functions {
		// Some helpers are those of a stand-in, and a macro has no type.
		if header, _, _ := strings.Cut(f.Position, ":"); f.Linkage != model.LinkageMacro && f.Linkage != model.LinkageMember && slices.Contains(p.Headers, header) {
			c.typed("the type of "+f.Symbol(), f.Symbol(), funcType(f))
		}
		model.Walk(f.Body, nil, func(e *model.Expr) {
			if e.Op == model.OpCallSymbol && e.Value == p.Library && !e.Variadic && !called[e.Name] {
				t := &model.Type{Kind: model.KindFunc, Elem: e.Type}
				for _, arg := range e.Args {
					t.Params = append(t.Params, arg.Type)
				}
				called[e.Name] = true
				c.typed("the type of "+e.Name, e.Name, t)
			}
		})
	}
	for _, v := range p.Variables {
		c.typed("the type of "+v.Name, v.Name, v.Type)
	}
	for _, f := range p.Callbacks {
		// Any other is checked as a parameter or a member.
		if !strings.Contains(f.Name, ".") {
			c.typed("the type "+f.Name, f.Name, funcType(f))
		}
	}
}

func funcType(f *model.Function) *model.Type {
	t := &model.Type{Kind: model.KindFunc, Elem: f.Result, Variadic: f.Variadic != nil}
	for i, p := range f.Params {
		if f.Variadic == nil || i < f.Variadic.Declared {
			t.Params = append(t.Params, p.Type)
		}
	}
	return t
}

// typed claims the type of a C expression, which the debugging information tells.
func (c *claimer) typed(subject, expression string, want *model.Type) {
	c.claims = append(c.claims, claim{
		subject: subject, want: want.String(),
		define: func(v string) string { return typeOf(expression) + " *" + v + " = 0;" },
		read: func(v compiled) string {
			pointer, ok := v.typ.(*dwarf.PtrType)
			if !ok {
				return "of no known type"
			}
			if difference := c.differs(want, pointer.Type); difference != "" {
				return fmt.Sprintf("%s (%s)", pointer.Type, difference)
			}
			return want.String()
		},
	})
}

// underlying drops typedefs and qualifiers.
func underlying(t dwarf.Type) dwarf.Type {
	switch x := t.(type) {
	case *dwarf.TypedefType:
		return underlying(x.Type)
	case *dwarf.QualType:
		return underlying(x.Type)
	case nil:
		return new(dwarf.VoidType)
	}
	return t
}

// isVaList reports whether t is a va_list, or on amd64 what a parameter of that type decays to.
func (c *claimer) isVaList(t dwarf.Type) bool {
	switch x := underlying(t).(type) {
	case *dwarf.StructType:
		return x.StructName == "__va_list"
	case *dwarf.ArrayType:
		return c.isVaList(&dwarf.PtrType{Type: x.Type})
	case *dwarf.PtrType:
		record, ok := underlying(x.Type).(*dwarf.StructType)
		return ok && strings.HasSuffix(record.StructName, "__va_list_tag") ||
			x.Type.String() == map[string]string{"ppc64le": "char", "riscv64": "void"}[c.target.CPU]
	}
	return false
}

// differs says how gcc's type is not t, or returns "".
func (c *claimer) differs(t *model.Type, theirs dwarf.Type) string {
	if c.isVaList(theirs) && (t.Name == "__builtin_va_list" || t.Kind == model.KindPointer && t.Elem.Kind == model.KindVoid) {
		return ""
	}
	same := false
	switch x := underlying(theirs).(type) {
	case *dwarf.VoidType:
		same = t.Kind == model.KindVoid
	case *dwarf.BoolType:
		same = t.Kind == model.KindBool
	case *dwarf.FloatType:
		same = t.Kind == model.KindFloat && t.Size == x.Size()
	case *dwarf.EnumType:
		// The debugging information passes over a typedef's mode. An enum's size has a claim of its own.
		named, _ := theirs.(*dwarf.TypedefType)
		same = (t.Kind == model.KindEnum || t.Kind == model.KindInt) && (t.Size == x.Size() || named != nil && named.Name == t.Name)
	case *dwarf.IntType, *dwarf.CharType:
		same = (t.Kind == model.KindInt || t.Kind == model.KindChar) && t.Size == x.Size() && c.signed(t)
	case *dwarf.UintType, *dwarf.UcharType:
		same = (t.Kind == model.KindInt || t.Kind == model.KindChar) && t.Size == x.Size() && !c.signed(t)
	case *dwarf.StructType:
		if t.Kind == model.KindRecord {
			return c.recordDiffers(c.target.Records[t.Name], x)
		}
	case *dwarf.ArrayType:
		if t.Kind == model.KindArray && t.LenOn(c.target.CPU) == max(x.Count, 0) {
			return c.differs(t.Elem, x.Type)
		}
	case *dwarf.PtrType:
		if f, ok := underlying(x.Type).(*dwarf.FuncType); ok {
			return c.differs(t, f)
		} else if t.Kind == model.KindPointer {
			return c.differs(t.Elem, x.Type)
		}
	case *dwarf.FuncType:
		if t.Kind == model.KindFunc {
			return c.funcDiffers(t, x)
		}
	}
	if same {
		return ""
	}
	return fmt.Sprintf("%s is not %s", underlying(theirs), t)
}

// recordDiffers finds a type for which a Go program could make too little room.
func (c *claimer) recordDiffers(r *model.Record, theirs *dwarf.StructType) string {
	if size := r.Size[c.target.CPU]; theirs.Incomplete || size == theirs.Size() || r.Size == nil && !token.IsExported(r.GoName) {
		return ""
	} else if r.Size != nil {
		return fmt.Sprintf("%s has %d bytes, not %d", r.Name, theirs.Size(), size)
	}
	return fmt.Sprintf("%s has %d bytes, and is not defined where genverbs looked", r.Name, theirs.Size())
}

func (c *claimer) funcDiffers(t *model.Type, theirs *dwarf.FuncType) string {
	params, open := theirs.ParamType, false
	if last := len(params) - 1; last >= 0 {
		if _, open = params[last].(*dwarf.DotDotDotType); open {
			params = params[:last]
		}
	}
	// gcc describes () as it would (...).
	if len(params) != len(t.Params) || open != t.Variadic && len(params) > 0 {
		return "the parameters differ in number"
	}
	for i, p := range params {
		if difference := c.differs(t.Params[i], p); difference != "" {
			return difference
		}
	}
	return c.differs(t.Elem, theirs.ReturnType)
}
