package main

import (
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

// strictness is the flag -strict.
type strictness struct{ on *bool }

func declareStrict(flags *flag.FlagSet) strictness {
	return strictness{flags.Bool("strict", false, "fail, and write nothing, if anything is left to review or a rule does not apply")}
}

// check takes the notes that the command adds to the model's own.
func (s strictness) check(m *model.Model, notes []string) error {
	for _, p := range m.Packages {
		notes = slices.Concat(notes, p.Review)
	}
	if !*s.on || len(notes) == 0 {
		return nil
	}
	return finding{fmt.Errorf("-strict: %s to review:\n  %s", count(len(notes), "note"), strings.Join(notes, "\n  "))}
}
