// Package model describes C headers, and how they appear in Go, as plain data.
// The generator's parser produces a [Model] and its emitter consumes one; in
// between, a program may inspect it, change it, or save it as JSON.
package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// Format is the first version of the JSON form, and the oldest that [ReadJSON] takes.
	Format = 1
	// LatestFormat is the version that [Model.WriteJSON] produces of any model that it can hold.
	LatestFormat = 2
	// ExtendedFormat is the version of a model that needs more, and the newest that [ReadJSON] takes.
	ExtendedFormat = 3
)

// CPUs returns the GOARCH names of the Linux targets that a model has layouts
// for. All are 64-bit and little-endian.
func CPUs() []string { return []string{"amd64", "arm64", "ppc64le", "riscv64"} }

// PerCPU holds one number for each of [Package.Targets].
type PerCPU map[string]int64

// Model is a set of packages made from one release's headers.
type Model struct {
	Format int `json:"format"`
	// Release is the rdma-core version, or "" when it is not known.
	Release string `json:"release,omitempty"`
	// Pinned says that the headers matched the pin's hashes. Only then does
	// generated code name the release, which not every source of headers tells.
	Pinned   bool       `json:"pinned,omitempty"`
	Packages []*Package `json:"packages"`
	// LeftOut names the main Go file of each built-in package that the release
	// has no header for.
	LeftOut []string `json:"left_out,omitempty"`
}

// Package is one Go package and the C declarations that it binds, in the
// headers' order. It also holds what it needs from the packages that it uses.
type Package struct {
	Name       string `json:"name"`
	ImportPath string `json:"import_path,omitempty"`
	// Dir is where the files go, with slashes, below the output directory.
	Dir string `json:"dir"`
	// File is the stem of the files' names, as in File_gen.go.
	File string `json:"file"`
	// Doc follows "Package Name" in the package comment.
	Doc string `json:"doc,omitempty"`
	// Library is the shared library that exports the functions.
	Library string `json:"library"`
	// Headers are the bound headers, as #include names them.
	Headers []string `json:"headers"`
	// Includes, if set, are what C code includes to reach Headers.
	Includes []string `json:"includes,omitempty"`
	// Defines were in force when the headers were read.
	Defines map[string]string `json:"defines,omitempty"`
	// CPUs, if set, are the only ones of [CPUs] that the package is for.
	CPUs []string `json:"cpus,omitempty"`

	Records   []*Record   `json:"records"`
	Enums     []*Enum     `json:"enums"`
	Constants []*Constant `json:"constants"`
	Functions []*Function `json:"functions"`
	Variables []*Variable `json:"variables,omitempty"`
	// Callbacks are the function types that Go functions can be given to C as.
	// Each is named by its typedef, or as "function.parameter" or "record.member".
	Callbacks []*Function `json:"callbacks,omitempty"`

	// Unbound lists what the headers declare and the package leaves out.
	Unbound []*Unbound `json:"unbound,omitempty"`
	// Review lists what a maintainer should look at, such as a function that
	// has no rule or a rule for a name that this release lacks.
	Review []string `json:"review,omitempty"`
}

// Unbound is a declaration that has no Go counterpart.
type Unbound struct {
	Name     string `json:"name"`
	Position string `json:"position,omitempty"`
	Reason   string `json:"reason"`
	// Annotation says that it is a macro for attributes or keywords, which
	// declares nothing and so needs no rule to exclude it.
	Annotation bool `json:"annotation,omitempty"`
	// Function is the prototype of a function that C can call and Go cannot,
	// such as one that takes a float.
	Function *Function `json:"function,omitempty"`
}

// Package returns the package with the given name, or nil.
func (m *Model) Package(name string) *Package {
	return find(m.Packages, func(p *Package) bool { return p.Name == name })
}

// Targets returns the CPUs that p has layouts for.
func (p *Package) Targets() []string {
	if len(p.CPUs) == 0 {
		return CPUs()
	}
	return p.CPUs
}

// Prologue returns the lines with which a C file reads p's headers.
func (p *Package) Prologue() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(p.Defines)) {
		fmt.Fprintf(&text, "#define %s %s\n", name, p.Defines[name])
	}
	includes := p.Includes
	if len(includes) == 0 {
		includes = p.Headers
	}
	for _, name := range includes {
		fmt.Fprintf(&text, "#include <%s>\n", name)
	}
	return text.String()
}

// Record returns the struct or union with the given Name, or nil.
func (p *Package) Record(name string) *Record {
	return find(p.Records, func(r *Record) bool { return r.Name == name })
}

// Enum returns the enum with the given Name, or nil.
func (p *Package) Enum(name string) *Enum {
	return find(p.Enums, func(e *Enum) bool { return e.Name == name })
}

// Constant returns the constant with the given name, or nil.
func (p *Package) Constant(name string) *Constant {
	return find(p.Constants, func(c *Constant) bool { return c.Name == name })
}

// Function returns the function with the given C name, or nil.
func (p *Package) Function(name string) *Function {
	return find(p.Functions, func(f *Function) bool { return f.Name == name })
}

func find[T any](list []*T, match func(*T) bool) *T {
	for _, item := range list {
		if match(item) {
			return item
		}
	}
	return nil
}
