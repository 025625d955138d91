package probe

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/gen/model"
)

// checkCalls runs every function from C and from Go in the same random worlds.
func checkCalls(request Request, packages []Package, report *Report) error {
	m := request.Model
	fake, err := loadFake(listCallees(m))
	if err != nil {
		return err
	}
	stack, err := ffi.NewStack()
	if err != nil {
		return err
	}
	for i, p := range m.Packages {
		ts := newTypes(p)
		for _, f := range p.Functions {
			if f.GoName == "" {
				continue
			}
			// If the program dies, its last line names the function.
			fmt.Fprintln(os.Stderr, f.Name)
			s := &subject{fake: fake, types: ts, function: f, reach: fake.callees.reach(p, f), seen: map[string]bool{}}
			s.forms = []form{{name: f.GoName, fn: reflect.ValueOf(packages[i].Values[f.GoName])}}
			if name := f.GoName + "Direct"; f.Direct {
				s.forms = append(s.forms,
					form{name: name, fn: reflect.ValueOf(packages[i].Values[name]), stack: []reflect.Value{reflect.ValueOf(stack)}, direct: true},
					form{name: name + " with a nil stack", fn: reflect.ValueOf(packages[i].Values[name]), stack: []reflect.Value{reflect.ValueOf((*ffi.Stack)(nil))}, direct: true})
				report.Counts["direct forms"]++
			}
			if err := s.check(request, report); err != nil {
				report.fail(f.Name, "%v", err)
			}
			report.Counts[string(f.Linkage)+" functions"]++
		}
	}
	return stack.Close()
}

// form is one way to call a function from Go.
type form struct {
	name   string
	fn     reflect.Value
	stack  []reflect.Value
	direct bool
}

// subject is a function under test.
type subject struct {
	*fake
	types    *types
	function *model.Function
	reach    *reach
	forms    []form
	// seen holds the cases and callees that the trials have covered.
	seen map[string]bool
}

func (s *subject) check(request Request, report *Report) error {
	f, seed := s.function, request.Seed
	if !canDrive(f) {
		return fmt.Errorf("takes or returns something that does not fit in a word, which this test cannot pass")
	}
	caller, err := s.library.Symbol(callerName(s.types.Package, f)).Resolve()
	if err != nil {
		return err
	}
	rng, trials := random(seed, f.Name), 48+64*s.reach.branches
	if f.Linkage != model.LinkageExported {
		trials += 80
	}
	for i := range min(trials, cmp.Or(request.MaxTrials, trials)) {
		w := &world{
			fake: s.fake, types: s.types, reach: s.reach, rng: rng, objects: map[string][]uint64{},
			nilSlots: rng.IntN(6) == 0, small: f.ResultLength != "", cases: map[string]bool{},
		}
		compared, err := s.trial(w, caller)
		if err != nil {
			return fmt.Errorf("trial %d of seed %d%s: %w", i, seed, w.describe(), err)
		}
		if compared {
			report.Counts["trials"]++
			for name, held := range w.cases {
				if held {
					s.seen[name] = true
					report.Counts["trials with "+name]++
				}
			}
		}
	}
	return s.checkCoverage()
}

func (w *world) describe() (text string) {
	for name, held := range w.cases {
		if held {
			text += ", with " + name
		}
	}
	return text
}

// checkCoverage keeps a function from passing because nothing was tried.
func (s *subject) checkCoverage() error {
	wanted := append([]string{"a return"}, s.function.Slots...)
	if len(s.function.Slots) > 0 {
		wanted = append(wanted, "a nil slot")
	}
	if s.reach.members[extendedRecord+".sz"] {
		wanted = append(wanted, "a legacy context", "a shorter verbs_context")
	}
	if missing := slices.DeleteFunc(wanted, func(name string) bool { return s.seen[name] }); len(missing) > 0 {
		return fmt.Errorf("%s %s", NeverTried, strings.Join(missing, ", "))
	}
	return nil
}

// NeverTried begins the failure of a function whose trials all agreed, but
// missed a case.
const NeverTried = "no trial had"

// trace is what a call did besides returning.
type trace struct {
	log    []uint64
	memory []byte
}

// trial reports false if C's behaviour is undefined in w.
func (s *subject) trial(w *world, caller ffi.Func) (compared bool, err error) {
	s.used = 0
	args := w.choose(s.function, s.forms[0].fn.Type())
	replies := w.script()
	initial := slices.Clone(s.arena[:s.used])
	observe := func(call func()) trace {
		copy(s.arena[:], initial)
		s.nreplies, s.nlog = uint64(copy(s.replies[:], replies)), 0
		call()
		return trace{slices.Clone(s.log[:s.nlog]), slices.Clone(s.arena[:s.used])}
	}

	var c outcome
	s.args = args.c
	want := observe(func() {
		c = outcome{ending: ending(call1(s.run, uintptr(caller))), result: s.result, errno: s.errno, args: args}
	})
	if c.ending == undefined {
		return false, nil
	}
	for _, form := range s.forms {
		var results []reflect.Value
		var panicked string
		got := observe(func() { results, panicked = callGo(form.fn, slices.Concat(form.stack, args.goArgs)) })
		if err := s.compare(got, want); err != nil && panicked != "" {
			return true, fmt.Errorf("%s panics with %q, and %w", form.name, panicked, err)
		} else if err != nil {
			return true, fmt.Errorf("%s %w", form.name, err)
		}
		if err := s.judge(c, results, panicked, form.direct); err != nil {
			return true, fmt.Errorf("%s %w, after%s", form.name, err, s.calls(got.log))
		}
	}
	s.seen["a return"] = s.seen["a return"] || c.ending == returned
	for i, w := range want.log {
		if w == callMark {
			s.seen[s.callees.list[want.log[i+1]].name] = true
		}
	}
	return true, nil
}

func callGo(fn reflect.Value, args []reflect.Value) (results []reflect.Value, panicked string) {
	defer func() {
		if p := recover(); p != nil {
			panicked = fmt.Sprint(p)
		}
	}()
	return fn.Call(args), ""
}

func (s *subject) compare(got, want trace) error {
	if !slices.Equal(got.log, want.log) {
		return fmt.Errorf("makes other calls than C (the last number is a hash of memory)\n  Go:%s\n  C: %s", s.calls(got.log), s.calls(want.log))
	}
	if !bytes.Equal(got.memory, want.memory) {
		i := 0
		for got.memory[i] == want.memory[i] {
			i++
		}
		return fmt.Errorf("leaves %x in memory where C leaves %x, at %#x; the arguments are %#x",
			got.memory[i:][:8], want.memory[i:][:8], address(s.arena[i:]), s.args[:len(s.function.Params)])
	}
	return nil
}

// calls renders a log.
func (s *subject) calls(log []uint64) string {
	if len(log) == 0 {
		return " no call"
	}
	var text strings.Builder
	for i, w := range log {
		switch {
		case w == callMark:
		case w == localMark:
			text.WriteString(" &")
		case i > 0 && log[i-1] == callMark:
			text.WriteString(" " + s.callees.list[w].name + ":")
		default:
			fmt.Fprintf(&text, " %#x", w)
		}
	}
	return text.String()
}
