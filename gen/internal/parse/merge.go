package parse

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

// merger makes one package of each CPU's. Go gets one API for all, so only
// layouts, array lengths and constants may differ. Any other difference leaves
// that declaration unbound.
type merger struct {
	targets
	in    Input
	all   []*extraction
	out   *model.Package
	noted map[string]bool
	// opaque holds the records whose members differ.
	opaque map[string]bool
}

func merge(in Input, all []*extraction) *model.Package {
	m := &merger{targets: in.targets(), in: in, all: all, out: &model.Package{CPUs: in.CPUs, Review: all[0].Review}, noted: map[string]bool{}, opaque: map[string]bool{}}
	m.mergeUnbound()
	m.out.Records = mergeLists(m, func(p *model.Package) []*model.Record { return p.Records },
		func(r *model.Record) (string, string) { return r.Name, r.Position }, m.mergeRecords)
	m.out.Enums = mergeLists(m, func(p *model.Package) []*model.Enum { return p.Enums },
		func(e *model.Enum) (string, string) { return e.Name, e.Position }, mergeEnums)
	m.out.Constants = mergeLists(m, func(p *model.Package) []*model.Constant { return p.Constants },
		func(c *model.Constant) (string, string) { return c.Name, c.Position }, m.mergeConstants)
	m.out.Variables = mergeLists(m, func(p *model.Package) []*model.Variable { return p.Variables },
		func(v *model.Variable) (string, string) { return v.Name, v.Position }, m.mergeVariables)
	identify := func(f *model.Function) (string, string) { return f.Name, f.Position }
	m.out.Functions = mergeLists(m, func(p *model.Package) []*model.Function { return p.Functions }, identify, m.mergeFunctions)
	m.out.Callbacks = mergeLists(m, func(p *model.Package) []*model.Function { return p.Callbacks }, identify, m.mergeFunctions)
	m.dropDependents()
	m.prune()
	return m.out
}

// leaveOut lists a declaration as unbound, if it is one that the package binds.
func (m *merger) leaveOut(name, position, reason string) {
	header, _, _ := strings.Cut(position, ":")
	if !m.noted[name] && !isPrivate(name) && slices.Contains(m.in.Headers, header) {
		m.noted[name], m.out.Unbound = true, append(m.out.Unbound, &model.Unbound{Name: name, Position: position, Reason: reason})
	}
}

// mergeUnbound lists what any CPU refuses.
func (m *merger) mergeUnbound() {
	prototypes := map[string][]*model.Function{}
	for i, e := range m.all {
		for _, u := range e.Unbound {
			if u.Function != nil {
				prototypes[u.Name] = append(prototypes[u.Name], u.Function)
			}
			if merged := *u; !m.noted[u.Name] {
				if i > 0 {
					merged.Reason += " (on " + e.cpu + ")"
				}
				m.noted[u.Name], m.out.Unbound = true, append(m.out.Unbound, &merged)
			}
		}
	}
	for _, u := range m.out.Unbound {
		if u.Function = nil; len(prototypes[u.Name]) == len(m.all) {
			u.Function = m.mergeFunctions(prototypes[u.Name])
		}
	}
}

// mergeLists merges the declarations of one kind by name. Merge is given one
// from each CPU, and returns nil if they cannot be merged.
func mergeLists[T any](m *merger, list func(*model.Package) []*T, identify func(*T) (name, position string), merge func([]*T) *T) (merged []*T) {
	var order []*T
	versions, cpus := map[string][]*T{}, map[string][]string{}
	for _, e := range m.all {
		for _, item := range list(e.Package) {
			name, _ := identify(item)
			if versions[name], cpus[name] = append(versions[name], item), append(cpus[name], e.cpu); len(versions[name]) == 1 {
				order = append(order, item)
			}
		}
	}
	for _, first := range order {
		if name, position := identify(first); len(versions[name]) != len(m.all) {
			m.leaveOut(name, position, "it is declared only on "+strings.Join(cpus[name], ", "))
		} else if item := merge(versions[name]); item == nil {
			m.leaveOut(name, position, differs)
		} else {
			merged = append(merged, item)
		}
	}
	return merged
}

const differs = "it differs between CPUs in more than layouts, array lengths and constants"

// mergeRecords keeps the size of a record whose members differ.
func (m *merger) mergeRecords(all []*model.Record) *model.Record {
	r := *all[0]
	r.Size, r.Align, r.Fields = nil, nil, nil
	if slices.ContainsFunc(all, func(r *model.Record) bool { return r.Size == nil }) {
		if m.opaque[r.Name] = !same(all, func(r *model.Record) bool { return r.Size == nil }); m.opaque[r.Name] {
			m.leaveOut(r.Name, r.Position, differs)
		}
		r.Libc = false
		return &r
	}
	r.Size, r.Align = model.PerCPU{}, model.PerCPU{}
	for _, each := range all {
		maps.Copy(r.Size, each.Size)
		maps.Copy(r.Align, each.Align)
	}
	var ok bool
	if r.Fields, ok = mergeEach(pick(all, func(r *model.Record) []*model.Field { return r.Fields }), m.mergeFields); !ok {
		m.opaque[r.Name] = true
		m.leaveOut(r.Name, r.Position, differs)
	}
	return &r
}

// dropDependents leaves out the functions whose bodies need what is left out.
func (m *merger) dropDependents() {
	kept, callers := map[string]bool{}, map[string][]*model.Function{}
	for _, f := range m.out.Functions {
		kept[f.Name] = true
	}
	var drop func(f *model.Function, reason string)
	drop = func(f *model.Function, reason string) {
		if kept[f.Name] {
			kept[f.Name] = false
			m.leaveOut(f.Name, f.Position, reason)
			for _, caller := range callers[f.Name] {
				drop(caller, reason)
			}
		}
	}
	for _, f := range m.out.Functions {
		model.Walk(f.Body, nil, func(e *model.Expr) {
			if e.Op == model.OpCall {
				callers[e.Name] = append(callers[e.Name], f)
			}
		})
	}
	for _, f := range m.out.Functions {
		model.Walk(f.Body, nil, func(e *model.Expr) {
			needed := ""
			switch {
			case e.Op == model.OpCall && !kept[e.Name]:
				needed = e.Name
			case e.Op == model.OpMember && m.opaque[e.Args[0].Type.Name]:
				needed = e.Args[0].Type.Name
			case e.Op == model.OpOffsetof && m.opaque[e.Of.Name]:
				needed = e.Of.Name
			default:
				return
			}
			drop(f, fmt.Sprintf("needs %s, which differs between CPUs", needed))
		})
	}
	m.out.Functions = slices.DeleteFunc(m.out.Functions, func(f *model.Function) bool { return !kept[f.Name] })
}

// prune drops the records that only what is left out has led to.
func (m *merger) prune() {
	records, enums := map[string]*model.Record{}, map[string]bool{}
	for _, r := range m.out.Records {
		records[r.Name] = r
	}
	for _, e := range m.out.Enums {
		enums[e.Name] = true
	}
	for _, c := range m.out.Constants {
		if !enums[c.Enum] {
			c.Enum = ""
		}
	}
	roots := slices.DeleteFunc(slices.Clone(m.all[0].roots), func(t *model.Type) bool { return records[t.Name] == nil })
	kept, _ := reached(m.out, roots, func(name string) *model.Record { return records[name] })
	m.out.Records = slices.DeleteFunc(m.out.Records, func(r *model.Record) bool { return !kept[r.Name] })
}
