package parse

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/internal/cpp"
	"github.com/genverbs/verbs/gen/internal/ctext"
	"github.com/genverbs/verbs/gen/model"
)

// A macro has no syntax tree, so each one that may be bound is expanded in a
// function of ours, a probe, whose name is one of these prefixes and its own.
const (
	constantProbe   = "__genverbs_constant_"
	forwarderProbe  = "__genverbs_forwarder_"
	expressionProbe = "__genverbs_expression_"

	probeFile = "<macros>"
	// A probe that does not parse would end the run. So each expansion is tried
	// first as a macro with this prefix, which the front end evaluates on its own.
	trialMacro = "__genverbs_trial_"
	// placeholder, with a number, stands for an argument.
	placeholder = "__genverbs_arg"

	notConstant = "a macro that is not a constant number or string"
)

// macroSurvey is what is known of one CPU's macros.
type macroSurvey struct {
	in  Input
	pp  *cpp.Preprocessor
	all []*cpp.Macro
	// own holds the public macros of the bound headers.
	own    map[string]*ownMacro
	probes string
	// renames maps a tag to the macro that gives it its public name.
	renames map[string]*cpp.Macro
	// aliases maps a macro to the one identifier that it expands to.
	aliases map[string]string
	unbound []*model.Unbound
}

type ownMacro struct {
	*cpp.Macro
	// problem, if set, is why it cannot be expanded.
	problem string
	// types and names are those of its parameters, and uses counts where they appear.
	types, names []string
	uses         int
	// probed says that it has a probe.
	probed bool
	// alias says that it is another name for a function.
	alias bool
	// words is what it expands to.
	words []string
	// annotation says that it expands to no more than attributes and the like.
	annotation bool
}

func (m *ownMacro) position() string { return fmt.Sprintf("%s:%d", m.File, m.Line) }

func newMacroSurvey(in Input, pp *cpp.Preprocessor) *macroSurvey {
	s := &macroSurvey{in: in, pp: pp, all: pp.Macros(), own: map[string]*ownMacro{}, renames: map[string]*cpp.Macro{}, aliases: map[string]string{}}
	for _, m := range s.all {
		if !isPrivate(m.Name) && slices.Contains(in.Headers, m.File) && len(m.Body()) > 0 {
			s.own[m.Name] = &ownMacro{Macro: m}
		}
	}
	return s
}

// renamed returns the public name of a tag.
func (s *macroSurvey) renamed(tag string) string {
	if m := s.renames[tag]; m != nil {
		return m.Name
	}
	return tag
}

// hides reports whether a function of this name is out of C code's reach.
func (s *macroSurvey) hides(name string) bool {
	m := s.own[name]
	return m != nil && (m.FunctionLike || m.alias) && m.probed
}

// trials returns a macro for each of the bound ones, which has a value if that is an
// expression, and the words that those use.
func (s *macroSurvey) trials() (trials string, roots []string) {
	var text strings.Builder
	text.WriteString("\n")
	for _, each := range s.all {
		m := s.own[each.Name]
		if m == nil {
			continue
		}
		words, err := s.expand(m)
		for i, word := range words {
			words[i] = plainWord(word)
		}
		m.words, roots = words, append(append(roots, words...), m.Body()...)
		if fault, ok := errors.AsType[*cpp.Error](err); ok {
			m.problem = "a macro that cannot be expanded: " + fault.Problem
		} else if err != nil {
			m.problem = err.Error()
		} else if !ctext.IsIdentifier(m.Name) {
			m.problem = "a name that is not plain ASCII"
		} else if m.annotation = isAnnotation(words); !m.annotation && isBalanced(words) {
			fmt.Fprintf(&text, "#define %s%s sizeof((%s), 0)\n", trialMacro, m.Name, strings.Join(words, " "))
		}
	}
	return text.String(), roots
}

