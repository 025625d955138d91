package emit

import (
	"fmt"
	"slices"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

const repackCode = `// repack returns s with its elements as far apart as the loaded release of lib
	// has them. Each of sizes is a release and the size from then on. Only the
	// library's file name tells the release, as in libmlx5.so.1.25.60.0.
	func repack[T any](s []T, lib *ffi.Library, sizes ...[2]int) (packed []T, known bool) {
		if len(s) < 2 {
			return s, true
		}
		path, err := lib.Path()
		parts := strings.Split(path[strings.LastIndex(path, "/")+1:], ".")
		if err != nil || len(parts) != 6 {
			return nil, false
		}
		size := 0
		for _, from := range sizes {
			if release, err := strconv.Atoi(parts[4]); err == nil && release >= from[0] {
				size = from[1]
			}
		}
		packed = make([]T, len(s))
		bytes := unsafe.Slice((*byte)(unsafe.Pointer(&packed[0])), len(s)*size)
		for i := range s {
			copy(bytes[i*size:], unsafe.Slice((*byte)(unsafe.Pointer(&s[i])), size))
		}
		return packed, size != 0
	}`

// fallBack hands the call to an older symbol where the library lacks the newer.
func (b *body) fallBack(s *signature) {
	back := b.fn.Fallback
	if back == nil {
		return
	}
	b.when(value{code: code("_, err := $.Resolve(); err != nil", b.symbol(b.pkg.Library, back.Without))}, func() {
		var args []jen.Code
		for _, p := range b.fn.Params {
			switch name := jen.Id(s.names[p.Name]); {
			case p.Name == back.Slice:
				args = append(args, b.repack(name, back.Sizes))
			case p.Role == "" || p.Role == model.RoleSlice || p.Role == model.RoleString || p.Role == model.RoleOptionalString:
				args = append(args, name)
			}
		}
		b.emit("return $($)", b.olderForm(b.fn), jen.List(args...))
	})
}

func (b *body) repack(slice jen.Code, sizes []model.ElementSize) jen.Code {
	args := []jen.Code{slice, b.library(b.pkg.Library)}
	for _, size := range sizes {
		args = append(args, code("[2]int{$, $}", jen.Lit(int(size.Since)), jen.Lit(int(size.Bytes))))
	}
	packed, known := jen.Id(b.newName("packed")), jen.Id(b.newName("known"))
	b.emit("$, $ := $($)", packed, known, b.support("repack"), jen.List(args...))
	b.when(value{code: code("!$", known)}, func() { b.fail(jen.Err()) })
	return packed
}

// olderForm names a function like f that only calls f's fallback.
func (g *generator) olderForm(f *model.Function) jen.Code {
	return g.once([2]string{"\x00older", f.Name}, "older_"+f.Name, func(name string) {
		older := *f
		older.Name, older.GoName, older.Linkage = f.Fallback.Symbol, name, model.LinkageExported
		older.Doc = fmt.Sprintf("is [%s] for a library without %s.", f.GoName, f.Fallback.Without)
		older.Note, older.Slots, older.Fallback = "", nil, nil
		older.Body = slices.DeleteFunc(slices.Clone(f.Body), func(s *model.Stmt) bool { return s.Expr == nil || s.Expr.Op != model.OpNeed })
		declaration := g.function(&older, false)
		g.private.helpers = append(g.private.helpers, declaration)
	})
}
