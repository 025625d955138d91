package parse

import (
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"modernc.org/cc/v4"
)

// pragmas follows those that shape structs or rename symbols. The front end
// keeps the state of #pragma pack to itself, and knows none of the others.
type pragmas struct {
	now     shape
	pushed  []savedPack
	changes []shape
	// renamed holds the names that redefine_extname gives another symbol.
	renamed []string
}

// shape is what holds for the structs that are defined after an offset.
type shape struct {
	offset    int
	pack      int64
	bigEndian bool
	microsoft bool
}

type savedPack struct {
	label string
	pack  int64
}

func (p *pragmas) handle(tokens []cc.Token) error {
	tokens = slices.DeleteFunc(tokens, func(t cc.Token) bool { return strings.TrimSpace(t.SrcStr()) == "" })
	if len(tokens) < 2 {
		return nil
	}
	operand := ""
	for _, t := range tokens[1:] {
		operand += t.SrcStr()
	}
	switch tokens[0].SrcStr() {
	case "pack":
		p.setPack(operand)
	case "redefine_extname":
		p.renamed = append(p.renamed, tokens[1].SrcStr())
	case "scalar_storage_order":
		p.now.bigEndian = strings.HasPrefix(operand, "big")
	case "ms_struct":
		p.now.microsoft = operand == "on"
	}
	p.now.offset = tokens[0].Position().Offset
	p.changes = append(p.changes, p.now)
	return nil
}

var packForm = regexp.MustCompile(`^\((?:(push|pop)(?:,([A-Za-z_]\w*))?(?:,(\d\w*))?(?:,([A-Za-z_]\w*))?|(\d\w*)?)\)$`)

// setPack ignores what gcc does: any other form, a size that is no small power of two, a pop of nothing.
func (p *pragmas) setPack(operand string) {
	form := packForm.FindStringSubmatch(operand)
	if form == nil || form[2] != "" && form[4] != "" {
		return
	}
	action, label, digits := form[1], form[2]+form[4], form[3]+form[5]
	size, err := strconv.ParseInt(strings.TrimRight(digits, "uUlL"), 0, 64)
	if digits != "" && (err != nil || action == "pop" || size > 16 || size&(size-1) != 0) {
		return
	}
	if action == "push" {
		p.pushed = append(p.pushed, savedPack{label, p.now.pack})
	}
	if last := len(p.pushed) - 1; action == "pop" && last >= 0 {
		for i, saved := range p.pushed {
			if label != "" && saved.label == label {
				last = i
			}
		}
		p.now.pack, p.pushed = p.pushed[last].pack, p.pushed[:last]
	} else if action == "" || digits != "" {
		p.now.pack = size
	}
}

// packAt returns the packing in force at the end of a struct, or 0.
func (p *pragmas) packAt(n cc.Node) int64 {
	i := sort.Search(len(p.changes), func(i int) bool { return p.changes[i].offset > n.Position().Offset })
	if i == 0 {
		return 0
	}
	if in := p.changes[i-1]; in.bigEndian || in.microsoft {
		refuse(n, "#pragma scalar_storage_order or ms_struct, which changes a type's representation")
	}
	return p.changes[i-1].pack
}
