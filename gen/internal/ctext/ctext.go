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
