package property

import (
	"fmt"
	"strings"
)

// scope holds what an expression may read.
type scope struct{ variables []string }

func (w *writer) literal() string {
	edge := uint64(1) << pick(w, 7, 8, 15, 16, 31, 32, 63)
	v := pick(w, w.Uint64N(10), w.Uint64N(300), edge, edge-1, 2*edge-1, w.Uint64()>>w.IntN(64))
	suffix := pick(w, "", "", "", "u", "L", "UL", "ll", "ULL")
	format := pick(w, "%d", "%#x", "%#o")
	if v >= 1<<63 && format == "%d" {
		suffix = "UL" // or it would have 128 bits
	}
	return fmt.Sprintf(format, v) + suffix
}

func (w *writer) leaf(s scope) string {
	switch n := w.IntN(16); {
	case n < 10 && len(s.variables) > 0:
		return pick(w, s.variables...)
	case n < 4 && len(w.constants) > 0:
		return pick(w, w.constants...)
	case n == 10:
		return pick(w, "'a'", `'\n'`, `'\xf0'`, `'\377'`, "SMALL_B", "NEGATIVE_A", "WIDE_A", "true", "UINT32_MAX", "INT64_MIN", "TINY_A", "PER_CPU", "__SIZEOF_INT__")
	case n == 11:
		r := pick(w, w.records...)
		if len(r.whole) > 0 && w.chance(2) {
			return fmt.Sprintf("offsetof(%s, %s)", r.spelling, pick(w, r.whole...))
		}
		return fmt.Sprintf("%s(%s)", pick(w, "sizeof", "_Alignof"), pick(w, r.spelling, pick(w, integers...).spelling))
	}
	return w.literal()
}

// expression has no side effects. A constant one is always defined; one with
// variables may not be, and then that trial is left out.
func (w *writer) expression(s scope, depth int) string {
	if depth == 0 || w.chance(8) {
		return w.leaf(s)
	}
	operand := func() string { return w.expression(s, depth-1) }
	switch n := w.IntN(20); {
	case n < 2:
		return fmt.Sprintf("(%s %s)", pick(w, "-", "~", "!", "+"), operand())
	case n < 5:
		return fmt.Sprintf("((%s)%s)", pick(w, integers...).spelling, operand())
	case n < 6:
		return fmt.Sprintf("(%s ? %s : %s)", operand(), operand(), operand())
	case n < 8:
		return fmt.Sprintf("(%s %s (%s & 31))", operand(), pick(w, "<<", ">>"), operand())
	case n < 10:
		// Neither 0 nor -1, by which the least integer cannot be divided.
		return fmt.Sprintf("(%s %s ((%s | 2) & ~1))", operand(), pick(w, "/", "%"), operand())
	case n < 13:
		return fmt.Sprintf("(%s %s %s)", operand(), pick(w, "==", "!=", "<", "<=", ">", ">=", "&&", "||"), operand())
	case n < 14 && len(s.variables) > 0:
		return fmt.Sprintf("%s(%s)", pick(w, "htobe16", "be32toh", "htobe64", "htole16"), operand())
	case n < 15 && len(s.variables) > 0 && len(w.functions) > 0:
		f := pick(w, w.functions...)
		var args []string
		for range f.params {
			args = append(args, operand())
		}
		return fmt.Sprintf("%s(%s)", f.name, strings.Join(args, ", "))
	case n < 16:
		// Without brackets, for precedence.
		operators := []string{"+", "-", "*", "&", "|", "^", "<", "=="}
		return fmt.Sprintf("(%s %s %s %s %s)", operand(), pick(w, operators...), operand(), pick(w, operators...), operand())
	}
	return fmt.Sprintf("(%s %s %s)", operand(), pick(w, "+", "-", "*", "&", "|", "^"), operand())
}

func (w *writer) macro() {
	name := w.name("K")
	w.declare(name, "#define %s %s", name, w.expression(scope{}, 3))
	// Few are used again, or expansions would grow without bound.
	if len(w.constants) < 20 {
		w.constants = append(w.constants, name)
	}
}

// arithmeticMacro declares one whose parameters are left to be long.
func (w *writer) arithmeticMacro() {
	name, functions := w.name("M"), w.functions
	w.functions = nil
	w.declare(name, "#define %s(a, b) ((b) + %s)", name, w.expression(scope{[]string{"(a)", "(b)"}}, 3))
	w.functions = functions
}

func (w *writer) enum() {
	// The cast keeps the members within one 64-bit type.
	cast := pick(w, "(short)", "(int)", "(unsigned)", "(long)", "(uint64_t)")
	var members []string
	for range 1 + w.IntN(4) {
		members = append(members, fmt.Sprintf("%s = %s%s", w.name("E"), cast, w.portable()))
		if cast == "(short)" && w.chance(2) {
			members = append(members, w.name("E"))
		}
	}
	name := w.name("e")
	w.declare(name, "enum %s { %s }%s;", name, strings.Join(members, ", "), pick(w, "", " __attribute__((packed))"))
}

// portable returns a constant that is the same on every CPU, as an enum's type must be.
func (w *writer) portable() string {
	for {
		e := w.expression(scope{}, 2)
		if !strings.ContainsAny(e, `K\`) && !strings.Contains(e, "PER_CPU") && !strings.Contains(e, "of(") && !strings.Contains(e, "(char)") {
			return e
		}
	}
}
