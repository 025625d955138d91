package parse

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing/fstest"

	"modernc.org/cc/v4"
)

// Limits on what one package may read.
const (
	maxHeaderSize   = 8 << 20
	maxIncludeDepth = 64
	maxIncludes     = 20_000
	maxTokens       = 500_000
	maxMacros       = 20_000
	// maxExpansion counts the tokens that macro expansion may process.
	maxExpansion = 20_000_000
)

const (
	mainFile  = "<headers>"
	probeFile = "<macros>"
)

// prelude is what gcc predefines and the headers rely on.
const prelude = `
#define __GNUC__ 12
#define __GNUC_MINOR__ 0
#define __STDC_HOSTED__ 1
#define __linux__ 1
#define __LP64__ 1
#define __CHAR_BIT__ 8
#define __SIZEOF_LONG__ 8
#define __SIZEOF_POINTER__ 8
#define __SIZE_TYPE__ unsigned long
#define __PTRDIFF_TYPE__ long
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#define __extension__
#define __builtin_offsetof(type, member) ((unsigned long)&((type *)0)->member)
int __predefined_declarator;
typedef unsigned long __predefined_size_t;
typedef long __predefined_ptrdiff_t;
typedef int __predefined_wchar_t;
int __builtin_constant_p();
long __builtin_expect(long, long);
unsigned short __builtin_bswap16(unsigned short);
unsigned int __builtin_bswap32(unsigned int);
unsigned long __builtin_bswap64(unsigned long);
`

var cpuMacros = map[string]string{
	"amd64":   "#define __x86_64__ 1\n",
	"arm64":   "#define __aarch64__ 1\n#define __CHAR_UNSIGNED__ 1\n",
	"ppc64le": "#define __powerpc64__ 1\n#define __powerpc__ 1\n#define __CHAR_UNSIGNED__ 1\n",
	"riscv64": "#define __riscv 1\n#define __riscv_xlen 64\n#define __CHAR_UNSIGNED__ 1\n",
}

// sources is the file system that the front end reads.
type sources struct {
	in    Input
	cache *cc.SourceCache

	mu     sync.Mutex
	budget budget
	// failure is why a header that exists could not be read. The front end
	// would only say that it was not found.
	failure error
}

func newSources(in Input) *sources {
	return &sources{in: in, cache: new(cc.SourceCache), budget: budget{counted: map[string]bool{}}}
}

// Open returns a header between two pragmas that let [pragmas] follow
// includes, whose depth the front end does not limit.
func (s *sources) Open(name string) (fs.File, error) {
	text, err := s.read(filepath.ToSlash(name))
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		err = s.budget.spend(filepath.ToSlash(name), text)
	}
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) && s.failure == nil {
			s.failure = err
		}
		return nil, err
	}
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	text = slices.Concat([]byte("#pragma genverbs_enter\n#line 1\n"), text, []byte("\n\n#pragma genverbs_leave\n"))
	return fstest.MapFS{"header": {Data: text}}.Open("header")
}

func (s *sources) read(name string) ([]byte, error) {
	if !fs.ValidPath(name) {
		return nil, fs.ErrNotExist
	}
	for _, source := range s.in.Sources {
		f, err := source.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		text, err := io.ReadAll(io.LimitReader(f, maxHeaderSize+1))
		if err = errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		if len(text) > maxHeaderSize {
			return nil, fmt.Errorf("%s: larger than the limit of %d MiB for a header", name, maxHeaderSize>>20)
		}
		return text, nil
	}
	return nil, fs.ErrNotExist
}

// translation is the headers as one CPU sees them.
type translation struct {
	ast     *cc.AST
	pragmas *pragmas
}

// translate parses and checks the headers, followed by probes, for one CPU.
func (s *sources) translate(cpu, probes string, evalMacros bool) (t translation, err error) {
	abi, err := cc.NewABI("linux", cpu)
	if err != nil {
		return t, err
	}
	var main strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.in.Defines)) {
		fmt.Fprintf(&main, "#define %s %s\n", name, s.in.Defines[name])
	}
	for _, name := range s.in.Headers {
		if _, err := s.read(name); errors.Is(err, fs.ErrNotExist) {
			return t, fmt.Errorf("%s: no such header in the release or the include directories", name)
		}
		fmt.Fprintf(&main, "#include <%s>\n", name)
	}
	t.pragmas = &pragmas{changes: map[string][]packChange{}}
	config := &cc.Config{
		ABI: abi, ABILayout: true, UnsignedEnums: true,
		FS: s, FSOnly: true, IncludePaths: []string{"@", "."}, SysIncludePaths: []string{"."},
		PragmaHandler: t.pragmas.handle, ExpansionLimit: maxExpansion,
		EvalAllMacros: evalMacros, SourceCache: s.cache,
		HasBuiltin: func(name string) bool { return strings.Contains(prelude, " "+name+"(") },
	}

	defer func() {
		switch p := recover().(type) {
		case nil:
		case refusal:
			err = fmt.Errorf("%s: %s", p.position, p.reason)
		default:
			err = fmt.Errorf("%s: the C parser failed: %v", strings.Join(s.in.Headers, ", "), p)
		}
	}()
	t.ast, err = cc.Translate(config, []cc.Source{
		{Name: "<predefined>", Value: cpuMacros[cpu] + prelude},
		{Name: mainFile, Value: main.String()},
		{Name: probeFile, Value: probes + "\n"},
	})
	if err != nil {
		return t, s.explain(err)
	}
	return t, nil
}

// explain keeps the first of the front end's errors, from which the rest follow.
func (s *sources) explain(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	if strings.Contains(first, "include file not found") {
		first += "; add its directory to include_dirs, or a minimal version of it to stand_ins"
	}
	return errors.New(first)
}

// header names the file that n is in, as #include does.
func header(n cc.Node) string { return filepath.ToSlash(n.Position().Filename) }
