package main

import (
	"fmt"
	"strings"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
)

// suggestions gives the rules that a release's manual proposes for the functions that have none.
func suggestions(m *model.Model, release *headers.Release) string {
	var text strings.Builder
	for _, p := range m.Packages {
		table := ""
		for _, s := range gen.Suggest(p, release.Manual) {
			if s.Table != table {
				table = s.Table
				fmt.Fprintf(&text, "\nCheck these against their sources, and add them under [%s] in %s/%s.toml:\n", table, rulesDir, p.Name)
			}
			fmt.Fprintf(&text, "  %s\n", s)
		}
	}
	return text.String()
}
