//go:build linux

// Package kernel finds a Linux kernel and the modules that the VM needs.
package kernel

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/internal/cachedir"
)

// cacheFormat is part of every cached path; raise it when their content changes.
const cacheFormat = "v1"

// A Kernel is an image that QEMU can boot, with its modules.
type Kernel struct {
	Image     string
	ModuleDir string // empty if everything is built in
}

// Find returns the kernel at path, which is an image or a Debian package, or
// Debian's current kernel if path is empty. Unless moduleDir is given, the
// modules of boot/vmlinuz-RELEASE are looked for in lib/modules/RELEASE.
func Find(ctx context.Context, path, moduleDir string) (*Kernel, error) {
	var err error
	if path == "" {
		path, err = debianKernel(ctx)
	} else if filepath.Ext(path) == ".deb" {
		path, err = packagedKernel(ctx, path)
	}
	if err != nil {
		return nil, err
	}
	if moduleDir == "" {
		moduleDir = modulesBeside(path)
	}
	image, err := fastImage(ctx, path)
	return &Kernel{Image: image, ModuleDir: moduleDir}, err
}

func modulesBeside(image string) string {
	image, _ = filepath.EvalSymlinks(image) // a missing image is reported later
	_, release, ok := strings.Cut(filepath.Base(image), "-")
	for _, lib := range []string{"../lib/modules", "../usr/lib/modules"} {
		dir := filepath.Join(filepath.Dir(image), lib, release)
		if _, err := os.Stat(dir); ok && err == nil {
			return dir
		}
	}
	return ""
}

// cached returns a directory that fill has written once. `go test` starts
// several VMs together, and the lock spares them repeating the work.
func cached(name string, fill func(dir string) error) (string, error) {
	dir, err := cachedir.Path("rxevm", cacheFormat, name)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", fmt.Errorf("%w; %s moves the cache", err, cachedir.Env)
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", fmt.Errorf("%w; %s moves the cache", err, cachedir.Env)
	}
	defer lock.Close()
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX) // Publish is safe without it
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	return dir, cachedir.Publish(dir, fill)
}

// identity returns a cache name that changes when the file does.
func identity(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", fmt.Errorf("kernel: %w", err)
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("kernel %s is not a file", path)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, path, info.Size(), info.ModTime().UnixNano()))), nil
}

// output runs cmd, and puts what it complains of into the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %s", cmd.Args[0], strings.Join(strings.Fields(err.Error()+" "+stderr.String()), " "))
	}
	return stdout, nil
}
