package pollfd

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Watcher is a goroutine that reads events.
type Watcher struct {
	file     *os.File // a duplicate, as the library closes its own descriptor
	blocking bool     // the mode to restore
	stopping atomic.Bool
	done     chan struct{}
}

// Watch makes fd non-blocking and calls read for each event, from one
// goroutine. EAGAIN and EINTR from read are harmless. Any other error ends the
// watch and goes to failed.
func Watch(fd int, read func() error, failed func(error)) (*Watcher, error) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return nil, fmt.Errorf("event descriptor %d: %w", fd, err)
	}
	duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("duplicate event descriptor %d: %w", fd, err)
	}
	if err := unix.SetNonblock(duplicate, true); err != nil {
		return nil, errors.Join(fmt.Errorf("make event descriptor %d non-blocking: %w", fd, err), unix.Close(duplicate))
	}
	w := &Watcher{
		file:     os.NewFile(uintptr(duplicate), "rdma events"),
		blocking: flags&unix.O_NONBLOCK == 0,
		done:     make(chan struct{}),
	}
	conn, err := w.file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, w.file.Close())
	}
	go func() {
		defer close(w.done)
		if err := w.run(conn, read); err != nil && !w.stopping.Load() {
			failed(err)
		}
	}()
	return w, nil
}

func (w *Watcher) run(conn syscall.RawConn, read func() error) error {
	var failure error
	// The netpoller reports edges, so it may be left to wait only when the
	// descriptor has nothing more.
	started := false
	err := conn.Read(func(fd uintptr) bool {
		if !started {
			if started = true; !readable(fd) {
				return false
			}
		}
		for !w.stopping.Load() {
			if err := read(); err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
				failure = err
				return true
			}
			if !readable(fd) {
				return false
			}
		}
		return true
	})
	return errors.Join(failure, err)
}

// readable errs towards true, which costs only a read. The call cannot block,
// and unlike unix.Poll never makes the runtime start a thread.
func readable(fd uintptr) bool {
	fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	var now unix.Timespec
	_, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return errno != 0 || fds[0].Revents&unix.POLLIN != 0
}

// Stop ends the watch, waits for a read in progress, and leaves the descriptor
// as Watch found it. It must not be called from read or failed.
func (w *Watcher) Stop() {
	if w.stopping.Swap(true) {
		<-w.done
		return
	}
	// The deadline ends the wait but keeps the descriptor open, so that its
	// mode is restored only when no read can block on it.
	_ = w.file.SetReadDeadline(longAgo)
	<-w.done
	if conn, err := w.file.SyscallConn(); err == nil && w.blocking {
		_ = conn.Control(func(fd uintptr) { _ = unix.SetNonblock(int(fd), false) })
	}
	_ = w.file.Close()
}

var longAgo = time.Unix(1, 0)
