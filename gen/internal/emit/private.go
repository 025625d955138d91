package emit

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

// supportCode is what a package gets a copy of when it needs it.
var supportCode = map[string]string{
	"boolToInt": `func boolToInt(b bool) int32 {
		if b {
			return 1
		}
		return 0
	}`,
	"charToInt": `// charToInt widens C's plain char, which is signed only on amd64.
	func charToInt(c byte) int32 {
		if runtime.GOARCH == "amd64" {
			return int32(int8(c))
		}
		return int32(c)
	}`,
	"repack": repackCode,
	"toWord": `// toWord lets a 64-bit constant compile on a 32-bit CPU.
	func toWord(n uint64) uintptr { return uintptr(n) }`,
	"flagName": `type flagName struct {
		value uint64
		name  string
	}`,
	"flagString": `func flagString(v uint64, flags []flagName) string {
		var names []string
		rest := v
		for _, f := range flags {
			if f.value == v {
				return f.name
			}
			if bits.OnesCount64(f.value) == 1 && rest&f.value != 0 {
				names, rest = append(names, f.name), rest&^f.value
			}
		}
		if v == 0 {
			return "0"
		}
		if rest != 0 {
			names = append(names, "0x"+strconv.FormatUint(rest, 16))
		}
		return strings.Join(names, "|")
	}`,
}

// private collects the unexported declarations that functions ask for.
type private struct {
	support map[string]bool
	// names maps a key to the variable or function that was made for it.
	names              map[[2]string]string
	libraries, symbols []jen.Code
	helpers            []jen.Code
	versions           map[string]string
}

func (g *generator) support(name string) jen.Code {
	if g.private.support == nil {
		g.private.support = map[string]bool{}
	}
	g.private.support[name] = true
	return jen.Id(name)
}

// once names a private declaration, and calls declare the first time.
func (g *generator) once(key [2]string, hint string, declare func(name string)) jen.Code {
	if g.private.names == nil {
		g.private.names = map[[2]string]string{}
	}
	if g.private.names[key] == "" {
		g.private.names[key] = g.newGlobal(hint)
		declare(g.private.names[key])
	}
	return jen.Id(g.private.names[key])
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

func (g *generator) library(soname string) jen.Code {
	return g.once([2]string{soname}, "lib_"+notInName.ReplaceAllString(soname, "_"), func(name string) {
		library := code("$ = ffi.NewLibrary($)", jen.Id(name), jen.Lit(soname))
		if len(g.pkg.CPUs) > 0 {
			args := []jen.Code{jen.Lit(soname)}
			for _, cpu := range g.pkg.CPUs {
				args = append(args, jen.Lit(cpu))
			}
			library = code("$ = ffi.NewLibraryFor($)", jen.Id(name), jen.List(args...))
		}
		g.private.libraries = append(g.private.libraries, library)
	})
}

func (g *generator) symbol(soname, function string) jen.Code {
	return g.once([2]string{soname, function}, "sym_"+function, func(name string) {
		lookup := code("Symbol($)", jen.Lit(function))
		if version := g.version(function); version != "" && soname == g.pkg.Library {
			lookup = code("VersionedSymbol($, $)", jen.Lit(function), jen.Lit(version))
		}
		g.private.symbols = append(g.private.symbols, code("$ = $.$", jen.Id(name), g.library(soname), lookup))
	})
}

func (g *generator) version(function string) string {
	if g.private.versions == nil {
		g.private.versions = map[string]string{}
		for _, f := range g.pkg.Functions {
			if f.Linkage == model.LinkageExported {
				g.private.versions[f.Symbol()] = cmp.Or(f.Version, g.private.versions[f.Symbol()])
			}
		}
	}
	return g.private.versions[function]
}

func (g *generator) privateDeclarations() []jen.Code {
	p := &g.private
	declarations := p.helpers
	if p.symbols != nil {
		declarations = append(declarations,
			documented(code("var ($\n)", lines(p.libraries...)), "A library is loaded by the first call that needs it."),
			code("var ($\n)", lines(p.symbols...)))
	}
	for _, name := range slices.Sorted(maps.Keys(p.support)) {
		declarations = append(declarations, code(supportCode[name]))
	}
	return declarations
}
