package cpp

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// value is an intmax_t or a uintmax_t.
type value struct {
	bits     uint64
	unsigned bool
}

func boolean(holds bool) value {
	if holds {
		return value{bits: 1}
	}
	return value{}
}

// evaluator computes the expression of an #if.
type evaluator struct {
	*Preprocessor
	tokens []token
}

var precedence = map[string]int{
	",": 1, "?": 2, "||": 3, "&&": 4, "|": 5, "^": 6, "&": 7, "==": 8, "!=": 8, "<": 9, ">": 9, "<=": 9, ">=": 9,
	"<<": 10, ">>": 10, "+": 11, "-": 11, "*": 12, "/": 12, "%": 12,
}

func (p *Preprocessor) condition(operand []token) bool {
	e := &evaluator{p, p.expandAll(operand, true)}
	v := e.expression(1, true)
	if len(e.tokens) > 0 {
		p.fail("unexpected %.40q in #if", e.tokens[0].text)
	}
	return v.bits != 0
}

func (e *evaluator) take() token {
	if len(e.tokens) == 0 {
		e.fail("the expression of #if ends early")
	}
	t := e.tokens[0]
	e.tokens = e.tokens[1:]
	return t
}

func (e *evaluator) expect(punctuation string) {
	if t := e.take(); !t.is(punctuation) {
		e.fail("unexpected %.40q in #if", t.text)
	}
}

// expression reads operators of at least the given precedence. Unless live, its
// value is not used, and a division by zero is no error.
func (e *evaluator) expression(least int, live bool) value {
	x := e.unary(live)
	for len(e.tokens) > 0 && precedence[e.tokens[0].text] >= least {
		switch op := e.take().text; op {
		case "?":
			leave := e.nest("operators")
			then := e.expression(1, live && x.bits != 0)
			e.expect(":")
			otherwise := e.expression(precedence[op], live && x.bits == 0)
			if leave(); x.bits == 0 {
				then.bits = otherwise.bits
			}
			x = value{then.bits, then.unsigned || otherwise.unsigned}
		case "&&":
			x = boolean(e.expression(precedence[op]+1, live && x.bits != 0).bits != 0 && x.bits != 0)
		case "||":
			x = boolean(e.expression(precedence[op]+1, live && x.bits == 0).bits != 0 || x.bits != 0)
		default:
			y := e.expression(precedence[op]+1, live)
			if (op == "/" || op == "%") && y.bits == 0 {
				if y.bits = 1; live {
					e.fail("a division by zero in #if")
				}
			}
			x = binary(op, x, y)
		}
	}
	return x
}

func binary(op string, x, y value) value {
	r := value{unsigned: x.unsigned || y.unsigned}
	order := cmp.Compare(int64(x.bits), int64(y.bits))
	if r.unsigned {
		order = cmp.Compare(x.bits, y.bits)
	}
	switch op {
	case ",":
		return y
	case "<<", ">>":
		return shift(op == "<<", x, y)
	case "==", "!=":
		return boolean((order == 0) == (op == "=="))
	case "<", ">=":
		return boolean((order < 0) == (op == "<"))
	case ">", "<=":
		return boolean((order > 0) == (op == ">"))
	case "|":
		r.bits = x.bits | y.bits
	case "^":
		r.bits = x.bits ^ y.bits
	case "&":
		r.bits = x.bits & y.bits
	case "+":
		r.bits = x.bits + y.bits
	case "-":
		r.bits = x.bits - y.bits
	case "*":
		r.bits = x.bits * y.bits
	default:
		if r.bits = x.bits / y.bits; !r.unsigned {
			r.bits = uint64(int64(x.bits) / int64(y.bits))
		}
		if op == "%" {
			r.bits = x.bits - r.bits*y.bits
		}
	}
	return r
}

// shift goes the other way for a negative count, as gcc's does.
func shift(left bool, x, count value) value {
	if !count.unsigned && int64(count.bits) < 0 {
		left, count.bits = !left, -count.bits
	}
	switch {
	case left:
		x.bits <<= count.bits
	case x.unsigned:
		x.bits >>= count.bits
	default:
		x.bits = uint64(int64(x.bits) >> count.bits)
	}
	return x
}

func (e *evaluator) unary(live bool) (v value) {
	defer e.nest("operators")()
	switch t := e.take(); {
	case t.kind == identifier:
	case t.kind == number:
		v = e.number(t.text)
	case t.kind == character:
		v = e.character(t.text)
	case t.is("("):
		v = e.expression(1, live)
		e.expect(")")
	case t.is("+"):
		v = e.unary(live)
	case t.is("-"):
		v = binary("-", value{}, e.unary(live))
	case t.is("~"):
		v = e.unary(live)
		v.bits = ^v.bits
	case t.is("!"):
		v = boolean(e.unary(live).bits == 0)
	default:
		e.fail("unexpected %.40q in #if", t.text)
	}
	return v
}

func (e *evaluator) number(text string) value {
	lower := strings.ToLower(text)
	digits := strings.TrimRight(lower, "ul")
	n, err := strconv.ParseUint(digits, 0, 64)
	if err != nil || strings.ContainsAny(digits, "_o") {
		e.fail("%.40s is not an integer of 64 bits", text)
	}
	return value{n, strings.Contains(lower[len(digits):], "u") || int64(n) < 0}
}

var characterPart = regexp.MustCompile(`(?s)\\([0-7]{1,3}|x[0-9a-fA-F]+|[^uU])|[^\\]+`)

// MultiCharacter returns the value of a constant such as 'RIFF'. It reports
// false for any other token.
func MultiCharacter(text string) (n int32, ok bool) {
	if len(text) < 4 || text[0] != '\'' || text[len(text)-1] != '\'' {
		return 0, false
	}
	var bytes []byte
	parts := characterPart.FindAllString(text[1:len(text)-1], -1)
	for _, part := range parts {
		escape, escaped := strings.CutPrefix(part, `\`)
		if c, err := strconv.ParseUint("0"+escape, 0, 8); !escaped {
			bytes = append(bytes, part...)
		} else if err == nil {
			bytes = append(bytes, byte(c))
		} else if i := strings.Index(`abefnrtv\'"?`, escape); i >= 0 {
			bytes = append(bytes, "\a\b\x1b\f\n\r\t\v\\'\"?"[i])
		} else {
			return 0, false
		}
	}
	for _, c := range bytes {
		n = n<<8 | int32(c)
	}
	return n, len(bytes) > 1 && len(strings.Join(parts, "")) == len(text)-2
}

func (e *evaluator) character(text string) value {
	if n, ok := MultiCharacter(text); ok {
		return value{bits: uint64(n)}
	}
	prefix, body, _ := strings.Cut(strings.TrimSuffix(text, "'"), "'")
	c, _, tail, err := strconv.UnquoteChar(body, '\'')
	if octal, bad := strconv.ParseUint(strings.TrimPrefix(body, `\`), 8, 8); bad == nil && body[0] == '\\' {
		c, tail, err = rune(octal), "", nil // Go wants three digits
	}
	if err != nil || tail != "" || c > 0xff || body[0] > 0x7f || prefix != "" && prefix != "L" {
		e.fail("the character constant %.40s in #if", text)
	}
	switch {
	case prefix == "L":
		return value{uint64(c), e.cpu == "arm64"}
	case e.cpu == "amd64":
		return value{bits: uint64(int8(c))}
	}
	return value{uint64(c), true}
}
