// Package diagnose adds the cause and the remedy to what a host refuses.
package diagnose

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
	"github.com/genverbs/verbs/ibverbs/internal/sysfs"
)

const loadModules = "load the module ib_uverbs and the adapter's driver, on the host if this is a container"

// Listing adds the cause and the remedy to a failure to list devices.
func Listing(err error) error {
	if missing, ok := errors.AsType[*ffi.UnsupportedError](err); ok && missing.Err != nil {
		remedy := "install rdma-core (Debian: libibverbs1 and ibverbs-providers), or name its directory in LD_LIBRARY_PATH"
		if runtime.GOOS != "linux" {
			remedy = "run this on Linux"
		}
		return fmt.Errorf("%w: %s: %w", errs.ErrNoLibrary, remedy, err)
	}
	if errors.Is(err, syscall.ENOSYS) {
		return fmt.Errorf("%w: %s: %w", errs.ErrNoKernelSupport, loadModules, err)
	}
	return err
}

// Absence says why the library does not list a device, or with no name any.
func Absence(system driver.System, name string, listed []string) error {
	hidden := Hidden(system, name, listed)
	switch {
	case len(hidden) > 0:
		return errors.Join(hidden...)
	case len(listed) > 0:
		return fmt.Errorf("%w is named %q: the host has %s", errs.ErrNoDevice, name, strings.Join(listed, ", "))
	case sysfs.LacksVerbs(system.Sysfs()):
		return fmt.Errorf("%w: %s", errs.ErrNoKernelSupport, loadModules)
	}
	return fmt.Errorf("%w: load the adapter's driver, or add Soft-RoCE with `rdma link add rxe0 type rxe netdev eth0`; "+
		"if `rdma system` says netns exclusive, move a device into this network namespace", errs.ErrNoDevice)
}

// Hidden has an error for each of the kernel's devices that the library
// passes over, or for the one with a name.
func Hidden(system driver.System, name string, listed []string) (problems []error) {
	for _, device := range sysfs.Devices(system.Sysfs()) {
		if slices.Contains(listed, device) || name != "" && device != name {
			continue
		}
		err := checkNode(system, device)
		switch {
		case sysfs.Node(system.Sysfs(), device) == "":
			err = fmt.Errorf("%w: %s has no interface for programs: %s", errs.ErrNoKernelSupport, device, loadModules)
		case err == nil:
			err = fmt.Errorf("%w: libibverbs has no driver for %s: install it (Debian: ibverbs-providers) from the same release of rdma-core, "+
				"with its file in /etc/libibverbs.d; IBV_SHOW_WARNINGS=1 shows what the library tried", errs.ErrNoProvider, device)
		}
		problems = append(problems, err)
	}
	return problems
}

// Opening looks at the device's node, since the library's errno may be from a later attempt.
func Opening(system driver.System, device string, err error) error {
	if cause := checkNode(system, device); cause != nil {
		return fmt.Errorf("%w (%w)", cause, err)
	}
	return errs.Explain(err)
}

func checkNode(system driver.System, device string) error {
	node := sysfs.Node(system.Sysfs(), device)
	if node == "" {
		return nil
	}
	switch err := system.CheckNode(node); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %s needs /dev/infiniband/%s: pass it to the container (docker run --device /dev/infiniband, "+
			"or an RDMA device plugin in Kubernetes), or on a host run udev", errs.ErrNoDeviceNode, device, node)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: this process may not open /dev/infiniband/%s for %s: check its mode, and pass it to a container "+
			"as a device, not as a volume: %w", errs.ErrDeviceForbidden, node, device, err)
	}
	return nil
}
