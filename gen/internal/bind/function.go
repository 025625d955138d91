package bind

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

func (b *binder) bindFunctions() {
	pages := map[string]string{}
	for _, page := range sortedKeys(b.rules.Man) {
		pages[page] = page
		for _, name := range b.rules.Man[page] {
			if pages[name] = cmp.Or(pages[name], page); b.functions[name] == nil {
				b.lacks(rules.Key{"man", page}, "function "+name)
			}
		}
	}
	patterns, matched := b.rules.Patterns(), map[string]bool{}
	for _, f := range b.pkg.Functions {
		if b.functions[f.Name] != f {
			for _, p := range f.Params {
				if b.isUserData(p.Name, p.Type) {
					p.As = userDataType
				}
			}
			continue
		}
		rule, ruled := b.rules.Functions[f.Name]
		for _, pattern := range patterns {
			if rules.MatchFunction(pattern, f.Name) {
				b.inherit(&rule, f, pattern)
				matched[pattern], ruled = true, ruled || f.Result.Kind == model.KindVoid || isArithmetic(f)
			}
		}
		f.Doc, f.Note, f.Direct, f.Version = rule.Doc, rule.Note, rule.Direct, cmp.Or(rule.Version, f.Version)
		f.Man = pages[f.Symbol()]
		b.assignRoles(f, rule)
		b.markKept(f)
		b.assignTypes(f, rule)
		stated := b.assignConvention(f, rule)
		b.assignMinLengths(f, rule)
		b.assignFallback(f, rule.Fallback)
		if !ruled && !stated {
			b.review(fmt.Sprintf("%s: %s has no rule; bound with errors = %q", f.Position, f.Name, f.Errors))
		}
		if op := signedOperator(f); op != "" && !b.rules.Has(functionKey(f, "params")) {
			b.review(fmt.Sprintf("%s: the %s in %s takes its argument as signed; params in its rule gives the type, such as uint64_t", f.Position, op, f.Name))
		}
		if key := functionKey(f, "variadic"); b.rules.Has(key) && f.Variadic == nil {
			b.fail(key, "only a function that the library exports can be given further parameters")
		}
		if key := functionKey(f, "params"); b.rules.Has(key) && f.Linkage != model.LinkageMacro {
			b.lacks(key, "macro "+f.Name+" to take parameters")
		}
		if f.Direct && f.Variadic != nil {
			b.fail(functionKey(f, "direct"), "a variadic function has no direct form")
		}
		if rule.Version != "" && f.Linkage != model.LinkageExported {
			b.lacks(functionKey(f, "version"), "exported "+f.Name+" to take a version")
			f.Version = ""
		}
	}
	for _, name := range sortedKeys(b.rules.Functions) {
		if b.functions[name] == nil && !matched[name] {
			b.lacks(rules.Key{"functions", name}, "function "+name)
		}
	}
}

// isArithmetic reports whether f is a macro that calls nothing.
func isArithmetic(f *model.Function) bool {
	arithmetic := f.Linkage == model.LinkageMacro
	model.Walk(f.Body, nil, func(e *model.Expr) {
		arithmetic = arithmetic && !slices.Contains([]model.Op{model.OpCall, model.OpCallSymbol, model.OpCallSlot, model.OpCopy, model.OpClear}, e.Op)
	})
	return arithmetic
}

// signedOperator returns an operator of an arithmetic macro that would give
// another result for an unsigned argument, or "".
func signedOperator(f *model.Function) (op model.Op) {
	if !isArithmetic(f) {
		return ""
	}
	model.Walk(f.Body, nil, func(e *model.Expr) {
		if slices.Contains([]model.Op{">>", "/", "%", "<", "<=", ">", ">="}, e.Op) && (followsArgument(e.Args[0]) || e.Op != ">>" && followsArgument(e.Args[1])) {
			op = e.Op
		}
	})
	return op
}

// followsArgument reports whether e is signed only because a parameter is.
func followsArgument(e *model.Expr) bool {
	return e.Type.Signed && e.Op != model.OpConvert && (e.Op == model.OpVar || e.Type.Size == 8 && slices.ContainsFunc(e.Args, followsArgument))
}

func functionKey(f *model.Function, rest ...string) rules.Key {
	return append(rules.Key{"functions", f.Name}, rest...)
}

func (b *binder) param(f *model.Function, key rules.Key, name string) *model.Param {
	p := f.Param(name)
	if p == nil {
		b.lacks(key, fmt.Sprintf("parameter %q in %s", name, f.Name))
	}
	return p
}

