package gen

import (
	"cmp"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/internal/draft"
	"github.com/genverbs/verbs/gen/internal/manual"
	"github.com/genverbs/verbs/gen/model"
)

var (
	noRule      = regexp.MustCompile(`(\S+) has no rule`)
	successName = regexp.MustCompile(`(?i)(success|no_?error|err(or)?_?none)$|(_OK|_ok|[a-z]Ok)$`)
	statusName  = regexp.MustCompile(`(?i)(status|result|return|error|_err|_ret)(_?code)?(_t)?$`)
)

// Suggestion is an error convention for a person to confirm. Nothing is bound by it.
type Suggestion struct {
	// Table is "functions", or "types" for an enum that functions return.
	Table string
	// Name is the C name of the function or the enum.
	Name   string
	Errors model.Convention
	// Source is the evidence, such as "ibv_fork_init(3)".
	Source string
}

// String returns the line to add under the table.
func (s Suggestion) String() string { return draft.Suggestion(s.Name, s.Errors, s.Source) }

// Suggest reads how p's functions that have no rule report failure: from an enum
// that has a value for success, or else from the pages of section 3 in manuals.
func Suggest(p *model.Package, manuals ...fs.FS) []Suggestion {
	unruled := map[string]bool{}
	for _, note := range p.Review {
		if match := noRule.FindStringSubmatch(note); match != nil {
			unruled[match[1]] = true
		}
	}
	return suggest(p, func(f *model.Function) bool { return unruled[f.Name] }, nil, manuals)
}

// suggest takes results, each function's result as C spells it, for the sake of typedefs of int.
func suggest(p *model.Package, wanted func(*model.Function) bool, results map[string]string, manuals []fs.FS) (all []Suggestion) {
	// A page is told apart by all the functions that it names, with a rule or not.
	pages := manual.Conventions(p.Functions, manuals...)
	for _, f := range p.Functions {
		page, described := pages[f.Name]
		switch {
		case f.GoName == "" || !wanted(f):
		case f.Result.Kind == model.KindEnum:
			if s := statusEnum(p, p.Enum(f.Result.Name)); s.Errors != "" && !slices.Contains(all, s) {
				all = append(all, s)
			}
		case described:
			all = append(all, Suggestion{draft.Functions, f.Name, page.Errors, page.Page + "(3)"})
		case f.Result.Kind == model.KindInt && statusName.MatchString(results[f.Name]):
			all = append(all, Suggestion{draft.Functions, f.Name, model.ConventionCode, "it returns " + results[f.Name]})
		}
	}
	slices.SortFunc(all, func(a, b Suggestion) int { return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.Name, b.Name)) })
	return all
}

// statusEnum suggests nothing unless e's zero is named like success.
func statusEnum(p *model.Package, e *model.Enum) (s Suggestion) {
	var negative, positive bool
	for _, c := range p.Constants {
		switch {
		case c.Enum != e.Name || e.Package != "":
		case strings.HasPrefix(c.Value, "-"):
			negative = true
		case c.Value != "0":
			positive = true
		case successName.MatchString(c.Name):
			s = Suggestion{draft.Types, e.Name, model.ConventionCode, c.Name + " is 0"}
		}
	}
	// Beside negative failures, a positive value is such as "in progress".
	if s.Errors != "" && negative && positive {
		s.Errors, s.Source = model.ConventionCountOrCode, s.Source+", and the others have either sign"
	}
	return s
}
