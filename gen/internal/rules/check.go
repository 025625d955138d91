package rules

import (
	"cmp"
	"fmt"
	"go/token"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/mod/module"

	"github.com/genverbs/verbs/gen/internal/ctext"
	"github.com/genverbs/verbs/gen/model"
)

var (
	memberPath = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.]*$`)
	word       = regexp.MustCompile(`^[A-Z0-9][A-Za-z0-9]*$`)
	// A declaration is pasted into C, and so has no punctuation but stars.
	declaration = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_ *]*[ *][A-Za-z_][A-Za-z0-9_]*$`)
	fileStem    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	fileName    = regexp.MustCompile(`^[A-Za-z0-9_./+-]+$`)
)

var conventions = []string{
	string(model.ConventionNone), string(model.ConventionErrno), string(model.ConventionNull), string(model.ConventionNullUnsupported),
	string(model.ConventionMinusOne), string(model.ConventionCode), string(model.ConventionValue), string(model.ConventionCount),
	string(model.ConventionCountOrCode), string(model.ConventionPoll),
}

// Nearest returns the candidate that needs the fewest edits for its length.
func Nearest(typed string, candidates []string) string {
	typed = strings.ToLower(typed[:min(len(typed), 100)])
	distance := func(candidate string) float64 {
		return float64(levenshtein.ComputeDistance(typed, candidate)) / float64(max(len(typed), len(candidate)))
	}
	return slices.MinFunc(candidates, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
}

// checker keeps the first problem in a file.
type checker struct {
	*File
	err error
}

func (c *checker) need(ok bool, key Key, problem string) {
	if !ok && c.err == nil {
		c.err = c.Error(key, problem)
	}
}

func (c *checker) is(ok bool, key Key, value, what string) {
	if !ok {
		c.need(false, key, fmt.Sprintf("%s: %q is not %s", key[len(key)-1], value, what))
	}
}

// check finds what is wrong whatever the headers say.
func (f *File) check() error {
	c := &checker{File: f}
	c.need(f.Format >= 1, Key{"format"}, fmt.Sprintf("the file must begin with format = %d", Format))
	c.need(f.Package != "", Key{"package"}, `the Go package's name is missing; add package = "NAME"`)
	c.need(f.Library != "", Key{"library"}, `the shared library's name is missing; add library = "libNAME.so.1"`)
	c.need(len(f.Headers) > 0, Key{"headers"}, `no header is named; add headers = ["infiniband/NAME.h"]`)
	c.settings()
	c.keep()
	for _, name := range slices.Sorted(maps.Keys(f.Functions)) {
		rule := f.Functions[name]
		c.functionName(name)
		c.goName(Key{"functions", name, "name"}, rule.Name)
		c.lengthsAndFallback(name, rule)
		c.convention(Key{"functions", name, "errors"}, rule.Errors)
		c.is(rule.Version == "" || fileName.MatchString(rule.Version), Key{"functions", name, "version"}, rule.Version, "a symbol version")
		c.declarations(Key{"functions", name, "variadic"}, rule.Variadic)
		c.declarations(Key{"functions", name, "params"}, rule.Params)
		c.is(rule.Of == "" || ctext.IsIdentifier(rule.Of), Key{"functions", name, "of"}, rule.Of, "a C name")
		c.need(rule.Of == "" || f.Has(Key{"functions", name, "variadic"}), Key{"functions", name, "of"}, "of goes with variadic, which is [] for no further arguments")
	}
	for _, page := range slices.Sorted(maps.Keys(f.Man)) {
		for _, name := range append([]string{page}, f.Man[page]...) {
			c.is(ctext.IsIdentifier(name), Key{"man", page}, name, "a C name")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Variables)) {
		c.is(ctext.IsIdentifier(name), Key{"variables", name}, name, "a C name")
		c.goName(Key{"variables", name, "name"}, f.Variables[name].Name)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Callbacks)) {
		c.is(memberPath.MatchString(name), Key{"callbacks", name}, name, "a C name")
		c.goName(Key{"callbacks", name, "name"}, f.Callbacks[name].Name)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Types)) {
		rule := f.Types[name]
		c.is(memberPath.MatchString(name), Key{"types", name}, name, "a C name")
		c.goName(Key{"types", name, "name"}, rule.Name)
		c.need(slices.Contains([]int64{0, 8, 16, 32, 64}, rule.Bits), Key{"types", name, "bits"}, "bits must be 8, 16, 32 or 64")
		c.convention(Key{"types", name, "errors"}, rule.Errors)
		c.patterns(Key{"types", name, "constants"}, rule.Constants)
	}
	for _, pattern := range slices.Sorted(maps.Keys(f.Exclude)) {
		c.patterns(Key{"exclude", pattern}, []string{pattern})
		c.need(strings.TrimSpace(f.Exclude[pattern]) != "", Key{"exclude", pattern}, fmt.Sprintf("give the reason for excluding %q", pattern))
	}
	return c.err
}

