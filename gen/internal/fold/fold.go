// Package fold computes the sizes of C types and the values of constant
// expressions as gcc does, for one CPU at a time.
package fold

import (
	"cmp"
	"math/big"
	"math/bits"

	"github.com/genverbs/verbs/gen/model"
)

// Target is a CPU and the records laid out for it.
type Target struct {
	CPU     string
	Records map[string]*model.Record
}

// Size returns sizeof(t), or 0 for an incomplete type.
func (g Target) Size(t *model.Type) int64 {
	switch t.Kind {
	case model.KindPointer, model.KindFunc, model.KindUserData:
		return 8
	case model.KindVoid: // as GNU C has it
		return 1
	case model.KindArray:
		return t.LenOn(g.CPU) * g.Size(t.Elem)
	case model.KindRecord:
		return g.Records[t.Name].Size[g.CPU]
	default:
		return t.Size
	}
}

// Align returns the natural alignment of t.
func (g Target) Align(t *model.Type) int64 {
	switch t.Kind {
	case model.KindArray:
		return g.Align(t.Elem)
	case model.KindRecord:
		return max(1, g.Records[t.Name].Align[g.CPU])
	default:
		return g.Size(t)
	}
}

// Wrap converts n to the scalar type t.
func (g Target) Wrap(n *big.Int, t *model.Type) *big.Int {
	if t.Kind == model.KindBool {
		return truth(n.Sign() != 0)
	}
	width := uint(8 * g.Size(t))
	modulus := new(big.Int).Lsh(big.NewInt(1), width)
	wrapped := new(big.Int).Mod(n, modulus)
	signed := t.Signed || t.Kind == model.KindChar && g.CPU == "amd64"
	if signed && wrapped.Bit(int(width)-1) == 1 {
		wrapped.Sub(wrapped, modulus)
	}
	return wrapped
}

// Value returns the value of e, or nil if it is not a constant or C leaves it
// undefined, as for a division by zero or a shift past the type's width.
func (g Target) Value(e *model.Expr) *big.Int {
	if !e.Type.IsInteger() && e.Type.Kind != model.KindPointer && e.Type.Kind != model.KindFunc {
		return nil
	}
	n := g.Exact(e)
	if n == nil {
		return nil
	}
	return g.Wrap(n, e.Type)
}

// Exact is Value before the outermost operation wraps to its type.
func (g Target) Exact(e *model.Expr) *big.Int {
	switch e.Op {
	case model.OpConst:
		n, _ := new(big.Int).SetString(cmp.Or(e.Values[g.CPU], e.Value), 10)
		return n
	case model.OpSizeof:
		return big.NewInt(g.Size(e.Of))
	case model.OpAlignof:
		return big.NewInt(g.Align(e.Of))
	case model.OpOffsetof:
		return big.NewInt(g.Records[e.Of.Name].Field(e.Name).BitOffset[g.CPU] / 8)
	case model.OpConvert, model.OpNegate, model.OpComplement, model.OpNot, model.OpByteSwap,
		model.OpLeadingZeros, model.OpTrailingZeros, model.OpCountOnes:
		if a := g.Value(e.Args[0]); a != nil {
			return unary(e, a)
		}
	case model.OpChoose:
		if a := g.Value(e.Args[0]); a != nil && a.Sign() != 0 {
			return g.Value(e.Args[1])
		} else if a != nil {
			return g.Value(e.Args[2])
		}
	case "&&", "||", "+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", "==", "!=", "<", "<=", ">", ">=":
		a := g.Value(e.Args[0])
		if a == nil {
			return nil
		}
		if e.Op == "&&" && a.Sign() == 0 || e.Op == "||" && a.Sign() != 0 {
			return truth(a.Sign() != 0)
		}
		if b := g.Value(e.Args[1]); b != nil {
			return binary(e, a, b)
		}
	}
	return nil
}

func unary(e *model.Expr, a *big.Int) *big.Int {
	switch e.Op {
	case model.OpNegate:
		return a.Neg(a)
	case model.OpComplement:
		return a.Not(a)
	case model.OpNot:
		return truth(a.Sign() == 0)
	case model.OpByteSwap:
		var swapped uint64
		for i := range e.Type.Size {
			swapped = swapped<<8 | a.Uint64()>>(8*i)&0xff
		}
		return a.SetUint64(swapped)
	case model.OpLeadingZeros:
		return big.NewInt(8*e.Args[0].Type.Size - int64(a.BitLen()))
	case model.OpTrailingZeros:
		return big.NewInt(min(8*e.Args[0].Type.Size, int64(bits.TrailingZeros64(a.Uint64()))))
	case model.OpCountOnes:
		return big.NewInt(int64(bits.OnesCount64(a.Uint64())))
	default:
		return a
	}
}

func binary(e *model.Expr, a, b *big.Int) *big.Int {
	switch e.Op {
	case "&&", "||":
		return truth(b.Sign() != 0)
	case "+":
		return a.Add(a, b)
	case "-":
		return a.Sub(a, b)
	case "*":
		return a.Mul(a, b)
	case "&":
		return a.And(a, b)
	case "|":
		return a.Or(a, b)
	case "^":
		return a.Xor(a, b)
	case "/", "%":
		if b.Sign() == 0 {
			return nil
		}
		if e.Op == "/" {
			return a.Quo(a, b)
		}
		return a.Rem(a, b)
	case "<<", ">>":
		if b.Sign() < 0 || b.Cmp(big.NewInt(8*e.Type.Size)) >= 0 {
			return nil
		}
		if e.Op == "<<" {
			return a.Lsh(a, uint(b.Uint64()))
		}
		return a.Rsh(a, uint(b.Uint64()))
	case "==":
		return truth(a.Cmp(b) == 0)
	case "!=":
		return truth(a.Cmp(b) != 0)
	case "<":
		return truth(a.Cmp(b) < 0)
	case "<=":
		return truth(a.Cmp(b) <= 0)
	case ">":
		return truth(a.Cmp(b) > 0)
	default:
		return truth(a.Cmp(b) >= 0)
	}
}

func truth(b bool) *big.Int {
	if b {
		return big.NewInt(1)
	}
	return new(big.Int)
}
