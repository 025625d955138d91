package parse

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// A macro has no syntax tree, so each one that may be bound is expanded in a
// function of ours, a probe, whose name is one of these prefixes and its own.
const (
	constantProbe = "__genverbs_constant_"
	functionProbe = "__genverbs_function_"
)

// macroSurvey is what a first parse shows about the macros.
type macroSurvey struct {
	probes    string
	positions map[string]string
	// renames maps a tag to the macro that gives it its public name.
	renames map[string]string
	// aliases maps a macro to the one identifier that it expands to.
	aliases map[string]string
	// targets maps a function-like macro to the function that it forwards to.
	targets map[string]string
	unbound []*model.Unbound
}

func surveyMacros(ast *cc.AST, headers []string) *macroSurvey {
	s := &macroSurvey{
		positions: map[string]string{}, renames: map[string]string{},
		aliases: map[string]string{}, targets: map[string]string{},
	}
	macros := slices.SortedFunc(maps.Values(ast.Macros), func(a, b *cc.Macro) int {
		return cmp.Or(cmp.Compare(a.Position().Filename, b.Position().Filename),
			cmp.Compare(a.Position().Line, b.Position().Line), cmp.Compare(a.Name.SrcStr(), b.Name.SrcStr()))
	})
	var probes strings.Builder
	for _, m := range macros {
		name, tokens := m.Name.SrcStr(), replacement(m)
		if !m.IsFnLike && len(tokens) == 1 {
			if tokens[0] == name {
				continue
			}
			if isTag(ast, tokens[0]) {
				s.renames[tokens[0]] = cmp.Or(s.renames[tokens[0]], name)
				continue
			}
			s.aliases[name] = tokens[0]
		}
		if len(tokens) == 0 || isPrivate(name) || !slices.Contains(headers, header(m)) {
			continue
		}
		s.positions[name] = position(m)
		probe, reason := "", "a macro that is not an integer or string constant"
		if m.IsFnLike {
			probe, reason = s.forwarder(ast, m, tokens), "a function-like macro"
		} else if t := m.Type(); t != nil && (cc.IsIntegerType(t) || t.Kind() == cc.Ptr || t.Kind() == cc.Array) {
			probe = fmt.Sprintf("static void %s%s(void) { %[2]s; }", constantProbe, name)
		}
		if probe == "" {
			s.unbound = append(s.unbound, &model.Unbound{Name: name, Position: position(m), Reason: reason})
			continue
		}
		fmt.Fprintf(&probes, "#ifdef %s\n%s\n#endif\n", name, probe)
	}
	s.probes = probes.String()
	return s
}

// forwarder returns a probe for m if it is a call that passes each of its
// parameters on as a whole argument, which gives them their types.
func (s *macroSurvey) forwarder(ast *cc.AST, m *cc.Macro, tokens []string) string {
	args, ok := callArguments(tokens)
	if !ok || m.VarArg >= 0 {
		return ""
	}
	target := declaredFunction(ast, tokens[0])
	if target == nil {
		return ""
	}
	declared := parameters(target.Type().(*cc.FunctionType))
	var params, names []string
	for _, p := range m.Params {
		name := p.SrcStr()
		i := slices.IndexFunc(args, func(arg string) bool { return arg == name || arg == "("+name+")" })
		if i < 0 || i >= len(declared) {
			return ""
		}
		spelling := parameterSource(target, i)
		if spelling == "" {
			return ""
		}
		params, names = append(params, spelling), append(names, declared[i].Name())
	}
	name := m.Name.SrcStr()
	s.targets[name] = tokens[0]
	return fmt.Sprintf("static void %s%s(%s) { %[2]s(%[4]s); }",
		functionProbe, name, cmp.Or(strings.Join(params, ", "), "void"), strings.Join(names, ", "))
}

// parameterSource returns the text of f's i-th parameter, or "" if it has no name.
func parameterSource(f *cc.Declarator, i int) string {
	types := f.DirectDeclarator.ParameterTypeList
	if types == nil {
		return ""
	}
	list := types.ParameterList
	for ; i > 0 && list != nil; i-- {
		list = list.ParameterList
	}
	if list == nil || list.ParameterDeclaration.Declarator == nil {
		return ""
	}
	var words []string
	for _, t := range cc.NodeTokens(list.ParameterDeclaration) {
		words = append(words, t.SrcStr())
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

func replacement(m *cc.Macro) (tokens []string) {
	for _, t := range m.ReplacementList() {
		if text := strings.TrimSpace(t.SrcStr()); text != "" {
			tokens = append(tokens, text)
		}
	}
	return tokens
}

func isTag(ast *cc.AST, name string) bool {
	return slices.ContainsFunc(ast.Scope.Nodes[name], func(n cc.Node) bool {
		switch n.(type) {
		case *cc.StructOrUnionSpecifier, *cc.EnumSpecifier:
			return true
		}
		return false
	})
}

func declaredFunction(ast *cc.AST, name string) *cc.Declarator {
	for _, n := range ast.Scope.Nodes[name] {
		if d, ok := n.(*cc.Declarator); ok && !d.IsTypename() && !d.IsSynthetic() && d.Type().Kind() == cc.Function {
			return d
		}
	}
	return nil
}

func isPrivate(name string) bool { return strings.HasPrefix(name, "_") }
