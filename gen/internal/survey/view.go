package survey

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/genverbs/verbs/gen/internal/gcc"
)

var (
	lineMarker = regexp.MustCompile(`^# \d+ (".*")`)
	directive  = regexp.MustCompile(`^#include (["<])(.*)[">]`)
	// prototype matches gcc's -aux-info for a function that a library exports.
	prototype = regexp.MustCompile(`^/\* (.*):\d+:.C \*/ extern (.*?)(\w+) \([^*]`)
)

// view is the headers as one CPU's compiler sees them.
type view struct {
	cpu     string
	headers map[string]*header // by name
	results map[string]string
}

type header struct {
	// root is the directory of the search path that holds it.
	root                string
	includes, functions []string
}

// look fails if the requested headers are not for cpu.
func (s *surveyor) look(cpu string) (*view, error) {
	for _, dir := range s.userDirs()[1:] {
		if owner := gcc.CPUOf(dir); owner != "" && owner != cpu {
			return nil, fmt.Errorf("%s is for %s", dir, owner)
		}
	}
	prototypes := filepath.Join(s.temp, cpu)
	if _, err := s.compile(cpu, "-fsyntax-only", "-aux-info", prototypes); err != nil {
		return nil, err
	}
	declared, err := os.ReadFile(prototypes)
	if err != nil {
		return nil, err
	}
	// Unlike -H, this shows an #include that a guard makes idle.
	text, err := s.compile(cpu, "-E", "-dI")
	if err != nil {
		return nil, err
	}
	v, dirs := &view{cpu: cpu, headers: map[string]*header{}, results: map[string]string{}}, s.searchPath(cpu)
	at := func(file string) (string, *header) {
		name, root := nameIn(dirs, filepath.Clean(file))
		if v.headers[name] == nil {
			v.headers[name] = &header{root: root}
		}
		return name, v.headers[name]
	}
	name, current := at("")
	for line := range strings.Lines(text) {
		if marker := lineMarker.FindStringSubmatch(line); marker != nil {
			file, _ := strconv.Unquote(marker[1]) // a file with an odd name is nobody's own
			name, current = at(file)
		} else if include := directive.FindStringSubmatch(line); include != nil {
			target := path.Clean(include[2])
			if beside := path.Join(path.Dir(name), target); include[1] == `"` && s.find(cpu, beside) != "" {
				target = beside
			}
			current.includes = append(current.includes, target)
		}
	}
	for line := range strings.Lines(string(declared)) {
		if match := prototype.FindStringSubmatch(line); match != nil {
			_, h := at(match[1])
			h.functions, v.results[match[3]] = append(h.functions, match[3]), strings.TrimSpace(match[2])
		}
	}
	return v, nil
}
