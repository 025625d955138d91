// Package rules reads the TOML file that says what headers cannot: how a
// package is named, how each function fails, which parameters are slices.
package rules

import (
	"fmt"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

// Format is the newest version of the file's format.
const Format = 1

// The values of [File.TypeNames].
const (
	ByTags     = "tags"
	ByTypedefs = "typedefs"
)

// File is one package's rules. docs/rules.md describes each key.
type File struct {
	Format        int               `toml:"format"`
	Package       string            `toml:"package"`
	ImportPath    string            `toml:"import_path"`
	Dir           string            `toml:"dir"`
	File          string            `toml:"file"`
	Doc           string            `toml:"doc"`
	Library       string            `toml:"library"`
	Headers       []string          `toml:"headers"`
	Includes      []string          `toml:"includes"`
	OmitHeaders   map[string]string `toml:"omit_headers"`
	IncludeDirs   []string          `toml:"include_dirs"`
	StandIns      []string          `toml:"stand_ins"`
	SystemHeaders bool              `toml:"system_headers"`
	Defines       map[string]string `toml:"defines"`
	CPUs          []string          `toml:"cpus"`
	Uses          []string          `toml:"uses"`
	Prefixes      []string          `toml:"prefixes"`
	Words         []string          `toml:"words"`
	TypeNames     string            `toml:"type_names"`
	UserData      []string          `toml:"user_data"`
	DefaultErrors model.Convention  `toml:"default_errors"`

	// Functions is keyed by names and by patterns; see [File.Patterns].
	Functions map[string]Function `toml:"functions"`
	Types     map[string]Type     `toml:"types"`
	Variables map[string]Variable `toml:"variables"`
	Callbacks map[string]Callback `toml:"callbacks"`
	// Keep maps a Go name to what an earlier release made of it.
	Keep map[string]Keep `toml:"keep"`
	// Man maps a manual page to the functions that it describes, besides the one of its name.
	Man map[string][]string `toml:"man"`
	// Exclude maps a pattern of names to the reason for leaving them out.
	Exclude map[string]string `toml:"exclude"`

	name  string
	lines map[string]int // by key, with its parts joined by NUL
}

// Function is the rule for one function.
type Function struct {
	Name      string            `toml:"name"`
	Doc       string            `toml:"doc"`
	Note      string            `toml:"note"`
	Errors    model.Convention  `toml:"errors"`
	Slices    map[string]string `toml:"slices"`
	MinLen    map[string]int64  `toml:"min_len"`
	Needs     map[string]string `toml:"needs"`
	Fallback  Fallback          `toml:"fallback"`
	Sizes     map[string]string `toml:"sizes"`
	Out       []string          `toml:"out"`
	ResultLen string            `toml:"result_len"`
	Types     map[string]string `toml:"types"`
	Direct    bool              `toml:"direct"`
	Version   string            `toml:"version"`
	// Variadic declares the further parameters of a variadic function, which
	// is Of or else the rule's own name.
	Variadic []string `toml:"variadic"`
	Of       string   `toml:"of"`
	// Params declares the parameters of a function-like macro.
	Params []string `toml:"params"`
}

// Type is the rule for one struct, union or enum.
type Type struct {
	Name      string            `toml:"name"`
	Doc       string            `toml:"doc"`
	Fields    map[string]string `toml:"fields"`
	Slices    map[string]string `toml:"slices"`
	Bits      int64             `toml:"bits"`
	Flags     *bool             `toml:"flags"`
	Constants []string          `toml:"constants"`
	// Errors is the convention of the functions that return the enum.
	Errors model.Convention `toml:"errors"`
}

// Variable is the rule for an exported variable.
type Variable struct {
	Name string `toml:"name"`
	Doc  string `toml:"doc"`
}

// Callback is the rule for a function type that Go functions are given to C as.
type Callback struct {
	Name  string            `toml:"name"`
	Doc   string            `toml:"doc"`
	Types map[string]string `toml:"types"`
}

// Has reports whether the file has the key, even with an empty value.
func (f *File) Has(key Key) bool { return f.line(key) != 0 }

func (f *File) line(key Key) int { return f.lines[strings.Join(key, "\x00")] }

// Key is a path of TOML keys, such as {"functions", "ibv_poll_cq", "errors"}.
type Key []string

// At returns "file:line" for the key, or for its nearest parent that the file has.
func (f *File) At(key Key) string {
	for ; len(key) > 0; key = key[:len(key)-1] {
		if line := f.line(key); line != 0 {
			return fmt.Sprintf("%s:%d", f.name, line)
		}
	}
	return f.name
}

// Error returns a problem with the rule at key.
func (f *File) Error(key Key, problem string) error { return fmt.Errorf("%s: %s", f.At(key), problem) }
