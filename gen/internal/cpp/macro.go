package cpp

import (
	"slices"
	"strings"
)

// Macro is what a #define says.
type Macro struct {
	Name, File string
	Line       int
	// Params ends with __VA_ARGS__, or another name for it, if the macro is variadic.
	Params                 []string
	FunctionLike, Variadic bool

	body []token
	// index maps a parameter to its place in Params.
	index map[string]int
	// operator says that the preprocessor computes it, as it does __LINE__.
	operator bool
	// disabled says that it is being expanded.
	disabled bool
}

// Body returns the tokens of the definition.
func (m *Macro) Body() (words []string) {
	for _, t := range m.body {
		words = append(words, t.text)
	}
	return words
}

func (p *Preprocessor) define(operand []token) {
	m := &Macro{Name: p.macroName(operand), File: p.current().name, Line: int(p.at), body: operand[1:]}
	if m.FunctionLike = len(m.body) > 0 && m.body[0].is("(") && !m.body[0].space; m.FunctionLike {
		p.parameters(m)
	}
	if n := len(m.body); n > 0 && (m.body[0].is("##") || m.body[n-1].is("##")) {
		p.fail("## is at one end of %s", m.Name)
	}
	if p.macros[m.Name] = m; len(p.macros) > maxMacros+predefinedMacros {
		p.fail("more than the limit of %d macros in one package's headers", maxMacros)
	}
}

// predefinedMacros is room for those that no header defines.
const predefinedMacros = 500

// parameters moves the list of parameters out of m's body.
func (p *Preprocessor) parameters(m *Macro) {
	closing := slices.IndexFunc(m.body, func(t token) bool { return t.is(")") })
	if closing < 0 {
		p.fail("the parameters of %s do not end", m.Name)
	}
	list := m.body[1:closing]
	m.body, m.index = m.body[closing+1:], map[string]int{}
	if last := len(list) - 1; last >= 0 && list[last].is("...") {
		if m.Variadic, list = true, slices.Clone(list[:last]); last%2 == 0 {
			list = append(list, token{kind: identifier, text: "__VA_ARGS__"})
		}
	}
	for i, t := range list {
		_, repeated := m.index[t.text]
		if i%2 == 0 && (t.kind != identifier || repeated) || i%2 == 1 && (!t.is(",") || i == len(list)-1) {
			p.fail("%.40q does not belong in the parameters of %s", t.text, m.Name)
		} else if i%2 == 0 {
			m.index[t.text], m.Params = len(m.Params), append(m.Params, t.text)
		}
	}
}

// call is one use of a macro.
type call struct {
	*Preprocessor
	*Macro
	// args lacks the variadic argument if that was left out.
	args     [][]token
	expanded map[int][]token
	// inCondition says that the use is in an #if.
	inCondition bool
}

func (c *call) argument(i int) []token {
	if i < len(c.args) {
		return c.args[i]
	}
	return nil
}

func (c *call) expandedArgument(i int) []token {
	tokens, known := c.expanded[i]
	if !known {
		defer c.nest("macro calls")()
		tokens = c.expandAll(c.argument(i), c.inCondition)
		c.expanded[i] = tokens
	}
	return tokens
}

// substitute replaces the parameters in body, and applies # and ##.
func (c *call) substitute(body []token) (out []token) {
	for pasting := false; len(body) > 0; {
		if body[0].is("##") {
			pasting, body = len(out) > 0, body[1:]
			continue
		}
		first := body[0]
		var part []token
		part, body = c.operand(body, pasting)
		c.spend(first)
		c.spend(part...)
		last := len(out) - 1
		if i, isParam := c.index[first.text]; pasting && isParam && c.Variadic && i == len(c.Params)-1 && out[last].is(",") {
			// GNU C drops the comma with the argument.
			if pasting = false; i >= len(c.args) {
				out = out[:last]
			}
		}
		if len(part) == 0 {
			part = []token{{kind: placemarker}}
		}
		if pasting {
			out[last] = c.paste(out[last], part[0])
			out = append(out, part[1:]...)
		} else {
			out = append(out, part...)
			out[len(out)-len(part)].space = first.space
		}
		pasting = false
	}
	return out
}

// operand returns what the start of body stands for, and the rest of body.
func (c *call) operand(body []token, unexpanded bool) (part, rest []token) {
	t, rest := body[0], body[1:]
	if i, isParam := c.index[t.text]; isParam {
		if unexpanded || len(rest) > 0 && rest[0].is("##") {
			return c.argument(i), rest
		}
		return c.expandedArgument(i), rest
	}
	switch {
	case t.is("#") && c.FunctionLike:
		if len(rest) == 0 || rest[0].text != "__VA_OPT__" && !slices.Contains(c.Params, rest[0].text) {
			c.fail("a # in %s is not followed by a parameter", c.Name)
		}
		part, rest = c.operand(rest, true)
		return []token{c.stringize(part)}, rest
	case t.text == "__VA_OPT__" && c.Variadic:
		defer c.nest("uses of __VA_OPT__")()
		depth := 0
		closing := slices.IndexFunc(rest, func(t token) bool { depth += bracket(t); return depth == 0 })
		if closing < 1 || !rest[0].is("(") {
			c.fail("__VA_OPT__ in %s lacks its brackets", c.Name)
		}
		if len(c.expandedArgument(len(c.Params)-1)) > 0 {
			part = c.substitute(rest[1:closing])
		}
		return part, rest[closing+1:]
	}
	return body[:1], rest
}

// bracket is what t adds to the depth of round brackets.
func bracket(t token) int {
	if t.is("(") {
		return 1
	} else if t.is(")") {
		return -1
	}
	return 0
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (c *call) stringize(tokens []token) token {
	c.spend(tokens...)
	tokens = withoutPlacemarkers(slices.Clone(tokens))
	for i, t := range tokens {
		if t.kind == stringLiteral || t.kind == character {
			tokens[i].text = escapes.Replace(t.text)
		}
	}
	return c.retokenize(`"`+spell(tokens)+`"`, false)
}

func (c *call) paste(left, right token) token {
	switch {
	case right.kind == placemarker:
		return left
	case left.kind == placemarker:
		right.space = left.space
		return right
	}
	return c.retokenize(left.text+right.text, left.space)
}

func (c *call) retokenize(text string, space bool) token {
	if len(text) > maxTokenSize {
		c.fail("%s makes a token longer than the limit of %d KiB", c.Name, maxTokenSize>>10)
	}
	if strings.Contains(text, Varying) { // nor is what it is pasted or quoted into known
		return token{kind: identifier, text: Varying + c.Name, space: space}
	}
	t, length := firstToken(text, false)
	if length != len(text) {
		c.fail("%s makes %.40q, which is not one token", c.Name, text)
	}
	t.space = space
	c.spend(t)
	return t
}

// withoutPlacemarkers leaves a placemarker's space to the token after it.
func withoutPlacemarkers(tokens []token) []token {
	for i := 1; i < len(tokens); i++ {
		tokens[i].space = tokens[i].space || tokens[i-1].kind == placemarker && tokens[i-1].space
	}
	return slices.DeleteFunc(tokens, func(t token) bool { return t.kind == placemarker })
}
