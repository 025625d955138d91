package pollfd

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Watcher is a goroutine that reads events.
type Watcher struct {
	descriptor
	stopping atomic.Bool
	done     chan struct{}
}

// Watch makes fd non-blocking and calls read for each event, from one
// goroutine. EAGAIN and EINTR from read are harmless. Any other error ends the
// watch and goes to failed.
func Watch(fd int, read func() error, failed func(error)) (*Watcher, error) {
	d, err := open(fd, false)
	if err != nil {
		return nil, err
	}
	w := &Watcher{descriptor: d, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		if err := w.run(read); err != nil && !w.stopping.Load() {
			failed(err)
		}
	}()
	return w, nil
}

func (w *Watcher) run(read func() error) error {
	var failure error
	// The netpoller reports edges, so it may be left to wait only when the
	// descriptor has nothing more.
	started := false
	err := w.conn.Read(func(fd uintptr) bool {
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
	w.close()
}
