package bind

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/model"
)

// keepNames applies [keep], which has the last word on the Go side. Fields come
// last, since their keys name a type.
func (b *binder) keepNames() {
	var fields []string
	for _, name := range sortedKeys(b.rules.Keep) {
		switch rule, key := b.rules.Keep[name], (rules.Key{"keep", name}); {
		case strings.Contains(name, "."):
			fields = append(fields, name)
		case rule.Of == "":
			b.keepConstant(key, rule)
		default:
			b.keepDeclaration(key, rule)
		}
	}
	for _, name := range fields {
		b.keepField(rules.Key{"keep", name}, b.rules.Keep[name])
	}
}

func (b *binder) keepDeclaration(key rules.Key, rule rules.Keep) {
	// A struct and a function may have one C name, so that of a type is spelled out.
	name, isType := strings.CutPrefix(rule.Of, "type.")
	f, r, e := b.functions[name], b.records[name], b.enums[name]
	switch {
	case !isType && f != nil:
		f.GoName = key[1]
		b.keepSignature(f, key, rule.Types)
	case rule.Types != nil && isType:
		b.fail(key, "types is for functions")
	case isType && r != nil && r.Package == "":
		r.GoName = key[1]
	case isType && e != nil && e.Package == "":
		e.GoName = key[1]
	default:
		b.lacks(key, rule.Of)
	}
}

func (b *binder) keepSignature(f *model.Function, key rules.Key, types map[string]string) {
	for _, name := range sortedKeys(types) {
		c, as := f.Result, &f.ResultAs
		if name != "return" {
			p := b.param(f, key, name)
			if p == nil {
				continue
			}
			if c, as = p.Type, &p.As; p.Role == model.RoleOut {
				c = c.Elem
			}
		}
		if t := b.keptType(key, types[name]); t != nil && t.IsInteger() && c.IsInteger() && t.BigEndian == c.BigEndian {
			*as = t
		} else if t != nil {
			b.fail(key, fmt.Sprintf("%s is %s, which cannot be shown as %s", name, c, t))
		}
	}
}

func (b *binder) keepConstant(key rules.Key, rule rules.Keep) {
	i := slices.IndexFunc(b.pkg.Constants, func(c *model.Constant) bool { return c.Package == "" && c.GoName == key[1] })
	if i < 0 && rule.Value == "" {
		b.lacks(key, "constant "+key[1])
		return
	}
	if i < 0 {
		value, _ := new(big.Int).SetString(rule.Value, 10) // the rules were checked
		kept := &model.Constant{Name: key[1], GoName: key[1], Value: value.String(), Kept: true}
		kept.Type = &model.Type{Kind: model.KindInt, Size: 8, Signed: value.Sign() < 0}
		i, b.pkg.Constants = len(b.pkg.Constants), append(b.pkg.Constants, kept)
	}
	c := b.pkg.Constants[i]
	if !c.Type.IsInteger() || rule.Value != "" && rule.Value != c.Value && !c.Kept {
		b.fail(key, fmt.Sprintf("the headers give it the value %q, which a rule cannot change", c.Value))
		return
	}
	if rule.Type == "untyped" {
		c.Enum = ""
		return
	}
	t := b.keptType(key, rule.Type)
	if t != nil && (t.Kind != model.KindEnum || !b.fits(c, t)) {
		b.fail(key, fmt.Sprintf("%s is not an enum that can hold %s", t, c.Value))
	} else if t != nil {
		c.Enum = t.Name
	}
}

func (b *binder) keepField(key rules.Key, rule rules.Keep) {
	owner, goName, _ := strings.Cut(key[1], ".")
	i := slices.IndexFunc(b.pkg.Records, func(r *model.Record) bool { return r.Package == "" && r.GoName == owner && r.Size != nil })
	if i < 0 {
		b.lacks(key, "struct "+owner)
		return
	}
	r, t := b.pkg.Records[i], b.keptType(key, rule.Type)
	if t == nil {
		return
	}
	kept := &model.Field{Name: goName, GoName: goName, Type: t, BitOffset: model.PerCPU{}}
	for _, cpu := range b.pkg.Targets() {
		kept.BitOffset[cpu] = 8 * rule.Offset
	}
	if problem := b.unfitToKeep(r, kept); problem != "" {
		b.fail(key, problem)
		return
	}
	for _, f := range r.Fields {
		if f.GoName != goName {
			continue
		}
		if b.canRetype(f, kept) {
			f.As = t
			return
		}
		f.GoName += "_"
	}
	r.Kept = append(r.Kept, kept)
}

// canRetype reports whether showing the member f as another integer gives the kept field.
func (b *binder) canRetype(f, kept *model.Field) bool {
	return !f.InUnion && f.Bits == 0 && f.Type.IsInteger() && kept.Type.IsInteger() && f.Type.Size == kept.Type.Size &&
		f.Type.BigEndian == kept.Type.BigEndian &&
		!slices.ContainsFunc(b.pkg.Targets(), func(cpu string) bool { return f.BitOffset[cpu] != kept.BitOffset[cpu] })
}

func (b *binder) unfitToKeep(r *model.Record, kept *model.Field) (problem string) {
	if b.holdsPointer(kept.Type) {
		return "a field that holds a pointer cannot be kept"
	}
	for _, cpu := range b.pkg.Targets() {
		target := fold.Target{CPU: cpu, Records: b.records}
		offset, size, align := kept.BitOffset[cpu]/8, target.Size(kept.Type), target.Align(kept.Type)
		if offset < 0 || offset > r.Size[cpu] || size == 0 || offset+size > r.Size[cpu] || offset%align != 0 || align > r.Align[cpu] {
			return fmt.Sprintf("%s has no aligned room for %s at offset %d", r.Name, kept.Type, offset)
		}
		if i := slices.IndexFunc(r.Kept, func(other *model.Field) bool { return target.Overlap(kept, other) }); i >= 0 {
			return "it overlaps " + r.Kept[i].GoName + ", which is kept too"
		}
	}
	return ""
}

var (
	arrayType   = regexp.MustCompile(`^\[([1-9]\d{0,5})\]([^\[].*)$`)
	integerType = regexp.MustCompile(`^(int|uint|be)(8|16|32|64)$`)
)

// keptType reads the notation of [model.Type.String]. It gives nil for an enum
// or a struct that these headers lack.
func (b *binder) keptType(key rules.Key, text string) *model.Type {
	if match := arrayType.FindStringSubmatch(text); match != nil {
		length, _ := strconv.ParseInt(match[1], 10, 64)
		if elem := b.keptType(key, match[2]); elem != nil {
			return &model.Type{Kind: model.KindArray, Len: length, Elem: elem}
		}
		return nil
	}
	if match := integerType.FindStringSubmatch(text); match != nil && text != "be8" {
		bits, _ := strconv.ParseInt(match[2], 10, 64)
		return &model.Type{Kind: model.KindInt, Size: bits / 8, Signed: match[1] == "int", BigEndian: match[1] == "be"}
	}
	name, isEnum := strings.CutPrefix(text, "enum ")
	switch e, r := b.enum(name), b.records[text]; {
	case text == string(model.KindBool) || text == string(model.KindChar):
		return &model.Type{Kind: model.Kind(text), Size: 1}
	case isEnum && e != nil:
		return goType(e)
	case r != nil && r.Size != nil:
		return &model.Type{Kind: model.KindRecord, Name: r.Name}
	}
	b.lacks(key, fmt.Sprintf("type %q", text))
	return nil
}
