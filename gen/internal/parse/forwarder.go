package parse

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/internal/cpp"
)

// forwarder returns a probe for m if it is a call that passes each of its
// parameters on as a whole argument, which gives them their types.
func forwarder(ast *cc.AST, m *cpp.Macro) string {
	body := m.Body()
	for len(body) > 2 && body[0] == "(" && body[len(body)-1] == ")" {
		body = body[1 : len(body)-1]
	}
	args, ok := callArguments(body)
	if !ok {
		return ""
	}
	target := declaredFunction(ast, body[0])
	if target == nil {
		return ""
	}
	declared := parameters(target.Type().(*cc.FunctionType))
	var params, names []string
	for _, name := range m.Params {
		i := slices.IndexFunc(args, func(arg string) bool { return arg == name || arg == "("+name+")" })
		if i < 0 || i >= len(declared) || cc.IsIntegerType(declared[i].Type()) && isUsedOtherwise(name, args, declared, i) {
			return ""
		}
		spelling := parameterSource(target, i)
		if spelling == "" {
			return ""
		}
		params, names = append(params, spelling), append(names, cmp.Or(declared[i].Name(), unnamed(i)))
	}
	return functionProbe(forwarderProbe, m.Name, params, names)
}

// isUsedOtherwise reports whether an argument besides the i-th needs the value
// of a parameter, which the type of the i-th may have cut short.
func isUsedOtherwise(name string, args []string, declared []*cc.Parameter, i int) bool {
	mention := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\b`)
	for j, arg := range args {
		alike := arg == args[i] && j < len(declared) && declared[j].Type().Kind() == declared[i].Type().Kind()
		if !alike && !strings.HasPrefix(arg, "__builtin_constant_p(") && mention.MatchString(arg) {
			return true
		}
	}
	return false
}

// parameterSource returns the text of f's i-th parameter, which has a name, or "".
func parameterSource(f *cc.Declarator, i int) string {
	types := f.DirectDeclarator.ParameterTypeList
	if types == nil {
		return ""
	}
	list := types.ParameterList
	for n := 0; n < i && list != nil; n++ {
		list = list.ParameterList
	}
	if list == nil {
		return ""
	}
	var words []string
	for _, t := range cc.NodeTokens(list.ParameterDeclaration) {
		words = append(words, t.SrcStr())
	}
	if list.ParameterDeclaration.Declarator == nil {
		if slices.Contains(words, "(") || slices.Contains(words, "[") {
			return "" // the name would not go at the end
		}
		words = append(words, unnamed(i))
	}
	return strings.Join(words, " ")
}

// callArguments splits tokens of the form f(a, b) into "a" and "b".
func callArguments(tokens []string) (args []string, ok bool) {
	if len(tokens) < 3 || tokens[1] != "(" || tokens[len(tokens)-1] != ")" {
		return nil, false
	}
	args, depth := []string{""}, 0
	for _, t := range tokens[2 : len(tokens)-1] {
		switch {
		case t == "(":
			depth++
		case t == ")" && depth == 0:
			return nil, false
		case t == ")":
			depth--
		case t == "," && depth == 0:
			args = append(args, "")
			continue
		}
		args[len(args)-1] += t
	}
	return args, true
}
