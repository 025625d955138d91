package verify

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/genverbs/verbs/gen/internal/fold"
	"github.com/genverbs/verbs/gen/model"
)

// claimer lists a package's claims for one CPU.
type claimer struct {
	target fold.Target
	claims []claim
	// isReal reports whether gcc is known to read the same header as the generator did.
	isReal func(header string) bool
	// spelledWith holds the names of the records, some of which are macros.
	spelledWith map[string]bool
}

func claimsOf(p *model.Package, cpu string, systemHeaders bool) ([]claim, error) {
	c := &claimer{target: fold.Target{CPU: cpu, Records: map[string]*model.Record{}}, spelledWith: map[string]bool{}}
	c.isReal = func(header string) bool { return systemHeaders || slices.Contains(p.Headers, header) }
	for _, r := range p.Records {
		c.target.Records[r.Name], c.spelledWith[r.Name] = r, true
	}
	for _, e := range p.Enums {
		if e.Package == "" && e.CName != "" {
			c.number("the size of "+e.CName, "sizeof("+e.CName+")", e.Size)
			c.sign(e.CName, e.CName, e.Signed)
		}
	}
	for _, k := range p.Constants {
		if k.Package == "" && !k.Kept {
			c.constant(k)
		}
	}
	c.prototypes(p)
	// These come last, as they undefine macros.
	spelled := spellings(p)
	for _, r := range p.Records {
		if r.Package != "" || r.Size == nil || r.Libc {
			continue
		}
		if spelled[r.Name] == "" {
			return nil, fmt.Errorf("%s cannot be checked: C has no way to name it", r.Name)
		}
		c.record(r, spelled[r.Name])
	}
	return c.claims, nil
}

// spellings says how C names each record: by its tag or typedef, or else as
// the type of a member.
func spellings(p *model.Package) map[string]string {
	spelled := map[string]string{}
	var visit func(r *model.Record, spelling string)
	visit = func(r *model.Record, spelling string) {
		spelled[r.Name] = spelling
		for _, f := range r.Fields {
			t, object := f.Type, member(spelling, f)
			for ; t.Kind == model.KindArray || t.Kind == model.KindPointer; t = t.Elem {
				object += "[0]"
			}
			if t.Kind != model.KindRecord || spelled[t.Name] != "" {
				continue
			}
			if inner := p.Record(t.Name); inner.CName == "" {
				visit(inner, typeOf(object))
			}
		}
	}
	for _, r := range p.Records {
		if r.CName != "" {
			visit(r, r.CName)
		}
	}
	return spelled
}

func member(record string, f *model.Field) string { return "((" + record + " *)0)->" + f.Name }

func typeOf(object string) string { return "__typeof__(" + object + ")" }

func (c *claimer) record(r *model.Record, spelling string) {
	cpu := c.target.CPU
	c.number("the size of "+r.Name, "sizeof("+spelling+")", r.Size[cpu])
	// A member's name may be a macro for the path to it, as si_pid is. In a
	// stand-in it may rely on such a macro, as s6_addr does.
	header, _, _ := strings.Cut(r.Position, ":")
	for _, f := range r.Fields {
		if c.isReal(header) && f.Name != "defined" && !c.spelledWith[f.Name] {
			c.claims[len(c.claims)-1].undefine = append(c.claims[len(c.claims)-1].undefine, f.Name)
		}
	}
	c.number("the alignment of "+r.Name, "_Alignof("+spelling+")", r.Align[cpu])
	for _, f := range r.Fields {
		name := r.Name + "." + f.Name
		if f.Bits != 0 {
			c.bitfield(name, spelling, f)
			continue
		}
		c.number("the bit offset of "+name, "8 * __builtin_offsetof("+spelling+", "+f.Name+")", f.BitOffset[cpu])
		if !f.Type.IsInteger() {
			c.typed("the type of "+name, member(spelling, f), f.Type)
		}
		for t, object := f.Type, member(spelling, f); ; t, object, name = t.Elem, object+"[0]", name+"[0]" {
			if flexible := t.Kind == model.KindArray && t.Len == 0; !flexible {
				c.number("the size of "+name, "sizeof("+object+")", c.target.Size(t))
			}
			if t.IsInteger() {
				c.sign(name, typeOf(object), c.signed(t))
			}
			if t.Kind != model.KindArray {
				break
			}
		}
	}
}

