package model

import (
	"errors"
	"fmt"
	"go/token"
	"io/fs"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"github.com/genverbs/verbs/gen/internal/ctext"
)

var (
	memberPath   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.]*$`)
	cSpelling    = regexp.MustCompile(`^((struct |union |enum )?[A-Za-z_][A-Za-z0-9_]*)?$`)
	decimalFloat = regexp.MustCompile(`^-?\d+(\.\d+)?(e[+-]\d{1,3})?$`)
	fileStem     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	headerName   = regexp.MustCompile(`^[A-Za-z0-9_./+-]+$`)
)

// Validate reports the first thing in m that cannot be emitted: a name that is
// not an identifier, a path that leaves the output directory, a missing layout,
// or a reference to something that the package does not hold.
func (m *Model) Validate() error {
	if len(m.Packages) == 0 {
		return errors.New("the model has no packages")
	}
	dirs := map[string]string{}
	for _, p := range m.Packages {
		if p == nil {
			return errors.New("a package is null")
		}
		v := validator{cpus: p.Targets(), records: map[string]*Record{}, enums: map[string]bool{}, goNames: map[string]string{}}
		v.check(p)
		if v.err != nil {
			return fmt.Errorf("package %q: %w", p.Name, v.err)
		}
		if other, taken := dirs[p.Dir]; taken {
			return fmt.Errorf("packages %s and %s have the same directory, %q", other, p.Name, p.Dir)
		}
		dirs[p.Dir] = p.Name
	}
	return nil
}

type validator struct {
	err     error
	subject string
	cpus    []string
	records map[string]*Record
	enums   map[string]bool
	goNames map[string]string
}

// need records a problem with the current subject unless ok, and returns ok.
func (v *validator) need(ok bool, problem, detail string) bool {
	if !ok && v.err == nil {
		v.err = fmt.Errorf("%s: %s %q", v.subject, problem, detail)
	}
	return ok
}

func (v *validator) check(p *Package) {
	v.subject = "settings"
	v.need(token.IsIdentifier(p.Name) && p.Name != "_", "bad package name", p.Name)
	v.need(fs.ValidPath(p.Dir) && !strings.ContainsAny(p.Dir, `\:`), "directory is not below the output directory:", p.Dir)
	v.need(fileStem.MatchString(p.File), "bad file name", p.File)
	v.importPath(p.ImportPath)
	for i, cpu := range p.CPUs {
		v.need(slices.Contains(CPUs(), cpu) && !slices.Contains(p.CPUs[:i], cpu), "unknown or repeated CPU", cpu)
	}
	for _, h := range slices.Concat(p.Headers, p.Includes) {
		v.need(headerName.MatchString(h) && fs.ValidPath(h), "bad header name", h)
	}
	for name, value := range p.Defines {
		v.need(ctext.IsIdentifier(name) && ctext.IsMacroValue(value), "bad define", name)
	}
	if slices.Contains(p.Records, nil) || slices.Contains(p.Enums, nil) || slices.Contains(p.Constants, nil) ||
		slices.Contains(p.Functions, nil) || slices.Contains(p.Unbound, nil) ||
		slices.Contains(p.Variables, nil) || slices.Contains(p.Callbacks, nil) {
		v.need(false, "a declaration is", "null")
		return
	}
	for _, r := range p.Records {
		v.records[r.Name] = r
	}
	for _, e := range p.Enums {
		v.enums[e.Name] = true
		v.declaration(e.Name, e.CName, e.GoName, e.Package)
		v.need(isWidth(e.Size) && isWidth(e.GoSize), "bad size", fmt.Sprint(e.Size, e.GoSize))
	}
	for _, r := range p.Records {
		v.record(r)
	}
	for _, c := range p.Constants {
		v.constant(c)
	}
	for _, f := range p.Functions {
		v.function(f)
	}
	for _, x := range p.Variables {
		v.declaration(x.Name, x.Name, x.GoName, "")
		v.types(x.Type)
	}
	for _, f := range p.Callbacks {
		v.declaration(f.Name, "", f.GoName, "")
		v.signature(f)
	}
	for _, u := range p.Unbound {
		if u.Function != nil {
			v.function(u.Function)
		}
	}
}

func isWidth(size int64) bool { return size == 1 || size == 2 || size == 4 || size == 8 }

func (v *validator) importPath(importPath string) {
	v.need(importPath == "" || module.CheckImportPath(importPath) == nil, "bad import path", importPath)
}

func (v *validator) declaration(name, cName, goName, importPath string) {
	v.subject = fmt.Sprintf("%q", name)
	v.need(memberPath.MatchString(name) && cSpelling.MatchString(cName), "bad C name", cName)
	v.need(token.IsIdentifier(goName), "bad Go name", goName)
	v.importPath(importPath)
	if importPath == "" {
		other, taken := v.goNames[goName]
		v.need(!taken, "has the Go name "+goName+", and so does", other)
		v.goNames[goName] = name
	}
}

func (v *validator) perCPU(numbers PerCPU, least int64, what string) {
	for _, cpu := range v.cpus {
		n, ok := numbers[cpu]
		v.need(ok && n >= least, "no valid "+what+" for", cpu)
	}
}

func (v *validator) record(r *Record) {
	v.declaration(r.Name, r.CName, r.GoName, r.Package)
	if r.Size != nil || len(r.Fields) > 0 {
		v.perCPU(r.Size, 0, "size")
		v.perCPU(r.Align, 1, "alignment")
	}
	for _, f := range r.Fields {
		if !v.need(f != nil, "a field is", "null") {
			return
		}
		v.need(ctext.IsIdentifier(f.Name) && token.IsIdentifier(f.GoName), "bad name for the field", f.Name)
		v.need(f.Bits >= 0 && f.Bits <= 64, "bad width for the field", f.Name)
		v.perCPU(f.BitOffset, 0, "offset of "+f.Name)
		v.types(f.Type, f.As)
	}
	v.keptFields(r)
}

func (v *validator) constant(c *Constant) {
	v.declaration(c.Name, c.Name, c.GoName, c.Package)
	v.need(c.Enum == "" || v.enums[c.Enum], "unknown enum", c.Enum)
	if v.types(c.Type); v.err != nil || c.Type.Kind == KindArray {
		return
	}
	if c.Type.Kind == KindFloat {
		v.need(decimalFloat.MatchString(c.Value) && c.Values == nil && c.Enum == "", "not a decimal number:", c.Value)
		return
	}
	for _, cpu := range v.cpus {
		v.integer(c.On(cpu))
	}
}

func (v *validator) integer(text string) {
	n, ok := new(big.Int).SetString(text, 10)
	v.need(ok && n.String() == text, "not a decimal integer:", text)
}

func (v *validator) function(f *Function) {
	v.subject = fmt.Sprintf("%q", f.Name)
	v.need(ctext.IsIdentifier(f.Name) || f.Linkage == LinkageMember && memberPath.MatchString(f.Name), "bad C name", f.Name)
	if f.GoName != "" {
		v.declaration(f.Name, "", f.GoName, "")
		if f.Direct {
			v.declaration(f.Name, "", f.GoName+"Direct", "")
		}
	}
	v.need(slices.Contains([]Linkage{LinkageExported, LinkageInline, LinkageMacro, LinkageMember}, f.Linkage), "unknown linkage", string(f.Linkage))
	if x := f.Variadic; x != nil {
		v.need(ctext.IsIdentifier(x.Symbol) && x.Declared >= 0 && x.Declared <= len(f.Params), "bad signature for the variadic function", x.Symbol)
	}
	v.signature(f)
	v.body(f.Body)
}

func (v *validator) signature(f *Function) {
	v.types(f.Result, f.ResultAs)
	if !v.need(!slices.Contains(f.Params, nil), "a parameter is", "null") {
		return
	}
	for _, p := range f.Params {
		v.need(ctext.IsIdentifier(p.Name) && (p.GoName == "" || ctext.IsIdentifier(p.GoName)), "bad name for the parameter", p.Name)
		v.need(p.Of == "" || f.Param(p.Of) != nil, "unknown parameter", p.Of)
		v.types(p.Type, p.As)
	}
	v.need(f.ResultLength == "" || f.Param(f.ResultLength) != nil, "unknown parameter", f.ResultLength)
	v.fallback(f)
}

func (v *validator) body(body []*Stmt) {
	for _, s := range body {
		if !v.need(s != nil, "a statement is", "null") {
			return
		}
		v.need(s.Name == "" || ctext.IsIdentifier(s.Name), "bad name", s.Name)
		if s.Kind == StmtVar {
			v.types(s.Type)
		}
		v.expr(s.Expr)
		v.expr(s.Post)
		v.body(s.Body)
		v.body(s.Else)
	}
}

func (v *validator) expr(e *Expr) {
	if e == nil {
		return
	}
	v.need(e.Name == "" || ctext.IsIdentifier(e.Name), "bad name", e.Name)
	v.need(!slices.Contains(e.Args, nil), "an operand is", "null")
	if e.Op == OpConst {
		v.integer(e.Value)
		for _, value := range e.Values {
			v.integer(value)
		}
	}
	v.types(e.Type, e.Of)
	v.body(e.Body)
	for _, arg := range e.Args {
		v.expr(arg)
	}
}

// types checks a required type and any optional ones.
func (v *validator) types(t *Type, optional ...*Type) {
	if !v.need(t != nil, "a type is", "missing") {
		return
	}
	switch t.Kind {
	case KindVoid, KindBool, KindChar, KindUserData:
	case KindInt, KindFloat:
		v.need(isWidth(t.Size), "bad size", fmt.Sprint(t.Size))
	case KindEnum:
		v.need(v.enums[t.Name], "unknown enum", t.Name)
	case KindRecord:
		v.need(v.records[t.Name] != nil, "unknown record", t.Name)
	case KindPointer, KindArray, KindFunc:
		v.need(t.Len >= 0, "bad length", fmt.Sprint(t.Len))
		if t.Lens != nil {
			v.perCPU(t.Lens, 1, "length")
		}
		v.types(t.Elem)
		for _, p := range t.Params {
			v.types(p)
		}
	default:
		v.need(false, "unknown kind of type", string(t.Kind))
	}
	for _, o := range optional {
		if o != nil {
			v.types(o)
		}
	}
}
