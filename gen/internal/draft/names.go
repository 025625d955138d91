package draft

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

// nextWord matches "acme_" in acme_open, "ACME_" in ACME_Open, and "acme" in acmeOpen.
var nextWord = regexp.MustCompile(`^(?:([A-Za-z][a-z0-9]*_|[A-Z][A-Z0-9]*_)[A-Za-z]|([a-z][a-z0-9]*)[A-Z])`)

// Prefixes returns the word that most of p's functions begin with, or a quarter if it is in
// the library's name. It takes in further words that nearly all of those share, as in io_uring_.
func Prefixes(p *model.Package, library string) []string {
	var names []string
	for _, f := range p.Functions {
		if isPublic(p, f) {
			names = append(names, f.Name)
		}
	}
	prefix, sharing := commonest(names, "")
	named := strings.Contains(strings.ToLower(library), strings.ToLower(strings.TrimSuffix(prefix, "_")))
	if prefix == "" || sharing*4 < len(names) || sharing*2 <= len(names) && !named {
		return nil
	}
	prefixes := []string{prefix}
	// A word that a few functions share is more likely their subject than the library's name.
	if longer, n := commonest(names, prefix); len(prefix) <= 3 && n >= 10 && n*10 >= sharing*9 {
		prefixes = []string{longer}
	}
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "lib"+prefix) }) {
		prefixes = append(prefixes, "lib"+prefix)
	}
	return prefixes
}

// isPublic leaves out helpers, and macros in capitals.
func isPublic(p *model.Package, f *model.Function) bool {
	header, _, _ := strings.Cut(f.Position, ":")
	return slices.Contains(p.Headers, header) && f.Name != strings.ToUpper(f.Name) && f.Name[0] != '_'
}

// IsPlugIn reports whether p can be called only through its structs' function pointers.
func IsPlugIn(p *model.Package) bool {
	isExported := func(f *model.Function) bool { return isPublic(p, f) && f.Linkage == model.LinkageExported }
	return !slices.ContainsFunc(p.Functions, isExported) && slices.ContainsFunc(p.Records, func(r *model.Record) bool {
		return slices.ContainsFunc(r.Fields, func(f *model.Field) bool { return f.Type.Kind == model.KindFunc })
	})
}

// commonest returns start with the word that most often follows it, and how often that is.
func commonest(names []string, start string) (prefix string, n int) {
	counts := map[string]int{}
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, start); ok {
			if word := nextWord.FindStringSubmatch(rest); word != nil {
				counts[start+word[1]+word[2]]++
			}
		}
	}
	for _, candidate := range slices.Sorted(maps.Keys(counts)) {
		if counts[candidate] > n {
			prefix, n = candidate, counts[candidate]
		}
	}
	return prefix, n
}

// Separate adds rules so that no two of p's declarations have one Go name, and
// none is renamed when a function gets a rule. p was bound with a rule for each function.
func (f *File) Separate(p *model.Package) {
	type declaration struct{ table, name, goName, suffix string }
	var all []declaration
	functions := map[string]bool{}
	for _, c := range p.Constants {
		if c.Package == "" {
			all = append(all, declaration{"", c.Name, c.GoName, ""})
		}
	}
	for _, fn := range p.Functions {
		if fn.GoName != "" {
			all, functions[fn.GoName] = append(all, declaration{Functions, fn.Name, fn.GoName, "Func"}), true
		}
	}
	for _, e := range p.Enums {
		if e.Package == "" {
			all = append(all, declaration{Types, e.Name, e.GoName, "Type"})
		}
	}
	for _, r := range p.Records {
		if r.Package == "" {
			all = append(all, declaration{Types, r.Name, strings.TrimPrefix(r.GoName, "unsized"), "Type"})
		}
	}
	for _, v := range p.Variables {
		all = append(all, declaration{"variables", v.Name, v.GoName, "Var"})
	}
	for _, c := range p.Callbacks {
		all = append(all, declaration{"callbacks", c.Name, c.GoName, "Callback"})
	}
	wanted, owners := map[string]bool{}, map[string]string{}
	for i, d := range all {
		// The binder gets past a clash with an underscore.
		if !strings.EqualFold(d.goName, d.name) {
			all[i].goName = strings.TrimRight(d.goName, "_")
		}
		wanted[all[i].goName] = true
	}
	for _, d := range all {
		other := owners[d.goName]
		owners[d.goName] = cmp.Or(other, d.name)
		plain, yielded := strings.CutSuffix(d.goName, "Type")
		switch {
		case other != "" && d.table == "":
			f.Exclude(d.name, "it would have the Go name of "+other)
		case other != "":
			base := strings.ToUpper(d.goName[:1]) + d.goName[1:] + d.suffix
			goName := base
			for n := 2; wanted[goName]; n++ {
				goName = base + strconv.Itoa(n)
			}
			wanted[goName] = true
			f.rename(d.table, d.name, goName, d.goName+" is "+other)
		case d.table == Types && yielded && functions[plain]:
			f.rename(d.table, d.name, d.goName, plain+" is a function")
		}
	}
}
