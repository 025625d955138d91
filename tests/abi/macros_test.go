package abi

import (
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/gen/model"
)

var (
	lineMarker = regexp.MustCompile(`^# \d+ "(.*)"`)
	directive  = regexp.MustCompile(`^#(define|undef) (\w+)(.*)`)
)

func TestEveryMacroIsBoundOrListed(t *testing.T) {
	s, total := pinned(t), 0
	for _, p := range s.Model.Packages {
		file, macros := "", map[string]string{}
		for line := range strings.Lines(string(s.GCC(t, runtime.GOARCH, source(t, p.Prologue()), "-E", "-dD", "main.c"))) {
			if match := lineMarker.FindStringSubmatch(line); match != nil {
				file = match[1]
			} else if match = directive.FindStringSubmatch(line); match != nil && match[1] == "undef" {
				delete(macros, match[2])
			} else if match != nil && isPublic(p, file, match[2]) {
				macros[match[2]] = strings.TrimSpace(match[3])
			}
		}
		total += len(macros)
		for name, text := range macros {
			assert.True(t, text == "" || knows(p, name), "%s neither binds nor lists: #define %s %s", p.Name, name, text)
		}
	}
	assert.Positive(t, total)
}

func knows(p *model.Package, name string) bool {
	return p.Constant(name) != nil || p.Function(name) != nil || p.Record(name) != nil || p.Enum(name) != nil ||
		slices.ContainsFunc(p.Unbound, func(u *model.Unbound) bool { return u.Name == name })
}
