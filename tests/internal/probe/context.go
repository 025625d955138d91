package probe

import "github.com/genverbs/verbs/gen/model"

// A provider puts its ibv_context at the end of a verbs_context, which has
// grown at the front with each release. No header says so in its types.
const (
	contextRecord  = "ibv_context"
	extendedRecord = "verbs_context"
)

// context makes a current, a legacy or a shorter context. The slots that the
// last two lack hold recorders all the same, so that using one shows.
func (w *world) context() uint64 {
	outer := w.types.records[extendedRecord]
	size := outer.Size[cpu]
	memory := w.allocate(size)
	inner := memory[outer.Field("context").BitOffset[cpu]/8:]
	w.objects[contextRecord] = append(w.objects[contextRecord], address(inner))
	w.fill(memory, &model.Type{Kind: model.KindRecord, Name: extendedRecord}, true)

	extended := ^uint64(0)
	if w.chance(6) {
		extended = 0
		w.cases["a legacy context"] = true
	} else if w.chance(2) {
		// The interesting sizes are around the one that just covers the slot.
		for _, f := range outer.Fields {
			if f.Type.Kind == model.KindFunc && w.reach.members[extendedRecord+"."+f.Name] {
				lack := oneOf[int64](w.rng, 0, 1, 8)
				size = outer.Size[cpu] - f.BitOffset[cpu]/8 - lack
				w.cases["a shorter verbs_context"] = lack > 0
			}
		}
	}
	setBits(inner, w.types.records[contextRecord].Field("abi_compat").BitOffset[cpu], 64, extended)
	setBits(memory, outer.Field("sz").BitOffset[cpu], 64, uint64(size))
	return address(inner)
}
