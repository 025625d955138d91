package parse

import (
	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

// global returns the type of a variable that a library exports.
func (u *unit) global(d *cc.Declarator) *model.Type {
	switch {
	case d.IsThreadLocal():
		refuse(d, "the thread-local variable %s: a goroutine has no thread of its own", d.Name())
	case !d.IsExtern() || d.HasInitializer():
		refuse(d, "the variable %s, of which each C file gets its own copy", d.Name())
	case u.isRelabelled(d.Name()) || u.linkage.versions[d.Name()] != "":
		refuse(d, "the variable %s, which has an assembler name", d.Name())
	}
	t := qualify(u.typ(d.Type(), d, ""), u.qualifiers[d])
	if t.Kind == model.KindArray {
		u.needComplete(t, d)
	}
	return t
}

func (u *unit) exportedVariable(d *cc.Declarator) {
	t := u.global(d)
	u.out.Variables = append(u.out.Variables, &model.Variable{
		Name: d.Name(), Position: position(d), Type: t, CDecl: u.declarationOf(d.Type(), t, d.Name()),
	})
}

// globalObject designates an exported variable inside a function.
func (b *body) globalObject(d *cc.Declarator, at cc.Node) *model.Expr {
	var t *model.Type
	if r := attempt(func() { t = b.global(d) }); r != nil {
		refuse(at, "a use of %s", r.reason)
	}
	return b.deref(&model.Expr{Op: model.OpSymbol, Type: pointerTo(t), Name: d.Name(), Value: b.in.Library(header(d))}, at)
}
