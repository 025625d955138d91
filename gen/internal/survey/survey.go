// Package survey asks gcc about an installed library: where its headers are,
// which of those that they include are its own, and which CPUs they serve.
package survey

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/genverbs/verbs/gen/internal/gcc"
	"github.com/genverbs/verbs/gen/model"
)

// Request names a library.
type Request struct {
	// Library is a soname or a path.
	Library string
	// Headers are named as in #include, or by their paths.
	Headers     []string
	IncludeDirs []string
	Defines     map[string]string
	// Release holds rdma-core's headers, which hide any that are installed.
	Release fs.FS
}

// Result is what was found.
type Result struct {
	// Includes are the requested headers, as #include names them.
	Includes []string
	// Headers are the library's own among those, and then its others.
	Headers []string
	// Borrowed are the headers of the release that any other header includes.
	Borrowed []string
	// IncludeDirs are the requested ones, and those that the headers were found in.
	IncludeDirs []string
	// CPUs are those that the headers serve. Unserved gives the reason for each other.
	CPUs     []string
	Unserved map[string]string
	// Exports holds the symbols that the shared library defines, or is nil if that is not installed.
	Exports map[string]bool
	// Results maps a function to its result's type as the header spells it.
	Results map[string]string
	// Manuals are the directories that may hold the library's pages of section 3.
	Manuals []string
}

type surveyor struct {
	Request
	Result
	// temp holds gcc's output, and under include a copy of the release.
	temp string
	// system holds the include directories of each CPU that has a compiler.
	system map[string][]string
}

// Run fails unless the headers compile for at least one CPU.
func Run(request Request) (_ *Result, err error) {
	s := &surveyor{Request: request, system: map[string][]string{}}
	s.Result.IncludeDirs, s.Unserved = slices.Clone(request.IncludeDirs), map[string]string{}
	if s.temp, err = os.MkdirTemp("", "genverbs-init-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.temp)) }()
	if err := os.CopyFS(s.releaseDir(), request.Release); err != nil {
		return nil, err
	}
	cpus, err := s.compilers()
	if err != nil {
		return nil, err
	}
	if err := s.locate(cpus[0]); err != nil {
		return nil, err
	}
	var views []*view
	for _, cpu := range cpus {
		if v, err := s.look(cpu); err != nil {
			s.Unserved[cpu] = err.Error()
		} else {
			views, s.CPUs = append(views, v), append(s.CPUs, cpu)
		}
	}
	if views == nil {
		return nil, fmt.Errorf("gcc cannot compile the headers: %s; -I adds a directory, -D a macro, and a header that they need first, such as stdio.h, goes before them", s.Unserved[cpus[0]])
	}
	s.choose(views)
	slices.Sort(s.CPUs)
	return &s.Result, nil
}

// compilers returns the CPUs that have one, with this machine's own first.
func (s *surveyor) compilers() (cpus []string, missing error) {
	for _, cpu := range model.CPUs() {
		dirs, err := gcc.IncludeDirs(cpu)
		switch {
		case err != nil:
			if s.Unserved[cpu] = err.Error(); missing == nil || cpu == runtime.GOARCH {
				missing = err
			}
		case cpu == runtime.GOARCH:
			s.system[cpu], cpus = dirs, slices.Insert(cpus, 0, cpu)
		default:
			s.system[cpu], cpus = dirs, append(cpus, cpu)
		}
	}
	if cpus == nil {
		return nil, missing
	}
	return cpus, nil
}

func (s *surveyor) releaseDir() string { return filepath.Join(s.temp, "include") }

// userDirs returns what is searched before a CPU's own directories.
func (s *surveyor) userDirs() []string {
	dirs := []string{s.releaseDir()}
	for _, dir := range s.Result.IncludeDirs {
		dirs = append(dirs, absolute(dir))
	}
	return dirs
}

func (s *surveyor) searchPath(cpu string) []string { return append(s.userDirs(), s.system[cpu]...) }

// compile gives gcc the headers. Its error is the first that gcc reports.
func (s *surveyor) compile(cpu string, flags ...string) (string, error) {
	for _, dir := range s.userDirs() {
		flags = append(flags, "-I", dir)
	}
	return gcc.Compile(cpu, (&model.Package{Includes: s.Includes, Defines: s.Defines}).Prologue(), append(flags, "-w")...)
}

// absolute also keeps gcc from giving a meaning to a leading -, @ or =.
func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return filepath.Clean(path)
}
