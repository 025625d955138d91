package headers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

var condaForge = source{"conda-forge", fromConda}

func fromConda(ctx context.Context, version string) (*Release, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if tool, err := exec.LookPath(name); err == nil {
			return condaInstall(ctx, tool, version)
		}
	}
	return nil, errors.New("none of micromamba, mamba and conda is on PATH")
}

func condaInstall(ctx context.Context, tool, version string) (*Release, error) {
	scratch, err := os.MkdirTemp("", "genverbs-conda-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	prefix := filepath.Join(scratch, "prefix")

	cmd := exec.CommandContext(ctx, tool, "create", "--yes", "--no-deps", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "rdma-core=="+version)
	// The package exists for Linux only, and its headers are the same for every CPU.
	cmd.Env = append(os.Environ(), "CONDA_SUBDIR=linux-64", "CONDA_OVERRIDE_GLIBC=2.39", "CONDA_REGISTER_ENVS=false")
	cmd.WaitDelay = time.Second
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w: %s", filepath.Base(tool), err, lastWords(string(output)))
	}
	release, err := open(prefix)
	if err == nil {
		release.Manual = inMemory(release.Manual)
	}
	return release, err
}

// lastWords returns the end of a tool's output, where it gives its reason, as one line.
func lastWords(output string) string {
	words := strings.Fields(output)
	return strings.Join(words[max(0, len(words)-32):], " ")
}