func (b *binder) setRole(p *model.Param, key rules.Key, role model.Role, of string) {
	if p.Role != "" {
		b.fail(key, fmt.Sprintf("%s cannot be both %s and %s", p.Name, p.Role, role))
	}
	if of != "" && (p.Type.Kind != model.KindInt || p.Type.BigEndian) {
		b.fail(key, fmt.Sprintf("%s is %s, which cannot hold a length", p.Name, p.Type))
	}
	p.Role, p.Of = role, of
}

func (b *binder) assignRoles(f *model.Function, rule rules.Function) {
	for _, name := range sortedKeys(rule.Slices) {
		b.assignSlice(f, functionKey(f, "slices", name), name, rule.Slices[name])
	}
	for _, name := range sortedKeys(rule.Sizes) {
		key := functionKey(f, "sizes", name)
		size, of := b.param(f, key, name), b.param(f, key, rule.Sizes[name])
		if size == nil || of == nil || !b.canSlice(of.Type, key, of.Name) {
			continue
		}
		if isVoidPointer(of.Type) {
			b.fail(key, of.Name+" is a void *, which has no size; make it a slice")
		}
		b.setRole(size, key, model.RoleSize, of.Name)
	}
	for _, name := range rule.Out {
		key := functionKey(f, "out")
		if p := b.param(f, key, name); p != nil && b.canSlice(p.Type, key, name) {
			if isVoidPointer(p.Type) {
				b.fail(key, name+" is a void *, so it has no value to return")
			}
			b.setRole(p, key, model.RoleOut, "")
		}
	}
	if rule.ResultLen != "" {
		b.assignResultLength(f, functionKey(f, "result_len"), rule.ResultLen)
	}
}

func (b *binder) assignSlice(f *model.Function, key rules.Key, name, count string) {
	pointer := b.param(f, key, name)
	if pointer == nil || !b.canSlice(pointer.Type, key, name) {
		return
	}
	if count != "" {
		role := model.RoleLength
		if rest, ok := strings.CutPrefix(count, "bytes:"); ok {
			role, count = model.RoleByteLength, rest
		}
		length := b.param(f, key, count)
		if length == nil {
			return
		}
		b.setRole(length, key, role, name)
	}
	b.setRole(pointer, key, model.RoleSlice, "")
}

func (b *binder) assignResultLength(f *model.Function, key rules.Key, name string) {
	p := b.param(f, key, name)
	if p == nil || !b.canSlice(f.Result, key, "the result") {
		return
	}
	switch {
	case p.Type.Kind == model.KindPointer && p.Type.Elem.Kind == model.KindInt:
		b.setRole(p, key, model.RoleResultLength, "")
	case p.Type.Kind != model.KindInt:
		b.fail(key, fmt.Sprintf("%s is %s, which cannot hold a length", name, p.Type))
	}
	f.ResultLength = name
}

func (b *binder) assignTypes(f *model.Function, rule rules.Function) {
	for _, p := range f.Params {
		t, wanted := p.Type, rule.Types[p.Name]
		if p.Role == model.RoleOut {
			t = t.Elem
		} else if p.Role != "" {
			if wanted != "" {
				b.fail(functionKey(f, "types", p.Name), fmt.Sprintf("%s is a %s already", p.Name, p.Role))
			}
			continue
		} else if p.Kept && strings.HasSuffix(wanted, "string") {
			b.fail(functionKey(f, "types", p.Name), "the function keeps the address in "+p.Name+", and a string's copy would not last")
		} else if isCharPointer(t) && !p.Kept && (wanted == "" && t.Const && t.Len == 0 || wanted == "string" || wanted == "optional-string") {
			p.Role = cmp.Or(model.Role(wanted), model.RoleString)
			continue
		}
		p.As = b.shownAs(functionKey(f, "types", p.Name), p.Name, t, wanted)
	}
	wanted := rule.Types["return"]
	f.ResultString = isCharPointer(f.Result) && f.ResultLength == "" && (wanted == "" && f.Result.Const || wanted == "string")
	if !f.ResultString {
		f.ResultAs = b.shownAs(functionKey(f, "types", "return"), "", f.Result, wanted)
	}
	for _, name := range sortedKeys(rule.Types) {
		if name != "return" {
			b.param(f, functionKey(f, "types", name), name)
		}
	}
}

func (b *binder) shownAs(key rules.Key, name string, t *model.Type, wanted string) *model.Type {
	if wanted != "" {
		if as, ok := b.retype(t, key, wanted); ok {
			return as
		}
	}
	return b.naturalType(name, t)
}