func (c *checker) settings() {
	c.is(ctext.IsIdentifier(c.Package) && token.IsIdentifier(c.Package) && c.Package != "_", Key{"package"}, c.Package, "a Go package name")
	c.is(c.ImportPath == "" || module.CheckImportPath(c.ImportPath) == nil, Key{"import_path"}, c.ImportPath, "an import path")
	c.Dir = path.Clean(c.Dir)
	c.is(fs.ValidPath(c.Dir) && fileName.MatchString(c.Dir), Key{"dir"}, c.Dir, "a path below the output directory")
	c.is(fileStem.MatchString(c.File.File), Key{"file"}, c.File.File, "a plain file name")
	c.is(fileName.MatchString(c.Library), Key{"library"}, c.Library, "a library's name or path")
	c.headers("headers", c.Headers)
	c.headers("includes", c.Includes)
	for _, name := range slices.Sorted(maps.Keys(c.Defines)) {
		c.is(ctext.IsIdentifier(name), Key{"defines", name}, name, "a macro's name")
		c.is(ctext.IsMacroValue(c.Defines[name]), Key{"defines", name}, c.Defines[name], "one line without backslashes or comments")
	}
	for _, prefix := range c.Prefixes {
		c.is(ctext.IsIdentifier(prefix), Key{"prefixes"}, prefix, "the start of a C name")
	}
	for _, w := range c.Words {
		c.is(word.MatchString(w), Key{"words"}, w, "letters and digits that begin with a capital")
	}
	c.need(len(c.CPUs) > 0 || !c.Has(Key{"cpus"}), Key{"cpus"}, "cpus is empty; leave it out for all CPUs")
	for _, cpu := range c.CPUs {
		c.is(slices.Contains(model.CPUs(), cpu), Key{"cpus"}, cpu, "one of "+strings.Join(model.CPUs(), ", "))
	}
	// The output does not depend on their order, and all of them is the default.
	listed := c.CPUs
	if c.CPUs = slices.DeleteFunc(model.CPUs(), func(cpu string) bool { return !slices.Contains(listed, cpu) }); len(c.CPUs)%len(model.CPUs()) == 0 {
		c.CPUs = nil
	}
	c.is(slices.Contains([]string{"", ByTags, ByTypedefs}, c.TypeNames), Key{"type_names"}, c.TypeNames, `"tags" or "typedefs"`)
	c.patterns(Key{"user_data"}, c.UserData)
	c.convention(Key{"default_errors"}, c.DefaultErrors)
	c.is(!strings.HasPrefix(string(c.DefaultErrors), "null"), Key{"default_errors"}, string(c.DefaultErrors), "a convention for int results")
}

func (c *checker) headers(key string, names []string) {
	for _, name := range names {
		c.is(fileName.MatchString(name) && fs.ValidPath(name), Key{key}, name, `a header's name as #include gives it, like "infiniband/verbs.h"`)
	}
}

func (c *checker) declarations(key Key, list []string) {
	for _, d := range list {
		c.is(declaration.MatchString(d), key, d, `a C type and a name, like "void *arg"`)
	}
}

func (c *checker) goName(key Key, name string) {
	c.is(name == "" || ctext.IsIdentifier(name) && token.IsExported(name), key, name, "an exported Go name")
}

func (c *checker) convention(key Key, convention model.Convention) {
	if text := string(convention); text != "" && !slices.Contains(conventions, text) {
		c.need(false, key, fmt.Sprintf("unknown error convention %q; the nearest is %q, of %s", text, Nearest(text, conventions), strings.Join(conventions, ", ")))
	}
}

func (c *checker) patterns(key Key, patterns []string) {
	for _, pattern := range patterns {
		_, err := path.Match(pattern, "")
		c.is(err == nil, key, pattern, "a pattern like NAME_*")
	}
}

// Match reports whether name matches one of the patterns, which are valid.
func Match(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, name)
		return ok
	})
}
