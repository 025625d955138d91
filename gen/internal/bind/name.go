package bind

import (
	"cmp"
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

// namer spells C names in Go's way.
type namer struct {
	prefixes []string
	words    map[string]string // by their lower case
}

func newNamer(prefixes, words []string) namer {
	n := namer{prefixes: prefixes, words: map[string]string{}}
	for _, w := range words {
		n.words[strings.ToLower(w)] = w
	}
	return n
}

func (n namer) join(parts []string) string {
	var name strings.Builder
	for _, part := range parts {
		name.WriteString(cmp.Or(n.words[part], capital(part)))
	}
	return name.String()
}

func capital(s string) string { return strings.ToUpper(s[:1]) + s[1:] }

func split(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '_' })
}

// member is exported unless C's name begins with an underscore.
func (n namer) member(name string) string {
	if strings.HasPrefix(name, "_") {
		return n.local(name)
	}
	return n.join(split(name))
}

func (n namer) local(name string) string {
	parts := split(name)
	if len(parts) == 0 || unicode.IsDigit(rune(parts[0][0])) {
		return "x" + n.join(parts)
	}
	local := strings.ToLower(parts[0]) + n.join(parts[1:])
	if local == "type" {
		return "typ"
	} else if token.IsKeyword(local) {
		return "the" + capital(local)
	}
	return local
}

// global drops the package's prefix, unless what follows cannot begin a name.
func (n namer) global(name string) string {
	for _, prefix := range n.prefixes {
		if rest, ok := strings.CutPrefix(name, prefix); ok && rest != "" && unicode.IsLetter(rune(rest[0])) {
			return n.member(rest)
		}
	}
	if strings.HasPrefix(name, "_") {
		return "c" + n.join(split(name)) // cannot be a name that generated code relies on
	}
	return n.member(name)
}

// assignNames names everything that the package declares. Where a function and
// a type would clash, a function that has a rule is taken to be the older, so
// that a new release cannot rename either.
func (b *binder) assignNames() {
	taken := map[string]string{}
	claim := func(goName, name, position string) string {
		if other, clash := taken[goName]; clash && b.isNamedByRule(goName) && b.err == nil {
			b.err = fmt.Errorf("%s: %s and %s would both be %s in Go; give one a name in %s", position, name, other, goName, b.rules.At(nil))
		} else if clash {
			b.review(fmt.Sprintf("%s: %s and %s would both be %s in Go, so the first gets a _; give one a name", position, name, other, goName))
		}
		for taken[goName] != "" {
			goName += "_"
		}
		taken[goName] = name
		return goName
	}
	claimFunction := func(f *model.Function, goName string) {
		if f.GoName = claim(goName, f.Name, f.Position); f.Direct {
			claim(f.GoName+"Direct", f.Name, f.Position)
		}
	}
	for _, c := range b.pkg.Constants {
		if c.Package == "" {
			c.GoName = claim(capital(c.Name), c.Name, c.Position)
		}
	}
	var unruled, members []*model.Function
	for _, f := range b.pkg.Functions {
		for _, p := range f.Params {
			p.GoName = b.namer.local(p.Name)
		}
		if rule, ruled := b.rules.Functions[f.Name]; f.Linkage == model.LinkageMember {
			members = append(members, f)
		} else if b.functions[f.Name] == f && ruled {
			claimFunction(f, cmp.Or(rule.Name, b.functionName(f)))
		} else if b.functions[f.Name] == f {
			unruled = append(unruled, f)
		}
	}
	preferred := b.typedefNames()
	b.nameTypes(func(goName, name, position string) string {
		goName = cmp.Or(preferred[name], goName)
		if ruled := b.rules.Types[b.typeKey(name)[1]].Name; ruled != "" {
			goName = ruled
		} else if b.functions[taken[goName]] != nil {
			goName += "Type"
		}
		return claim(goName, name, position)
	})
	for _, f := range unruled {
		goName := b.functionName(f)
		if other, clash := taken[goName]; clash {
			goName += "Func"
			b.review(fmt.Sprintf("%s: %s clashes with %s; its rule must say name = %q", f.Position, f.Name, other, goName))
		}
		claimFunction(f, goName)
	}
	// These come last and give way, so that they rename nothing.
	claimLast := func(ruled, goName, suffix, name, position string) string {
		if _, clash := taken[goName]; clash {
			goName += suffix
		}
		return claim(cmp.Or(ruled, goName), name, position)
	}
	for _, v := range b.pkg.Variables {
		v.GoName = claimLast(b.rules.Variables[v.Name].Name, b.namer.global(v.Name), "Var", v.Name, v.Position)
	}
	for _, f := range b.pkg.Callbacks {
		f.GoName = claimLast(b.rules.Callbacks[f.Name].Name, b.callbackName(f.Name), "Callback", f.Name, f.Position)
		for _, p := range f.Params {
			p.GoName = b.namer.local(strings.TrimLeft(p.Name, "_"))
		}
	}
	for _, f := range members {
		member := f.Name[strings.LastIndexByte(f.Name, '.')+1:]
		goName := capital(b.records[f.Params[0].Type.Elem.Name].GoName) + b.namer.member(member)
		if _, clash := taken[goName]; clash {
			goName += "Func"
		}
		claimFunction(f, cmp.Or(b.rules.Functions[f.Name].Name, goName))
	}
}

