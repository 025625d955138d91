package verify

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/genverbs/verbs/gen/model"
)

var targets = map[string]struct {
	triple, debian string
	machine        elf.Machine
}{
	"amd64":   {"x86_64-linux-gnu", "gcc-x86-64-linux-gnu and libc6-dev-amd64-cross", elf.EM_X86_64},
	"arm64":   {"aarch64-linux-gnu", "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross", elf.EM_AARCH64},
	"ppc64le": {"powerpc64le-linux-gnu", "gcc-powerpc64le-linux-gnu and libc6-dev-ppc64el-cross", elf.EM_PPC64},
	"riscv64": {"riscv64-linux-gnu", "gcc-riscv64-linux-gnu and libc6-dev-riscv64-cross", elf.EM_RISCV},
}

// Compiler is gcc for one CPU, with a copy of a release's headers.
type Compiler struct {
	cpu, path string
	dir       string
}

// NewCompiler finds the compiler for cpu. The caller must close it.
func NewCompiler(cpu string, release fs.FS) (*Compiler, error) {
	path, err := find(cpu)
	if err != nil {
		return nil, err
	}
	temp, err := os.MkdirTemp("", "genverbs-verify-")
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(temp)
	if err == nil {
		err = os.CopyFS(filepath.Join(dir, "include"), release)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(temp))
	}
	return &Compiler{cpu: cpu, path: path, dir: dir}, nil
}

// Close removes the compiler's files.
func (c *Compiler) Close() error { return os.RemoveAll(c.dir) }

func find(cpu string) (string, error) {
	target, ok := targets[cpu]
	if !ok {
		return "", fmt.Errorf("unknown CPU %q; there are %s", cpu, strings.Join(model.CPUs(), ", "))
	}
	path, err := exec.LookPath(target.triple + "-gcc")
	if err != nil && runtime.GOOS == "linux" && runtime.GOARCH == cpu {
		path, err = exec.LookPath("gcc")
		target.debian = "gcc and libc6-dev"
	}
	if err != nil {
		return "", fmt.Errorf("no compiler for %s: %w; on Debian, install %s", cpu, err, target.debian)
	}
	return path, nil
}

// compile returns the initial bytes of the claims' variables, by name.
func (c *Compiler) compile(ctx context.Context, source string, includes, fallbacks []string) (map[string][]byte, error) {
	object := filepath.Join(c.dir, "claims.o")
	args := []string{"-c", "-w", "-fno-common", "-fno-zero-initialized-in-bss", "-o", object, "-I", filepath.Join(c.dir, "include")}
	for _, search := range []struct {
		option string
		dirs   []string
	}{{"-I", includes}, {"-idirafter", fallbacks}} {
		for _, dir := range search.dirs {
			// gcc gives a meaning to a leading -, @ or =, which an absolute path lacks.
			dir, err := filepath.Abs(dir)
			if err != nil {
				return nil, err
			}
			args = append(args, search.option, dir)
		}
	}
	cmd := exec.CommandContext(ctx, c.path, append(args, "-x", "c", "-")...)
	cmd.Stdin, cmd.WaitDelay = strings.NewReader(source), time.Second
	// gcc would search these before its own C library, whatever the CPU.
	cmd.Env = append(os.Environ(), "CPATH=", "C_INCLUDE_PATH=", "LC_ALL=C", "TMPDIR="+c.dir)
	if output, err := cmd.CombinedOutput(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %s", filepath.Base(c.path), c.firstError(string(output), err))
	}
	variables, err := readVariables(object, targets[c.cpu].machine)
	if err != nil {
		return nil, fmt.Errorf("the output of %s: %w", c.path, err)
	}
	return variables, nil
}

func (c *Compiler) firstError(output string, err error) string {
	output = strings.ReplaceAll(output, filepath.Join(c.dir, "include")+string(filepath.Separator), "")
	for line := range strings.Lines(output) {
		if strings.Contains(line, "error: ") {
			return strings.TrimSpace(line)
		}
	}
	return strings.TrimSpace(err.Error() + "\n" + output)
}

func readVariables(object string, machine elf.Machine) (map[string][]byte, error) {
	f, err := elf.Open(object)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if f.Machine != machine || f.Class != elf.ELFCLASS64 || f.Data != elf.ELFDATA2LSB {
		return nil, fmt.Errorf("it is for %s (%s, %s), not for 64-bit little-endian %s", f.Machine, f.Class, f.Data, machine)
	}
	symbols, err := f.Symbols()
	if err != nil {
		return nil, err
	}
	variables, sections := map[string][]byte{}, map[elf.SectionIndex][]byte{}
	for _, s := range symbols {
		if !strings.HasPrefix(s.Name, variablePrefix) || int(s.Section) >= len(f.Sections) {
			continue
		}
		if sections[s.Section] == nil {
			if sections[s.Section], err = f.Sections[s.Section].Data(); err != nil {
				return nil, err
			}
		}
		if data := sections[s.Section]; s.Value+s.Size <= uint64(len(data)) {
			variables[s.Name] = data[s.Value:][:s.Size]
		}
	}
	return variables, nil
}
