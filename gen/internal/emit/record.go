package emit

import (
	"cmp"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

// unsized begins the name of a type that C defines and Go cannot lay out.
const unsized = "unsized"

func (g *generator) recordTypes() (declarations []jen.Code) {
	for _, r := range g.pkg.Records {
		if r.Package == "" {
			g.subject = r.Name
			declarations = append(declarations, g.recordType(r))
			declarations = append(declarations, g.methods(r)...)
			if name, ok := strings.CutPrefix(r.GoName, unsized); ok && r.Size == nil {
				name = g.newGlobal(name + "Ptr")
				declarations = append(declarations, documented(code("type $ = *$", jen.Id(name), jen.Id(r.GoName)),
					name+" points at C's "+cmp.Or(r.CName, r.Name)+". That type's layout is not bound, so only C can make one."))
			}
		}
	}
	return declarations
}

func (g *generator) recordType(r *model.Record) jen.Code {
	intro := summary(r.GoName, r.Doc, cmp.Or(r.CName, "the type of "+r.Name))
	if r.Size == nil && strings.HasPrefix(r.GoName, unsized) {
		return documented(code("type $ struct {\n_ byte\n}", jen.Id(r.GoName)), intro, "Its layout is not bound.")
	}
	if r.Size == nil {
		// One byte, since Go may take any two pointers to an empty struct for equal.
		return documented(code("type $ struct {\n_ structs.HostLayout\n_ byte\n}", jen.Id(r.GoName)),
			intro, "The headers do not define it, so only pointers to it have a meaning.")
	}
	l := g.layoutOf(r)
	fields := []jen.Code{code("_ structs.HostLayout")}
	if l.forceAlign {
		fields = append(fields, code("_ [0]$", g.alignedType(r, l.align)))
	}
	for _, p := range l.parts {
		fields = append(fields, g.part(r, p))
	}
	warning := ""
	if r.Libc {
		intro += " The headers do not define it: it has the size of the C library's type, and no members."
	}
	if r.Align[g.targets[0].CPU] > maxAlign {
		warning = "C aligns it more strictly than Go can. Where that matters, put it in memory that you align yourself."
	}
	return documented(code("type $ struct {$\n}", jen.Id(r.GoName), lines(fields...)), intro, warning)
}

func (g *generator) alignedType(r *model.Record, align numbers) jen.Code {
	on := func(i int) jen.Code { return g.typ(integerType(align[i].Int64(), false)) }
	if align.uniform() {
		return on(0)
	}
	name := jen.Id(g.newGlobal("alignOf" + r.GoName))
	g.declarePerCPU(func(i int) jen.Code { return code("type $ = $", name, on(i)) })
	return name
}

func (g *generator) part(r *model.Record, p part) jen.Code {
	if p.field != nil {
		return code("$ $ $", jen.Id(p.name), g.typ(p.field.shown()), lineComment(cmp.Or(p.field.CDecl, p.field.Name)))
	}
	field := code("$ [$]byte", jen.Id(p.name), g.number("sizeOf"+r.GoName+capital(p.name), g.length(p)))
	var names []string
	for _, m := range p.stored {
		names = append(names, m.Name)
	}
	if names != nil {
		field.Op("// " + strings.Join(names, ", "))
	}
	return field
}
