package parse

import (
	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// memberCalls takes in a function for each function pointer of a record that the rules ask for.
func (u *unit) memberCalls() {
	if u.in.CallsThrough == nil {
		return
	}
	for _, r := range u.out.Records {
		source := u.records[r.Name]
		for _, field := range r.Fields {
			if field.Type.Kind != model.KindFunc || !u.isBound(source.at) || isPrivate(r.Name) || isPrivate(field.Name) {
				continue
			}
			// It goes by the name that the rules know it under.
			for _, owner := range []string{r.Typedef, r.Name} {
				if name := owner + "." + field.Name; owner != "" && u.in.CallsThrough(name) {
					u.try(name, func() { u.out.Functions = append(u.out.Functions, u.memberCall(name, source, field.Name)) })
					break
				}
			}
		}
	}
}

func (u *unit) memberCall(name string, r *record, member string) *model.Function {
	declared := u.definitionOf(r).FieldByName(member)
	t, at := functionOf(declared.Type()), cc.Node(declared.Declarator())
	if isOpenEnded(t) {
		refuse(at, "its parameters are not all declared")
	}
	f := u.prototype(name, t, at, model.LinkageMember)
	b := u.newBody()
	args := b.parameters(f)
	table := b.variable("table", pointerTo(r.typ()))
	slot := b.load(b.member(b.deref(table, at), member, at), at)
	call := callOfC(model.OpCallSlot, typeOf(f), args, at)
	call.Args = append([]*model.Expr{slot}, args...)
	f.Params = append([]*model.Param{{Name: table.Name, Type: table.Type}}, f.Params...)
	f.Body = returning(call)
	f.Slots = u.slots(f.Body)
	return f
}

// parameters returns the values of f's, for a body that is made here.
func (b *body) parameters(f *model.Function) (values []*model.Expr) {
	for _, p := range f.Params {
		t := p.Type
		if t.Len != 0 {
			t = pointerTo(t.Elem)
		}
		values = append(values, b.variable(p.Name, t))
		p.Name = values[len(values)-1].Name
	}
	return values
}

// returning is the body of a function whose result is e.
func returning(e *model.Expr) []*model.Stmt {
	if e.Type.Kind == model.KindVoid {
		return []*model.Stmt{evaluate(e)}
	}
	return []*model.Stmt{{Kind: model.StmtReturn, Expr: e}}
}
