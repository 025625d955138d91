package parse

import "cmp"

// layout places the members of one record by gcc's rules. The front end's own
// layouts are wrong, with no warning, for several uses of the aligned attribute.
type layout struct {
	union, packed bool
	// limit is the #pragma pack in force, or 0.
	limit int64
	// unnamedAlign says that unnamed bitfields align the record, as on arm64.
	unnamedAlign bool

	align int64 // in bytes
	end   int64 // in bits
}

// placement describes a member. Sizes and alignments are in bytes.
type placement struct {
	attributes
	size, typeAlign int64
	bitfield, named bool
	bits            int64
}

// place adds a member, and returns its offset in bits.
func (l *layout) place(m placement) (offset int64) {
	packed := l.packed || m.packed
	limited := func(align int64) int64 { return min(align, cmp.Or(l.limit, align)) }
	if !l.union {
		offset = l.end
	}
	var align int64
	width := m.bits
	switch {
	case !m.bitfield:
		if width, align = 8*m.size, limited(max(m.aligned, m.typeAlign)); packed {
			align = limited(max(m.aligned, 1))
		}
		offset = roundUp(offset, 8*align)
	case m.bits == 0: // no kind of packing applies
		align = max(m.aligned, m.typeAlign)
		offset = roundUp(offset, 8*align)
	default:
		if m.aligned != 0 {
			offset = roundUp(offset, 8*limited(m.aligned))
		}
		unit := 8 * m.typeAlign
		if !packed && l.limit == 0 && roundUp(offset%unit+m.bits, unit) > 8*m.size/unit*unit {
			offset = roundUp(offset, unit)
		}
		if align = limited(max(m.aligned, m.typeAlign)); packed && l.limit == 0 {
			align = max(m.aligned, 1)
		}
	}
	if !m.bitfield || m.named || l.unnamedAlign {
		l.align = max(l.align, align)
	}
	l.end = max(l.end, offset+width)
	return offset
}

func (l *layout) size() int64 { return roundUp(l.end, 8*l.align) / 8 }

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
