package bind

import (
	"maps"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

// inherit fills the keys that f's rule still lacks from a pattern's table. It passes
// over what names a parameter that f does not have, and a convention that does not suit f.
func (b *binder) inherit(rule *rules.Function, f *model.Function, pattern string) {
	from := b.rules.Functions[pattern]
	takes := func(key string, applies bool) bool {
		own := [2]string{f.Name, key}
		if !applies || b.inherited[own] != "" || b.rules.Has(functionKey(f, key)) || !b.rules.Has(rules.Key{"functions", pattern, key}) {
			return false
		}
		b.inherited[own] = pattern
		return true
	}
	lacks := func(name string) bool { return name != "" && f.Param(strings.TrimPrefix(name, "bytes:")) == nil }
	without := func(m map[string]string, absent func(key, value string) bool) map[string]string {
		m = maps.Clone(m)
		maps.DeleteFunc(m, absent)
		return m
	}
	either := func(key, value string) bool { return lacks(key) || lacks(value) }

	if takes("doc", true) {
		rule.Doc = from.Doc
	}
	if takes("note", true) {
		rule.Note = from.Note
	}
	if takes("direct", true) {
		rule.Direct = from.Direct
	}
	// A macro that only computes has no way to fail.
	canFail := b.statusRule(f) == "" && (from.Errors == model.ConventionNone || !isArithmetic(f))
	if takes("errors", canFail && suits(from.Errors, f.Result)) {
		rule.Errors = from.Errors
	} else if !isForPointers(from.Errors) {
		// A count that cannot be negative is still no status, whatever a wider pattern says.
		takes("errors", canFail && f.Result.Kind == model.KindInt)
	}
	if takes("result_len", !lacks(from.ResultLen)) {
		rule.ResultLen = from.ResultLen
	}
	if out := slices.DeleteFunc(slices.Clone(from.Out), lacks); takes("out", len(out) > 0) {
		rule.Out = out
	}
	if pairs := without(from.Slices, either); takes("slices", len(pairs) > 0) {
		rule.Slices = pairs
	}
	if pairs := without(from.Sizes, either); takes("sizes", len(pairs) > 0) {
		rule.Sizes = pairs
	}
	types := without(from.Types, func(name, _ string) bool { return lacks(name) && (name != "return" || f.Result.Kind == model.KindVoid) })
	if takes("types", len(types) > 0) {
		rule.Types = types
	}
	lengths := maps.Clone(from.MinLen)
	if maps.DeleteFunc(lengths, func(name string, _ int64) bool { return lacks(name) }); takes("min_len", len(lengths) > 0) {
		rule.MinLen = lengths
	}
}

// origin returns where the file has a key, which for a function may be under a pattern.
func (b *binder) origin(key rules.Key) rules.Key {
	if len(key) > 2 && key[0] == "functions" {
		if pattern := b.inherited[[2]string{key[1], key[2]}]; pattern != "" {
			return slices.Concat(rules.Key{"functions", pattern}, key[2:])
		}
	}
	return key
}
