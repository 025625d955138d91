package emit

import (
	"bytes"
	"slices"
)

// groupImports puts the standard library's packages first and apart, which
// jennifer does not.
func groupImports(source []byte) []byte {
	const opening, closing = "\nimport (\n", ")\n"
	before, rest, found := bytes.Cut(source, []byte(opening))
	if !found {
		return source
	}
	block, after, _ := bytes.Cut(rest, []byte(closing))
	var standard, others []byte
	for line := range bytes.Lines(block) {
		if bytes.Contains(line, []byte(".")) {
			others = append(others, line...)
		} else {
			standard = append(standard, line...)
		}
	}
	if standard != nil && others != nil {
		standard = append(standard, '\n')
	}
	return slices.Concat(before, []byte(opening), standard, others, []byte(closing), after)
}
