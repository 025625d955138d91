// Package cpp is a C preprocessor that behaves as gcc's does on a given CPU.
//
// The C parser has one of its own, but that lacks __has_attribute, takes time
// that is cubic in the depth of macros, and cannot be stopped from pasting
// tokens until memory runs out. So the parser reads this one's output.
package cpp

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/internal/gcc"
)

// Preprocessor reads text piece by piece, keeping its macros and its output.
type Preprocessor struct {
	cpu    string
	dirs   []*Dir
	macros map[string]*Macro
	// pushed holds what #pragma push_macro saved.
	pushed map[string][]*Macro
	output output

	// files holds the files that are being read, outermost first.
	files []*reading
	// seen holds every file that was read, and says which have #pragma once.
	seen                   map[*file]bool
	includes, sourceTokens int
	// included holds the name of each header that an #include has led to.
	included map[string]bool

	// at is the line of the directive, or of the outermost macro, at hand.
	at        int32
	outermost *Macro
	// active holds the macros that are being expanded, outermost first.
	active  []*Macro
	nesting int
	// work counts what expansion has handled, which may reach allowance.
	work, allowance int
	// trial says that this is a call of Expand.
	trial   bool
	counter int
}

// New returns a preprocessor that looks for headers in dirs, in order.
func New(cpu string, dirs []*Dir) *Preprocessor {
	p := &Preprocessor{
		cpu: cpu, dirs: dirs, macros: map[string]*Macro{}, pushed: map[string][]*Macro{}, seen: map[*file]bool{}, included: map[string]bool{},
	}
	for _, name := range operators {
		p.macros[name] = &Macro{Name: name, operator: true}
	}
	if err := p.Read("<predefined>", strings.Join(gcc.Macros(cpu), "\n")); err != nil {
		panic(err) // the text is ours
	}
	return p
}

// Read adds text to the output. After an error, which is an [*Error], p is of no more use.
func (p *Preprocessor) Read(name, text string) error {
	return catch(func() {
		lines, _ := scan(name, text)
		p.files = []*reading{{file: &file{name: name}, dir: -1, rest: lines}}
		e := &expander{Preprocessor: p, fromFiles: true}
		for t := e.next(); t.kind != end; t = e.next() {
			p.output.write(p.current().name, t)
		}
		if open := p.output.outer; len(open) > 0 {
			failAt(open[0].file, open[0].token.line, "a %s that never closes", open[0].token.text)
		}
	})
}

// Expand returns the tokens that text would give, and changes nothing. It
// refuses a result that depends on where it stands, as with __LINE__.
func (p *Preprocessor) Expand(text string) (words []string, err error) {
	p.files, p.trial, p.allowance = []*reading{{file: &file{name: "<macro>"}}}, true, p.work+maxTrialExpansion
	defer func() {
		for _, m := range p.active {
			m.disabled = false
		}
		p.active, p.nesting, p.trial = nil, 0, false
	}()
	err = catch(func() {
		var check output
		lines, _ := scan("<macro>", text)
		for _, t := range p.expandAll(slices.Concat(lines...), false) {
			if t.kind != pragma {
				check.count("<macro>", t)
				words = append(words, t.text)
			}
		}
	})
	return words, err
}

// Output returns the text so far, in which #line says where everything is from.
func (p *Preprocessor) Output() string { return p.output.text.String() + "\n" }

// MacroAt names the macro that the number at an offset of the output stands for, if any.
func (p *Preprocessor) MacroAt(offset int) string { return p.output.names[offset] }

// Macros returns the macros that are defined, by file and line.
func (p *Preprocessor) Macros() []*Macro {
	return slices.SortedFunc(maps.Values(p.macros), func(a, b *Macro) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Name, b.Name))
	})
}

func (p *Preprocessor) current() *reading { return p.files[len(p.files)-1] }

func (p *Preprocessor) fail(format string, args ...any) {
	failAt(p.current().name, p.at, format, args...)
}

// spend counts tokens that expansion handles.
func (p *Preprocessor) spend(tokens ...token) {
	for _, t := range tokens {
		p.work += weight(t)
	}
	switch {
	case p.work > maxWork:
		p.fail("macro expansion passes the limit of %d tokens for one package", maxWork)
	case p.work > p.allowance && p.trial:
		p.fail("its expansion passes the limit of %d tokens for a bound macro", maxTrialExpansion)
	case p.work > p.allowance:
		p.fail("macro expansion passes the limit of %d tokens for one use of a macro", maxExpansion)
	}
}

// begin notes a line of a file as the place of what follows.
func (p *Preprocessor) begin(line int32) {
	p.at, p.outermost, p.allowance = line, nil, p.work+maxExpansion
}

// nest counts a level of recursion, until the function that it returns is called.
func (p *Preprocessor) nest(what string) (leave func()) {
	if p.nesting++; p.nesting > maxNesting {
		p.fail("%s nest deeper than the limit of %d", what, maxNesting)
	}
	return func() { p.nesting-- }
}
