package parse

import (
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/genverbs/verbs/gen/internal/cpp"
)

// outline is preprocessed text, cut into its top-level declarations by brackets
// alone. It holds where the front end does not, so that a declaration can be
// taken out without the others.
type outline struct {
	text    string
	entries []*entry
	// origins holds the #line directives.
	origins []origin
}

type origin struct {
	offset, line int
	file         string
}

type word struct {
	offset int
	text   string
}

func (w word) end() int { return w.offset + len(w.text) }

// entry is one top-level declaration.
type entry struct {
	words []word
	// open and close index the braces of a body, and are 0 if it has none.
	open, close int
	// kind says whose body that is: "function", or the keyword struct, union or enum.
	kind string
	tag  string
}

func (e *entry) start() int { return e.words[0].offset }
func (e *entry) end() int   { return e.words[len(e.words)-1].end() }

// at returns the i-th word, or "" if there is none.
func (e *entry) at(i int) string {
	if i < 0 || i >= len(e.words) {
		return ""
	}
	return e.words[i].text
}

// closing returns the index of the bracket that closes the one at i.
func (e *entry) closing(i int) int {
	for depth := 0; i < len(e.words)-1; i++ {
		if depth += nesting(e.words[i].text); depth <= 0 {
			break
		}
	}
	return i
}

func nesting(text string) int {
	switch text {
	case "(", "[", "{":
		return 1
	case ")", "]", "}":
		return -1
	}
	return 0
}

func isName(text string) bool {
	return text != "" && (text[0] == '_' || text[0] == '$' || text[0] == '\\' || text[0] >= 'A' && text[0] <= 'Z' || text[0] >= 'a' && text[0] <= 'z' || text[0] >= 0x80) &&
		!strings.HasSuffix(text, `"`) && !strings.HasSuffix(text, "'")
}

func isAttribute(text string) bool { return text == "__attribute__" || text == "__attribute" }
func isAsm(text string) bool       { return text == "__asm__" || text == "__asm" || text == "asm" }
func isTypeof(text string) bool {
	return text == "__typeof__" || text == "__typeof" || text == "typeof"
}
func isTagKeyword(text string) bool {
	return text == "struct" || text == "union" || text == "enum"
}

// skip returns the index of the last word of an attribute, typeof or the like
// that begins at i, and otherwise reports false.
func (e *entry) skip(i int) (last int, ok bool) {
	switch text := e.at(i); {
	case text == "[" && e.at(i+1) == "[":
		return e.closing(i), true
	case e.at(i+1) == "(" && (isAttribute(text) || isAsm(text) || isTypeof(text) || text == "_Atomic" || text == "_Alignas"):
		return e.closing(i + 1), true
	}
	return i, false
}

func newOutline(text string) *outline {
	o := &outline{text: text}
	for at := 0; ; {
		before, rest, found := strings.Cut(text[at:], "\n#line ")
		if !found {
			break
		}
		directive, _, _ := strings.Cut(rest, "\n")
		number, file, _ := strings.Cut(directive, " ")
		line, _ := strconv.Atoi(number) // the preprocessor wrote it
		at += len(before) + len("\n#line ") + len(directive)
		o.origins = append(o.origins, origin{at, line, strings.Trim(file, `"`)})
	}
	words := make([]word, 0, len(text)/5)
	for offset, text := range cpp.Words(text) {
		words = append(words, word{offset, text})
	}
	for len(words) > 0 {
		e := firstEntry(words)
		o.entries, words = append(o.entries, e), words[len(e.words):]
	}
	return o
}

func firstEntry(words []word) *entry {
	e := &entry{words: words}
	// keyword is set for as long as a brace would open its type.
	keyword, tag, initialized := "", "", false
	for i := 0; i < len(words); i++ {
		last, skipped := e.skip(i)
		switch text := words[i].text; {
		case skipped:
			i = last
		case text == ";":
			e.words = words[:i+1]
			return e
		case text == "{" && keyword == "" && !initialized:
			e.open, e.close, e.kind = i, e.closing(i), "function"
			e.words = words[:e.close+1]
			return e
		case text == "{" && e.kind == "" && !initialized:
			e.open, e.close, e.kind, e.tag = i, e.closing(i), keyword, tag
			i, keyword = e.close, ""
		case isTagKeyword(text):
			keyword, tag = text, ""
		case isName(text) && tag == "":
			tag = text
		case !isName(text) && text != ":":
			i, keyword, initialized = e.closing(i), "", initialized || text == "="
		}
	}
	return e
}

