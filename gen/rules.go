package gen

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/internal/gcc"
	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
)

// Rules says which headers one Go package binds, and what they cannot say
// about themselves.
type Rules struct {
	file *rules.File
	// dir is what the file's relative paths start from.
	dir string
}

// ReadRules reads a rules file.
func ReadRules(path string) (*Rules, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, rules.MaxSize+1))
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	return ParseRules(path, data)
}

// ParseRules is [ReadRules] for the contents of the file at path, which need
// not exist. Errors name it, and relative paths start at its directory.
func ParseRules(path string, data []byte) (*Rules, error) {
	file, err := rules.Parse(path, data)
	if err != nil {
		return nil, err
	}
	return &Rules{file: file, dir: filepath.Dir(path)}, nil
}

// BuiltinRules returns the rules of one of this module's generated packages,
// such as "verbs", "rdmacm" or "mlx5dv".
func BuiltinRules(name string) (*Rules, error) { return builtinRules("", name) }

// builtinRules reads from dir, or with none from the embedded files.
func builtinRules(dir, name string) (*Rules, error) {
	if names := builtinNames(dir); !slices.Contains(names, name) {
		return nil, fmt.Errorf("no built-in package is named %q; there are %s", name, strings.Join(names, ", "))
	}
	if dir != "" {
		return ReadRules(filepath.Join(dir, name+".toml"))
	}
	data, err := fs.ReadFile(headers.Rules(), name+".toml")
	if err != nil {
		return nil, err
	}
	return ParseRules(name+".toml", data)
}

func builtinNames(dir string) []string {
	files := headers.Rules()
	if dir != "" {
		files = os.DirFS(dir)
	}
	// Editors keep their lock files under names that begin with a dot.
	names, _ := fs.Glob(files, "[^.]*.toml") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".toml")
	}
	return names
}

// Package returns the name of the Go package that the rules describe.
func (r *Rules) Package() string { return r.file.Package }

func (r *Rules) cpus() []string { return (&model.Package{CPUs: r.file.CPUs}).Targets() }

// directories resolves the paths that the file lists under key.
func (r *Rules) directories(key string, listed []string) (dirs []string, err error) {
	for _, dir := range listed {
		if dir = filepath.FromSlash(dir); !filepath.IsAbs(dir) {
			dir = filepath.Join(r.dir, dir)
		}
		if err := checkDirectory(dir); err != nil {
			return nil, r.file.Error(rules.Key{key}, key+": "+err.Error())
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

// systemDirs asks each CPU's compiler where its headers are, if the rules want those.
func (r *Rules) systemDirs() (dirs map[string][]string, err error) {
	if !r.file.SystemHeaders {
		return nil, nil
	}
	dirs = map[string][]string{}
	for _, cpu := range r.cpus() {
		if dirs[cpu], err = gcc.IncludeDirs(cpu); err != nil {
			return nil, r.file.Error(rules.Key{"system_headers"}, "system_headers needs the headers of every CPU: "+err.Error()+`; or name fewer, as in cpus = ["amd64"]`)
		}
	}
	return dirs, nil
}

func checkDirectory(dir string) error {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%q is not a directory", dir)
	}
	return nil
}
