package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/internal/fold"
)

// assertions returns code that compiles only if Go lays every struct out as C
// does: the part that all CPUs share, and each one's own.
func (g *generator) assertions() (shared []jen.Code, own [][]jen.Code) {
	own = make([][]jen.Code, len(g.targets))
	assert := func(measured jen.Code, want numbers) {
		on := func(i int) jen.Code { return code("_ = equal[$-$]", measured, decimal(want[i].Int64())) }
		if want.uniform() {
			shared = append(shared, on(0))
			return
		}
		for i := range own {
			own[i] = append(own[i], on(i))
		}
	}
	for _, r := range g.pkg.Records {
		if r.Package != "" || r.Size == nil {
			continue
		}
		l, name := g.layoutOf(r), jen.Id(r.GoName)
		assert(code("unsafe.Sizeof(${})", name), g.each64(func(_ int, cpu fold.Target) int64 { return r.Size[cpu.CPU] }))
		assert(code("unsafe.Alignof(${})", name), l.align)
		for _, p := range l.parts {
			if p.name != "_" {
				assert(code("unsafe.Offsetof(${}.$)", name, jen.Id(p.name)), p.start)
			}
		}
	}
	for i := range own {
		own[i] = assertionFunc(own[i])
	}
	return assertionFunc(shared), own
}

func assertionFunc(assertions []jen.Code) []jen.Code {
	if len(assertions) == 0 {
		return nil
	}
	return []jen.Code{documented(code("func _() {\nvar equal [1]struct{}$\n}", lines(assertions...)),
		"An index other than 0 does not compile, and means that Go lays a struct out differently from C.")}
}
