package gen

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/internal/bind"
	"github.com/genverbs/verbs/gen/internal/bug"
	"github.com/genverbs/verbs/gen/internal/draft"
	"github.com/genverbs/verbs/gen/internal/parse"
	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/internal/survey"
	"github.com/genverbs/verbs/gen/model"
)

// Library is an installed C library, for [Init].
type Library struct {
	// Package is the name of the Go package to make.
	Package string
	// Soname is the shared library's name or path.
	Soname string
	// Headers are those that a C program includes, named as there or by their paths.
	Headers []string
	// Dir is where the rules file is to be. Its relative paths start there.
	Dir string
}

// Draft is a library's first rules file.
type Draft struct {
	// Rules is the file's text.
	Rules []byte
	// Package is what [Load] makes of it.
	Package *model.Package
	// Suggestions are in the text, as comments.
	Suggestions []Suggestion
	// Notes say what a person should know besides.
	Notes []string
}

// Init drafts rules that bind a library as it is installed, and writes nothing. They
// exclude what cannot be bound, and assume no error convention. It needs gcc.
// Of config, Rules and StandIns do not apply.
func Init(config Config, library Library) (_ *Draft, err error) {
	defer bug.Recover(&err)
	file := draft.New(library.Package, library.Soname)
	file.Headers, file.Defines = []string{"any.h"}, config.Defines
	if err := checkLibrary(config, library, file); err != nil {
		return nil, err
	}
	found, err := survey.Run(survey.Request{
		Library: library.Soname, Headers: library.Headers, IncludeDirs: config.IncludeDirs, Defines: config.Defines, Release: config.Release.FS,
	})
	if err != nil {
		return nil, err
	}
	file.Includes, file.Headers, file.CPUs, file.Unserved = found.Includes, found.Headers, found.CPUs, found.Unserved
	for _, dir := range found.IncludeDirs {
		file.IncludeDirs = append(file.IncludeDirs, relativeTo(library.Dir, dir))
	}
	if file.Uses, err = config.packagesOf(found.Borrowed, library.Package); err != nil {
		return nil, err
	}

	// The file now says all that the flags did. Its directory may not exist yet, but paths are joined to it as text.
	path := filepath.Join(library.Dir, library.Package+".toml")
	config.IncludeDirs, config.StandIns, config.Defines = nil, nil, nil
	if err := complete(config, path, file); err != nil {
		return nil, err
	}
	r, err := ParseRules(path, file.Text())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInternal, err)
	}
	config.Rules = []*Rules{r}
	m, err := Load(config)
	if err != nil {
		return nil, err
	}
	if _, err := Emit(m); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInternal, err)
	}

	d := &Draft{Package: m.Packages[0]}
	manuals := slices.Concat([]fs.FS{config.Release.Manual}, dirFSs(found.Manuals))
	d.Suggestions = suggest(d.Package, func(*model.Function) bool { return true }, found.Results, manuals)
	for _, s := range d.Suggestions {
		file.Suggest(s.Table, s.Name, s.Errors, s.Source)
	}
	exported := slices.DeleteFunc(slices.Clone(d.Package.Functions), func(f *model.Function) bool { return f.Linkage != model.LinkageExported })
	if found.Exports == nil {
		d.Notes = append(d.Notes, library.Soname+" is not installed here: check its name, and that the rules' headers are all its own")
	} else if len(exported) > 0 && !slices.ContainsFunc(exported, func(f *model.Function) bool { return found.Exports[f.Symbol()] }) {
		d.Notes = append(d.Notes, library.Soname+" exports none of these functions: check its name")
	}
	d.Rules = file.Text()
	return d, nil
}

// checkLibrary refuses what no rules file could say, before any of it reaches gcc.
func checkLibrary(config Config, library Library, file *draft.File) error {
	if config.Release == nil || len(library.Headers) == 0 {
		return errors.New("a draft needs a release and a header")
	}
	for _, dir := range config.IncludeDirs {
		if err := checkDirectory(dir); err != nil {
			return err
		}
	}
	if _, err := ParseRules("draft", file.Text()); err != nil {
		_, problem, _ := strings.Cut(err.Error(), ": ") // a line of that file would mean nothing
		return errors.New(problem)
	}
	return nil
}

// complete adds the prefixes, exclusions and names that the declarations call for.
func complete(config Config, path string, file *draft.File) error {
	r, err := ParseRules(path, file.Text())
	if err != nil {
		return err
	}
	l := &loader{config: config, loaded: map[string]*bind.Used{}}
	used, err := l.loadUsed(r)
	if err != nil {
		return err
	}
	in, err := l.input(r, used)
	if err != nil {
		return err
	}
	p, err := parse.Load(in)
	if err != nil {
		return err
	}
	if p.Headers = file.Headers; !file.CallsMembers && draft.IsPlugIn(p) {
		file.CallsMembers = true
		return complete(config, path, file)
	}
	file.Prefixes = draft.Prefixes(p, file.Library)
	for _, u := range p.Unbound {
		if !u.Annotation {
			file.Exclude(u.Name, u.Reason)
		}
	}
	if r, err = ParseRules(path, file.Text()); err != nil {
		return fmt.Errorf("%w: %w", ErrInternal, err)
	}
	r.file.Functions = map[string]rules.Function{}
	for _, f := range p.Functions {
		r.file.Functions[f.Name] = rules.Function{}
	}
	// Any fault shows again when the finished rules are loaded.
	_ = bind.Bind(p, r.file, used)
	file.Separate(p)
	return nil
}

// packagesOf returns the built-in packages, other than the named one, that bind any of the headers.
func (c Config) packagesOf(headers []string, except string) (names []string, err error) {
	for _, name := range builtinNames(c.RulesDir) {
		r, err := builtinRules(c.RulesDir, name)
		if err != nil {
			return nil, err
		}
		if name != except && slices.Contains(headers, r.file.Headers[0]) {
			names = append(names, name)
		}
	}
	return names, nil
}

// relativeTo leaves an absolute path as it is.
func relativeTo(dir, path string) string {
	if cwd, err := os.Getwd(); err == nil && !filepath.IsAbs(path) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(cwd, dir)
		}
		if rel, err := filepath.Rel(dir, filepath.Join(cwd, path)); err == nil {
			return filepath.ToSlash(rel)
		}
	}
	return filepath.ToSlash(path)
}
