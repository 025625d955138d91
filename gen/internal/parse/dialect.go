package parse

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/genverbs/verbs/gen/internal/cpp"
	"github.com/genverbs/verbs/gen/internal/ctext"
)

// This file handles what gcc's C has and the front end rejects or, worse, passes over.

// unfollowed holds the attributes that the front end loses in some places, and what they change.
var unfollowed = map[string]string{
	"mode": "a type's representation", "ms_abi": "how a function is called", "interrupt": "how a function is called",
	"no_caller_saved_registers": "how a function is called", "aarch64_vector_pcs": "how a function is called", "weakref": "a function's symbol",
	"unavailable": "whether C code may use it",
}

// shaping holds the other attributes that a type's layout depends on.
var shaping = []string{"packed", "aligned", "vector_size", "ms_struct", "scalar_storage_order", "copy", "cleanup"}

// dialect returns the edits that say e in the front end's C, or why none can.
// Types holds the words that a type's name can begin with.
func (e *entry) dialect(types map[string]bool) (edits []edit, problem *fault) {
	for i := 0; i < len(e.words) && problem == nil; i++ {
		switch w := e.words[i]; {
		case w.text[0] == '\'':
			if plain := plainWord(w.text); plain != w.text {
				edits = append(edits, edit{w.offset, w.end(), plain})
			}
		case w.text == "[" && e.at(i+1) == "[":
			var replaced edit
			replaced, problem = e.standardAttribute(i)
			edits, i = append(edits, replaced), e.closing(i)
		case isAttribute(w.text):
			var moved []edit
			moved, problem = e.attribute(i)
			edits = append(edits, moved...)
		case w.text == ";" && (e.kind == "struct" || e.kind == "union") && (e.at(i-1) == ";" || e.at(i-1) == "{"):
			edits = append(edits, edit{w.offset, w.end(), ""})
		case isTypeof(w.text) && types[e.at(i+2)]:
			// The front end takes typeof(type) in few places.
			if last := e.closing(i + 1); !slices.ContainsFunc(e.words[i+2:last], func(w word) bool { return !isName(w.text) }) {
				edits = append(edits, edit{w.offset, e.words[i+1].end(), ""}, edit{e.words[last].offset, e.words[last].end(), ""})
			}
		case strings.HasPrefix(w.text, cpp.Varying):
			problem = &fault{offset: w.offset, reason: strings.TrimPrefix(w.text, cpp.Varying) + " depends on where or when it is compiled"}
		case isName(w.text) && strings.ContainsFunc(w.text, func(r rune) bool { return r == '$' || r == '\\' || r > '~' }):
			problem = &fault{offset: w.offset, reason: "the name " + w.text + ", which is not plain ASCII"}
		}
	}
	return edits, problem
}

// plainWord spells a multi-character constant as a number.
func plainWord(text string) string {
	if n, ok := cpp.MultiCharacter(text); ok {
		return fmt.Sprintf("((int)%#xu)", uint32(n))
	}
	return text
}

// listed yields the index at which each item begins, of the list inside the double brackets at i.
func (e *entry) listed(i int, yield func(first int)) {
	for j, end := i+2, e.closing(i+1); j < end; j = e.closing(j) + 1 {
		if j == i+2 || e.at(j-1) == "," {
			yield(j)
		}
	}
}

func (e *entry) unfollowedAt(i int) *fault {
	if name := strings.Trim(e.at(i), "_"); unfollowed[name] != "" {
		return &fault{offset: e.words[i].offset, reason: "the attribute " + name + ", which changes " + unfollowed[name]}
	}
	return nil
}

// attribute checks the __attribute__ at i. Of all modes only an enum's own is followed.
func (e *entry) attribute(i int) (edits []edit, problem *fault) {
	last := e.closing(i + 1)
	e.listed(i+1, func(first int) {
		switch isMode := strings.Trim(e.at(first), "_") == "mode" && e.kind == "enum"; {
		case isMode && (i == e.close+1 || e.at(i-1) == "enum"):
		case isMode && e.tag == "" && e.at(0) == "typedef" && i == e.close+2 && e.at(last+1) == ";" && last == first+5:
			// The enum has no other name than this, so the mode may as well be its own.
			name := e.words[i-1]
			edits = []edit{{name.offset, name.end(), ""}, {e.words[last].end(), e.words[last].end(), name.text}}
		case problem == nil:
			problem = e.unfollowedAt(first)
		}
	})
	return edits, problem
}

// standardAttribute drops the [[attributes]] at i, but for those that shape a
// type. These become gcc's older kind, in the places where both mean the same.
func (e *entry) standardAttribute(i int) (replaced edit, problem *fault) {
	last, before := e.closing(i), e.at(i-1)
	after := e.at(last + 1)
	alike := i == 0 || before == ";" || before == "{" || isTagKeyword(before) || isName(before) && (after == ";" || after == ",")
	replaced = edit{from: e.words[i].offset, to: e.words[last].end()}
	e.listed(i, func(first int) {
		if first += 3; strings.Trim(e.at(first-3), "_") != "gnu" || problem != nil {
			return
		}
		if problem = e.unfollowedAt(first); !slices.Contains(shaping, strings.Trim(e.at(first), "_")) {
			return
		}
		if !alike || before == "enum" {
			problem = &fault{offset: replaced.from, reason: "the attribute gnu::" + e.at(first) + " in this place"}
		}
		end := first
		if e.at(first+1) == "(" {
			end = e.closing(first + 1)
		}
		replaced.text += "__attribute__(("
		for _, w := range e.words[first : end+1] {
			replaced.text += " " + w.text
		}
		replaced.text += "))"
	})
	return replaced, problem
}

// linkage is what assembly outside functions says about symbols.
type linkage struct {
	// versions holds the version that .symver binds a name to.
	versions map[string]string
	// renamed holds every other name that the assembly mentions.
	renamed map[string]bool
}

var (
	symver    = regexp.MustCompile(`^\s*\.symver\s+(\w+)\s*,\s*(\w+)@([\w.]+)\s*$`)
	asmSymbol = regexp.MustCompile(`\.?\w+`)
)

func (l linkage) read(e *entry) {
	var text strings.Builder
	for _, w := range e.words {
		if part, err := strconv.Unquote(w.text); err == nil {
			text.WriteString(part)
		} else if w.text[0] == '"' {
			text.WriteString(w.text)
		}
	}
	for statement := range strings.FieldsFuncSeq(text.String(), func(r rune) bool { return r == '\n' || r == ';' }) {
		if m := symver.FindStringSubmatch(statement); m != nil && m[1] == m[2] {
			l.versions[m[1]] = m[3]
			continue
		}
		for _, name := range asmSymbol.FindAllString(statement, -1) {
			l.renamed[name] = ctext.IsIdentifier(name)
		}
	}
}
