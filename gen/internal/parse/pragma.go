package parse

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"modernc.org/cc/v4"
)

// pragmas follows one translation's includes, to limit them, and its #pragma
// pack, whose state the front end keeps to itself.
type pragmas struct {
	includes int
	// entered holds the headers that are being read, outermost first.
	entered []entry
	pack    int64
	pushed  []int64
	// changes holds each header's changes of packing, in order.
	changes map[string][]packChange
}

type entry struct {
	header string
	pack   int64
}

type packChange struct {
	line int
	pack int64
}

var packForm = regexp.MustCompile(`^pack\((?:(pop)|(push)|(push,)?(1|2|4|8|16)|)\)$`)

func (p *pragmas) handle(tokens []cc.Token) error {
	tokens = slices.DeleteFunc(tokens, func(t cc.Token) bool { return strings.TrimSpace(t.SrcStr()) == "" })
	if len(tokens) == 0 {
		return nil
	}
	switch first := tokens[0]; first.SrcStr() {
	case "genverbs_enter":
		p.includes, p.entered = p.includes+1, append(p.entered, entry{header(first), p.pack})
		if len(p.entered) > maxIncludeDepth {
			panic(refusal{header(first), fmt.Sprintf("includes nest deeper than the limit of %d", maxIncludeDepth)})
		}
		if p.includes > maxIncludes {
			panic(refusal{header(first), fmt.Sprintf("more includes than the limit of %d", maxIncludes)})
		}
		if p.changes[header(first)] == nil {
			p.changes[header(first)] = []packChange{{0, p.pack}}
		}
	case "genverbs_leave":
		if last := len(p.entered) - 1; last >= 0 {
			if p.entered[last].pack != p.pack {
				panic(refusal{header(first), "a #pragma pack is still in force at the end of the header"})
			}
			p.entered = p.entered[:last]
		}
	case "pack":
		if last := len(p.entered) - 1; last >= 0 && p.entered[last].header != header(first) {
			panic(refusal{p.entered[last].header, "packs by _Pragma, whose place the C parser does not keep; only #pragma pack can be followed"})
		}
		p.setPack(tokens)
	case "scalar_storage_order", "ms_struct":
		refuse(first, "#pragma %s, which changes a type's representation", first.SrcStr())
	}
	return nil
}

func (p *pragmas) setPack(tokens []cc.Token) {
	text := ""
	for _, t := range tokens {
		text += t.SrcStr()
	}
	form := packForm.FindStringSubmatch(text)
	if form == nil || form[1] != "" && len(p.pushed) == 0 {
		refuse(tokens[0], "cannot follow #pragma %s", text)
	}
	if form[2]+form[3] != "" {
		p.pushed = append(p.pushed, p.pack)
	}
	if last := len(p.pushed) - 1; form[1] != "" {
		p.pack, p.pushed = p.pushed[last], p.pushed[:last]
	} else if form[2] == "" {
		p.pack, _ = strconv.ParseInt(form[4], 10, 64) // 0 for none
	}
	name := header(tokens[0])
	p.changes[name] = append(p.changes[name], packChange{tokens[0].Position().Line, p.pack})
}

// packAt returns the packing in force at a node, or 0.
func (p *pragmas) packAt(n cc.Node) (pack int64) {
	for _, c := range p.changes[header(n)] {
		if c.line < n.Position().Line {
			pack = c.pack
		}
	}
	return pack
}
