package docs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// An index holds declarations from syntax alone, so it covers every build tag and module.
type index struct {
	// declared holds "package.Name" and "package.Type.Member", and all the tails of those.
	declared map[string]bool
	// borrows maps a "package.Type" to the types that it embeds or stands for.
	borrows  map[string][]string
	packages map[string]bool
}

func newIndex(t *testing.T, files []string) *index {
	x := &index{declared: map[string]bool{}, borrows: map[string][]string{}, packages: map[string]bool{}}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		pkg := strings.TrimSuffix(file.Name.Name, "_test")
		x.packages[pkg] = true
		for _, declaration := range file.Decls {
			x.add(pkg, declaration)
		}
	}
	return x
}

func (x *index) declare(parts ...string) {
	for i := range parts {
		x.declared[strings.Join(parts[i:], ".")] = true
	}
}

func (x *index) add(pkg string, declaration ast.Decl) {
	ast.Inspect(declaration, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				x.declare(pkg, node.Name.Name)
			} else {
				x.declare(append(typeName(pkg, node.Recv.List[0].Type), node.Name.Name)...)
			}
		case *ast.ValueSpec:
			for _, name := range node.Names {
				x.declare(pkg, name.Name)
			}
		case *ast.TypeSpec:
			x.addType(pkg, node)
		default:
			return true
		}
		return false
	})
}

func (x *index) addType(pkg string, spec *ast.TypeSpec) {
	x.declare(pkg, spec.Name.Name)
	own, members := pkg+"."+spec.Name.Name, &ast.FieldList{}
	switch t := spec.Type.(type) {
	case *ast.StructType:
		members = t.Fields
	case *ast.InterfaceType:
		members = t.Methods
	default:
		x.borrows[own] = append(x.borrows[own], strings.Join(typeName(pkg, t), "."))
	}
	for _, member := range members.List {
		for _, name := range member.Names {
			x.declare(pkg, spec.Name.Name, name.Name)
		}
		if embedded := typeName(pkg, member.Type); member.Names == nil && embedded != nil {
			x.declare(pkg, spec.Name.Name, embedded[1])
			x.borrows[own] = append(x.borrows[own], strings.Join(embedded, "."))
		}
	}
}

// typeName returns the package and name of a named type, or nil.
func typeName(pkg string, e ast.Expr) []string {
	switch e := e.(type) {
	case *ast.Ident:
		return []string{pkg, e.Name}
	case *ast.SelectorExpr:
		return []string{e.X.(*ast.Ident).Name, e.Sel.Name}
	case *ast.StarExpr:
		return typeName(pkg, e.X)
	case *ast.IndexExpr:
		return typeName(pkg, e.X)
	case *ast.IndexListExpr:
		return typeName(pkg, e.X)
	}
	return nil
}

// inherit gives x's types the members that they get from the types in all, which includes x.
func (x *index) inherit(all *index) {
	members := map[string][]string{}
	for name := range all.declared {
		if strings.Count(name, ".") == 2 {
			dot := strings.LastIndexByte(name, '.')
			members[name[:dot]] = append(members[name[:dot]], name[dot+1:])
		}
	}
	for own, lenders := range x.borrows {
		for i := 0; i < len(lenders); i++ {
			for _, member := range members[lenders[i]] {
				x.declare(append(strings.Split(own, "."), member)...)
			}
			for _, further := range all.borrows[lenders[i]] {
				if !slices.Contains(lenders, further) {
					lenders = append(lenders, further)
				}
			}
		}
	}
}

// goFiles lists the Go files in dirs, which may be patterns.
func goFiles(t *testing.T, dirs ...string) (files []string) {
	for _, dir := range dirs {
		found, err := filepath.Glob(filepath.Join(dir, "*.go"))
		require.NoError(t, err)
		files = append(files, found...)
	}
	return files
}
