package parse

import (
	"math/big"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/model"
)

var (
	voidType    = &model.Type{Kind: model.KindVoid}
	boolType    = &model.Type{Kind: model.KindBool, Size: 1}
	charType    = &model.Type{Kind: model.KindChar, Size: 1}
	intType     = integer(4, true)
	longType    = integer(8, true)
	sizeType    = integer(8, false)
	voidPointer = pointerTo(voidType)
)

// maxTypeParts bounds the pointers, arrays, parameters and so on in one type.
const maxTypeParts = 500

func integer(size int64, signed bool) *model.Type {
	return &model.Type{Kind: model.KindInt, Size: size, Signed: signed}
}

func pointerTo(t *model.Type) *model.Type { return &model.Type{Kind: model.KindPointer, Elem: t} }

// typ converts t, which is used at a node. A record that has neither a tag
// nor a typedef takes path as its name.
func (u *unit) typ(t cc.Type, at cc.Node, path string) *model.Type {
	// Typedefs let a short header describe a huge type.
	if u.typeDepth == 0 {
		u.typeParts = 0
	}
	if u.typeParts++; u.typeParts > maxTypeParts {
		refuse(at, "a type of more parts than the limit of %d", maxTypeParts)
	}
	u.typeDepth++
	defer func() { u.typeDepth-- }()
	if d := t.Typedef(); d != nil && u.lostNames[d.Name()] != nil {
		refuse(at, "needs %s, which is not bound: %s", d.Name(), u.lostNames[d.Name()].reason)
	}
	if t.VectorSize() > 0 {
		refuse(at, "a vector type")
	}
	if a := t.Attributes(); a != nil && a.IsAttrSet("scalar_storage_order") {
		refuse(at, "an attribute that changes the type's representation")
	}
	switch x := t.(type) {
	case *cc.PointerType:
		if f, ok := x.Elem().(*cc.FunctionType); ok {
			return u.funcType(f, at)
		}
		a := x.Elem().Attributes()
		return &model.Type{Kind: model.KindPointer, Elem: u.typ(x.Elem(), at, path), Const: a != nil && a.IsConst()}
	case *cc.FunctionType:
		return u.funcType(x, at)
	case *cc.ArrayType:
		return &model.Type{Kind: model.KindArray, Elem: u.typ(x.Elem(), at, path), Len: u.arrayLen(x, at)}
	case *cc.EnumType:
		return u.enumType(x, at)
	case aggregate:
		return u.record(x, at, path, "").typ()
	}
	switch t.Kind() {
	case cc.Void:
		return voidType
	case cc.Bool:
		return boolType
	case cc.Char:
		return charType
	case cc.Float, cc.Double:
		return &model.Type{Kind: model.KindFloat, Size: t.Size()}
	}
	if !cc.IsIntegerType(t) || t.Size() > 8 {
		refuse(at, "the type %s, which Go lacks", t)
	}
	converted := integer(t.Size(), cc.IsSignedInteger(t))
	converted.BigEndian = isBigEndian(t.Typedef())
	return converted
}

// isBigEndian reports whether a typedef is, or stands for, one of __beN.
func isBigEndian(typedef *cc.Declarator) bool {
	if typedef == nil {
		return false
	}
	name := typedef.Name()
	return strings.HasPrefix(name, "__be") && len(name) == len("__be32") || name == "be16_t" || name == "be32_t" || name == "be64_t"
}

func (u *unit) funcType(f *cc.FunctionType, at cc.Node) *model.Type {
	t := &model.Type{Kind: model.KindFunc, Elem: u.typ(f.Result(), at, ""), Variadic: f.IsVariadic()}
	for _, p := range parameters(f) {
		t.Params = append(t.Params, u.parameterType(p, at))
	}
	return t
}

// parameterType makes a void * of a va_list, which every CPU passes as one pointer.
func (u *unit) parameterType(p *cc.Parameter, at cc.Node) *model.Type {
	t := u.typ(p.Type().Decay(), at, "")
	if t.Kind == model.KindRecord && t.Name == "__builtin_va_list" {
		return voidPointer
	}
	return t
}

func parameters(f *cc.FunctionType) []*cc.Parameter {
	params := f.Parameters()
	if len(params) == 1 && params[0].Type().Kind() == cc.Void {
		return nil
	}
	return params
}

// arrayLen returns 0 for an array of no stated length.
func (u *unit) arrayLen(t *cc.ArrayType, at cc.Node) int64 {
	if t.IsVLA() {
		refuse(at, "a variable-length array")
	}
	if t.SizeExpression() == nil {
		return max(t.Len(), 0)
	}
	depth, parts := u.typeDepth, u.typeParts // the types in the length are others
	defer func() { u.typeDepth, u.typeParts = depth, parts }()
	u.typeDepth = 0
	n := u.constant(t.SizeExpression())
	if n.Sign() < 0 || n.Cmp(big.NewInt(maxObjectSize)) > 0 {
		refuse(at, "an array of length %s", n)
	}
	return n.Int64()
}
