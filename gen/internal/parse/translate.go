package parse

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"modernc.org/cc/v4"
)

// prelude declares what is built into gcc and not into the C parser.
var prelude = `
#define __extension__
#define __FUNCTION__ __func__
#define __PRETTY_FUNCTION__ __func__
#define __builtin_offsetof(type, member) ((unsigned long)&((type *)0)->member)
#define __builtin_va_arg(list, type) (*(type *)__builtin_va_arg_of(list))
#define __builtin_types_compatible_p(a, b) __builtin_types_compatible_p_of()
/* The parser's layouts are not gcc's, so it may not judge an assertion. */
#define _Static_assert(condition, ...) _Static_assert(1 || (condition), "" __VA_ARGS__)
int __predefined_declarator;
typedef unsigned long __predefined_size_t;
typedef long __predefined_ptrdiff_t;
typedef int __predefined_wchar_t;
typedef struct __builtin_va_list __builtin_va_list;
typedef long double __ieee128, __ibm128, __float80;
int __builtin_constant_p();
long __builtin_expect(long, long);
unsigned short __builtin_bswap16(unsigned short);
unsigned int __builtin_bswap32(unsigned int);
unsigned long __builtin_bswap64(unsigned long);
typedef char __genverbs_folded;
` + bitCountPrelude()

// bitCountPrelude declares the bitCounts. The front end cannot fold them, and in
// a constant it gets a 1 instead, which [body.choose] passes over.
func bitCountPrelude() (text string) {
	for _, count := range bitCounts {
		for _, suffix := range []string{"", "l", "ll"} {
			typ := map[bool]string{false: "unsigned "}[count == "ffs" || count == "clrsb"] + map[bool]string{false: "long", true: "int"}[suffix == ""]
			text += fmt.Sprintf("int __builtin_%s(%s);\n#define __builtin_%[1]s(x) (sizeof(__genverbs_folded) ? 1 : __builtin_%[1]s(x))\n", count+suffix, typ)
		}
	}
	return text
}

const (
	// ending keeps the parser from a loop that it enters when, say, enum is the last word.
	ending = "int __genverbs_end;\n"
	// ownPrefix begins the names of what is ours in the text, and faultMark the
	// message of the static assertion that stands in for a body.
	ownPrefix = "__genverbs_"
	faultMark = ownPrefix + "fault:"
	// maxRounds bounds how often the text is parsed again. A syntax error hides those after it.
	maxRounds = 200
)

// fault is why an entry cannot be read, and how much of it is left out for that.
type fault struct {
	offset int
	reason string
	loss   loss
}

type loss int

const (
	// bodyLost keeps the entry, with a body that refuses itself.
	bodyLost loss = iota
	// meaningLost keeps only a typedef's names, so that their uses still parse.
	meaningLost
	allLost
)

// translation is preprocessed text and its syntax.
type translation struct {
	edited
	ast     *cc.AST
	pragmas *pragmas
	linkage linkage
	// lost holds what the entries that were left out declare.
	lost []lostName
	// faults holds each entry's, by its start.
	faults map[int]fault
}

type lostName struct {
	refusal
	name  string
	isTag bool
}

// request says what to translate.
type request struct {
	text string
	// trials, if set, follow the text and are tried as expressions. Functions then have no bodies.
	trials string
	// roots are the words that the trials need.
	roots []string
	// faults are those of an earlier translation of the text's beginning.
	faults map[int]fault
}

// translator gives the front end as much of a text as that can read.
type translator struct {
	request
	*outline
	cpu     string
	unused  map[*entry]bool
	dialect []edit
}

func translate(cpu string, headers []string, r request) (translation, error) {
	t := &translator{request: r, outline: newOutline(r.text), cpu: cpu}
	t.faults, t.unused = map[int]fault{}, t.outline.unused(headers, r.roots, r.trials == "")
	maps.Copy(t.faults, r.faults)
	linked := linkage{map[string]string{}, map[string]bool{}}
	types := map[string]bool{}
	for keyword := range strings.FieldsSeq("char short int long signed unsigned float double _Bool struct union enum const volatile") {
		types[keyword] = true
	}
	for _, e := range t.entries {
		if e.at(0) == "typedef" {
			for _, name := range e.names() {
				types[name] = true
			}
		}
		if isAsm(e.at(0)) {
			t.unused[e] = true
			linked.read(e)
		} else if !t.unused[e] {
			edits, problem := e.dialect(types)
			if _, known := t.faults[e.start()]; problem != nil && !known {
				t.record(e, *problem)
			}
			t.dialect = append(t.dialect, edits...)
		}
	}
	result, err := t.parse(t.render(len(t.entries)), t.trials)
	if err != nil {
		// The rest of its errors follow from the first.
		first, _, _ := strings.Cut(err.Error(), "\n")
		if err := t.isolate(); err != nil {
			return result, fmt.Errorf("%s; %w", first, err)
		}
		if result, err = t.parse(t.render(len(t.entries)), t.trials); err != nil {
			return result, errors.New(first)
		}
	}
	result.linkage, result.faults, result.lost = linked, t.faults, t.lostNames()
	return result, nil
}

// record leaves out as little of e as may get past f, and more if that has not helped.
func (t *translator) record(e *entry, f fault) {
	earlier, again := t.faults[e.start()]
	switch {
	case again:
		f = earlier
		f.loss++
	case e.kind == "" || e.kind == "enum" || f.offset <= e.words[e.open].offset || f.offset > e.words[e.close].offset:
		f.loss = meaningLost
	}
	t.faults[e.start()] = f
}

