package rules

import (
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/genverbs/verbs/gen/internal/ctext"
)

var typeNotation = regexp.MustCompile(`^(\[[1-9]\d{0,5}\])?(enum )?[A-Za-z_][\w.]*$`)

// Fallback is the rule for calling a function in an older library.
type Fallback struct {
	Without string `toml:"without"`
	Symbol  string `toml:"symbol"`
	Slice   string `toml:"slice"`
	// ElementSizes maps a release's major version to a size in bytes.
	ElementSizes map[string]int64 `toml:"element_sizes"`
}

// Keep is the rule that keeps one Go name as an earlier release had it.
type Keep struct {
	Of     string            `toml:"of"`
	Types  map[string]string `toml:"types"`
	Type   string            `toml:"type"`
	Value  string            `toml:"value"`
	Offset int64             `toml:"offset"`
}

func (c *checker) lengthsAndFallback(name string, rule Function) {
	for _, param := range slices.Sorted(maps.Keys(rule.MinLen)) {
		c.need(rule.MinLen[param] > 0, Key{"functions", name, "min_len", param}, "min_len must be at least 1")
	}
	for _, param := range slices.Sorted(maps.Keys(rule.Needs)) {
		c.is(ctext.IsExpression(rule.Needs[param]), Key{"functions", name, "needs", param}, rule.Needs[param], "a C expression on one line, without strings or comments")
	}
	key, back := Key{"functions", name, "fallback"}, rule.Fallback
	if !c.Has(key) {
		return
	}
	c.is(ctext.IsIdentifier(back.Without), append(key, "without"), back.Without, "the C name of the symbol that old libraries lack")
	c.is(back.Symbol == "" || ctext.IsIdentifier(back.Symbol), append(key, "symbol"), back.Symbol, "a C name")
	c.need(!rule.Direct, key, "a function with a direct form cannot have a fallback")
	c.need((back.Slice == "") == (len(back.ElementSizes) == 0), key, "slice and element_sizes go together")
	for _, since := range slices.Sorted(maps.Keys(back.ElementSizes)) {
		n, err := strconv.ParseUint(since, 10, 16)
		c.is(err == nil && strconv.FormatUint(n, 10) == since, append(key, "element_sizes"), since, "the major version of a release")
		c.need(back.ElementSizes[since] > 0, append(key, "element_sizes"), "an element's size must be at least 1")
	}
}

func (c *checker) keep() {
	for _, name := range slices.Sorted(maps.Keys(c.Keep)) {
		rule, key := c.Keep[name], Key{"keep", name}
		owner, field, isField := strings.Cut(name, ".")
		c.is(owner != "" && (!isField || field != ""), key, name, "a Go name such as Name or Type.Field")
		c.goName(key, owner)
		c.goName(key, field)
		c.is(rule.Type == "" || typeNotation.MatchString(rule.Type), append(key, "type"), rule.Type, "a type such as uint32, [4]char or enum NAME")
		hasOffset := c.Has(append(key, "offset"))
		switch {
		case isField:
			c.need(hasOffset && rule.Offset >= 0 && rule.Offset < 1<<40 && rule.Type != "" && rule.Of == "" && rule.Value == "" && rule.Types == nil,
				key, name+" is a field, which takes an offset in bytes and a type, and nothing else")
		case rule.Of != "":
			c.is(memberPath.MatchString(rule.Of), append(key, "of"), rule.Of, "a C name")
			c.need(!hasOffset && rule.Type == "" && rule.Value == "", key, name+" is a function or a type, which takes no offset, type or value")
		default:
			_, isInteger := new(big.Int).SetString(rule.Value, 10)
			c.is(rule.Value == "" || isInteger, append(key, "value"), rule.Value, "a decimal integer")
			c.need(!hasOffset && rule.Types == nil && rule.Type != "", key, name+` needs of = "C_NAME", or as a constant a type, which may be "untyped"`)
		}
	}
}
