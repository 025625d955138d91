// Package parse turns C headers into the C side of a model: declarations,
// layouts and inline bodies, with no Go names yet. It is the only stage that
// knows the C front end.
//
// The front end supplies syntax and declared types. Layouts, and the types and
// values of expressions, are worked out here, because it differs from gcc on
// some, such as the type of an enumerator.
package parse

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"
	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/internal/bug"
	"github.com/genverbs/verbs/gen/model"
)

// Input says what to parse.
type Input struct {
	// Sources are searched in order for every #include.
	Sources []fs.FS
	// SystemDirs holds the directories that each CPU searches after those.
	SystemDirs map[string][]string
	// CPUs, if set, are the only ones of [model.CPUs] to read the headers for.
	CPUs []string
	// Headers are included in order, and what they declare is bound.
	Headers []string
	// Includes, if set, are included in place of Headers, and must lead to them.
	Includes []string
	Defines  map[string]string
	// Library names the shared library behind the functions that a header declares.
	Library func(header string) string
	// Signatures are the ways to call variadic functions.
	Signatures []Signature
	// Lengths are checked before a call.
	Lengths []Length
	// MacroParams declares the parameters of function-like macros, in C.
	MacroParams map[string][]string
	// Callbacks names function types to bind besides the headers' typedefs.
	Callbacks []string
	// CallsThrough, if set, reports whether the function pointer "record.member" gets a function that calls it.
	CallsThrough func(name string) bool
}

func (in Input) targets() targets { return (&model.Package{CPUs: in.CPUs}).Targets() }

// Signature is a function Name that calls Of with Params after the declared ones.
type Signature struct {
	Name, Of string
	// Params are C declarations.
	Params []string
	// Position is that of the rule.
	Position string
}

// Load parses the headers as each CPU sees them, and merges the results.
func Load(in Input) (*model.Package, error) {
	views, err := preprocess(in, in.targets())
	if err != nil {
		return nil, err
	}
	// A first parse tells which macros are expressions, and the second has their syntax.
	err = eachTranslation(in, views, func(v *view) (request, error) {
		v.macros = newMacroSurvey(in, v.pp)
		trials, roots := v.macros.trials()
		return request{text: v.pp.Output(), trials: trials, roots: roots}, nil
	}, func(v *view, t translation) error {
		v.faults = t.faults
		v.macros.survey(t.ast)
		v.macros.probes += signatureProbes(in.Signatures, t.ast) + lengthProbes(in.Lengths, t.ast)
		return nil
	})
	if err != nil {
		return nil, err
	}
	results := make([]*extraction, len(views))
	err = eachTranslation(in, views, func(v *view) (request, error) {
		err := v.pp.Read(probeFile, v.macros.probes)
		return request{text: v.pp.Output(), faults: v.faults}, err
	}, func(v *view, t translation) (err error) {
		results[slices.Index(views, v)], err = newUnit(in, v).extract(t)
		return err
	})
	if err != nil {
		return nil, err
	}
	return merge(in, results), nil
}

// eachTranslation calls use with the syntax of each view's text. CPUs that have
// the same text, as most do, share one parse.
func eachTranslation(in Input, views []*view, ask func(*view) (request, error), use func(*view, translation) error) error {
	var requests []request
	var sharing [][]*view
	for _, v := range views {
		r, err := ask(v)
		if err != nil {
			return onCPU(v.cpu, views[0].cpu, err)
		}
		if i := slices.IndexFunc(requests, func(other request) bool { return other.text == r.text && other.trials == r.trials }); i >= 0 {
			sharing[i] = append(sharing[i], v)
		} else {
			requests, sharing = append(requests, r), append(sharing, []*view{v})
		}
	}
	errs := make([]error, len(requests))
	var group errgroup.Group
	group.SetLimit(2) // each syntax tree is large
	for i, r := range requests {
		group.Go(func() error {
			defer bug.Recover(&errs[i])
			t, err := translate(sharing[i][0].cpu, in.Headers, r)
			for _, v := range sharing[i] {
				if err == nil {
					err = use(v, t)
				}
				errs[i] = cmp.Or(errs[i], onCPU(v.cpu, views[0].cpu, err))
			}
			return nil
		})
	}
	_ = group.Wait() // the error is the same whichever CPU finishes first
	return cmp.Or(errs...)
}

// refusal is the panic that abandons one declaration.
type refusal struct{ position, reason string }

func (r refusal) Error() string { return r.position + ": " + r.reason }

func refuse(at cc.Node, format string, args ...any) {
	panic(refusal{position(at), fmt.Sprintf(format, args...)})
}

// attempt runs f, and returns its refusal if there is one.
func attempt(f func()) (refused *refusal) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case refusal:
			refused = &p
		default:
			panic(p)
		}
	}()
	f()
	return nil
}

func position(n cc.Node) string {
	p := n.Position()
	return fmt.Sprintf("%s:%d", header(n), p.Line)
}
