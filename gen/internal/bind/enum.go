package bind

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

// bindEnums applies the type rules that are not for records.
func (b *binder) bindEnums() {
	for _, name := range sortedKeys(b.rules.Types) {
		rule, key := b.rules.Types[name], rules.Key{"types", name}
		if name = b.tagOf(name); b.typeKey(name)[1] != key[1] {
			b.fail(key, "the type has a rule as "+b.typeKey(name)[1]+" too")
		}
		forEnum, forRecord := rule.Bits != 0 || rule.Flags != nil || rule.Constants != nil || rule.Errors != "", rule.Fields != nil || rule.Slices != nil
		if b.records[name] != nil {
			if forEnum {
				b.fail(key, "bits, flags, constants and errors are for enums, and this is a struct or union")
			}
			continue
		}
		e := b.enum(name)
		if e != nil && forRecord {
			b.fail(key, "fields and slices are for structs and unions, and this is an enum")
		} else if e != nil && e.Package != "" {
			b.fail(key, "the type belongs to "+e.Package+", so its rule does too")
		} else if e = b.gather(e, name, rule.Constants); e == nil {
			b.lacks(key, "type "+name)
		} else {
			applyEnumRule(e, rule)
			b.checkStatus(e, append(key, "errors"), rule.Errors)
		}
	}
	for _, c := range b.pkg.Constants {
		if e := b.enums[c.Enum]; c.Package == "" && e != nil && !b.fits(c, goType(e)) {
			b.review(fmt.Sprintf("%s: %s does not fit the %d bits of %s, and is left untyped", c.Position, c.Name, 8*e.GoSize, e.Name))
			c.Enum = ""
		}
	}
}

func applyEnumRule(e *model.Enum, rule rules.Type) {
	e.Doc = rule.Doc
	if rule.Flags != nil {
		e.Flags = *rule.Flags
	}
	if rule.Bits != 0 {
		e.GoSize = rule.Bits / 8
	}
	if e.CName == "" {
		e.Size = e.GoSize
	}
}

// checkStatus fails unless the values of e can be read by a convention, which may be none.
func (b *binder) checkStatus(e *model.Enum, key rules.Key, c model.Convention) {
	if c != "" && !suits(c, goType(e)) {
		b.fail(key, fmt.Sprintf("the convention %q does not suit the enum %s", c, e.Name))
	}
	var members []*model.Constant
	for _, k := range b.pkg.Constants {
		if k.Enum == e.Name {
			members = append(members, k)
		}
	}
	if c == model.ConventionCode && members != nil && !slices.ContainsFunc(members, func(k *model.Constant) bool { return k.Value == "0" }) {
		b.fail(key, fmt.Sprintf("the convention %q takes 0 for success, and the enum %s has no such value", c, e.Name))
	}
}

// gather makes the untyped constants that match patterns members of e. If e is
// nil and any match, it makes an enum for them.
func (b *binder) gather(e *model.Enum, name string, patterns []string) *model.Enum {
	for _, c := range b.pkg.Constants {
		if c.Package != "" || c.Enum != "" || !c.Type.IsInteger() || !rules.Match(patterns, c.Name) {
			continue
		}
		if e == nil {
			e = &model.Enum{Name: name, Position: c.Position, Size: 4, GoSize: 4}
			b.enums[name], b.pkg.Enums = e, append(b.pkg.Enums, e)
		}
		c.Enum = name
		e.Signed = e.Signed || e.CName == "" && c.Value[0] == '-'
	}
	return e
}

// goType is the type that e has in Go, whose width may not be C's.
func goType(e *model.Enum) *model.Type {
	return &model.Type{Kind: model.KindEnum, Name: e.Name, Size: e.GoSize, Signed: e.Signed}
}

func (b *binder) fits(c *model.Constant, t *model.Type) bool {
	for _, cpu := range b.pkg.Targets() {
		n, _ := new(big.Int).SetString(c.On(cpu), 10)
		if (fold.Target{CPU: cpu}).Wrap(n, t).Cmp(n) != 0 {
			return false
		}
	}
	return true
}
