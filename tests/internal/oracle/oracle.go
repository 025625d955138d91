// Package oracle holds generated packages to gcc, for tests. It compiles them
// into a program with package probe, and runs that on any of the model's CPUs.
package oracle

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
	"github.com/genverbs/verbs/internal/testenv"
)

// Subject is a model, the headers behind it and the Go files made from it.
type Subject struct {
	Config gen.Config
	Model  *model.Model
	// Files take the place of the checkout's for each build; see [Subject.Emit].
	Files gen.Files
}

// Open returns the release at path.
func Open(t *testing.T, path string) *headers.Release {
	t.Helper()
	release, err := headers.Open(path)
	require.NoError(t, err)
	return release
}

// Load loads the built-in packages from a release; under -short, only the root one.
func Load(t *testing.T, release *headers.Release) *Subject {
	t.Helper()
	config := gen.Config{Release: release}
	if testing.Short() {
		rules, err := gen.BuiltinRules("verbs")
		require.NoError(t, err)
		config.Rules = []*gen.Rules{rules}
	}
	m, err := gen.Load(config)
	require.NoError(t, err)
	return &Subject{Config: config, Model: m}
}

// Emit generates s.Files.
func (s *Subject) Emit(t *testing.T) *Subject {
	t.Helper()
	var err error
	s.Files, err = gen.Emit(s.Model)
	require.NoError(t, err)
	return s
}

// Pinned returns the pin's model with the files that are in the checkout.
func Pinned(t *testing.T) *Subject {
	t.Helper()
	s := Load(t, Open(t, testenv.Include(t)))
	s.Files = checkedIn(t, s.Model)
	return s
}

// checkedIn reads the generated files that the checkout has for m's packages.
func checkedIn(t *testing.T, m *model.Model) gen.Files {
	t.Helper()
	files, root := gen.Files{}, os.DirFS(testenv.Root(t))
	for _, p := range m.Packages {
		names, err := fs.Glob(root, path.Join(p.Dir, p.File+"_gen*.go"))
		require.NoError(t, err)
		for _, name := range names {
			files[name], err = fs.ReadFile(root, name)
			require.NoError(t, err)
		}
	}
	return files
}

// CPUs returns the CPUs to test on: all, or under -short only this machine's.
func CPUs() []string {
	if testing.Short() {
		return []string{runtime.GOARCH}
	}
	return model.CPUs()
}

// Verify runs the layout check, and returns how many values it compared.
func (s *Subject) Verify(t *testing.T, cpu string) int {
	t.Helper()
	compiler(t, cpu)
	checked, err := gen.Verify(t.Context(), s.Config, s.Model, cpu)
	require.NoError(t, err)
	require.Positive(t, checked)
	return checked
}

func writeFile(t *testing.T, name string, data []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.WriteFile(name, data, 0o644))
}
