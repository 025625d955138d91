package cpp

import "strings"

// group is an #if that has not ended.
type group struct {
	line int32
	// live says that its present branch is read, and done that no later one will be.
	live, done bool
	sawElse    bool
}

func (r *reading) skipping() bool { return len(r.groups) > 0 && !r.groups[len(r.groups)-1].live }

// fromFile returns the next token of text, carrying out directives on the way.
// With peek it stops at a directive or the end of a file instead.
func (p *Preprocessor) fromFile(peek bool) token {
	for {
		r := p.current()
		switch {
		case len(r.line) > 0:
			t := r.line[0]
			r.line = r.line[1:]
			return t
		case len(r.rest) == 0 && len(r.groups) > 0:
			failAt(r.name, r.groups[len(r.groups)-1].line, "an #if without #endif")
		case len(r.rest) == 0 && (peek || len(p.files) == 1), peek && r.rest[0][0].is("#"):
			return token{}
		case len(r.rest) == 0:
			p.files = p.files[:len(p.files)-1]
		case r.rest[0][0].is("#"):
			line := r.rest[0]
			r.rest = r.rest[1:]
			if t := p.directive(r, line); t.kind != end {
				return t
			}
		default:
			if !r.skipping() {
				r.line, r.whole = r.rest[0], r.rest[0]
			}
			r.rest = r.rest[1:]
		}
	}
}

// directive carries out a line. It returns a pragma that is for the parser.
func (p *Preprocessor) directive(r *reading, line []token) token {
	if len(line) == 1 {
		return token{}
	}
	p.begin(line[0].line)
	name, operand := line[1].text, line[2:]
	if !r.skipping() {
		if p.work += len(line); p.work > maxWork {
			p.spend()
		}
	}
	if p.conditional(r, name, operand) || r.skipping() {
		return token{}
	}
	switch name {
	case "define":
		p.define(operand)
	case "undef":
		delete(p.macros, p.macroName(operand))
	case "include", "include_next", "import":
		p.include(name, operand)
	case "pragma":
		return p.pragma(operand)
	case "error":
		p.fail("#error %.200q", spell(operand))
	case "warning", "ident", "sccs":
	default:
		if r.renumbered = true; name != "line" && line[1].kind != number {
			p.fail("the directive #%.40s is not known", name)
		}
	}
	return token{}
}

func (p *Preprocessor) macroName(operand []token) string {
	if len(operand) == 0 || operand[0].kind != identifier || operand[0].text == "defined" {
		p.fail("a macro's name is missing")
	}
	return operand[0].text
}

// conditional carries out a directive, if it is #if or one of its kin.
func (p *Preprocessor) conditional(r *reading, name string, operand []token) bool {
	switch name {
	case "if", "ifdef", "ifndef":
		if len(r.groups) == maxNesting {
			p.fail("conditional groups nest deeper than the limit of %d", maxNesting)
		}
		r.groups = append(r.groups, group{line: p.at, done: r.skipping()})
	case "elif", "elifdef", "elifndef", "else", "endif":
		if len(r.groups) == 0 || name != "endif" && r.groups[len(r.groups)-1].sawElse {
			p.fail("#%s without #if", name)
		}
	default:
		return false
	}
	g := &r.groups[len(r.groups)-1]
	switch g.sawElse = name == "else"; {
	case name == "endif":
		r.groups = r.groups[:len(r.groups)-1]
	case g.done || g.sawElse:
		g.live = !g.done
	case strings.HasSuffix(name, "def"):
		g.live = (p.macros[p.macroName(operand)] == nil) == strings.HasSuffix(name, "ndef")
	default:
		g.live = p.condition(operand)
	}
	g.done = g.done || g.live
	return true
}

func (p *Preprocessor) pragma(operand []token) token {
	text := spell(operand)
	switch {
	case p.trial || text == "":
	case text == "once":
		p.seen[p.current().file] = true
	case strings.HasPrefix(text, "GCC error"):
		p.fail("#pragma %.200q", text)
	case len(operand) == 4 && operand[2].kind == stringLiteral && (operand[0].text == "push_macro" || operand[0].text == "pop_macro"):
		name := strings.Trim(operand[2].text, `"`)
		if saved := p.pushed[name]; operand[0].text == "push_macro" {
			p.pushed[name] = append(saved, p.macros[name])
		} else if last := len(saved) - 1; last >= 0 {
			if p.macros[name], p.pushed[name] = saved[last], saved[:last]; saved[last] == nil {
				delete(p.macros, name)
			}
		}
	default:
		return token{kind: pragma, text: text, line: p.at}
	}
	return token{}
}