func (c *claimer) signed(t *model.Type) bool { return c.target.Wrap(big.NewInt(-1), t).Sign() < 0 }

// bitfield finds f by the bits that are set in a record where it alone is all ones.
func (c *claimer) bitfield(name, record string, f *model.Field) {
	ones := func(v string) string { return "const " + record + " " + v + " = {." + f.Name + " = -1};" }
	c.claims = append(c.claims, claim{
		subject: "the place of " + name,
		want:    bitRange(f.BitOffset[c.target.CPU], f.Bits),
		define:  ones,
		read: func(v compiled) string {
			var first, count int64
			data := v.data
			for i := int64(8*len(data)) - 1; i >= 0; i-- {
				if data[i/8]>>(i%8)&1 != 0 {
					first, count = i, count+1
				}
			}
			return bitRange(first, count)
		},
	}, claim{
		subject: name,
		want:    signName(c.signed(f.Type)),
		define: func(v string) string {
			return "static " + ones(v+"_ones") + " const char " + v + " = " + v + "_ones." + f.Name + " < 0;"
		},
		read: readSign,
	})
}

func bitRange(first, count int64) string { return fmt.Sprintf("bits %d to %d", first, first+count-1) }

func (c *claimer) sign(subject, spelling string, signed bool) {
	c.claims = append(c.claims, claim{
		subject: subject, want: signName(signed), read: readSign,
		define: func(v string) string { return "const char " + v + " = (" + spelling + ")-1 < 0;" },
	})
}

func readSign(v compiled) string { return signName(v.data[0] != 0) }

func signName(signed bool) string {
	if signed {
		return "signed"
	}
	return "unsigned"
}

func (c *claimer) number(subject, expression string, want int64) {
	c.integer(subject, expression, strconv.FormatInt(want, 10))
}

// integer asks for the sign too, as values run from -2^63 to 2^64-1.
func (c *claimer) integer(subject, expression, want string) {
	c.claims = append(c.claims, claim{
		subject: subject, want: want,
		define: func(v string) string {
			return fmt.Sprintf("const unsigned long %s[] = {(unsigned long)(%s), (%[2]s) < 0};", v, expression)
		},
		read: func(v compiled) string {
			n := binary.LittleEndian.Uint64(v.data)
			if v.data[8] != 0 {
				return strconv.FormatInt(int64(n), 10)
			}
			return strconv.FormatUint(n, 10)
		},
	})
}

func (c *claimer) constant(k *model.Constant) {
	switch value := k.On(c.target.CPU); {
	case k.Type.IsInteger():
		c.integer(k.Name, k.Name, value)
	case k.Type.Kind == model.KindFloat:
		c.claims = append(c.claims, claim{
			subject: k.Name, want: value,
			define: func(v string) string { return "const double " + v + " = " + k.Name + ";" },
			read: func(v compiled) string {
				return strconv.FormatFloat(math.Float64frombits(binary.LittleEndian.Uint64(v.data)), 'g', -1, 64)
			},
		})
	case k.Type.Kind != model.KindArray:
		c.integer(k.Name, "(unsigned long)("+k.Name+")", value)
	default:
		c.claims = append(c.claims, claim{
			subject: k.Name, want: strconv.Quote(value),
			// It may be a static const array, which cannot initialize another as a whole.
			define: func(v string) string {
				var bytes []string
				for i := range len(value) + 1 {
					bytes = append(bytes, fmt.Sprintf("%d < sizeof(%s) ? (%[2]s)[%[1]d] : 0", i, k.Name))
				}
				return "const char " + v + "[sizeof(" + k.Name + ")] = {" + strings.Join(bytes, ", ") + "};"
			},
			read: func(v compiled) string { return strconv.Quote(string(bytes.TrimSuffix(v.data, []byte{0}))) },
		})
	}
}