// expand gives a function-like macro a value of its type for each parameter.
func (s *macroSurvey) expand(m *ownMacro) ([]string, error) {
	if !m.FunctionLike {
		return s.pp.Expand(m.Name)
	}
	declared, typed := s.in.MacroParams[m.Name]
	if m.Variadic {
		return nil, errors.New("a variadic macro")
	} else if typed && len(declared) != len(m.Params) {
		return nil, fmt.Errorf("its rule declares %d parameters, and it has %d", len(declared), len(m.Params))
	}
	var placeholders, values []string
	for i, name := range m.Params {
		typ := "long"
		if typed {
			start := strings.LastIndexAny(declared[i], " *") + 1
			typ, name = declared[i][:start], declared[i][start:]
		}
		m.types, m.names = append(m.types, typ), append(m.names, name)
		placeholders, values = append(placeholders, fmt.Sprint(placeholder, i)), append(values, "(("+typ+")1)")
	}
	words, err := s.pp.Expand(m.Name + "(" + strings.Join(placeholders, ", ") + ")")
	if err != nil {
		return nil, err
	}
	for _, word := range words {
		if slices.Contains(placeholders, word) {
			m.uses++
		} else if strings.Contains(word, placeholder) {
			return nil, errors.New("a macro that pastes or quotes an argument")
		}
	}
	return s.pp.Expand(m.Name + "(" + strings.Join(values, ", ") + ")")
}

// isAnnotation reports whether words say only how to compile some other declaration.
func isAnnotation(words []string) bool {
	depth := 0
	for i, word := range words {
		switch bare := strings.Trim(word, "_"); {
		case word == "[" && (depth > 0 || i+1 < len(words) && words[i+1] == "["), word == "(" && (depth > 0 || i > 0 && strings.Trim(words[i-1], "_") == "attribute"):
			depth++
		case depth > 0 && (word == ")" || word == "]"):
			depth--
		case depth == 0 && !slices.Contains([]string{"static", "extern", "inline", "restrict", "const", "Noreturn", "extension"}, bare) &&
			(bare != "attribute" || bare == word):
			return false
		}
	}
	return true
}

// isBalanced reports whether words stay within brackets that are put around them.
func isBalanced(words []string) bool {
	depth := 0
	for _, word := range words {
		switch word {
		case "(":
			depth++
		case ")":
			if depth--; depth < 0 {
				return false
			}
		case "{", ";":
			return false
		}
	}
	return depth == 0
}

// survey writes the probes, given the syntax of the headers and the trials.
func (s *macroSurvey) survey(ast *cc.AST) {
	var probes strings.Builder
	for _, each := range s.all {
		if body := each.Body(); !each.FunctionLike && len(body) == 1 {
			if body[0] == each.Name {
				continue
			}
			if isTag(ast, body[0]) {
				s.renames[body[0]] = cmp.Or(s.renames[body[0]], each)
				continue
			}
			s.aliases[each.Name] = body[0]
		}
		if m := s.own[each.Name]; m != nil {
			probe, reason := s.probe(ast, m)
			if m.probed = probe != ""; m.probed {
				fmt.Fprintf(&probes, "%s\n", probe)
			} else {
				s.unbound = append(s.unbound, &model.Unbound{Name: m.Name, Position: m.position(), Reason: reason, Annotation: m.annotation})
			}
		}
	}
	s.probes = probes.String()
}

// probe returns m's probe, or else why it has none.
func (s *macroSurvey) probe(ast *cc.AST, m *ownMacro) (probe, reason string) {
	_, typed := s.in.MacroParams[m.Name]
	if m.FunctionLike && !typed && !m.Variadic && !strings.Contains(m.problem, "limit") {
		if probe := forwarder(ast, m.Macro); probe != "" {
			return probe, ""
		}
	}
	trial := ast.Macros[trialMacro+m.Name]
	switch isExpression := trial != nil && trial.Value() != nil && trial.Value() != cc.Unknown; {
	case m.annotation:
		return "", "a macro for attributes or keywords"
	case m.problem != "":
		return "", m.problem
	case !m.FunctionLike && !isExpression:
		return "", notConstant
	case !m.FunctionLike:
		m.alias = len(m.words) == 1 && declaredFunction(ast, m.words[0]) != nil
		return fmt.Sprintf("static void %s%s(void) { (%[2]s); }", constantProbe, m.Name), ""
	case !isExpression && typed:
		return "", "a function-like macro that is no expression with the parameters of its rule"
	case !isExpression:
		return "", "a function-like macro that is no expression of integer parameters"
	}
	var params, args []string
	for i, typ := range m.types {
		params, args = append(params, fmt.Sprint(typ, " ", placeholder, i)), append(args, fmt.Sprint(placeholder, i))
	}
	return functionProbe(expressionProbe, m.Name, params, args), ""
}

func functionProbe(prefix, name string, params, args []string) string {
	return fmt.Sprintf("static void %s%s(%s) { (%[2]s(%[4]s)); }", prefix, name, cmp.Or(strings.Join(params, ", "), "void"), strings.Join(args, ", "))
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
