package main

import (
	"fmt"
	"go/token"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

const (
	// A short summary lists this many notes of a kind, and names with one reason.
	shortList  = 12
	shortNames = 4
	// idleRule marks the note for a rule that names what the headers lack. An
	// old release has hundreds.
	idleRule = ": these headers have no "
)

// summarize says what was generated, what was not, and what needs a look.
func summarize(m *model.Model, notes []string, verbose bool) string {
	list, names := shortList, shortNames
	if verbose {
		list, names = -1, -1
	}
	var b strings.Builder
	fmt.Fprintln(&b, releaseName(m))
	var unbound, idle []string
	for _, p := range m.Packages {
		fmt.Fprintf(&b, "  %-8s %s\n", p.Name, counts(p))
		unbound = append(unbound, byReason(p.Unbound, names)...)
		for _, note := range p.Review {
			if strings.Contains(note, idleRule) {
				idle = append(idle, note)
			} else {
				notes = append(notes, note)
			}
		}
	}
	section(&b, "Not bound", unbound, -1)
	section(&b, "To review", notes, list)
	section(&b, "Rules that do not apply", idle, min(list, names))
	return b.String()
}

func releaseName(m *model.Model) string {
	switch {
	case m.Release == "":
		return "rdma-core of unknown version"
	case m.Pinned:
		return "rdma-core " + m.Release + " (pinned)"
	}
	return "rdma-core " + m.Release
}

// counts leaves out what is not exported, and what belongs to another package.
func counts(p *model.Package) string {
	return strings.Join([]string{
		countFunc(p.Functions, "function", func(f *model.Function) bool { return f.GoName != "" }),
		countFunc(p.Records, "record", func(r *model.Record) bool { return r.Package == "" && token.IsExported(r.GoName) }),
		countFunc(p.Enums, "enum", func(e *model.Enum) bool { return e.Package == "" }),
		countFunc(p.Constants, "constant", func(c *model.Constant) bool { return c.Package == "" }),
	}, ", ")
}

func countFunc[T any](list []T, noun string, counted func(T) bool) string {
	n := 0
	for _, item := range list {
		if counted(item) {
			n++
		}
	}
	return count(n, noun)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// byReason gives one line for each reason, with at most limit names unless that is negative.
func byReason(unbound []*model.Unbound, limit int) (lines []string) {
	var reasons []string
	names := map[string][]string{}
	for _, u := range unbound {
		if names[u.Reason] == nil {
			reasons = append(reasons, u.Reason)
		}
		names[u.Reason] = append(names[u.Reason], u.Name)
	}
	for _, reason := range reasons {
		lines = append(lines, strings.Join(shorten(names[reason], limit), ", ")+": "+reason)
	}
	return lines
}

func section(b *strings.Builder, title string, lines []string, limit int) {
	if len(lines) > 0 {
		fmt.Fprintf(b, "%s:\n  %s\n", title, strings.Join(shorten(lines, limit), "\n  "))
	}
}

func shorten(items []string, limit int) []string {
	if limit < 0 || len(items) <= limit+1 {
		return items
	}
	return append(slices.Clone(items[:limit]), fmt.Sprintf("and %d more (-v lists them)", len(items)-limit))
}
