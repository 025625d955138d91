// Package bind gives parsed C declarations their Go side: names, slices, flag
// types and error conventions, from a rules file and from defaults.
package bind

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

// Used is a bound package whose types another one shares.
type Used struct {
	Package *model.Package
	Rules   *rules.File
}

// UnboundError lists the declarations that cannot be bound and that no rule excludes.
type UnboundError struct {
	Unbound []*model.Unbound
	rules   string
}

func (e *UnboundError) Error() string {
	var text strings.Builder
	for _, u := range e.Unbound {
		fmt.Fprintf(&text, "%s: cannot bind %s: %s\n", u.Position, u.Name, u.Reason)
	}
	return text.String() + "To go on without a name, list it with a reason under [exclude] in " + e.rules
}

type binder struct {
	pkg      *model.Package
	rules    *rules.File
	used     []Used
	namer    namer
	userData []string
	records  map[string]*model.Record
	enums    map[string]*model.Enum
	// functions holds the functions that the package exports.
	functions map[string]*model.Function
	// unshared holds each "record.member" that the headers have and the used package lacks.
	unshared map[string]bool
	// tags maps a type's Typedef to its Name, and typedefs the other way.
	tags, typedefs map[string]string
	// inherited maps a function and a key of its rule to the pattern that gave it.
	inherited map[[2]string]string
	// inlines holds the functions that bodies call, and fates what those do with their pointers.
	inlines map[string]*model.Function
	fates   map[parameter]fate
	err     error
}

// Bind completes p, which the parser made. A rule that contradicts the headers
// is an error. One that names something they lack is only listed for review,
// so that the same rules serve every release.
func Bind(p *model.Package, r *rules.File, used []Used) error {
	p.Name, p.ImportPath, p.Dir, p.File, p.Doc = r.Package, r.ImportPath, r.Dir, r.File, r.Doc
	p.Library, p.Headers, p.Includes = r.Library, r.Headers, r.Includes
	b := &binder{
		pkg: p, rules: r, used: used, userData: slices.Clone(r.UserData),
		records: map[string]*model.Record{}, enums: map[string]*model.Enum{}, functions: map[string]*model.Function{},
		unshared: map[string]bool{}, tags: map[string]string{}, typedefs: map[string]string{}, inherited: map[[2]string]string{},
		inlines: map[string]*model.Function{}, fates: map[parameter]fate{},
	}
	for _, f := range p.Functions {
		if f.Linkage == model.LinkageInline {
			b.inlines[f.Name] = f
		}
	}
	var words []string
	for _, u := range used {
		words, b.userData = append(words, u.Rules.Words...), append(b.userData, u.Rules.UserData...)
	}
	b.namer = newNamer(r.Prefixes, append(words, r.Words...))

	for _, stage := range []func(){
		b.share, b.indexTypedefs, b.exclude, b.checkMembers, b.bindEnums, b.bindRecords, b.bindFunctions, b.bindVariables, b.bindCallbacks, b.assignNames, b.keepNames,
	} {
		if stage(); b.err != nil {
			return b.err
		}
	}
	return nil
}

func (b *binder) fail(key rules.Key, problem string) {
	if b.err == nil {
		b.err = b.rules.Error(b.origin(key), key[1]+": "+problem)
	}
}

func (b *binder) review(note string) { b.pkg.Review = append(b.pkg.Review, note) }

// lacks notes a rule for something that these headers do not have.
func (b *binder) lacks(key rules.Key, what string) {
	b.review(fmt.Sprintf("%s: these headers have no %s", b.rules.At(b.origin(key)), what))
}

// isOwn reports whether a declaration is public and in one of the bound headers.
func (b *binder) isOwn(name, position string) bool {
	header, _, _ := strings.Cut(position, ":")
	return !strings.HasPrefix(name, "_") && slices.Contains(b.rules.Headers, header)
}

// exclude drops what the rules leave out, and fails on anything else that is unbound.
func (b *binder) exclude() {
	patterns := sortedKeys(b.rules.Exclude)
	matched := map[string]bool{}
	reason := func(name string) string {
		for _, pattern := range patterns {
			if rules.Match([]string{pattern}, name) {
				matched[pattern] = true
				return b.rules.Exclude[pattern]
			}
		}
		return ""
	}
	var refused []*model.Unbound
	for _, u := range b.pkg.Unbound {
		if why := reason(u.Name); why != "" {
			u.Reason = why
		} else if !u.Annotation {
			refused = append(refused, u)
		}
	}
	if len(refused) > 0 {
		b.err = &UnboundError{Unbound: refused, rules: b.rules.At(nil)}
		return
	}
	leaveOut := func(name, position string) bool {
		why := reason(name)
		if why != "" {
			b.pkg.Unbound = append(b.pkg.Unbound, &model.Unbound{Name: name, Position: position, Reason: why})
		}
		return why != ""
	}
	b.pkg.Constants = slices.DeleteFunc(b.pkg.Constants, func(c *model.Constant) bool { return c.Package == "" && leaveOut(c.Name, c.Position) })
	b.pkg.Variables = slices.DeleteFunc(b.pkg.Variables, func(v *model.Variable) bool { return leaveOut(v.Name, v.Position) })
	b.pkg.Callbacks = slices.DeleteFunc(b.pkg.Callbacks, func(f *model.Function) bool { return leaveOut(f.Name, f.Position) })
	// An excluded inline function stays as a helper, since others may call it.
	b.pkg.Functions = slices.DeleteFunc(b.pkg.Functions, func(f *model.Function) bool {
		if b.isOwn(f.Name, f.Position) && !leaveOut(f.Name, f.Position) {
			b.functions[f.Name] = f
			return false
		}
		return f.Linkage != model.LinkageInline
	})
	for _, pattern := range patterns {
		if !matched[pattern] {
			b.lacks(rules.Key{"exclude", pattern}, pattern+" to exclude")
		}
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
