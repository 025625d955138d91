package parse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// signatureProbe begins the name of a prototype that holds a rule's parameters.
const signatureProbe = "__genverbs_signature_"

// signatureProbes leaves out the rules for functions that these headers lack,
// whose types they may lack too.
func signatureProbes(signatures []Signature, ast *cc.AST) string {
	var probes strings.Builder
	for _, s := range signatures {
		if declaredFunction(ast, s.Of) != nil {
			fmt.Fprintf(&probes, "%s\nvoid %s%s(%s);\n", lineDirective(s.Position), signatureProbe, s.Name, cmp.Or(strings.Join(s.Params, ", "), "void"))
		}
	}
	return probes.String()
}

// lineDirective makes errors in the next line name a position, "file:line".
func lineDirective(position string) string {
	colon := strings.LastIndexByte(position, ':')
	return fmt.Sprintf("#line %s %q", position[colon+1:], position[:colon])
}

// isOpenEnded reports whether f's parameters are not all declared, as in f(int, ...) and f().
func isOpenEnded(f *cc.FunctionType) bool { return f.IsVariadic() || len(f.Parameters()) == 0 }

// exported takes in a function of the library: as it is declared, or in each
// signature that the rules give it.
func (u *unit) exported(d *cc.Declarator) {
	t := d.Type().(*cc.FunctionType)
	if !slices.ContainsFunc(u.in.Signatures, func(s Signature) bool { return s.Of == d.Name() }) {
		u.keep(d.Name(), func() *model.Function { return u.signature(d, model.LinkageExported) }, func(f *model.Function) {
			if isOpenEnded(t) {
				f.Variadic = &model.Variadic{Symbol: f.Name, Declared: len(f.Params)}
			}
			if t.IsVariadic() {
				refuse(d, `a variadic function; give its rule the further parameters, as in variadic = ["int arg"]`)
			} else if isOpenEnded(t) {
				refuse(d, "a function without a prototype; give its rule the parameters, or variadic = [] for none")
			}
			checkCallable(typeOf(f), d)
		})
	}
	for _, s := range u.in.Signatures {
		if s.Of == d.Name() {
			u.keep(s.Name, func() *model.Function { return u.fixedSignature(d, s) }, func(f *model.Function) { checkCallable(typeOf(f), d) })
		}
	}
}

// keep adds the function that build makes. One that check refuses stays in the
// model as a prototype.
func (u *unit) keep(name string, build func() *model.Function, check func(*model.Function)) {
	var f *model.Function
	if r := attempt(func() { f = build(); check(f) }); r != nil {
		u.leaveOut(name, r).Function = f
		return
	}
	f.Version = u.linkage.versions[f.Symbol()]
	u.out.Functions = append(u.out.Functions, f)
}

func (u *unit) fixedSignature(d *cc.Declarator, s Signature) *model.Function {
	probe := declaredFunction(u.ast, signatureProbe+s.Name)
	switch {
	case probe == nil:
		refuse(d, "a function that is not declared on every CPU")
	case !isOpenEnded(d.Type().(*cc.FunctionType)):
		refuse(probe, "%s is not variadic", s.Of)
	case s.Name != s.Of && declaredFunction(u.ast, s.Name) != nil:
		refuse(probe, "the headers declare another function of this name")
	}
	f := u.signature(d, model.LinkageExported)
	f.Name, f.Variadic = s.Name, &model.Variadic{Symbol: s.Of, Declared: len(f.Params)}
	for _, p := range u.signature(probe, model.LinkageExported).Params {
		if f.Param(p.Name) != nil {
			refuse(probe, "two parameters named %s", p.Name)
		}
		f.Params = append(f.Params, p)
	}
	return f
}

func typeOf(f *model.Function) *model.Type {
	t := &model.Type{Kind: model.KindFunc, Elem: f.Result}
	for _, p := range f.Params {
		t.Params = append(t.Params, p.Type)
	}
	return t
}
