package gen

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/genverbs/verbs/gen/internal/bind"
	"github.com/genverbs/verbs/gen/internal/bug"
	"github.com/genverbs/verbs/gen/internal/ctext"
	"github.com/genverbs/verbs/gen/internal/parse"
	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
)

// ErrInternal is what an error matches when the fault is the generator's own.
var ErrInternal = bug.Err

// UnboundError is the error of [Load] when declarations cannot be bound and no
// rule excludes them. Its field Unbound lists them all.
type UnboundError = bind.UnboundError

// Config says what [Load] reads.
type Config struct {
	// Release is rdma-core's headers, from [headers.Open] or [headers.Fetch].
	Release *headers.Release
	// Pin, if the release matches it, lets generated code name the release.
	// The default is [headers.Pinned].
	Pin *headers.Pin
	// Rules has one entry for each package to make. With none, they are all
	// the built-in packages but those of which the release has no header. A
	// package that these use is looked for among them and then among the
	// built-in ones.
	Rules []*Rules
	// RulesDir, if set, holds a NAME.toml for each built-in package, to be read
	// in place of those that this module embeds.
	RulesDir string

	// IncludeDirs, StandIns and Defines add to those of every entry in Rules.
	// A header is looked for in the stand-in directories, then among the
	// built-in stand-ins, then in the release, then in the include directories.
	IncludeDirs []string
	StandIns    []string
	Defines     map[string]string
}

// Load parses the headers and applies the rules. It fails if something cannot
// be bound and no rule excludes it.
func Load(config Config) (_ *model.Model, err error) {
	defer bug.Recover(&err)
	if config.Release == nil {
		return nil, errors.New("no release to generate from: Config.Release is nil")
	}
	wanted, notes, err := config.rules()
	if err != nil {
		return nil, err
	}
	m := &model.Model{Format: model.LatestFormat, Release: config.Release.Version}
	pin := config.Pin
	if pin == nil {
		pin = headers.Pinned()
	}
	if pin.Check(config.Release) == nil {
		m.Release, m.Pinned = pin.Version, true
	}
	l := &loader{config: config, wanted: wanted, loaded: map[string]*bind.Used{}}
	for i, r := range wanted {
		if slices.ContainsFunc(wanted[:i], func(other *Rules) bool { return other.Package() == r.Package() }) {
			return nil, r.file.Error(rules.Key{"package"}, "other rules make the package "+r.Package()+" too")
		}
		used, err := l.load(r)
		if err != nil {
			return nil, err
		}
		m.Packages = append(m.Packages, used.Package)
	}
	if err := m.Validate(); err != nil {
		return nil, err
	}
	m.Packages[0].Review = append(notes, m.Packages[0].Review...)
	if err := config.noteLeftOut(m); err != nil {
		return nil, err
	}
	return m, nil
}

// rules returns the packages to make, and a note for each that is left out.
func (c Config) rules() (wanted []*Rules, notes []string, err error) {
	if len(c.Rules) > 0 {
		return c.Rules, nil, nil
	}
	for _, name := range builtinNames(c.RulesDir) {
		r, err := builtinRules(c.RulesDir, name)
		if err != nil {
			return nil, nil, err
		}
		sources, err := c.sources(r)
		if err != nil {
			return nil, nil, err
		}
		if hasAny(sources, r.file.Headers) {
			wanted = append(wanted, r)
		} else {
			notes = append(notes, fmt.Sprintf("the package %s is left out: the release lacks %s", r.Package(), r.file.Headers[0]))
		}
	}
	if len(wanted) == 0 {
		return nil, nil, errors.New("nothing to generate: the release has no header that a rules file names")
	}
	// A package that others use comes first.
	slices.SortStableFunc(wanted, func(a, b *Rules) int { return len(a.file.Uses) - len(b.file.Uses) })
	return wanted, notes, nil
}

func hasAny(sources []fs.FS, names []string) bool {
	for _, source := range sources {
		for _, name := range names {
			if _, err := fs.Stat(source, name); !errors.Is(err, fs.ErrNotExist) {
				return true
			}
		}
	}
	return false
}

// sources returns where one package's headers are looked for, in order.
func (c Config) sources(r *Rules) ([]fs.FS, error) {
	standIns, includes, err := c.directories(r)
	trees := []fs.FS{headers.StandIns(), c.Release.FS}
	if r.file.SystemHeaders {
		trees = trees[1:]
	}
	return slices.Concat(dirFSs(standIns), trees, dirFSs(includes)), err
}

// directories returns the stand-in and include directories for one package.
func (c Config) directories(r *Rules) (standIns, includes []string, err error) {
	for _, dir := range slices.Concat(c.StandIns, c.IncludeDirs) {
		if err := checkDirectory(dir); err != nil {
			return nil, nil, err
		}
	}
	if standIns, err = r.directories("stand_ins", r.file.StandIns); err != nil {
		return nil, nil, err
	}
	if includes, err = r.directories("include_dirs", r.file.IncludeDirs); err != nil {
		return nil, nil, err
	}
	return append(standIns, c.StandIns...), append(includes, c.IncludeDirs...), nil
}

