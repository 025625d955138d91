package cpp

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/genverbs/verbs/gen/internal/gcc"
)

// operators are the macros that gcc computes.
var operators = strings.Fields(`_Pragma __has_attribute __has_c_attribute __has_cpp_attribute __has_builtin __has_include __has_include_next
	__FILE__ __FILE_NAME__ __LINE__ __COUNTER__ __INCLUDE_LEVEL__ __BASE_FILE__ __DATE__ __TIME__ __TIMESTAMP__`)

func integer(n int) token { return token{kind: number, text: strconv.Itoa(n)} }

func truth(holds bool) token {
	if holds {
		return integer(1)
	}
	return integer(0)
}

func (e *expander) defined() token {
	t, _ := e.raw(false)
	operand := []token{t}
	if t.is("(") {
		operand = e.arguments(&Macro{Name: "defined", Params: []string{"name"}})[0]
	}
	return truth(e.macros[e.macroName(operand)] != nil)
}

// operand reads what stands in brackets after an operator.
func (e *expander) operand(name string) []token {
	if t, _ := e.raw(true); !t.is("(") {
		e.fail("%s lacks its operand", name)
	}
	return e.arguments(&Macro{Name: name, Params: []string{"operand"}})[0]
}

func (e *expander) operator(name string, line int32) token {
	defer e.nest("macro calls")()
	switch name {
	case "_Pragma":
		operand := e.expandAll(e.operand(name), false)
		if len(operand) != 1 || operand[0].kind != stringLiteral {
			e.fail("_Pragma takes one string")
		}
		_, text, _ := strings.Cut(strings.TrimSuffix(operand[0].text, `"`), `"`)
		lines, _ := scan(e.current().name, strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(text))
		return e.pragma(slices.Concat(lines...))
	case "__has_include", "__has_include_next":
		f, _, _ := e.find(e.operand(name), name == "__has_include_next")
		return truth(f != nil)
	case "__has_builtin":
		builtin := spell(e.expandAll(e.operand(name), false))
		if gcc.IsInstructionBuiltin(builtin) {
			e.fail("__has_builtin(%s) asks about an instruction set, which genverbs has no list of", builtin)
		}
		return truth(gcc.HasBuiltin(e.cpu, builtin))
	case "__has_attribute", "__has_c_attribute", "__has_cpp_attribute":
		return e.hasAttribute(name, e.expandAll(e.operand(name), false))
	default:
		return e.place(name, line)
	}
}

func (e *expander) hasAttribute(operator string, operand []token) token {
	if len(operand) == 4 && operand[1].is(":") && operand[2].is(":") {
		// gcc's own attributes are in its scope, but for two that only the standard has.
		name := strings.Trim(operand[3].text, "_")
		return truth(strings.Trim(operand[0].text, "_") == "gnu" && name != "nodiscard" && name != "maybe_unused" &&
			gcc.Attribute(e.cpu, "__has_attribute", operand[3].text) != "")
	}
	if len(operand) != 1 || operand[0].kind != identifier {
		e.fail("%s takes the name of an attribute", operator)
	}
	return token{kind: number, text: cmp.Or(gcc.Attribute(e.cpu, operator, operand[0].text), "0")}
}

// Varying, before the name of a macro such as __DATE__, stands for its value in the output.
const Varying = "__genverbs_varying"

// place computes the macros that say where they stand.
func (e *expander) place(name string, line int32) token {
	r := e.current()
	switch {
	case e.trial || r.renumbered && name != "__COUNTER__":
	case name == "__COUNTER__":
		e.counter++
		return integer(e.counter - 1)
	case name == "__LINE__" && e.outermost != nil && e.outermost.FunctionLike:
		return integer(int(line))
	case name == "__LINE__":
		return integer(int(e.at))
	case name == "__INCLUDE_LEVEL__":
		return integer(len(e.files) - 1)
	case name == "__FILE__":
		return token{kind: stringLiteral, text: `"` + r.name + `"`}
	case name == "__FILE_NAME__":
		return token{kind: stringLiteral, text: `"` + path.Base(r.name) + `"`}
	}
	if e.trial || e.inCondition {
		e.fail("%s depends on where or when it is compiled", name)
	}
	return token{kind: identifier, text: Varying + name}
}
