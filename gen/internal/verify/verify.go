// Package verify compares a model's layouts, constants and prototypes with gcc's.
//
// Each claim becomes a C variable whose type or initial value gcc must compute.
// Those are read from the object file, so a cross compiler is all it takes to
// check another CPU.
package verify

import (
	"context"
	"debug/dwarf"
	"fmt"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

// A claim is one thing that the model says about C.
type claim struct {
	subject string
	want    string
	// undefine lists the macros to remove first.
	undefine []string
	// define returns C that defines the variable of the given name.
	define func(variable string) string
	// read puts the variable in the form of want.
	read func(compiled) string
}

// compiled is what gcc made of a claim's variable.
type compiled struct {
	data []byte
	typ  dwarf.Type
}

// Check returns the number of claims that p, which must be valid, makes about
// its own declarations, and describes those that gcc contradicts. Headers are
// looked for in the release, includes, the system and fallbacks, in that order.
func (c *Compiler) Check(ctx context.Context, p *model.Package, includes, fallbacks []string, systemHeaders bool) (checked int, mismatches []string, err error) {
	claims, err := claimsOf(p, c.cpu, systemHeaders)
	if err != nil {
		return 0, nil, err
	}
	variables, err := c.compile(ctx, source(p, claims), includes, fallbacks)
	if err != nil {
		return 0, nil, err
	}
	for i, claim := range claims {
		v, ok := variables[variable(i)]
		if !ok {
			return 0, nil, fmt.Errorf("%s gave no value for %s", c.path, claim.subject)
		}
		if got := claim.read(v); got != claim.want {
			mismatches = append(mismatches, fmt.Sprintf("%s is %s, and %s in package %s", claim.subject, got, claim.want, p.Name))
		}
	}
	return len(claims), mismatches, nil
}

const variablePrefix = "__genverbs_"

func variable(i int) string { return fmt.Sprint(variablePrefix, i) }

func source(p *model.Package, claims []claim) string {
	var text strings.Builder
	text.WriteString(p.Prologue())
	for i, claim := range claims {
		for _, name := range claim.undefine {
			text.WriteString("#undef " + name + "\n")
		}
		text.WriteString(claim.define(variable(i)) + "\n")
	}
	return text.String()
}
