package parse

import (
	"cmp"
	"slices"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// collect fills u.out with everything that the bound declarations reach.
func (u *unit) collect() {
	u.collectHelpers()

	records, enums := reached(&u.out, u.roots, func(name string) *model.Record {
		u.define(u.records[name])
		return u.records[name].Record
	})
	for _, r := range u.recordOrder {
		if records[r.Name] {
			u.out.Records = append(u.out.Records, r.Record)
			if r.refused != nil {
				u.leaveOut(r.Name, r.refused)
			}
		}
	}
	u.collectEnums(enums)
	u.noteTypedefs()
	u.memberCalls()
}

// noteTypedefs gives each type that has a tag the first name that the bound headers
// have for it, or failing that for a pointer to it.
func (u *unit) noteTypedefs() {
	for _, throughPointer := range []bool{false, true} {
		for _, d := range u.typedefOrder {
			t := d.Type()
			if p, ok := t.(*cc.PointerType); ok && throughPointer {
				t = p.Elem()
			}
			if !u.isBound(d) || isPrivate(d.Name()) {
				continue
			}
			switch t := t.(type) {
			case *cc.EnumType:
				if members := t.Enumerators(); tag(t) != "" && len(members) > 0 && u.enums[members[0]] != nil {
					e := u.enums[members[0]]
					e.Typedef = cmp.Or(e.Typedef, d.Name())
				}
			case aggregate:
				if r := u.records[u.macros.renamed(tag(t))]; r != nil {
					r.Typedef = cmp.Or(r.Typedef, d.Name())
				}
			}
		}
	}
}

// reached names the records and enums that roots and p's other declarations lead to.
func reached(p *model.Package, roots []*model.Type, record func(name string) *model.Record) (records, enums map[string]bool) {
	records, enums = map[string]bool{}, map[string]bool{}
	var reach func(*model.Type)
	reach = func(t *model.Type) {
		switch {
		case t == nil:
		case t.Kind == model.KindEnum:
			enums[t.Name] = true
		case t.Kind == model.KindRecord && !records[t.Name]:
			records[t.Name] = true
			for _, f := range record(t.Name).Fields {
				reach(f.Type)
			}
		default:
			reach(t.Elem)
			for _, p := range t.Params {
				reach(p)
			}
		}
	}
	for _, t := range roots {
		reach(t)
	}
	for _, c := range p.Constants {
		reach(c.Type)
	}
	for _, v := range p.Variables {
		reach(v.Type)
	}
	functions := slices.Concat(p.Functions, p.Callbacks)
	for _, unbound := range p.Unbound {
		if unbound.Function != nil {
			functions = append(functions, unbound.Function)
		}
	}
	for _, f := range functions {
		reach(typeOf(f))
		model.Walk(f.Body, func(s *model.Stmt) { reach(s.Type) }, func(e *model.Expr) { reach(e.Type); reach(e.Of) })
	}
	return records, enums
}

// collectHelpers adds the inline functions that only other functions call,
// and finds each function's slots.
func (u *unit) collectHelpers() {
	listed := map[*model.Function]bool{}
	for _, f := range u.out.Functions {
		listed[f] = true
	}
	for i := 0; i < len(u.out.Functions); i++ {
		model.Walk(u.out.Functions[i].Body, nil, func(e *model.Expr) {
			if e.Op != model.OpCall {
				return
			}
			if helper := u.inlines[e.Name].function; !listed[helper] {
				listed[helper] = true
				u.out.Functions = append(u.out.Functions, helper)
			}
		})
	}
}

// collectEnums adds the reached enums and the bound headers' own. An enum that
// a macro renames is known only by the macros that rename its members.
func (u *unit) collectEnums(reached map[string]bool) {
	aliases := map[string][]*model.Constant{}
	macros := map[string]bool{}
	for _, c := range u.out.Constants {
		aliases[u.macros.aliases[c.Name]] = append(aliases[u.macros.aliases[c.Name]], c)
		macros[c.Name] = true
	}
	var constants []*model.Constant
	for _, e := range u.enumOrder {
		if !e.bound && (e.Name == "" || !reached[e.Name]) {
			continue
		}
		if e.refused != nil {
			u.leaveOut(e.label(), e.refused)
			continue
		}
		if e.Name != "" {
			u.out.Enums = append(u.out.Enums, e.Enum)
		}
		for _, member := range e.members {
			for _, alias := range aliases[member.Name] {
				alias.Enum = e.Name
			}
			if !e.renamed && !macros[member.Name] && !isPrivate(member.Name) {
				constants = append(constants, member)
			}
		}
	}
	u.out.Constants = slices.Concat(constants, u.out.Constants)
}
