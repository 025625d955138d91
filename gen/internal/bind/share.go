package bind

import (
	"cmp"
	"go/token"
	"slices"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

// share replaces each declaration that a used package already binds with a
// copy that points there, so that both packages have one Go type for it.
func (b *binder) share() {
	records, enums, constants := map[string]*model.Record{}, map[string]*model.Enum{}, map[string]*model.Constant{}
	for _, u := range b.used {
		for _, r := range u.Package.Records {
			shared := *r
			shared.Package = cmp.Or(r.Package, u.Package.ImportPath)
			records[r.Name] = &shared
		}
		for _, e := range u.Package.Enums {
			shared := *e
			shared.Package = cmp.Or(e.Package, u.Package.ImportPath)
			enums[e.Name] = &shared
		}
		for _, c := range u.Package.Constants {
			shared := *c
			shared.Package = cmp.Or(c.Package, u.Package.ImportPath)
			constants[c.Name] = &shared
		}
	}
	for i, e := range b.pkg.Enums {
		if shared := enums[e.Name]; shared != nil && token.IsExported(shared.GoName) {
			b.pkg.Enums[i] = shared
		}
		b.enums[e.Name] = b.pkg.Enums[i]
	}
	needed := b.privateRecordsNeeded(records)
	for i, r := range b.pkg.Records {
		// A type that is incomplete there and defined here needs a Go type of its own.
		if shared := records[r.Name]; shared != nil && !needed[r.Name] && (isDefined(shared) || !isDefined(r)) {
			b.checkShared(r, shared)
			b.pkg.Records[i] = shared
			for _, f := range shared.Fields {
				if f.As != nil && f.As.Kind == model.KindEnum {
					b.enum(f.As.Name)
				}
			}
		}
		b.records[r.Name] = b.pkg.Records[i]
	}
	for i, c := range b.pkg.Constants {
		if shared := constants[c.Name]; shared != nil && shared.On(b.pkg.Targets()[0]) == c.Value {
			b.pkg.Constants[i] = shared
			b.enum(shared.Enum)
		}
	}
}

func isDefined(r *model.Record) bool { return r.Size != nil && !r.Libc }

// checkShared fails if the used package has another idea of a record, as it may
// under other defines or from other headers.
func (b *binder) checkShared(own, shared *model.Record) {
	if !isDefined(own) {
		return
	}
	same := func(x, y model.PerCPU) bool {
		return !slices.ContainsFunc(b.pkg.Targets(), func(cpu string) bool { return x[cpu] != y[cpu] })
	}
	agrees := same(own.Size, shared.Size)
	for _, f := range own.Fields {
		other := shared.Field(f.Name)
		if other == nil {
			b.unshared[own.Name+"."+f.Name] = true
		}
		agrees = agrees && (other == nil || same(f.BitOffset, other.BitOffset))
	}
	if !agrees {
		b.fail(rules.Key{"uses", own.Name}, "its layout here is not the one in "+shared.Package)
	}
}

// checkMembers fails if a body names a member that a shared type lacks.
func (b *binder) checkMembers() {
	for _, f := range b.pkg.Functions {
		model.Walk(f.Body, nil, func(e *model.Expr) {
			of := e.Of
			if e.Op == model.OpMember {
				of = e.Args[0].Type
			}
			if of != nil && b.unshared[of.Name+"."+e.Name] {
				b.fail(rules.Key{"uses", f.Name}, "it uses "+of.Name+"."+e.Name+", which the type in "+b.records[of.Name].Package+" lacks")
			}
		})
	}
}

// enum returns the named enum, taking it from a used package if need be, or nil.
func (b *binder) enum(name string) *model.Enum {
	if e := b.enums[name]; e != nil || name == "" {
		return e
	}
	for _, u := range b.used {
		if e := u.Package.Enum(name); e != nil {
			shared := *e
			shared.Package = cmp.Or(e.Package, u.Package.ImportPath)
			b.enums[name], b.pkg.Enums = &shared, append(b.pkg.Enums, &shared)
			return &shared
		}
	}
	return nil
}

// privateRecordsNeeded lists the unexported types of used packages that this
// one may have to name, and so must declare again.
func (b *binder) privateRecordsNeeded(shared map[string]*model.Record) map[string]bool {
	needed := map[string]bool{}
	var visit func(*model.Type)
	visitFields := func(r *model.Record) {
		for _, f := range r.Fields {
			visit(f.Type)
		}
	}
	visit = func(t *model.Type) {
		if t == nil {
			return
		}
		if r := shared[t.Name]; t.Kind == model.KindRecord && r != nil && !token.IsExported(r.GoName) && !needed[t.Name] {
			needed[t.Name] = true
			visitFields(r)
		}
		visit(t.Elem)
	}
	for _, r := range b.pkg.Records {
		if shared[r.Name] == nil || !isDefined(shared[r.Name]) {
			visitFields(r)
		}
	}
	for _, v := range b.pkg.Variables {
		visit(v.Type)
	}
	for _, f := range slices.Concat(b.pkg.Functions, b.pkg.Callbacks) {
		visit(f.Result)
		for _, p := range f.Params {
			visit(p.Type)
		}
		model.Walk(f.Body, func(s *model.Stmt) { visit(s.Type) }, func(e *model.Expr) {
			visit(e.Type)
			visit(e.Of)
		})
	}
	return needed
}
