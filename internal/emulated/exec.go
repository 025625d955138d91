package emulated

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// The variables that tell a process what it runs on.
const (
	configEnv = "VERBS_EMULATED"
	deviceEnv = "VERBS_EMULATED_DEVICE"
	reportEnv = "VERBS_EMULATED_REPORT"
)

// Exec runs cmd on the emulated adapter. It also fails if the emulation reported anything.
//
// The variable CC names the C compiler. With a cross compiler, and a release for
// the same CPU, cmd may be qemu-user.
func (c Config) Exec(cmd *exec.Cmd) error {
	prefix, err := c.prefix()
	if err != nil {
		return err
	}
	dir, err := c.Adapter.build(prefix)
	if err != nil {
		return err
	}
	run, err := os.MkdirTemp("", "emulated-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(run)
	report, sys := filepath.Join(run, "report"), filepath.Join(run, "sys")
	if err := errors.Join(os.WriteFile(report, nil, 0o600), c.Adapter.newHost().write(sys)); err != nil {
		return err
	}

	preload, libraries := "LD_PRELOAD="+filepath.Join(dir, libraryName), "LD_LIBRARY_PATH="
	if c.Release != System {
		libraries += filepath.Join(prefix, "lib")
	}
	loader := []string{preload, libraries}
	if os.Getenv("QEMU_LD_PREFIX") != "" {
		// They are for the program, and qemu itself could not load them.
		loader = []string{"QEMU_SET_ENV=" + preload + "," + libraries}
	}
	cmd.Env = append(append(cmd.Environ(), loader...),
		"SYSFS_PATH="+sys,
		configEnv+"="+c.String(), deviceEnv+"="+c.Adapter.Device, reportEnv+"="+report)

	err = cmd.Run()
	problems, readErr := os.ReadFile(report)
	if len(problems) > 0 {
		err = errors.Join(err, fmt.Errorf("the emulated %s reported:\n%s", c.Adapter.Name, problems))
	}
	return errors.Join(err, readErr)
}

// Active returns the configuration that this process runs on, such as "mlx5-65.0", or "".
func Active() string { return os.Getenv(configEnv) }
