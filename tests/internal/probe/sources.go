package probe

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

var (
	//go:embed testdata/recorder.h
	recorderH string
	//go:embed testdata/recorder.c
	recorderC string
)

// FakeSources returns the C files of one shared library for a CPU. It is the
// provider and every library of m, and also calls each function as C would.
func FakeSources(m *model.Model, cpu string) map[string]string {
	files := map[string]string{"recorder.h": recorderH, "recorder.c": recorderC, "callees.c": calleesSource(listCallees(m), cpu)}
	for _, p := range m.Packages {
		files["call_"+p.Name+".c"] = callersSource(p)
	}
	return files
}

func callerName(p *model.Package, f *model.Function) string {
	return "genverbs_call_" + p.Name + "_" + f.Name
}

// callersSource leaves every conversion to the real prototypes.
func callersSource(p *model.Package) string {
	var text strings.Builder
	text.WriteString(p.Prologue())
	for _, f := range p.Functions {
		if f.GoName == "" || !canDrive(f) {
			continue
		}
		var args []string
		for i, param := range f.Params {
			if t := param.Type; t.Kind == model.KindInt && f.Linkage == model.LinkageMacro {
				// A macro has no prototype, and computes in the type that it is given.
				args = append(args, fmt.Sprintf("(__%sINT%d_TYPE__)a[%d]", map[bool]string{false: "U"}[t.Signed], 8*t.Size, i))
			} else if t.IsInteger() {
				args = append(args, fmt.Sprintf("a[%d]", i))
			} else {
				args = append(args, fmt.Sprintf("(void *)a[%d]", i))
			}
		}
		body := "return (unsigned long)%s(%s);"
		if f.Result.Kind == model.KindVoid {
			body = "%s(%s); return 0;"
		}
		fmt.Fprintf(&text, "unsigned long %s(const unsigned long *a) { %s"+body+" }\n", callerName(p, f), lengthChecks(f), f.Name, strings.Join(args, ", "))
	}
	return text.String()
}

// lengthChecks has gcc evaluate the lengths that f's rule needs, and fail as an assertion does.
func lengthChecks(f *model.Function) (checks string) {
	variables := ""
	for i, p := range f.Params {
		spelled := fmt.Sprintf("__%sINT%d_TYPE__", map[bool]string{false: "U"}[p.Type.Signed], 8*p.Type.Size)
		if t := p.Type.Elem; t != nil && t.Kind == model.KindRecord {
			spelled = map[bool]string{false: "struct "}[strings.HasSuffix(t.Name, "_t")] + t.Name + " *"
		} else if t != nil && t.Kind == model.KindInt {
			spelled = fmt.Sprintf("__%sINT%d_TYPE__ *", map[bool]string{false: "U"}[t.Signed], 8*t.Size)
		} else if t != nil {
			spelled = "void *"
		}
		variables += fmt.Sprintf("%s %s __attribute__((unused)) = (%[1]s)a[%[3]d]; ", spelled, p.Name, i)
		if need := needOf(f, p); need != "" {
			checks += fmt.Sprintf(`if ((unsigned long)(%s) > %d) __assert_fail("", "", 0, ""); `, need, checkedLength)
		}
	}
	if checks == "" {
		return ""
	}
	return "{ void __assert_fail(const char *, const char *, unsigned, const char *); " + variables + checks + "} "
}

// canDrive reports whether f takes and returns only what fits in a word.
func canDrive(f *model.Function) bool {
	byValue := func(t *model.Type) bool { return t.Kind == model.KindRecord || t.Kind == model.KindFloat }
	return len(f.Params) <= maxArgs && !byValue(f.Result) &&
		!slices.ContainsFunc(f.Params, func(p *model.Param) bool { return byValue(p.Type) })
}

// calleesSource defines recorders that take whole words, so that they also see
// how a caller widened each argument.
func calleesSource(all *callees, cpu string) string {
	var recorders, table strings.Builder
	s := &shapes{cpu: cpu, index: map[string]int{}}
	for i, c := range all.list {
		var params, args, argShapes []string
		for j, t := range c.params {
			params, args = append(params, fmt.Sprint("word a", j)), append(args, fmt.Sprint("a", j))
			argShapes = append(argShapes, fmt.Sprint(s.of(c.types, t)))
		}
		head := fmt.Sprintf("word callee%d(%s)", i, cmp.Or(strings.Join(params, ", "), "void"))
		if !c.isSlot() {
			fmt.Fprintf(&recorders, "%s __asm__(%q);\n", head, c.name)
		}
		fmt.Fprintf(&recorders, "%s { return record(%d, (word[]){%s}); }\n", head, i, strings.Join(args, ", "))
		fmt.Fprintf(&table, "{callee%d, %d, {%s}},\n", i, len(args), strings.Join(argShapes, ", "))
	}
	return fmt.Sprintf("#include \"recorder.h\"\n%sconst struct callee callees[] = {\n%s};\nconst struct shape shapes[] = {\n%s};\n",
		&recorders, &table, strings.Join(s.list, ",\n"))
}

// shapes builds the table that tells the recorder how to read a word.
type shapes struct {
	cpu   string
	list  []string
	index map[string]int
}

func (s *shapes) of(ts *types, t *model.Type) int {
	key := fmt.Sprint(t, t.Const)
	if i, ok := s.index[key]; ok {
		return i
	}
	i := len(s.list)
	s.index[key], s.list = i, append(s.list, "")
	kind, size, links := "INTEGER", ts.size(t, s.cpu), []string(nil)
	if t.Kind == model.KindPointer {
		switch size = ts.size(t.Elem, s.cpu); {
		case t.Elem.Kind == model.KindChar:
			kind, size = "STRING", 0
		case t.Elem.Kind == model.KindRecord:
			kind, links = "RECORD", s.links(ts, ts.records[t.Elem.Name])
		case t.Elem.IsInteger() || t.Elem.Kind == model.KindPointer:
			kind = "SCALAR"
		default:
			kind = "OPAQUE"
		}
	}
	writable := 0
	if t.Kind == model.KindPointer && !t.Const {
		writable = 1
	}
	s.list[i] = fmt.Sprintf("{%s, %d, %d, %d, (struct link[]){%s}}", kind, writable, size, len(links), strings.Join(links, ", "))
	return i
}

func (s *shapes) links(ts *types, r *model.Record) (links []string) {
	for _, f := range r.Fields {
		if offset := f.BitOffset[s.cpu]; f.Type.Kind == model.KindPointer && !f.InUnion && offset%64 == 0 {
			links = append(links, fmt.Sprintf("{%d, %d}", offset/8, s.of(ts, f.Type)))
		}
	}
	return links
}
