package parse

import (
	"fmt"
	"slices"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// maxArguments is the most that package ffi passes.
const maxArguments = 12

// maxDepth bounds the nesting of a body, in which a + b + c counts as nested too.
const maxDepth = 2000

// inline is the outcome of converting an inline function; both fields are nil
// while that is under way.
type inline struct {
	function *model.Function
	refused  *refusal
}

func (u *unit) signature(d *cc.Declarator, linkage model.Linkage) *model.Function {
	f := u.prototype(d.Name(), d.Type().(*cc.FunctionType), d, linkage)
	f.Result = unqualified(qualify(typeOf(f), u.qualifiers[d]).Elem)
	return f
}

func (u *unit) prototype(name string, t *cc.FunctionType, at cc.Node, linkage model.Linkage) *model.Function {
	f := &model.Function{Name: name, Position: position(at), Linkage: linkage, Result: u.typ(t.Result(), at, "")}
	for i, p := range parameters(t) {
		param := &model.Param{Name: p.Name(), Type: u.parameterType(p, at)}
		if param.Name == "" {
			param.Name = unnamed(i)
		}
		if array, ok := p.Type().Undecay().(*cc.ArrayType); ok && !array.IsVLA() {
			param.Type.Len = u.arrayLen(array, at)
		}
		u.needCompleteIfRecord(param.Type, at)
		f.Params = append(f.Params, param)
	}
	u.needCompleteIfRecord(f.Result, at)
	return f
}

// unnamed is the name of the i-th parameter, if the header gives none.
func unnamed(i int) string { return fmt.Sprint("arg", i) }

func (u *unit) needCompleteIfRecord(t *model.Type, at cc.Node) {
	if t.Kind == model.KindRecord {
		u.needComplete(t, at)
	}
}

// checkCallable refuses a call that does not fit in integer registers.
func checkCallable(f *model.Type, at cc.Node) {
	if len(f.Params) > maxArguments {
		refuse(at, "a call with more than %d arguments", maxArguments)
	}
	for _, t := range append(slices.Clone(f.Params), f.Elem) {
		if t.Kind == model.KindRecord || t.Kind == model.KindFloat {
			refuse(at, "passes %s by value; calls into C take only integers and pointers", t)
		}
	}
}

// inline converts the named function, once, for a use at a node.
func (u *unit) inline(name string, at cc.Node) *model.Function {
	state := u.inlines[name]
	if state == nil {
		state = new(inline)
		u.inlines[name] = state
		state.refused = attempt(func() {
			d := u.definitions[name]
			if d.Declarator.Type().(*cc.FunctionType).IsVariadic() {
				refuse(d.Declarator, "a variadic inline function")
			}
			f := u.signature(d.Declarator, model.LinkageInline)
			b := u.enter(f, d)
			b.name = name
			f.Body = b.block(d.CompoundStatement)
			b.checkJumps(f.Body, nil, d)
			f.Slots = u.slots(f.Body)
			state.function = f
		})
	}
	if state.refused != nil {
		panic(*state.refused)
	}
	if state.function == nil {
		refuse(at, "a recursive call of %s", name)
	}
	return state.function
}

// forwardingMacro converts the probe of a macro that forwards to a function.
func (u *unit) forwardingMacro(m *ownMacro, probe *cc.FunctionDefinition) *model.Function {
	f := u.signature(probe.Declarator, model.LinkageMacro)
	return u.enter(f, probe).macroBody(f, m, probe)
}

// aliasMacro converts a macro that is another name for a function.
func (u *unit) aliasMacro(m *ownMacro, probe *cc.FunctionDefinition) *model.Function {
	n := probeExpression(probe)
	target := calledFunction(n)
	if target == nil || isOpenEnded(target.Type().(*cc.FunctionType)) {
		refuse(probe, "another name for %s, whose parameters are not all declared", m.words[0])
	}
	f, b := u.signature(target, model.LinkageMacro), u.newBody()
	f.Name, f.Position, f.Body = m.Name, m.position(), returning(b.callOf(target, b.parameters(f), n))
	f.Slots = u.slots(f.Body)
	return f
}

// expressionMacro converts the probe of any other function-like macro.
func (u *unit) expressionMacro(m *ownMacro, probe *cc.FunctionDefinition) *model.Function {
	f := u.signature(probe.Declarator, model.LinkageMacro)
	for i, name := range m.names {
		if f.Param(name) != nil {
			refuse(probe, "two parameters named %s", name)
		}
		f.Params[i].Name = name
	}
	b := u.enter(f, probe)
	params := map[string]*model.Expr{}
	for i, name := range m.names {
		params[fmt.Sprint(placeholder, i)] = b.params[name]
	}
	b.params = params
	b.macroBody(f, m, probe)
	if _, typed := u.in.MacroParams[m.Name]; typed {
		return f
	}
	// For want of a rule the parameters are long, which cuts no argument short,
	// and suits nothing but arithmetic.
	uses, arithmetic := 0, f.Result.IsInteger() && !hasEffects(f.Body[0].Expr)
	signed := map[string]int{}
	model.Walk(f.Body, nil, func(e *model.Expr) {
		if e.Op == model.OpVar {
			uses, signed[e.Name] = uses+1, signed[e.Name]+1
		} else if e.Op == model.OpConvert && e.Args[0].Op == model.OpVar && e.Type.String() == sizeType.String() {
			signed[e.Args[0].Name]--
		}
		arithmetic = arithmetic && (e.Type.IsInteger() || u.target.Value(e) != nil)
	})
	if !arithmetic || uses != m.uses {
		refuse(probe, `a function-like macro that is not integer arithmetic; give its rule the types, as in params = ["void *p"]`)
	}
	// One that is only ever used as unsigned is so, to take the upper half of that range.
	for _, p := range f.Params {
		if n, used := signed[p.Name]; used && n == 0 {
			p.Type, params[fmt.Sprint(placeholder, slices.Index(m.names, p.Name))].Type = sizeType, sizeType
		}
	}
	return f
}

func (b *body) macroBody(f *model.Function, m *ownMacro, probe *cc.FunctionDefinition) *model.Function {
	e := b.value(probeExpression(probe))
	f.Name, f.Position = m.Name, m.position()
	f.Result, f.Body = e.Type, returning(e)
	model.Walk(f.Body, nil, func(e *model.Expr) {
		if e.Op != model.OpAssign && e.Op != model.OpAddress {
			return
		}
		object := e.Args[0]
		for object.Op == model.OpMember {
			object = object.Args[0]
		}
		if object.Op == model.OpVar && f.Param(object.Name) != nil {
			refuse(probe, "a macro that can change its argument, which a function cannot")
		}
	})
	f.Slots = b.slots(f.Body)
	return f
}

func (u *unit) slots(body []*model.Stmt) (slots []string) {
	model.Walk(body, nil, func(e *model.Expr) {
		if e.Op == model.OpCall {
			slots = append(slots, u.inlines[e.Name].function.Slots...)
		} else if e.Op == model.OpCallSlot && e.Args[0].Op == model.OpMember {
			slots = append(slots, e.Args[0].Args[0].Type.Name+"."+e.Args[0].Name)
		}
	})
	slices.Sort(slots)
	return slices.Compact(slots)
}

// body converts the statements and expressions of one function.
type body struct {
	*unit
	// name is that of the inline function, for __func__.
	name      string
	result    *model.Type
	variables map[*cc.Declarator]*model.Expr
	params    map[string]*model.Expr
	names     map[string]bool
	// numbered holds the last number that was added to a name.
	numbered map[string]int
	depth    int
}

func (u *unit) newBody() *body { return &body{unit: u} }

func (u *unit) enter(f *model.Function, d *cc.FunctionDefinition) *body {
	if d.DeclarationList != nil {
		refuse(d, "an old-style function definition")
	}
	b := &body{
		unit: u, result: f.Result,
		variables: map[*cc.Declarator]*model.Expr{}, params: map[string]*model.Expr{},
	}
	declared := parameterList(d.Declarator)
	for _, p := range f.Params {
		if declared != nil {
			own := declared.ParameterDeclaration
			p.Type = unqualified(qualify(p.Type, b.declarationSteps(own.DeclarationSpecifiers, own.Declarator)))
			declared = declared.ParameterList
		}
		t := p.Type
		if t.Kind == model.KindPointer {
			t = pointerTo(t.Elem) // a declared length means nothing inside
		}
		b.params[p.Name] = b.variable(p.Name, t)
	}
	return b
}

// parameterList returns the parameters of the function that d defines.
func parameterList(d *cc.Declarator) (list *cc.ParameterList) {
	for direct := d.DirectDeclarator; direct != nil; {
		if direct.ParameterTypeList != nil {
			list = direct.ParameterTypeList.ParameterList
		}
		if direct.Declarator != nil {
			direct = direct.Declarator.DirectDeclarator
		} else {
			direct = direct.DirectDeclarator
		}
	}
	return list
}

// nest counts a level of expressions or statements, until the function that it returns is called.
func (b *body) nest(at cc.Node) (leave func()) {
	if b.depth++; b.depth > maxDepth {
		b.depth--
		refuse(at, "expressions and statements nest deeper than the limit of %d", maxDepth)
	}
	return func() { b.depth-- }
}

// variable makes a variable whose name is unique in the function.
func (b *body) variable(name string, t *model.Type) *model.Expr {
	if b.numbered == nil {
		b.names, b.numbered = map[string]bool{}, map[string]int{}
	}
	unique := name
	for b.names[unique] {
		b.numbered[name] = max(b.numbered[name], 1) + 1
		unique = fmt.Sprint(name, b.numbered[name])
	}
	b.names[unique] = true
	return &model.Expr{Op: model.OpVar, Type: t, Name: unique}
}
