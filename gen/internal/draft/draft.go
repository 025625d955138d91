// Package draft writes the first rules file of a library, for a person to go on with.
package draft

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

// The tables that a convention may be suggested under.
const (
	Functions = "functions"
	Types     = "types"
)

var (
	bareKey  = regexp.MustCompile(`^\w+$`)
	wildcard = regexp.MustCompile(`[*?[\\]`)
)

// File is a rules file in the making.
type File struct {
	Package, Library                                     string
	Includes, Headers, IncludeDirs, CPUs, Uses, Prefixes []string
	Defines                                              map[string]string
	// Unserved gives the reason for each CPU that is left out.
	Unserved map[string]string
	// CallsMembers asks for a function for each function pointer in a struct.
	CallsMembers bool

	excluded map[string]string
	// named and suggested hold lines, by table and C name.
	named, suggested map[[2]string]string
}

// New returns a file with no rules.
func New(pkg, library string) *File {
	return &File{Package: pkg, Library: library, excluded: map[string]string{}, named: map[[2]string]string{}, suggested: map[[2]string]string{}}
}

// Exclude leaves a declaration out.
func (f *File) Exclude(name, reason string) { f.excluded[name] = reason }

func (f *File) rename(table, name, goName, why string) {
	f.named[[2]string{table, name}] = fmt.Sprintf("%s.name = %s # %s", key(name), quote(goName), printable(why))
}

// Suggest adds a convention as a comment.
func (f *File) Suggest(table, name string, errors model.Convention, source string) {
	f.suggested[[2]string{table, name}] = Suggestion(name, errors, source)
}

// Suggestion returns the line that states a convention, and where it is from.
func Suggestion(name string, errors model.Convention, source string) string {
	return fmt.Sprintf("%s.errors = %q # %s", key(name), errors, printable(source))
}

// Text returns the file as TOML.
func (f *File) Text() []byte {
	var b strings.Builder
	fmt.Fprintf(&b, "format = %d\npackage = %s\nlibrary = %s\n", rules.Format, quote(f.Package), quote(f.Library))
	if !slices.Equal(f.Includes, f.Headers) {
		list(&b, "includes", f.Includes)
	}
	list(&b, "headers", f.Headers)
	b.WriteString("system_headers = true\n")
	list(&b, "include_dirs", f.IncludeDirs)
	for _, name := range slices.Sorted(maps.Keys(f.Defines)) {
		fmt.Fprintf(&b, "defines.%s = %s\n", key(name), strconv.Quote(f.Defines[name]))
	}
	for _, cpu := range slices.Sorted(maps.Keys(f.Unserved)) {
		fmt.Fprintf(&b, "# Not %s: %s\n", cpu, printable(f.Unserved[cpu]))
	}
	if len(f.Unserved) > 0 {
		list(&b, "cpus", f.CPUs)
	}
	list(&b, "uses", f.Uses)
	list(&b, "prefixes", f.Prefixes)
	fmt.Fprintf(&b, "type_names = %q\n", rules.ByTypedefs)
	for _, table := range []string{Types, Functions, "variables", "callbacks"} {
		f.table(&b, table)
	}
	if len(f.excluded) > 0 {
		b.WriteString("\n[exclude]\n")
	}
	for _, name := range slices.Sorted(maps.Keys(f.excluded)) {
		fmt.Fprintf(&b, "%s = %s\n", key(wildcard.ReplaceAllString(name, `\$0`)), quote(f.excluded[name]))
	}
	return []byte(b.String())
}

func (f *File) table(b *strings.Builder, table string) {
	var named, suggested []string
	if table == Functions && f.CallsMembers {
		named = append(named, `"*.*" = {} # a call through each struct's function pointers`+"\n")
	}
	for at, line := range f.named {
		if at[0] == Functions {
			// Any rule for a function would bring in the default convention.
			line += "\n" + Suggestion(at[1], model.ConventionNone, "C's own value, until you have checked it")
			if _, hint, ok := strings.Cut(f.suggested[at], " = "); ok {
				line += "; suggested: " + strings.Replace(hint, " # ", " by ", 1)
			}
		}
		if at[0] == table {
			named = append(named, line+"\n")
		}
	}
	for at, line := range f.suggested {
		if at[0] == table && (table != Functions || f.named[at] == "") {
			suggested = append(suggested, "# "+line+"\n")
		}
	}
	slices.Sort(named)
	if slices.Sort(suggested); suggested != nil {
		suggested = slices.Insert(suggested, 0, "# Suggestions: check each against its source, then remove its #.\n")
	}
	if lines := append(named, suggested...); lines != nil {
		fmt.Fprintf(b, "\n[%s]\n%s", table, strings.Join(lines, ""))
	}
}

func list(b *strings.Builder, name string, items []string) {
	var quoted []string
	for _, item := range items {
		quoted = append(quoted, quote(item))
	}
	if line := strings.Join(quoted, ", "); len(line) > 100 {
		fmt.Fprintf(b, "%s = [\n  %s,\n]\n", name, strings.Join(quoted, ",\n  "))
	} else if line != "" {
		fmt.Fprintf(b, "%s = [%s]\n", name, line)
	}
}

func key(name string) string {
	if bareKey.MatchString(name) {
		return name
	}
	return quote(name)
}

// quote relies on Go and TOML escaping printable text alike.
func quote(text string) string { return strconv.Quote(printable(text)) }

// printable keeps text from a header or a compiler on its line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
