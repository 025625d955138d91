//go:build linux

package kernel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

var imagePackage = regexp.MustCompile(`Depends: (linux-image-[a-z0-9.+-]+)`)

// hardwareModules are most of a package's bulk, for devices that the VM lacks.
var hardwareModules = []string{"sound", "drivers/gpu", "drivers/media", "drivers/scsi", "drivers/staging",
	"drivers/usb", "drivers/net/ethernet", "drivers/net/wireless"}

// debianKernel unpacks Debian's kernel without installing it, which needs no root.
func debianKernel(ctx context.Context) (string, error) {
	dir, err := cached("debian", func(dir string) error {
		if err := download(ctx, dir); err != nil {
			return fmt.Errorf("cannot get Debian's kernel: %w\n"+
				"On Debian, run `apt-get update` first. Elsewhere, name a kernel that has Soft-RoCE with -kernel", err)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return imageIn(dir)
}

func download(ctx context.Context, dir string) error {
	depends, err := output(exec.CommandContext(ctx, "apt-cache", "depends", "linux-image-amd64"))
	if err != nil {
		return err
	}
	match := imagePackage.FindSubmatch(depends)
	if match == nil {
		return errors.New("apt knows no package linux-image-amd64")
	}
	fmt.Fprintf(os.Stderr, "rxevm: fetching %s, once\n", match[1])
	get := exec.CommandContext(ctx, "apt-get", "-qq", "download", string(match[1]))
	get.Dir = dir
	if _, err := output(get); err != nil {
		return err
	}
	packages, err := os.ReadDir(dir)
	if err != nil || len(packages) != 1 {
		return errors.Join(err, fmt.Errorf("apt-get left %d files, want one package", len(packages)))
	}
	deb := filepath.Join(dir, packages[0].Name())
	return errors.Join(unpack(ctx, deb, dir), os.Remove(deb))
}

func packagedKernel(ctx context.Context, deb string) (string, error) {
	id, err := identity(deb)
	if err != nil {
		return "", err
	}
	dir, err := cached("package-"+id, func(dir string) error { return unpack(ctx, deb, dir) })
	if err != nil {
		return "", err
	}
	return imageIn(dir)
}

func unpack(ctx context.Context, deb, dir string) error {
	if _, err := output(exec.CommandContext(ctx, "dpkg-deb", "--extract", "--", deb, dir)); err != nil {
		return err
	}
	image, err := imageIn(dir)
	if err != nil {
		return fmt.Errorf("%s holds no boot/vmlinuz-*", deb)
	}
	modules, err := filepath.Rel(dir, modulesBeside(image))
	if err != nil {
		return nil // none to prune
	}
	// Links in the package must not lead the removal out of dir.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range hardwareModules {
		_ = root.RemoveAll(filepath.Join(modules, "kernel", name)) // only saves space
	}
	return nil
}

func imageIn(dir string) (string, error) {
	entries, _ := os.ReadDir(filepath.Join(dir, "boot")) // reported below
	for _, entry := range entries {
		if ok, _ := filepath.Match("vmlinuz-*", entry.Name()); ok {
			return filepath.Join(dir, "boot", entry.Name()), nil
		}
	}
	return "", fmt.Errorf("no kernel in %s; delete that directory to fetch it again", dir)
}
