package parse

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// lengthProbe, with an index into [Input.Lengths], names the function that holds that expression.
const lengthProbe = "__genverbs_length_"

// Length is how many elements a function uses of what a parameter points at.
type Length struct {
	Function, Param string
	// Expr is C, in terms of the function's parameters.
	Expr string
	// Position is that of the rule.
	Position string
}

// lengthProbes leaves out the rules for functions that these headers lack.
func lengthProbes(lengths []Length, ast *cc.AST) string {
	var probes strings.Builder
	for i, l := range lengths {
		d := declaredFunction(ast, l.Function)
		if d == nil {
			continue
		}
		var params []string
		for j := range parameters(d.Type().(*cc.FunctionType)) {
			if source := parameterSource(d, j); source != "" {
				params = append(params, source)
			}
		}
		if params != nil {
			fmt.Fprintf(&probes, "static void %s%d(%s) { (%s); }\n", lengthProbe, i, strings.Join(params, ", "), l.Expr)
		}
	}
	return probes.String()
}

// checkLength begins a function's body with the check that a probe holds.
func (u *unit) checkLength(index string, probe *cc.FunctionDefinition) {
	n, _ := strconv.Atoi(index) // we wrote it
	l := u.in.Lengths[n]
	i := slices.IndexFunc(u.out.Functions, func(f *model.Function) bool { return f.Name == l.Function && f.Param(l.Param) != nil })
	if i < 0 {
		return
	}
	f := u.out.Functions[i]
	if r := attempt(func() {
		b := u.enter(u.signature(probe.Declarator, f.Linkage), probe)
		model.Walk(f.Body, func(s *model.Stmt) { b.variable(s.Name, nil) }, nil) // those names are taken
		need := operation(model.OpNeed, voidType, convert(b.integer(probeExpression(probe)), sizeType))
		need.Name, need.Value = l.Param, l.Expr
		f.Body = append([]*model.Stmt{evaluate(need)}, f.Body...)
	}); r != nil {
		u.leaveOut(f.Name, &refusal{l.Position, "what it needs of " + l.Param + ": " + r.reason})
		u.out.Functions = slices.Delete(u.out.Functions, i, i+1)
	}
}
