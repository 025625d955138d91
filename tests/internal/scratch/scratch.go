// Package scratch runs genverbs and the go command in throwaway modules, as a
// user of this module would.
package scratch

import (
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
)

// ModulePath is this module's.
const ModulePath = "github.com/genverbs/verbs"

// Dir is a directory in which to write files and run programs.
type Dir struct {
	Path string
	// Env adds to the programs' environment.
	Env []string
	tb  testing.TB
}

// New returns an empty directory, whose programs download nothing.
func New(tb testing.TB) *Dir {
	// An experiment that is meant for the test would rebuild the standard library.
	return &Dir{Path: tb.TempDir(), tb: tb, Env: []string{
		"GOPROXY=off", "GOSUMDB=off", "GOTOOLCHAIN=local", "GOWORK=off", "GOFLAGS=-buildvcs=false", "GOEXPERIMENT=", "GENVERBS_MIRROR=off",
	}}
}

// NewModule returns a module that requires this one from the checkout.
func NewModule(tb testing.TB, name string) *Dir {
	d, root := New(tb), testenv.Root(tb)
	d.Write("go.mod", strings.Replace(Read(tb, root, "go.mod"), "module "+ModulePath, "module "+name, 1))
	d.Write("go.sum", Read(tb, root, "go.sum"))
	d.Run("go", "mod", "edit", "-require", ModulePath+"@v0.0.0", "-replace", ModulePath+"="+root)
	return d
}

// NewEmptyModule returns a module that requires nothing yet. There go get finds
// this one in the checkout, and its dependencies in the module cache.
func NewEmptyModule(tb testing.TB, name string) *Dir {
	d := New(tb)
	d.Env = append(d.Env, "GOPROXY="+DependencyProxy(tb))
	d.Run("go", "mod", "init", name)
	d.Run("go", "mod", "edit", "-replace", ModulePath+"="+testenv.Root(tb))
	return d
}

// DependencyProxy returns this machine's module cache as a proxy.
func DependencyProxy(tb testing.TB) string {
	d := New(tb)
	if d.Command("go", "-C", testenv.Root(tb), "mod", "graph").Run() != nil {
		testenv.Skip(tb, "the module cache lacks some dependencies; run `go mod download`")
	}
	return (&url.URL{Scheme: "file", Path: filepath.Join(strings.TrimSpace(d.Run("go", "env", "GOMODCACHE")), "cache", "download")}).String()
}

// Genverbs builds the command and returns its path.
func Genverbs(tb testing.TB) string {
	d := New(tb)
	d.Run("go", "-C", testenv.Root(tb), "build", "-ldflags=-s -w", "-o", d.Path, "./cmd/genverbs")
	return filepath.Join(d.Path, "genverbs")
}

// Read returns the content of the file whose path is made of elem.
func Read(tb testing.TB, elem ...string) string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	require.NoError(tb, err)
	return string(data)
}

// Write makes or replaces a file, and the directories above it.
func (d *Dir) Write(name, content string) {
	d.tb.Helper()
	name = filepath.Join(d.Path, name)
	require.NoError(d.tb, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(d.tb, os.WriteFile(name, []byte(content), 0o644))
}

// Append adds to a file, which need not exist.
func (d *Dir) Append(name, content string) {
	d.tb.Helper()
	old, err := os.ReadFile(filepath.Join(d.Path, name))
	if !errors.Is(err, os.ErrNotExist) {
		require.NoError(d.tb, err)
	}
	d.Write(name, string(old)+content)
}

// Copy makes name a copy of the directory from.
func (d *Dir) Copy(name, from string) {
	d.tb.Helper()
	require.NoError(d.tb, os.CopyFS(filepath.Join(d.Path, name), os.DirFS(from)))
}

// Command prepares a program to run in the directory.
func (d *Dir) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.tb.Context(), program, args...)
	cmd.Dir = d.Path
	cmd.Env = append(cmd.Environ(), d.Env...)
	return cmd
}

// Run returns the standard output of a program that must succeed.
func (d *Dir) Run(program string, args ...string) string {
	d.tb.Helper()
	return d.Exits(0, program, args...)
}

// Exits is Run for any exit status.
func (d *Dir) Exits(status int, program string, args ...string) string {
	d.tb.Helper()
	var stdout, stderr strings.Builder
	cmd := d.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	require.Equal(d.tb, status, cmd.ProcessState.ExitCode(), "%s: %v\n%s%s", cmd, err, &stdout, &stderr)
	return stdout.String()
}
