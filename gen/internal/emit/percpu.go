package emit

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/internal/fold"
)

// Besides one for each CPU, a package has these files.
const (
	layoutPart = "layout" // assertions that hold on every CPU
	otherPart  = "other"  // stand-ins, so that it compiles on unsupported CPUs
)

func suffix(part string) string { return "_gen_" + part + ".go" }

// numbers holds one integer for each of [model.Package.Targets].
type numbers []*big.Int

func (n numbers) uniform() bool {
	return !slices.ContainsFunc(n, func(v *big.Int) bool { return v.Cmp(n[0]) != 0 })
}

func (n numbers) equal(other numbers) bool {
	return slices.EqualFunc(n, other, func(a, b *big.Int) bool { return a.Cmp(b) == 0 })
}

func (n numbers) is(v int64) bool { return n != nil && n.uniform() && n[0].Cmp(big.NewInt(v)) == 0 }

// each calls f for every CPU. It returns nil if any call does.
func (g *generator) each(f func(i int, cpu fold.Target) *big.Int) numbers {
	n := make(numbers, len(g.targets))
	for i, cpu := range g.targets {
		if n[i] = f(i, cpu); n[i] == nil {
			return nil
		}
	}
	return n
}

func (g *generator) each64(f func(i int, cpu fold.Target) int64) numbers {
	return g.each(func(i int, cpu fold.Target) *big.Int { return big.NewInt(f(i, cpu)) })
}

func (g *generator) everywhere(v int64) numbers {
	return g.each64(func(int, fold.Target) int64 { return v })
}

func decimal(n int64) jen.Code { return jen.Op(fmt.Sprint(n)) }

// literal uses hexadecimal for what looks like a mask.
func literal(n *big.Int) jen.Code {
	digits := n.Text(16)
	if n.Sign() > 0 && (n.BitLen() > 16 || n.BitLen() > 7 && (strings.Trim(digits[1:], "0") == "" || strings.Trim(digits[1:], "f") == "")) {
		return jen.Op("0x" + digits)
	}
	return jen.Op(n.String())
}

// perCPU collects the declarations that go in each CPU's file.
type perCPU struct {
	declarations [][]jen.Code
	// names maps a hint and its values to the constant that was made for them.
	names map[string]string
}

func (g *generator) declarePerCPU(declare func(i int) jen.Code) {
	if g.perCPU.declarations == nil {
		g.perCPU.declarations, g.perCPU.names = make([][]jen.Code, len(g.targets)), map[string]string{}
	}
	for i := range g.targets {
		g.perCPU.declarations[i] = append(g.perCPU.declarations[i], declare(i))
	}
}

// number is an untyped constant: a literal, or where CPUs differ a name like hint.
func (g *generator) number(hint string, n numbers) jen.Code {
	if n.uniform() {
		return literal(n[0])
	}
	key := fmt.Sprint(hint, n)
	if g.perCPU.names[key] == "" {
		name := g.newGlobal(hint)
		g.declarePerCPU(func(i int) jen.Code { return code("const $ = $", jen.Id(name), literal(n[i])) })
		g.perCPU.names[key] = name
	}
	return jen.Id(g.perCPU.names[key])
}

// cpuFiles returns the files that depend on the CPU, by suffix.
func (g *generator) cpuFiles() map[string]*jen.File {
	files := map[string]*jen.File{}
	supported := strings.Join(g.pkg.Targets(), " || ")
	shared, own := g.assertions()
	write := func(part, constraint string, declarations []jen.Code) {
		if len(declarations) > 0 {
			files[suffix(part)] = g.newFile(constraint)
			add(files[suffix(part)], declarations)
		}
	}
	write(layoutPart, supported, shared)
	for i, cpu := range g.pkg.Targets() {
		var declarations []jen.Code
		if g.perCPU.declarations != nil {
			declarations = g.perCPU.declarations[i]
		}
		write(cpu, "", slices.Concat(declarations, own[i]))
		if i == 0 {
			write(otherPart, "!("+supported+")", declarations)
		}
	}
	return files
}
