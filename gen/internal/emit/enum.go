package emit

import (
	"cmp"
	"math/big"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/model"
)

func (g *generator) enumsAndConstants() (declarations []jen.Code) {
	members := map[string][]*model.Constant{}
	for _, c := range g.pkg.Constants {
		if e := g.enums[c.Enum]; c.Package == "" && e != nil && e.Package == "" {
			members[c.Enum] = append(members[c.Enum], c)
		} else if c.Package == "" {
			members[""] = append(members[""], c)
		}
	}
	declarations = g.constantBlock(members[""], "Macros, and the members of enums that have no name.")
	for _, e := range g.pkg.Enums {
		if e.Package != "" {
			continue
		}
		g.subject = e.Name
		intro := summary(e.GoName, e.Doc, e.CName)
		if e.CName == "" {
			intro = e.GoName + " " + cmp.Or(e.Doc, "is the type of a group of constants.") + " C has no name for it."
		}
		declarations = append(declarations, documented(code("type $ $", jen.Id(e.GoName), g.typ(integerType(e.GoSize, e.Signed))), intro))
		declarations = append(declarations, g.constantBlock(members[e.Name], "The values of ["+e.GoName+"].")...)
		declarations = append(declarations, g.stringMethod(e, members[e.Name]))
	}
	return declarations
}

func enumType(e *model.Enum) *model.Type {
	return &model.Type{Kind: model.KindEnum, Name: e.Name, Size: e.GoSize, Signed: e.Signed}
}

func (g *generator) constantValues(c *model.Constant) numbers {
	return g.each(func(_ int, cpu fold.Target) *big.Int {
		n, _ := new(big.Int).SetString(c.On(cpu.CPU), 10)
		return n
	})
}

func (g *generator) constantBlock(constants []*model.Constant, doc string) []jen.Code {
	var specs []jen.Code
	for _, c := range constants {
		g.subject = c.Name
		spec, e := jen.Id(c.GoName), g.enums[c.Enum]
		if e != nil {
			spec.Add(g.typ(enumType(e)))
		}
		if c.Type.Kind == model.KindArray {
			spec.Op("=").Lit(c.Value)
		} else if c.Type.Kind == model.KindFloat && strings.ContainsAny(c.Value, ".e") {
			spec.Op("= " + c.Value)
		} else if c.Type.Kind == model.KindFloat {
			spec.Op("= " + c.Value + ".0")
		} else if n := g.constantValues(c); e != nil && e.Flags && n.uniform() && n[0].Sign() > 0 {
			spec.Op("= 0x" + n[0].Text(16))
		} else if n.uniform() && n[0].BitLen() <= 16 {
			spec.Op("= " + n[0].String())
		} else {
			spec.Op("=").Add(g.number("valueOf"+c.GoName, n))
		}
		specs = append(specs, spec.Add(lineComment(cDeclaration(c))))
	}
	if specs == nil {
		return nil
	}
	return []jen.Code{documented(code("const ($\n)", lines(specs...)), doc)}
}

func (g *generator) stringMethod(e *model.Enum, members []*model.Constant) jen.Code {
	unsigned := func(v jen.Code) jen.Code { return code("uint64($)", v) }
	var items []jen.Code
	seen := map[string]bool{}
	for _, c := range members {
		// Of two names for one value the first wins. A case must be the same on every CPU.
		if seen[c.Value] || c.Values != nil {
			continue
		}
		seen[c.Value] = true
		if !e.Flags {
			items = append(items, code("case $:\nreturn $", jen.Id(c.GoName), jen.Lit(c.Name)))
		} else if c.Value[0] != '-' {
			items = append(items, code("{$, $},", unsigned(jen.Id(c.GoName)), jen.Lit(c.Name)))
		}
	}
	v := jen.Id("v")
	if e.Flags {
		bits := unsigned(v)
		if e.Signed {
			bits = unsigned(code("$($)", g.typ(integerType(e.GoSize, false)), v))
		}
		return documented(
			code("func (v $) String() string {\nreturn $($, []${$\n})\n}", jen.Id(e.GoName), g.support("flagString"), bits, g.support("flagName"), lines(items...)),
			"String joins the C names of the flags in v with |. Unknown bits follow in hexadecimal.")
	}
	digits := code("strconv.FormatUint(uint64(v), 10)")
	if e.Signed {
		digits = code("strconv.FormatInt(int64(v), 10)")
	}
	return documented(
		code("func (v $) String() string {\nswitch v {$\n}\nreturn $ + $ + \")\"\n}", jen.Id(e.GoName), lines(items...), jen.Lit(e.GoName+"("), digits),
		"String returns the C name of v.")
}
