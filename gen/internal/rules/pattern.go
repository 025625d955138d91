package rules

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	wildcard     = regexp.MustCompile(`[*?]|\[[^]]*]`)
	namesPattern = regexp.MustCompile(`^[\w.*?[\]^-]+$`)
)

// IsPattern reports whether a key of [File.Functions] stands for many names.
func IsPattern(key string) bool { return strings.ContainsAny(key, "*?[") }

// Patterns returns the keys of f.Functions that are patterns, in the order of
// their precedence: the more characters one spells out, the earlier it comes.
// Of two alike, the earlier in the file does.
func (f *File) Patterns() []string {
	patterns := slices.DeleteFunc(slices.Sorted(maps.Keys(f.Functions)), func(key string) bool { return !IsPattern(key) })
	spelled := func(pattern string) int { return len(wildcard.ReplaceAllString(pattern, "")) }
	slices.SortStableFunc(patterns, func(a, b string) int {
		return cmp.Or(spelled(b)-spelled(a), f.line(Key{"functions", a})-f.line(Key{"functions", b}))
	})
	return patterns
}

// MatchFunction is [Match] for a key of [File.Functions]. Only a pattern with a
// dot matches a member, as in "acme_ops.open".
func MatchFunction(pattern, name string) bool {
	return strings.Contains(pattern, ".") == strings.Contains(name, ".") && Match([]string{pattern}, name)
}

func (c *checker) functionName(name string) {
	key := Key{"functions", name}
	if !IsPattern(name) {
		c.is(memberPath.MatchString(name), key, name, "a C name")
		return
	}
	c.is(namesPattern.MatchString(name), key, name, "a pattern like NAME_*")
	c.patterns(key, []string{name})
	for _, own := range []string{"name", "variadic", "of", "params", "fallback", "version", "needs"} {
		c.need(!c.Has(append(key, own)), append(key, own), own+" is for one function, and "+name+" is a pattern")
	}
}
