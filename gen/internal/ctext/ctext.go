// Package ctext says which text from a rules file, a flag or a saved model may
// be pasted into C.
package ctext

import (
	"regexp"
	"strings"
	"unicode"
)

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// IsIdentifier reports whether name is a C identifier.
func IsIdentifier(name string) bool { return identifier.MatchString(name) }

// IsMacroValue reports whether value can follow #define NAME without reaching
// into the lines after it.
func IsMacroValue(value string) bool {
	return !strings.ContainsFunc(value, unicode.IsControl) && !strings.Contains(value, `\`) &&
		!strings.Contains(value, "/*") && !strings.Contains(value, "??/")
}

var expression = regexp.MustCompile(`^[\w ()[\]{}.,;?:=<>!~&|^*/%+-]+$`)

// IsExpression reports whether text stays within brackets that are put around it.
func IsExpression(text string) bool {
	var open []rune
	for _, r := range text {
		if i := strings.IndexRune("([{", r); i >= 0 {
			open = append(open, rune(")]}"[i]))
		} else if last := len(open) - 1; last >= 0 && open[last] == r {
			open = open[:last]
		} else if strings.ContainsRune(")]}", r) {
			return false
		}
	}
	return len(open) == 0 && expression.MatchString(text) && !notInExpression.MatchString(text)
}

// notInExpression matches the start of a comment, and the digraphs.
var notInExpression = regexp.MustCompile(`/[/*]|<[:%]|[:%]>|%:`)
