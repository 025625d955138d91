package pollfd

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// longAgo is a deadline that ends a read.
var longAgo = time.Unix(1, 0)

// descriptor is a non-blocking duplicate in the netpoller. The library closes its own.
type descriptor struct {
	fd   int
	file *os.File
	conn syscall.RawConn
	// flags are restored unless the descriptor is owned.
	flags int
	owned bool
}

func open(fd int, owned bool) (_ descriptor, err error) {
	var flags int
	if !owned {
		if flags, err = unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err != nil {
			return descriptor{}, fmt.Errorf("event descriptor %d: %w", fd, err)
		}
	}
	duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return descriptor{}, fmt.Errorf("duplicate event descriptor %d: %w", fd, err)
	}
	if _, err := unix.FcntlInt(uintptr(duplicate), unix.F_SETFL, flags|unix.O_NONBLOCK); err != nil {
		return descriptor{}, errors.Join(fmt.Errorf("make event descriptor %d non-blocking: %w", fd, err), unix.Close(duplicate))
	}
	file := os.NewFile(uintptr(duplicate), "rdma events")
	conn, _ := file.SyscallConn() // fails only for a nil file
	return descriptor{duplicate, file, conn, flags, owned}, nil
}

func (d *descriptor) close() {
	if !d.owned {
		_ = d.conn.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETFL, d.flags) })
	}
	_ = d.file.Close()
}

// readable errs towards true, which costs only a read. The call cannot block,
// and unlike unix.Poll never makes the runtime start a thread.
func readable(fd uintptr) bool {
	fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	var now unix.Timespec
	_, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return errno != 0 || fds[0].Revents&unix.POLLIN != 0
}
