package probe

import (
	"strconv"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

// callee is a slot, named "record.member", or a symbol.
type callee struct {
	name   string
	types  *types
	params []*model.Type
	result *model.Type
}

func (c callee) isSlot() bool { return strings.Contains(c.name, ".") }

// callees numbers everything that the fake records.
type callees struct {
	list  []callee
	index map[string]int
}

func listCallees(m *model.Model) *callees {
	all := &callees{index: map[string]int{}}
	for _, p := range m.Packages {
		ts := newTypes(p)
		add := func(name string, params []*model.Type, result *model.Type) {
			if _, listed := all.index[name]; !listed && len(params) <= maxArgs {
				all.index[name] = len(all.list)
				all.list = append(all.list, callee{name, ts, params, result})
			}
		}
		for _, r := range p.Records {
			for _, f := range r.Fields {
				if f.Type.Kind == model.KindFunc {
					add(r.Name+"."+f.Name, f.Type.Params, f.Type.Elem)
				}
			}
		}
		for _, f := range p.Functions {
			if f.Linkage == model.LinkageExported {
				var params []*model.Type
				for _, param := range f.Params {
					params = append(params, param.Type)
				}
				add(f.Name, params, f.Result)
			}
			model.Walk(f.Body, nil, func(e *model.Expr) {
				// The fake needs the real string functions itself, and their work shows in memory.
				if e.Op != model.OpCallSymbol || strings.HasPrefix(e.Name, "mem") || strings.HasPrefix(e.Name, "str") {
					return
				}
				var params []*model.Type
				for _, arg := range e.Args {
					params = append(params, arg.Type)
				}
				add(e.Name, params, e.Type)
			})
		}
	}
	return all
}

// reach is what a function touches, itself or through the functions it calls.
// It steers the choice of inputs, and has no part in judging the outputs.
type reach struct {
	functions map[string]bool
	members   map[string]bool // as "record.member"
	callees   []int
	constants []uint64
	branches  int
}

func (all *callees) reach(p *model.Package, f *model.Function) *reach {
	r := &reach{functions: map[string]bool{}, members: map[string]bool{}}
	listed := map[string]bool{}
	call := func(name string) {
		if i, ok := all.index[name]; ok && !listed[name] {
			listed[name], r.callees = true, append(r.callees, i)
		}
	}
	var visit func(*model.Function)
	visit = func(f *model.Function) {
		r.functions[f.Name] = true
		model.Walk(f.Body, func(s *model.Stmt) {
			if s.Kind == model.StmtIf || s.Kind == model.StmtCase || s.Kind == model.StmtLoop || s.Kind == model.StmtDo {
				r.branches++
			}
		}, func(e *model.Expr) {
			switch e.Op {
			case model.OpCall:
				if !r.functions[e.Name] {
					visit(p.Function(e.Name))
				}
			case model.OpCallSymbol:
				call(e.Name)
			case model.OpMember:
				name := e.Args[0].Type.Name + "." + e.Name
				r.members[name] = true
				call(name)
			case model.OpConst:
				r.constants = append(r.constants, parseWord(e.Value))
			case "&&", "||", model.OpChoose:
				r.branches++
			}
		})
	}
	if visit(f); f.Linkage == model.LinkageExported {
		call(f.Name)
	}
	return r
}

func parseWord(decimal string) uint64 {
	digits, negative := strings.CutPrefix(decimal, "-")
	n, _ := strconv.ParseUint(digits, 10, 64) // the model is valid
	if negative {
		return -n
	}
	return n
}
