package parse

import (
	"regexp"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// threadBound matches the C library's functions that a goroutine cannot use
// across two calls, as it may change threads between them.
var threadBound = regexp.MustCompile(`^(pthread_(mutex|rwlock)_\w*lock|pthread_cond_\w*wait|pthread_self|pthread_[gs]etspecific|mtx_\w*lock|` +
	`f(un|try)?lockfile|__(h_)?errno_location|_*(sig)?(set|long)jmp|alloca|vfork)$`)

// isErrnoLocation reports whether n is the call by which glibc finds errno.
func isErrnoLocation(n cc.ExpressionNode) bool {
	call, ok := n.(*cc.PostfixExpression)
	if !ok || call.Case != cc.PostfixExpressionCall {
		return false
	}
	callee := calledFunction(call.PostfixExpression)
	return callee != nil && callee.Name() == "__errno_location"
}

func (b *body) call(n *cc.PostfixExpression) *model.Expr {
	callee := calledFunction(n.PostfixExpression)
	if callee != nil && callee.Name() == "__assert_fail" { // glibc's assert
		return operation(model.OpAssert, voidType, convert(constOf(0, intType), boolType))
	}
	var args []*model.Expr
	for l := n.ArgumentExpressionList; l != nil; l = l.ArgumentExpressionList {
		args = append(args, b.value(l.AssignmentExpression))
	}
	if callee == nil {
		slot := b.value(n.PostfixExpression)
		if slot.Type.Kind != model.KindFunc {
			refuse(n, "a call of %s", slot.Type)
		}
		e := callOfC(model.OpCallSlot, slot.Type, b.arguments(slot.Type, args, n), n)
		e.Args = append([]*model.Expr{slot}, e.Args...)
		return e
	}
	return b.callOf(callee, args, n)
}

// callOf converts a call of a named function.
func (b *body) callOf(callee *cc.Declarator, args []*model.Expr, n cc.Node) *model.Expr {
	name := callee.Name()
	if lost := b.lostNames[name]; lost != nil {
		refuse(n, "a call of %s, which is not bound: %s", name, lost.reason)
	}
	if name == "__builtin_constant_p" && len(args) == 1 {
		// What an optimising gcc finds for a Go caller, whose arguments vary.
		if b.target.Value(args[0]) != nil {
			return constOf(1, intType)
		}
		return constOf(0, intType)
	}
	if isAtomicBuiltin(name) {
		return b.atomicBuiltin(name, args, n)
	}
	if threadBound.MatchString(name) {
		refuse(n, "a call of %s, which needs its caller to stay on one thread and stack", name)
	}
	if callee.IsSynthetic() || strings.HasPrefix(name, "__builtin_") && !strings.Contains(prelude, " "+name+"(") {
		refuse(n, "a call of %s, which no header declares", name)
	}
	t := qualify(b.funcType(callee.Type().(*cc.FunctionType), n), b.qualifiers[callee])
	args = b.arguments(t, args, n)
	if b.definitions[name] != nil {
		return &model.Expr{Op: model.OpCall, Type: b.inline(name, n).Result, Name: name, Args: args}
	}
	if e := b.builtin(name, t, args); e != nil {
		return e
	}
	if b.isRelabelled(name) || b.linkage.versions[name] != "" {
		refuse(n, "a call of %s, which has an assembler name", name)
	}
	e := callOfC(model.OpCallSymbol, t, args, n)
	e.Name, e.Value = name, b.in.Library(header(callee))
	return e
}

func callOfC(op model.Op, f *model.Type, args []*model.Expr, at cc.Node) *model.Expr {
	passed := &model.Type{Kind: model.KindFunc, Elem: f.Elem}
	for _, arg := range args {
		passed.Params = append(passed.Params, arg.Type)
	}
	checkCallable(passed, at)
	return &model.Expr{Op: op, Type: unqualified(f.Elem), Args: args, Variadic: f.Variadic}
}

// calledFunction returns the function that n names, or nil if n is a pointer.
func calledFunction(n cc.ExpressionNode) *cc.Declarator {
	p, ok := n.(*cc.PrimaryExpression)
	if !ok {
		return nil
	}
	if p.Case == cc.PrimaryExpressionExpr {
		return calledFunction(p.ExpressionList)
	}
	if d, ok := p.ResolvedTo().(*cc.Declarator); ok && !d.IsParam() && (d.IsSynthetic() || d.Type().Kind() == cc.Function) {
		return d
	}
	return nil
}

func (b *body) arguments(f *model.Type, args []*model.Expr, at cc.Node) []*model.Expr {
	if len(args) < len(f.Params) || len(args) > len(f.Params) && !f.Variadic {
		refuse(at, "a call whose arguments have no declared types")
	}
	for i, arg := range args {
		if i < len(f.Params) {
			args[i] = b.cast(arg, f.Params[i], at)
		} else if arg.Type.IsInteger() {
			args[i] = b.promote(arg)
		}
	}
	return args
}

// builtin returns the operation for a function that needs no call into C.
func (b *body) builtin(name string, f *model.Type, args []*model.Expr) *model.Expr {
	if count, ok := strings.CutPrefix(name, "__builtin_"); ok && slices.Contains(bitCounts, strings.TrimRight(count, "l")) {
		return b.countBits(strings.TrimRight(count, "l"), args[0])
	}
	switch name {
	case "__builtin_bswap16", "__builtin_bswap32", "__builtin_bswap64":
		return operation(model.OpByteSwap, f.Elem, args...)
	case "__builtin_expect":
		return args[0]
	case "__genverbs_assert":
		return operation(model.OpAssert, voidType, args...)
	case "memcpy", "memmove":
		return operation(model.OpCopy, f.Elem, args...)
	case "memset":
		if fill := b.target.Value(args[1]); fill != nil && fill.Sign() == 0 {
			return operation(model.OpClear, f.Elem, args[0], args[2])
		}
	}
	return nil
}

var bitCounts = []string{"clz", "ctz", "popcount", "parity", "ffs", "clrsb"}

// countBits converts one of gcc's bitCounts of x.
func (b *body) countBits(name string, x *model.Expr) *model.Expr {
	var before []*model.Stmt
	if hasEffects(x) || b.target.Value(x) == nil && x.Op != model.OpVar && (name == "ffs" || name == "clrsb") {
		x = b.save(&before, "counted", x)
	}
	t, one := integer(x.Type.Size, false), constOf(1, intType)
	count := func(op model.Op, of *model.Expr) *model.Expr { return operation(op, intType, convert(of, t)) }
	var e *model.Expr
	switch name {
	case "clz":
		e = count(model.OpLeadingZeros, x)
	case "ctz":
		e = count(model.OpTrailingZeros, x)
	case "popcount":
		e = count(model.OpCountOnes, x)
	case "parity":
		e = operation("&", intType, count(model.OpCountOnes, x), one)
	case "ffs":
		e = operation(model.OpChoose, intType, x, operation("+", intType, count(model.OpTrailingZeros, x), one), constOf(0, intType))
	default:
		sign := operation(">>", x.Type, x, constOf(8*t.Size-1, intType))
		e = operation("-", intType, count(model.OpLeadingZeros, operation("^", x.Type, x, sign)), one)
	}
	return sequence(before, e)
}
