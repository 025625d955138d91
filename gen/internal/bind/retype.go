package bind

import (
	"fmt"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

var (
	userDataType = &model.Type{Kind: model.KindUserData}
	boolType     = &model.Type{Kind: model.KindBool, Size: 1}
)

func isVoidPointer(t *model.Type) bool {
	return t.Kind == model.KindPointer && t.Elem.Kind == model.KindVoid
}

func isCharPointer(t *model.Type) bool {
	return t.Kind == model.KindPointer && t.Elem.Kind == model.KindChar
}

func (b *binder) isUserData(name string, t *model.Type) bool {
	return isVoidPointer(t) && rules.Match(b.userData, name)
}

// retype returns the type that a rule wants Go to show for t; nil is t itself.
// It reports false if the rule cannot apply.
func (b *binder) retype(t *model.Type, key rules.Key, wanted string) (as *model.Type, ok bool) {
	switch wanted {
	case "pointer":
		ok = t.Kind == model.KindPointer
	case "user-data":
		as, ok = userDataType, isVoidPointer(t)
	case "bool":
		as, ok = boolType, t.IsInteger()
	case "string", "optional-string": // parameters that can be strings do not come here
	case "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64":
		as = b.keptType(key, wanted)
		ok = t.IsInteger() && t.Kind != model.KindBool && !t.BigEndian && t.Size == as.Size
	case "be16", "be32", "be64":
		as = b.keptType(key, wanted)
		ok = t.Kind == model.KindInt && t.Size == as.Size
	default:
		e := b.enum(b.tagOf(wanted))
		if e == nil {
			b.lacks(key, fmt.Sprintf("enum %q", wanted))
			return nil, false
		}
		as, ok = goType(e), t.IsInteger() && t.Kind != model.KindBool && !t.BigEndian
	}
	if !ok {
		b.fail(key, fmt.Sprintf("%s is %s, which cannot be shown as %s", key[len(key)-1], t, wanted))
	}
	return as, ok
}

// naturalType is what Go shows for a value of type t when no rule says.
func (b *binder) naturalType(name string, t *model.Type) *model.Type {
	switch {
	case b.isUserData(name, t):
		return userDataType
	case t.Kind == model.KindEnum && b.enums[t.Name].GoSize != t.Size:
		return goType(b.enums[t.Name])
	case t.Kind == model.KindPointer && t.Len > 0:
		return &model.Type{Kind: model.KindPointer, Elem: &model.Type{Kind: model.KindArray, Elem: t.Elem, Len: t.Len}}
	}
	return nil
}

// canSlice fails unless t points at elements of known size, or is a void *.
func (b *binder) canSlice(t *model.Type, key rules.Key, name string) bool {
	ok := t.Kind == model.KindPointer && (t.Elem.Kind != model.KindRecord || b.records[t.Elem.Name].Size != nil)
	if !ok {
		b.fail(key, fmt.Sprintf("%s is %s, not a pointer to a complete type", name, t))
	}
	return ok
}