// loader binds each package once, after those that it uses.
type loader struct {
	config Config
	wanted []*Rules
	loaded map[string]*bind.Used // nil while loading
}

func (l *loader) load(r *Rules) (*bind.Used, error) {
	if used, seen := l.loaded[r.Package()]; seen && used == nil {
		return nil, r.file.Error(rules.Key{"uses"}, "the package "+r.Package()+" uses itself, directly or through others")
	} else if seen {
		return used, nil
	}
	l.loaded[r.Package()] = nil
	used, err := l.loadUsed(r)
	if err != nil {
		return nil, err
	}
	in, err := l.input(r, used)
	if err != nil {
		return nil, err
	}
	p, err := parse.Load(in)
	if err != nil {
		return nil, err
	}
	if err := bind.Bind(p, r.file, used); err != nil {
		return nil, err
	}
	p.Defines = in.Defines
	l.loaded[r.Package()] = &bind.Used{Package: p, Rules: r.file}
	return l.loaded[r.Package()], nil
}

// loadUsed loads the packages that r uses, directly or not.
func (l *loader) loadUsed(r *Rules) (all []bind.Used, err error) {
	for _, name := range r.file.Uses {
		var other *Rules
		if i := slices.IndexFunc(l.wanted, func(w *Rules) bool { return w.Package() == name }); i >= 0 {
			other = l.wanted[i]
		} else if other, err = builtinRules(l.config.RulesDir, name); err != nil {
			return nil, r.file.Error(rules.Key{"uses"}, "uses: "+err.Error())
		}
		if other.file.ImportPath == "" {
			return nil, r.file.Error(rules.Key{"uses"}, "uses: the rules of "+name+" give no import_path")
		}
		used, err := l.load(other)
		if err != nil {
			return nil, err
		}
		for _, cpu := range r.cpus() {
			if !slices.Contains(other.cpus(), cpu) {
				return nil, r.file.Error(rules.Key{"uses"}, "uses: the cpus of "+name+" lack "+cpu+", so these rules' cpus must too")
			}
		}
		indirect, err := l.loadUsed(other)
		if err != nil {
			return nil, err
		}
		for _, u := range append(indirect, *used) {
			if !slices.Contains(all, u) {
				all = append(all, u)
			}
		}
	}
	return all, nil
}

func (l *loader) input(r *Rules, used []bind.Used) (parse.Input, error) {
	in := parse.Input{
		CPUs: r.file.CPUs, Headers: r.file.Headers, Includes: r.file.Includes, Defines: maps.Clone(r.file.Defines), MacroParams: map[string][]string{},
	}
	patterns := r.file.Patterns()
	in.CallsThrough = func(name string) bool {
		return r.file.Has(rules.Key{"functions", name}) || slices.ContainsFunc(patterns, func(pattern string) bool { return rules.MatchFunction(pattern, name) })
	}
	in.Callbacks = slices.Sorted(maps.Keys(r.file.Callbacks))
	for _, name := range slices.Sorted(maps.Keys(r.file.Functions)) {
		if rule, key := r.file.Functions[name], (rules.Key{"functions", name, "variadic"}); r.file.Has(key) {
			in.Signatures = append(in.Signatures, parse.Signature{Name: name, Of: cmp.Or(rule.Of, name), Params: rule.Variadic, Position: r.file.At(key)})
		}
		for _, param := range slices.Sorted(maps.Keys(r.file.Functions[name].Needs)) {
			in.Lengths = append(in.Lengths, parse.Length{
				Function: name, Param: param, Expr: r.file.Functions[name].Needs[param], Position: r.file.At(rules.Key{"functions", name, "needs", param}),
			})
		}
		if r.file.Has(rules.Key{"functions", name, "params"}) {
			in.MacroParams[name] = r.file.Functions[name].Params
		}
	}
	for name, value := range l.config.Defines {
		if !ctext.IsIdentifier(name) || !ctext.IsMacroValue(value) {
			return in, fmt.Errorf("cannot define %q as %q: it takes a C name and one line without backslashes or comments", name, value)
		}
		if in.Defines == nil {
			in.Defines = map[string]string{}
		}
		in.Defines[name] = value
	}
	var err error
	if in.Sources, err = l.config.sources(r); err != nil {
		return in, err
	}
	if in.SystemDirs, err = r.systemDirs(); err != nil {
		return in, err
	}
	in.Library = func(header string) string {
		for _, u := range used {
			if slices.Contains(u.Package.Headers, header) {
				return u.Package.Library
			}
		}
		if _, err := fs.Stat(headers.StandIns(), header); err == nil {
			return "libc.so.6"
		}
		return r.file.Library
	}
	return in, nil
}

func dirFSs(dirs []string) (trees []fs.FS) {
	for _, dir := range dirs {
		trees = append(trees, os.DirFS(dir))
	}
	return trees
}