var unquotable = regexp.MustCompile(`[^ -~]|["\\]`)

// render returns the text of the first entries, less what is left out.
func (t *translator) render(entries int) edited {
	var edits []edit
	for i, e := range t.entries {
		f, faulty := t.faults[e.start()]
		switch inside := e.words[e.open].end(); {
		case t.unused[e] || i >= entries || faulty && f.loss > bodyLost:
			stub := ""
			if names := e.names(); i < entries && f.loss == meaningLost && e.isTypedef() && len(names) > 0 {
				stub = "typedef __int128 " + strings.Join(names, ", ") + ";"
			}
			edits = append(edits, edit{e.start(), e.end(), stub})
		case e.kind == "function" && t.trials != "":
			edits = append(edits, edit{inside, e.words[e.close].offset, ""})
		case faulty:
			body := `_Static_assert(0, "` + faultMark + unquotable.ReplaceAllString(f.reason, "'") + `");`
			if e.kind != "function" {
				body += " int " + ownPrefix + "member;"
			}
			edits = append(edits, edit{inside, f.offset, ""}, edit{f.offset, e.words[e.close].offset, body})
		}
	}
	return t.apply(append(edits, t.dialect...))
}

func (t *translator) lostNames() (lost []lostName) {
	for _, e := range t.entries {
		f, faulty := t.faults[e.start()]
		if !faulty || f.loss == bodyLost || t.unused[e] {
			continue
		}
		why, names := refusal{t.position(f.offset), f.reason}, e.names()
		if e.tag != "" && e.kind != "function" {
			lost = append(lost, lostName{why, e.tag, true})
		} else if e.kind == "enum" && len(names) == 0 {
			names = []string{e.at(e.open + 1)}
		}
		for _, name := range names {
			lost = append(lost, lostName{why, name, false})
		}
	}
	return lost
}

var (
	complaint = regexp.MustCompile(`(?m)^<preprocessed>:(\d+):(\d+): (.*)$`)
	// internals matches what a complaint says of the front end's own source and text.
	internals = regexp.MustCompile(`\s*\(\w+\.go:.*|(,? previous .*)?<preprocessed>:\d+:\d+:?`)
)

// isolate records faults until the front end takes the text.
func (t *translator) isolate() error {
	for range maxRounds {
		text, err := t.attempt(len(t.entries))
		if err == nil {
			return nil
		}
		faults := t.complaints(text, err)
		if len(faults) == 0 {
			// It names no place, so find the shortest beginning that it fails on.
			n := sort.Search(len(t.entries), func(i int) bool {
				_, failure := t.attempt(i + 1)
				return failure != nil
			})
			e := t.entries[min(n, len(t.entries)-1)]
			faults = map[*entry]fault{e: {offset: e.words[e.close].offset, reason: "the C parser cannot read it"}}
		}
		for e, f := range faults {
			t.record(e, f)
			if loss := t.faults[e.start()].loss; loss > allLost || loss > bodyLost && t.originOf(e.start()).file == probeFile {
				return errors.New("nothing can be left out to get past that")
			}
		}
	}
	return fmt.Errorf("more declarations cannot be read than the limit of %d", maxRounds)
}

// attempt parses the first entries with no #line, so that errors tell offsets.
func (t *translator) attempt(entries int) (edited, error) {
	text := t.render(entries)
	text.text = strings.ReplaceAll(text.text, "\n#line ", "\n//ine ")
	_, err := t.parse(text, "")
	return text, err
}

// complaints returns the first fault that err names in each entry.
func (t *translator) complaints(text edited, err error) map[*entry]fault {
	starts, faults := []int{0}, map[*entry]fault{}
	for line := range strings.Lines(text.text) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	for _, m := range complaint.FindAllStringSubmatch(err.Error(), -1) {
		line, _ := strconv.Atoi(m[1])
		column, _ := strconv.Atoi(m[2])
		offset := text.original(starts[min(max(line, 1), len(starts))-1] + column - 1)
		e := t.entryAt(offset)
		if _, seen := faults[e]; e != nil && !seen {
			at := e.words[sort.Search(len(e.words)-1, func(i int) bool { return e.words[i].end() > offset })]
			reason := "the C parser cannot read it at " + at.text
			if detail := internals.ReplaceAllString(m[3], ""); !strings.Contains(detail, "TODO") && !strings.Contains(detail, "internal error") {
				reason += ": " + detail
			}
			faults[e] = fault{offset: at.offset, reason: reason}
		}
		if strings.Contains(m[3], "unexpected") {
			break
		}
	}
	return faults
}

func (t *translator) parse(text edited, trials string) (result translation, err error) {
	abi, err := cc.NewABI("linux", t.cpu)
	if err != nil {
		return result, err
	}
	result = translation{edited: text, pragmas: new(pragmas)}
	config := &cc.Config{
		ABI: abi, UnsignedEnums: true, ABILayout: true, IgnoreNegativeShiftAmounts: true,
		PragmaHandler: result.pragmas.handle, EvalAllMacros: trials != "",
	}
	defer func() {
		// It gives up in this way on C that it does not know.
		if p := recover(); p != nil {
			err = fmt.Errorf("the C parser cannot read these headers (%.300v)", p)
		}
	}()
	result.ast, err = cc.Translate(config, []cc.Source{
		{Name: "<predefined>", Value: prelude}, {Name: "<preprocessed>", Value: withoutEnumAttributes(text.text) + trials + ending},
	})
	return result, err
}
