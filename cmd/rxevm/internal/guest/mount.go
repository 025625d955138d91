//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/cmd/rxevm/internal/wire"
)

const ninePOptions = "trans=virtio,version=9p2000.L,msize=512000,noxattr"

type mount struct {
	source, target, fstype, options string
	flags                           uintptr
}

var kernelMounts = []mount{
	{source: "proc", target: "/proc", fstype: "proc"},
	{source: "sys", target: "/sys", fstype: "sysfs"},
	{source: "dev", target: "/dev", fstype: "devtmpfs"},
	{source: "pts", target: "/dev/pts", fstype: "devpts"},
	{source: "shm", target: "/dev/shm", fstype: "tmpfs"},
}

func mountAll(root string, mounts []mount) error {
	for _, m := range mounts {
		target := filepath.Join(root, m.target)
		if err := os.MkdirAll(target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, target, m.fstype, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", m.fstype, m.target, err)
		}
	}
	return nil
}

// enterHostRoot makes the host's files the root directory, under a layer of
// memory that takes every write outside the shares.
func enterHostRoot(shares []string) error {
	err := errors.Join(
		mountAll("/", []mount{
			{source: wire.RootTag, target: "/host", fstype: "9p", options: ninePOptions + ",cache=loose", flags: unix.MS_RDONLY},
			{source: "scratch", target: "/scratch", fstype: "tmpfs", options: "size=75%"},
		}),
		os.Mkdir("/scratch/upper", 0o755),
		os.Mkdir("/scratch/work", 0o755),
	)
	if err != nil {
		return err
	}
	overlay := mount{source: "root", target: "/root", fstype: "overlay", options: "lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work"}
	if err := mountAll("/", []mount{overlay}); err != nil {
		return err
	}
	if err := mountAll("/root", kernelMounts); err != nil {
		return err
	}
	if err := errors.Join(unix.Chdir("/root"), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot(".")); err != nil {
		return fmt.Errorf("switching root: %w", err)
	}
	for i, dir := range shares {
		if err := mountAll("/", []mount{{source: wire.ShareTag(i), target: dir, fstype: "9p", options: ninePOptions + ",cache=mmap"}}); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
	)
}
