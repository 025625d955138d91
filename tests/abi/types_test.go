package abi

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/model"
)

// The layout check asks gcc about what the model has. Its debugging information
// also shows what the model lacks, and the type of every member and parameter.
func TestTypesAreCompleteAndRight(t *testing.T) {
	s := pinned(t)
	for _, p := range s.Model.Packages {
		text, wanted := p.Prologue(), map[string]*model.Type{}
		declare := func(name, spelling string, t *model.Type) {
			text += fmt.Sprintf("__typeof__(%s) *check_%s;\n", spelling, name)
			wanted["check_"+name] = t
		}
		for _, f := range p.Functions {
			if f.Linkage != model.LinkageMacro {
				declare("function_"+f.Name, f.Symbol(), funcType(f))
			}
		}
		for _, r := range p.Records {
			if r.CName != "" && r.Package == "" {
				declare("type_"+r.Name, r.CName, &model.Type{Kind: model.KindPointer, Elem: &model.Type{Kind: model.KindRecord, Name: r.Name}})
			}
		}
		dir := source(t, text)
		s.GCC(t, runtime.GOARCH, dir, "-c", "-g", "-fno-eliminate-unused-debug-types", "main.c")

		m := &matcher{t: t, pkg: p, release: s.Config.Release.FS, seen: map[string]bool{}}
		eachDeclaration(t, filepath.Join(dir, "main.o"), func(tag dwarf.Tag, file, name string, declared dwarf.Type) {
			switch tag {
			case dwarf.TagVariable:
				if want := wanted[name]; want != nil {
					assert.True(t, m.same(declared, want), "%s is %s, and %s in the model", name, declared, want)
					delete(wanted, name)
				}
			case dwarf.TagStructType, dwarf.TagUnionType:
				assert.True(t, name == "" || !isPublic(p, file, name) || p.Record(name) != nil, "%s lacks %s", p.Name, declared)
			case dwarf.TagEnumerationType:
				for _, v := range declared.(*dwarf.EnumType).Val {
					assert.True(t, !isPublic(p, file, v.Name) || p.Constant(v.Name) != nil, "%s lacks %s", p.Name, v.Name)
				}
			}
		})
		assert.Empty(t, wanted, "gcc did not describe these")
	}
}

func funcType(f *model.Function) *model.Type {
	t := &model.Type{Kind: model.KindFunc, Elem: f.Result}
	for _, p := range f.Params {
		t.Params = append(t.Params, p.Type)
	}
	if f.Variadic != nil {
		t.Params, t.Variadic = t.Params[:f.Variadic.Declared], true
	}
	return t
}

// eachDeclaration visits the variables and tagged types at file scope.
func eachDeclaration(t *testing.T, object string, visit func(tag dwarf.Tag, file, name string, declared dwarf.Type)) {
	t.Helper()
	f, err := elf.Open(object)
	require.NoError(t, err)
	defer f.Close()
	data, err := f.DWARF()
	require.NoError(t, err)
	entries := data.Reader()
	unit, err := entries.Next()
	require.NoError(t, err)
	lines, err := data.LineReader(unit)
	require.NoError(t, err)
	for {
		e, err := entries.Next()
		require.NoError(t, err)
		if e.Tag == 0 {
			return
		}
		entries.SkipChildren()
		file, placed := e.Val(dwarf.AttrDeclFile).(int64)
		name, _ := e.Val(dwarf.AttrName).(string)
		offset, isVariable := e.Val(dwarf.AttrType).(dwarf.Offset)
		if isVariable = isVariable && e.Tag == dwarf.TagVariable; !isVariable {
			offset = e.Offset
		}
		if placed && (isVariable || slices.Contains([]dwarf.Tag{dwarf.TagStructType, dwarf.TagUnionType, dwarf.TagEnumerationType}, e.Tag)) {
			declared, err := data.Type(offset)
			require.NoError(t, err)
			visit(e.Tag, lines.Files()[file].Name, name, declared)
		}
	}
}

type matcher struct {
	t       *testing.T
	pkg     *model.Package
	release fs.FS
	seen    map[string]bool
}

// bare strips typedefs and qualifiers, and tells whether one meant big-endian.
func bare(c dwarf.Type) (_ dwarf.Type, bigEndian bool) {
	for {
		switch x := c.(type) {
		case *dwarf.TypedefType:
			c, bigEndian = x.Type, bigEndian || strings.HasPrefix(x.Name, "__be")
		case *dwarf.QualType:
			c = x.Type
		default:
			return c, bigEndian
		}
	}
}

func (m *matcher) same(c dwarf.Type, t *model.Type) bool {
	c, bigEndian := bare(c)
	isInt := t.Kind == model.KindInt && t.Size == c.Size() && t.BigEndian == bigEndian
	switch x := c.(type) {
	case *dwarf.VoidType:
		return t.Kind == model.KindVoid
	case *dwarf.BoolType:
		return t.Kind == model.KindBool
	case *dwarf.IntType, *dwarf.CharType:
		return isInt && t.Signed || t.Kind == model.KindChar && c.Common().Name == "char"
	case *dwarf.UintType, *dwarf.UcharType:
		return isInt && !t.Signed || t.Kind == model.KindChar && c.Common().Name == "char"
	case *dwarf.EnumType:
		return isInt || t.Kind == model.KindEnum && t.Size == x.ByteSize
	case *dwarf.ArrayType:
		return t.Kind == model.KindArray && t.Len == max(x.Count, 0) && m.same(x.Type, t.Elem)
	case *dwarf.StructType:
		return t.Kind == model.KindRecord && m.sameRecord(x, m.pkg.Record(t.Name))
	case *dwarf.PtrType:
		elem, _ := bare(x.Type)
		if f, ok := elem.(*dwarf.FuncType); ok {
			params := slices.DeleteFunc(slices.Clone(f.ParamType), func(p dwarf.Type) bool { _, dots := p.(*dwarf.DotDotDotType); return dots })
			return t.Kind == model.KindFunc && m.same(f.ReturnType, t.Elem) && slices.EqualFunc(params, t.Params, m.same) &&
				t.Variadic == (len(params) < len(f.ParamType))
		}
		return t.Kind == model.KindPointer && m.same(x.Type, t.Elem)
	}
	return false
}

func (m *matcher) sameRecord(c *dwarf.StructType, r *model.Record) bool {
	header, _, _ := strings.Cut(r.Position, ":")
	// A stand-in need not have the C library's members, nor define all its types.
	if _, err := fs.Stat(m.release, header); err != nil || c.Incomplete {
		return r.Size == nil || c.Incomplete && (r.Package != "" || r.Fields == nil) || r.Size[runtime.GOARCH] == c.ByteSize
	}
	if !m.seen[r.Name] {
		m.seen[r.Name] = true
		fields := namedFields(c)
		if assert.Len(m.t, r.Fields, len(fields), r.Name) {
			for i, f := range r.Fields {
				assert.True(m.t, f.Name == fields[i].Name && m.same(fields[i].Type, f.Type),
					"%s has %s %s, and %s %s in the model", r.Name, fields[i].Name, fields[i].Type, f.Name, f.Type)
			}
		}
	}
	return r.Union == (c.Kind == "union") && r.Size[runtime.GOARCH] == c.ByteSize
}

func namedFields(c *dwarf.StructType) (fields []*dwarf.StructField) {
	for _, f := range c.Field {
		if inner, ok := f.Type.(*dwarf.StructType); ok && f.Name == "" {
			fields = append(fields, namedFields(inner)...)
		} else {
			fields = append(fields, f)
		}
	}
	return fields
}
