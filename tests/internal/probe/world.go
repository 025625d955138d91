package probe

import (
	"math/rand/v2"
	"syscall"

	"github.com/genverbs/verbs/gen/model"
)

const (
	// maxElements bounds a slice, and slack follows every object for the
	// functions that copy past a declared array.
	maxElements = 24
	slack       = 64
)

// world builds the random objects of one trial in the fake's arena. Members
// that the function mentions get likely values, every slot gets its recorder,
// and all else is noise.
type world struct {
	*fake
	types *types
	reach *reach
	rng   *rand.Rand

	// objects holds at most two of each type, so that pointers are often equal.
	objects map[string][]uint64
	// arguments holds the objects that the function is given.
	arguments []uint64
	nilSlots  bool
	// small keeps integers fit to be a length.
	small bool
	// cases names what is special about this world.
	cases map[string]bool
}

func (w *world) chance(oneIn int) bool { return w.rng.IntN(oneIn) == 0 }

func (w *world) allocate(size int64) []byte {
	memory := w.arena[w.used:][:(size+slack+15)&^15]
	w.used += uint64(len(memory))
	scramble(w.rng, memory)
	return memory
}

func (w *world) integer() uint64 {
	constant := func() uint64 {
		if len(w.reach.constants) == 0 {
			return 1
		}
		return oneOf(w.rng, w.reach.constants...)
	}
	switch n := w.rng.IntN(16); {
	case w.small:
		return w.rng.Uint64N(maxElements)
	case n < 3:
		return 0
	case n < 6:
		return constant()
	case n < 8:
		a, b := constant(), constant()
		return oneOf(w.rng, a|b, constant()+1, constant()-1)
	case n < 11:
		return w.rng.Uint64N(32)
	case n < 13:
		edge := uint64(1) << oneOf(w.rng, 7, 8, 15, 16, 31, 32, 63)
		return oneOf(w.rng, edge, edge-1, -edge, ^uint64(0))
	}
	return w.rng.Uint64()
}

// value returns a scalar of type t. One pointer in nilOdds is NULL.
func (w *world) value(t *model.Type, nilOdds int) uint64 {
	switch {
	case t.IsInteger():
		return narrow(w.integer(), t)
	case t.Kind != model.KindPointer:
		return w.rng.Uint64()
	case w.chance(nilOdds):
		return 0
	case t.Elem.Kind == model.KindVoid && len(w.arguments) > 0 && w.chance(2):
		return oneOf(w.rng, w.arguments...)
	}
	key := t.Elem.String()
	if made := w.objects[key]; len(made) == 2 || len(made) == 1 && w.chance(2) {
		return oneOf(w.rng, made...)
	}
	if t.Elem.Kind == model.KindRecord && t.Elem.Name == contextRecord && w.types.records[extendedRecord] != nil {
		return w.context()
	}
	count := max(t.Len, 1)
	if t.Elem.Kind != model.KindRecord {
		count = max(t.Len, maxElements)
	}
	memory := w.allocate(count * w.types.size(t.Elem, cpu))
	w.objects[key] = append(w.objects[key], address(memory))
	w.fill(memory, &model.Type{Kind: model.KindArray, Elem: t.Elem, Len: count}, true)
	if t.Elem.Kind == model.KindChar {
		memory[w.rng.Int64N(count)] = 0
	}
	return address(memory)
}

// fill makes memory hold a t, whose scalars matter if it is mentioned.
func (w *world) fill(memory []byte, t *model.Type, mentioned bool) {
	switch {
	case t.Kind == model.KindArray && (mentioned || t.Elem.Kind == model.KindRecord):
		for i, size := int64(0), w.types.size(t.Elem, cpu); i < t.LenOn(cpu); i++ {
			w.fill(memory[i*size:], t.Elem, mentioned)
		}
	case t.Kind == model.KindRecord:
		for _, f := range w.types.records[t.Name].Fields {
			if f.Bits == 0 && (!f.InUnion || w.chance(2)) {
				w.fillMember(memory[f.BitOffset[cpu]/8:], t.Name+"."+f.Name, f.Type)
			}
		}
	case mentioned && (t.IsInteger() || t.Kind == model.KindPointer):
		setBits(memory, 0, 8*w.types.size(t, cpu), w.value(t, 5))
	}
}

func (w *world) fillMember(memory []byte, name string, t *model.Type) {
	switch slot, isSlot := w.callees.index[name]; {
	case !isSlot:
		w.fill(memory, t, w.reach.members[name])
	case w.nilSlots && w.reach.members[name] && !w.chance(3):
		clear(memory[:8])
		w.cases["a nil slot"] = true
	default:
		setBits(memory, 0, 64, w.addresses[slot])
	}
}

// script gives each callee that the function reaches a few replies.
func (w *world) script() (replies []reply) {
	const each = 6
	for _, i := range w.reach.callees[:min(len(w.reach.callees), maxReplies/each)] {
		c := w.callees.list[i]
		for range each {
			r := reply{callee: uint64(i), result: w.result(c.result)}
			if w.chance(2) {
				r.errno = 1 + w.rng.Uint64N(130)
			}
			for j, t := range c.params {
				if t.Kind == model.KindPointer && !t.Const {
					r.outs[j] = w.value(t.Elem, 8)
					if t.Elem.Kind == model.KindRecord && w.chance(4) {
						r.outs[j] = 0 // so that a size in it is one that a slice can have
					}
				}
			}
			replies = append(replies, r)
		}
	}
	return replies
}

func (w *world) result(t *model.Type) uint64 {
	if !t.IsInteger() {
		return w.value(t, 3)
	}
	errno := uint64(oneOf(w.rng, syscall.ENOENT, syscall.ENOSYS, syscall.EOPNOTSUPP, syscall.Errno(1+w.rng.IntN(130))))
	v := narrow(oneOf(w.rng, 0, 0, 0, 0, 0, 0, 1, ^uint64(0), errno, -errno, w.integer(), w.rng.Uint64()), t)
	switch {
	case t.Size < 8 && (cpu == "amd64" || cpu == "arm64"):
		// Here a callee may leave anything in the rest of the register.
		return extend(v, 8*t.Size, false) | w.rng.Uint64()<<(8*t.Size)
	case t.Size == 4 && cpu == "riscv64":
		return extend(v, 32, true)
	}
	return v
}
