package gcc

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Compile is [Run] for source that may be wrong. Its error is the first that gcc reports.
func Compile(cpu, source string, flags ...string) (string, error) {
	path, err := Find(cpu)
	if err != nil {
		return "", err
	}
	var diagnostics strings.Builder
	cmd := exec.Command(path, append(flags, "-x", "c", "-")...)
	cmd.Stdin, cmd.Stderr, cmd.Env = strings.NewReader(source), &diagnostics, Environ()
	output, err := cmd.Output()
	if err == nil {
		return string(output), nil
	}
	for line := range strings.Lines(diagnostics.String()) {
		if strings.Contains(line, "error: ") {
			return "", errors.New(strings.TrimSpace(line))
		}
	}
	return "", fmt.Errorf("%s: %w", path, err)
}

// CPUOf names the CPU whose GNU triplet is a part of dir, or returns "".
func CPUOf(dir string) string {
	for cpu, target := range targets {
		if slices.Contains(strings.Split(filepath.ToSlash(dir), "/"), target.triple) {
			return cpu
		}
	}
	return ""
}
