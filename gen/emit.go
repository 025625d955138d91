package gen

import (
	"fmt"
	"maps"
	"path"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/genverbs/verbs/gen/internal/emit"
	"github.com/genverbs/verbs/gen/model"
)

// Emit turns a model into Go source. It writes nothing; see [Files.Write].
func Emit(m *model.Model) (Files, error) {
	if err := m.Validate(); err != nil {
		return nil, err
	}
	release := ""
	if m.Pinned {
		release = m.Release
	}
	results := make([]Files, len(m.Packages))
	failures := make([]error, len(m.Packages))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, p := range m.Packages {
		group.Go(func() error {
			results[i], failures[i] = emitPackage(p, release)
			return nil
		})
	}
	_ = group.Wait() // failures are reported in the packages' order instead
	all := Files{}
	for i, files := range results {
		if failures[i] != nil {
			return nil, failures[i]
		}
		maps.Copy(all, files)
	}
	return all, nil
}

func emitPackage(p *model.Package, release string) (Files, error) {
	sources, err := emit.Package(p, release)
	if err != nil {
		return nil, fmt.Errorf("package %s: %w", p.Name, err)
	}
	files := Files{}
	for name, source := range sources {
		files[path.Join(p.Dir, name)] = source
	}
	return files, nil
}
