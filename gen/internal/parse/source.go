package parse

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/genverbs/verbs/gen/internal/cpp"
	"github.com/genverbs/verbs/gen/model"
)

// view is the headers as one CPU sees them.
type view struct {
	cpu    string
	pp     *cpp.Preprocessor
	macros *macroSurvey
	// faults are those that its last translation found.
	faults map[int]fault
}

// preprocess reads the headers once for each CPU.
func preprocess(in Input, cpus []string) (views []*view, err error) {
	prologue := (&model.Package{Headers: in.Headers, Includes: in.Includes, Defines: in.Defines}).Prologue()
	var shared []*cpp.Dir
	for _, source := range in.Sources {
		shared = append(shared, cpp.NewDir(source))
	}
	system := map[string]*cpp.Dir{}
	for _, cpu := range cpus {
		dirs := slices.Clone(shared)
		for _, path := range in.SystemDirs[cpu] {
			if system[path] == nil {
				system[path] = cpp.NewDir(os.DirFS(path))
			}
			dirs = append(dirs, system[path])
		}
		pp := cpp.New(cpu, dirs)
		for _, name := range slices.Concat(in.Includes, in.Headers) {
			if found, err := pp.Has(name); err != nil {
				return nil, err
			} else if !found {
				return nil, fmt.Errorf("%s: no such header in the release or the include directories", name)
			}
		}
		if err := pp.Read("<headers>", prologue); err != nil {
			return nil, onCPU(cpu, cpus[0], withHint(err))
		}
		views = append(views, &view{cpu: cpu, pp: pp})
	}
	for _, name := range in.Headers {
		if !slices.ContainsFunc(views, func(v *view) bool { return v.pp.Included(name) }) {
			return nil, fmt.Errorf("%s is in the rules' headers, but their includes do not lead to it; add it there too", name)
		}
	}
	return views, nil
}

func withHint(err error) error {
	switch _, name, missing := strings.Cut(err.Error(), "include file not found"); {
	case missing && (strings.Contains(name, "../") || strings.Contains(name, `"/`)):
		return fmt.Errorf("%w; only what is below an include directory is read, so give one that is above both headers", err)
	case missing:
		return fmt.Errorf("%w; add its directory to include_dirs, set system_headers = true, or add a minimal version of it to stand_ins", err)
	}
	return err
}

// onCPU names the CPU of an error that the first one does not have.
func onCPU(cpu, first string, err error) error {
	if err == nil || cpu == first {
		return err
	}
	return fmt.Errorf("%w (on %s); if the headers are not for that CPU, name the others, as in cpus = [%q]", err, cpu, first)
}

// header names the file that n is in, as #include does.
func header(n cc.Node) string { return n.Position().Filename }
