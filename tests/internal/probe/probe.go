// Package probe is the fixed part of a program that examines generated packages
// from the inside. Package oracle writes the rest, a table of what they export,
// and builds and runs the whole for any CPU.
package probe

import (
	"encoding/gob"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"
	"runtime/debug"

	"github.com/genverbs/verbs/gen/model"
)

// Package holds what one generated package exports, by Go name.
type Package struct {
	Types  map[string]reflect.Type
	Values map[string]any
}

// Request is the program's standard input, as a gob.
type Request struct {
	Model *model.Model
	// Layouts asks for the check of types and constants.
	Layouts bool
	// Calls asks for the differential test; the library that [FakeSources]
	// describes must then be loadable under every name that the packages use.
	Calls bool
	// MaxTrials, if set, bounds the calls of each function.
	MaxTrials int
	Seed      uint64
}

// Report is the program's standard output, as JSON.
type Report struct {
	// Failures maps a C name to the first thing that is wrong with it.
	Failures map[string]string
	// Counts says how much was checked.
	Counts map[string]int
}

func (r *Report) fail(name, format string, args ...any) {
	if _, failed := r.Failures[name]; !failed {
		r.Failures[name] = fmt.Sprintf(format, args...)
	}
}

// Main answers a request about packages, which are in the model's order.
func Main(packages ...Package) {
	// Random bytes are about to be read as pointers.
	debug.SetGCPercent(-1)
	debug.SetPanicOnFault(true)

	var request Request
	if err := gob.NewDecoder(os.Stdin).Decode(&request); err != nil {
		log.Fatal(err)
	}
	report := &Report{Failures: map[string]string{}, Counts: map[string]int{}}
	if request.Layouts {
		for i, p := range request.Model.Packages {
			checkLayouts(newTypes(p), packages[i], request.Seed, report)
			checkConstants(p, packages[i], report)
		}
	}
	if request.Calls {
		if err := checkCalls(request, packages, report); err != nil {
			log.Fatal(err)
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(report); err != nil {
		log.Fatal(err)
	}
}
