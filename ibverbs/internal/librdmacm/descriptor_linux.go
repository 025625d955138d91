package librdmacm

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs"
)

// spareDescriptors fails if the process lacks the few descriptors that loading
// the libraries or opening a device takes.
func spareDescriptors() error {
	for range 4 {
		fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
		if err == unix.EMFILE || err == unix.ENFILE {
			return err
		}
		if err == nil {
			defer unix.Close(fd)
		}
	}
	return nil
}

// Sever makes the kernel let go of a context that librdmacm owns. Removing a
// Soft-RoCE device waits for that, and librdmacm closes a context only if it
// later finds another device. Since it may, the descriptors stay open.
func (*Manager) Sever(context *verbs.Context) error {
	return errors.Join(sever(context.CmdFD), sever(context.AsyncFD))
}

// sever replaces a descriptor by one on which every command fails.
func sever(fd int32) error {
	dead, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dead)
	return unix.Dup3(dead, int(fd), unix.O_CLOEXEC)
}
