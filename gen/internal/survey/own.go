package survey

import (
	"debug/elf"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/internal/gcc"
	"github.com/genverbs/verbs/headers"
)

// choose adds the library's own headers: those that every CPU reaches from a
// requested one by way of its own alone.
func (s *surveyor) choose(views []*view) {
	v, requested := views[0], len(s.Result.Headers)
	exports := s.exports(v.cpu)
	s.HasLibrary, s.Results = exports != nil, v.results
	own := slices.Clone(s.Result.Headers)
	for i := 0; i < len(own); i++ {
		if v.headers[own[i]] == nil {
			continue
		}
		for _, name := range v.headers[own[i]].includes {
			everywhere := !slices.ContainsFunc(views, func(v *view) bool { return v.headers[name] == nil })
			if everywhere && !slices.Contains(own, name) && s.isOwn(v, name, exports) {
				own = append(own, name)
			}
		}
	}
	// Rules include each of their headers, which one without a guard may not bear.
	compiles := func(names []string) bool {
		_, err := s.compile(v.cpu, names, "-fsyntax-only")
		return err == nil
	}
	if len(own) > requested && compiles(own) {
		s.Result.Headers = own
	}
	for _, name := range own[len(s.Result.Headers):] {
		if more := append(slices.Clone(s.Result.Headers), name); compiles(more) {
			s.Result.Headers = more
		}
	}
	inRelease := func(name string) bool {
		return v.headers[name] != nil && v.headers[name].root == s.releaseDir() && !slices.Contains(own, name)
	}
	for name, h := range v.headers {
		if !inRelease(name) {
			s.Borrowed = append(s.Borrowed, slices.DeleteFunc(h.includes, func(name string) bool { return !inRelease(name) })...)
		}
	}
}

// isOwn judges a header by who exports its functions, and failing that by its name.
func (s *surveyor) isOwn(v *view, name string, exports map[string]bool) bool {
	h := v.headers[name]
	if _, err := fs.Stat(headers.StandIns(), name); err == nil || h.root == s.releaseDir() || !headerName.MatchString(name) {
		return false // the C library's, or rdma-core's
	}
	if exports != nil && len(h.functions) > 0 {
		return slices.ContainsFunc(h.functions, func(f string) bool { return exports[f] })
	}
	return slices.ContainsFunc(s.Result.Headers, func(requested string) bool {
		r := v.headers[requested]
		inOwnDirectory := r != nil && r.root == h.root && !slices.Contains(s.system[v.cpu], h.root) && path.Dir(name) == path.Dir(requested)
		return inOwnDirectory || stem(name) == stem(requested)
	})
}

var firstWord = regexp.MustCompile(`^(?:lib)?([^/_.-]*)`)

// stem is what liburing.h and liburing/barrier.h share, or rte_ethdev.h and rte_flow.h.
func stem(name string) string { return firstWord.FindStringSubmatch(name)[1] }

// exports returns the symbols that the library defines, or nil if it is not installed.
func (s *surveyor) exports(cpu string) map[string]bool {
	candidates := []string{s.Library}
	if !strings.Contains(s.Library, "/") {
		dirs := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))
		for _, dir := range s.userDirs()[1:] {
			dirs = append(dirs, filepath.Join(dir, "..", "lib"), filepath.Join(dir, "..", "lib64"))
		}
		installed, _ := gcc.Compile(cpu, "", "-print-file-name="+s.Library) // gcc has just run
		candidates = nil
		for _, dir := range append(dirs, "/usr/local/lib") {
			candidates = append(candidates, filepath.Join(dir, s.Library))
		}
		candidates = append(candidates, strings.TrimSpace(installed))
	}
	for _, candidate := range candidates {
		if defined := definedIn(candidate); defined != nil {
			return defined
		}
	}
	return nil
}

func definedIn(library string) map[string]bool {
	if !isFile(library) {
		return nil
	}
	file, err := elf.Open(library)
	if err != nil {
		return nil
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return nil
	}
	defined := map[string]bool{}
	for _, symbol := range symbols {
		defined[symbol.Name] = defined[symbol.Name] || symbol.Section != elf.SHN_UNDEF
	}
	return defined
}
