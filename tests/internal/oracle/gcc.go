package oracle

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/probe"
)

// The names that GNU's tools and QEMU have for each CPU.
var cpuNames = map[string]struct{ triple, qemu string }{
	"amd64":   {"x86_64-linux-gnu", "qemu-x86_64"},
	"arm64":   {"aarch64-linux-gnu", "qemu-aarch64"},
	"ppc64le": {"powerpc64le-linux-gnu", "qemu-ppc64le"},
	"riscv64": {"riscv64-linux-gnu", "qemu-riscv64"},
}

func compiler(t *testing.T, cpu string) string {
	t.Helper()
	if _, known := cpuNames[runtime.GOARCH]; runtime.GOOS != "linux" || !known {
		testenv.Skip(t, "gcc is only asked on Linux, on the CPUs that have layouts")
	}
	if cpu == runtime.GOARCH {
		return testenv.Tool(t, "gcc")
	}
	return testenv.Tool(t, cpuNames[cpu].triple+"-gcc")
}

// GCC runs the compiler for cpu in dir, with the subject's headers, and returns its output.
func (s *Subject) GCC(t *testing.T, cpu, dir string, args ...string) []byte {
	t.Helper()
	include := t.TempDir()
	require.NoError(t, os.CopyFS(include, s.Config.Release.FS))
	cmd := exec.CommandContext(t.Context(), compiler(t, cpu), append([]string{"-w", "-I", include}, args...)...)
	cmd.Dir = dir
	return output(t, cmd)
}

func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", cmd, &stderr)
	return stdout
}

const libc = "libc.so.6"

// buildFake returns a directory in which every library of the model is the fake.
func (s *Subject) buildFake(t *testing.T, cpu string) string {
	t.Helper()
	dir := t.TempDir()
	args := []string{
		"-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", probe.FakeLibrary,
		// Go wraps on overflow and zeroes its variables, which C also allows.
		"-fwrapv", "-ftrivial-auto-var-init=zero", "-fno-builtin", "-fno-strict-aliasing",
		// What else C leaves undefined ends the trial.
		"-fsanitize=null,shift-exponent,integer-divide-by-zero", "-fsanitize-undefined-trap-on-error",
	}
	for name, text := range probe.FakeSources(s.Model, cpu) {
		if writeFile(t, filepath.Join(dir, name), []byte(text)); strings.HasSuffix(name, ".c") {
			args = append(args, name)
		}
	}
	s.GCC(t, cpu, dir, args...)
	for library := range Symbols(s.Model) {
		if library != libc {
			require.NoError(t, os.Symlink(probe.FakeLibrary, filepath.Join(dir, library)))
		}
	}
	return dir
}

// Symbols returns the symbols that m's functions call, by library, with the
// version that each is pinned to, if any.
func Symbols(m *model.Model) map[string]map[string]string {
	symbols := map[string]map[string]string{}
	add := func(library, name, version string) {
		if symbols[library] == nil {
			symbols[library] = map[string]string{}
		}
		symbols[library][name] = max(symbols[library][name], version)
	}
	for _, p := range m.Packages {
		for _, f := range p.Functions {
			if f.Linkage == model.LinkageExported {
				add(p.Library, f.Name, f.Version)
			}
			model.Walk(f.Body, nil, func(e *model.Expr) {
				if e.Op == model.OpCallSymbol {
					add(e.Value, e.Name, "")
				}
			})
		}
	}
	return symbols
}
