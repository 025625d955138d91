package bind_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/genverbs/verbs/gen/internal/golden"
	"github.com/genverbs/verbs/gen/model"
)

// Each golden file lists what the binder decided, a declaration to a line.
func TestGolden(t *testing.T) {
	golden.Run(t, func(_ *testing.T, m *model.Model) string {
		p := m.Packages[0]
		var text strings.Builder
		for _, e := range p.Enums {
			fmt.Fprintf(&text, "enum %s: %s\n", e.Name, e.GoName)
		}
		for _, r := range p.Records {
			var fields []string
			for _, f := range r.Fields {
				fields = append(fields, fmt.Sprint(f.GoName, " ", cmp.Or(f.As, f.Type)))
			}
			fmt.Fprintf(&text, "record %s: %s{%s}\n", r.Name, r.GoName, strings.Join(fields, ", "))
		}
		for _, f := range p.Functions {
			if f.GoName != "" {
				fmt.Fprintf(&text, "function %s: %s(%s) %s, errors %s\n", f.Name, f.GoName, parameters(f), cmp.Or(f.ResultAs, f.Result), f.Errors)
			}
		}
		for _, note := range p.Review {
			fmt.Fprintln(&text, "review", note)
		}
		return text.String()
	})
}

func parameters(f *model.Function) string {
	var list []string
	for _, p := range f.Params {
		item := fmt.Sprint(p.GoName, " ", cmp.Or(string(p.Role), cmp.Or(p.As, p.Type).String()))
		if p.Kept {
			item += " kept"
		}
		list = append(list, item)
	}
	return strings.Join(list, ", ")
}
