package cpp

import "cmp"

// expander replaces macros in a list of tokens, or in the files. As in gcc, a
// macro is disabled for as long as its replacement is being read, so that each
// token costs the same however deep it lies.
type expander struct {
	*Preprocessor
	contexts               []context
	fromFiles, inCondition bool
	// gap says that a macro was just replaced, and space that it had white space before it.
	gap, space bool
}

// context is tokens to read before any others: a macro's, or one that was put back.
type context struct {
	tokens []token
	macro  *Macro
}

func (p *Preprocessor) expandAll(tokens []token, inCondition bool) (out []token) {
	e := &expander{Preprocessor: p, contexts: []context{{tokens: tokens}}, inCondition: inCondition}
	for t := e.next(); t.kind != end; t = e.next() {
		out = append(out, t)
	}
	return out
}

// raw returns the next token without expanding it. It reports whether that
// stands in a file. See [Preprocessor.fromFile] for peek.
func (e *expander) raw(peek bool) (t token, inFile bool) {
	for last := len(e.contexts) - 1; last >= 0 && t.kind == end; last-- {
		if c := &e.contexts[last]; len(c.tokens) > 0 {
			t, c.tokens = c.tokens[0], c.tokens[1:]
			e.spend(t)
		} else if e.contexts = e.contexts[:last]; c.macro != nil {
			c.macro.disabled, e.active = false, e.active[:len(e.active)-1]
		}
	}
	if inFile = t.kind == end && e.fromFiles; inFile {
		t = e.fromFile(peek)
	}
	if t.kind == identifier && len(e.active) > 0 {
		m := e.macros[t.text]
		t.painted = t.painted || m != nil && m.disabled
	}
	return t, inFile
}

// next returns the next token that is no macro to expand.
func (e *expander) next() token {
	for {
		t, inFile := e.raw(false)
		if inFile && t.kind != end {
			e.begin(t.line)
		}
		// A token in an argument keeps its own line until it is written, for __LINE__.
		at, line := e.at, t.line
		if t.space, t.expanded = t.space || e.space, t.expanded || e.gap || !inFile; e.fromFiles {
			t.line = at
		}
		e.gap, e.space = false, false
		if t.kind != identifier || t.painted {
			return t
		}
		if e.inCondition && t.text == "defined" {
			return e.defined()
		}
		m := e.macros[t.text]
		if m != nil && m.operator {
			if result := e.operator(t.text, line); result.kind != end {
				result.line, result.space, result.expanded = t.line, t.space, true
				return result
			}
		} else if m == nil || !e.replace(m, line) {
			return t
		}
		e.at, e.gap, e.space = at, true, t.space
	}
}

// replace makes m's replacement what is read next, unless its arguments are missing.
func (e *expander) replace(m *Macro, line int32) bool {
	e.outermost = cmp.Or(e.outermost, m)
	c := &call{Preprocessor: e.Preprocessor, Macro: m, inCondition: e.inCondition}
	if m.FunctionLike {
		t, inFile := e.raw(true)
		if !t.is("(") {
			e.putBack(t, inFile)
			return false
		}
		c.args, c.expanded = e.arguments(m), map[int][]token{}
	}
	tokens := withoutPlacemarkers(c.substitute(m.body))
	for i := range tokens {
		tokens[i].line = line
	}
	if len(tokens) > 0 {
		tokens[0].space = false
	}
	if !m.FunctionLike && len(tokens) == 1 && tokens[0].kind == number {
		tokens[0].macro = m
	}
	m.disabled, e.active, e.contexts = true, append(e.active, m), append(e.contexts, context{tokens, m})
	return true
}

func (e *expander) putBack(t token, inFile bool) {
	if r := e.current(); inFile && t.kind != end {
		// The token is the one before the rest of its line.
		r.line = r.whole[len(r.whole)-len(r.line)-1:]
	} else if t.kind != end {
		e.contexts = append(e.contexts, context{tokens: []token{t}})
	}
}

// arguments reads up to the bracket that closes a call of m.
func (e *expander) arguments(m *Macro) [][]token {
	args, at, file := [][]token{nil}, e.at, e.current()
	for depth := 1; ; {
		t, inFile := e.raw(false)
		if e.at = at; t.kind == end || e.current() != file {
			failAt(file.name, at, "the arguments of %s do not end", m.Name)
		} else if inFile {
			e.spend(t)
		}
		last := len(args) - 1
		if depth += bracket(t); depth == 0 {
			break
		} else if depth == 1 && t.is(",") && (!m.Variadic || len(args) < len(m.Params)) {
			args = append(args, nil)
		} else {
			args[last] = append(args[last], t)
		}
	}
	if len(args) == 1 && args[0] == nil && (len(m.Params) == 0 || m.Variadic && len(m.Params) == 1) {
		return nil
	}
	if len(args) != len(m.Params) && (!m.Variadic || len(args) != len(m.Params)-1) {
		e.fail("%s is given %d arguments, and takes %d", m.Name, len(args), len(m.Params))
	}
	return args
}