// names returns what e declares besides a tag, as far as that shows without knowing its types.
func (e *entry) names() (names []string) {
	name, found := "", false
	for i, depth := 0, 0; i < len(e.words); i++ {
		last, skipped := e.skip(i)
		switch text, next := e.at(i), e.at(i+1); {
		case skipped:
			i = last
		case text == "," && depth == 0:
			names, name, found = append(names, name), "", false
		case text == "(" && !found && (next == "*" || isAttribute(next) || e.at(i+2) == ")" && e.at(i+3) == "("):
			depth++
		case text == ")":
			depth--
		case nesting(text) > 0:
			i, found = e.closing(i), found || text != "{"
		case text == "=":
			found = true
		case found || !isName(text):
		case isTagKeyword(text) || isTagKeyword(name):
			if name = ""; isTagKeyword(text) {
				name = text
			}
		default:
			name = text
		}
		if e.at(i) == "}" && isTagKeyword(name) {
			name = ""
		}
	}
	return slices.DeleteFunc(append(names, name), func(name string) bool { return name == "" || isTagKeyword(name) })
}

func (e *entry) isTypedef() bool {
	return slices.ContainsFunc(e.words, func(w word) bool { return w.text == "typedef" }) && e.kind != "function"
}

// entryAt returns the last entry that begins at or before an offset, or nil.
func (o *outline) entryAt(offset int) *entry {
	if i := sort.Search(len(o.entries), func(i int) bool { return o.entries[i].start() > offset }); i > 0 {
		return o.entries[i-1]
	}
	return nil
}

func (o *outline) originOf(offset int) origin {
	if i := sort.Search(len(o.origins), func(i int) bool { return o.origins[i].offset > offset }); i > 0 {
		return o.origins[i-1]
	}
	return origin{}
}

// position returns "file:line" for an offset.
func (o *outline) position(offset int) string {
	from := o.originOf(offset)
	return fmt.Sprintf("%s:%d", from.file, from.line+strings.Count(o.text[from.offset:offset], "\n")-1)
}

// unused returns the functions that the bound headers neither define nor lead
// to, as most of a library's and all of gcc's intrinsics. Roots are further words that do.
func (o *outline) unused(headers, roots []string, throughBodies bool) map[*entry]bool {
	unused, byName := map[*entry]bool{}, map[string][]*entry{}
	var kept []*entry
	for _, e := range o.entries {
		if file := o.originOf(e.start()).file; e.kind == "function" && file != probeFile && !slices.Contains(headers, file) {
			if names := e.names(); len(names) == 1 {
				unused[e], byName[names[0]] = true, append(byName[names[0]], e)
				continue
			}
		}
		kept = append(kept, e)
	}
	mention := func(name string) {
		if defined := byName[name]; defined != nil {
			kept = append(kept, defined...)
			delete(byName, name)
		}
	}
	for _, name := range roots {
		mention(name)
	}
	for len(kept) > 0 {
		e := kept[0]
		words := e.words
		if delete(unused, e); e.kind == "function" && !throughBodies {
			words = words[:e.open]
		}
		kept = kept[1:]
		for _, w := range words {
			mention(w.text)
		}
	}
	return unused
}

// edit puts text in the place of the words between two offsets.
type edit struct {
	from, to int
	text     string
}

// edited is an outline's text after some edits. Every line keeps its number.
type edited struct {
	text string
	// shifts pairs the offset after each edit with the one that it had.
	shifts [][2]int
}

// apply passes over an edit that begins inside an earlier one.
func (o *outline) apply(edits []edit) (e edited) {
	slices.SortStableFunc(edits, func(a, b edit) int { return a.from - b.from })
	var text strings.Builder
	done := 0
	for _, each := range edits {
		if each.from < done {
			continue
		}
		text.WriteString(o.text[done:each.from])
		text.WriteString(" " + each.text + " ")
		for line := range strings.Lines(o.text[each.from:each.to]) {
			if strings.HasPrefix(line, "#") {
				text.WriteString(line)
			} else if strings.HasSuffix(line, "\n") {
				text.WriteByte('\n')
			}
		}
		done, e.shifts = each.to, append(e.shifts, [2]int{text.Len(), each.to})
	}
	e.text = text.String() + o.text[done:]
	return e
}

// original returns where an offset was before the edits. Inside one, that is the edit's last byte.
func (e edited) original(offset int) int {
	i := sort.Search(len(e.shifts), func(i int) bool { return e.shifts[i][0] > offset })
	if i > 0 {
		offset += e.shifts[i-1][1] - e.shifts[i-1][0]
	}
	if i < len(e.shifts) {
		return min(offset, e.shifts[i][1]-1)
	}
	return offset
}
