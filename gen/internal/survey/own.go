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
	v := views[0]
	s.Exports, s.Results = s.exports(v.cpu), v.results
	// One of the C library's is there for the sake of the others, as stdio.h is for jpeglib.h.
	requested := slices.DeleteFunc(slices.Clone(s.Includes), isLibc)
	if len(requested) == 0 || strings.HasPrefix(s.Library, "libc.") {
		requested = s.Includes
	}
	own := slices.Clone(requested)
	for i := 0; i < len(own); i++ {
		if v.headers[own[i]] == nil {
			continue
		}
		for _, name := range v.headers[own[i]].includes {
			everywhere := !slices.ContainsFunc(views, func(v *view) bool { return v.headers[name] == nil })
			if everywhere && !slices.Contains(own, name) && s.isOwn(v, name, requested) {
				own = append(own, name)
			}
		}
	}
	s.Result.Headers = own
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
func (s *surveyor) isOwn(v *view, name string, requested []string) bool {
	h := v.headers[name]
	if isLibc(name) || h.root == s.releaseDir() || !headerName.MatchString(name) {
		return false // the C library's, or rdma-core's
	}
	if s.Exports != nil && len(h.functions) > 0 {
		return slices.ContainsFunc(h.functions, func(f string) bool { return s.Exports[f] })
	}
	return slices.ContainsFunc(requested, func(other string) bool {
		r := v.headers[other]
		inOwnDirectory := r != nil && r.root == h.root && !slices.Contains(s.system[v.cpu], h.root) && path.Dir(name) == path.Dir(other)
		return inOwnDirectory || stem(name) == stem(other)
	})
}

func isLibc(name string) bool {
	_, err := fs.Stat(headers.StandIns(), name)
	return err == nil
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