// functionName keeps C's spelling for a macro in capitals, as a constant does.
func (b *binder) functionName(f *model.Function) string {
	if f.Name == strings.ToUpper(f.Name) && (isArithmetic(f) || b.rules.Has(functionKey(f, "params"))) {
		return f.Name
	}
	return b.namer.global(f.Name)
}

func (b *binder) nameTypes(claim func(goName, name, position string) string) {
	for _, e := range b.pkg.Enums {
		if e.Package == "" {
			e.GoName = claim(b.typeName(e.Name, e.CName), e.Name, e.Position)
		}
	}
	unbound := map[string]bool{}
	for _, u := range b.pkg.Unbound {
		unbound[u.Name] = true
	}
	// A record without a tag is named after the one that holds it.
	outerFirst := slices.SortedStableFunc(slices.Values(b.pkg.Records), func(x, y *model.Record) int {
		return cmp.Compare(strings.Count(x.Name, "."), strings.Count(y.Name, "."))
	})
	for _, r := range outerFirst {
		if r.Package != "" {
			continue
		}
		goName := b.typeName(r.Name, r.CName)
		if dot := strings.LastIndexByte(r.Name, '.'); dot >= 0 {
			goName = b.records[r.Name[:dot]].GoName + b.namer.join(split(r.Name[dot+1:]))
		}
		r.GoName = claim(goName, r.Name, r.Position)
		if r.Size == nil && unbound[r.Name] && token.IsExported(r.GoName) {
			// C knows its size and Go does not, so no program may make one.
			r.GoName = "unsized" + r.GoName
		}
		fields := map[string]bool{}
		for _, f := range r.Fields {
			for f.GoName = b.namer.member(f.Name); fields[f.GoName]; {
				f.GoName += "_"
			}
			fields[f.GoName] = true
		}
	}
}

func (b *binder) typeName(name, cName string) string {
	if typedef := name == cName; typedef && len(name) > len("_t") {
		name = strings.TrimSuffix(name, "_t")
	}
	return b.namer.global(name)
}

// isNamedByRule reports whether the rules spell out a Go name, which then cannot give way.
func (b *binder) isNamedByRule(goName string) bool {
	r := b.rules
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Functions)), func(f rules.Function) bool { return f.Name == goName }) ||
		slices.ContainsFunc(slices.Collect(maps.Values(r.Types)), func(t rules.Type) bool { return t.Name == goName }) ||
		slices.ContainsFunc(slices.Collect(maps.Values(r.Variables)), func(v rules.Variable) bool { return v.Name == goName }) ||
		slices.ContainsFunc(slices.Collect(maps.Values(r.Callbacks)), func(c rules.Callback) bool { return c.Name == goName })
}
