package pollfd

import (
	"errors"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// source is a pipe in which each byte is an event.
type source struct {
	fd, writer int
	events     chan byte
}

func newSource(t *testing.T, flags int) *source {
	var fds [2]int
	require.NoError(t, unix.Pipe2(fds[:], unix.O_CLOEXEC|flags))
	t.Cleanup(func() { assert.NoError(t, errors.Join(unix.Close(fds[0]), unix.Close(fds[1]))) })
	return &source{fd: fds[0], writer: fds[1], events: make(chan byte, 16)}
}

func (s *source) raise(t *testing.T, events string) {
	_, err := unix.Write(s.writer, []byte(events))
	require.NoError(t, err)
}

func (s *source) read() error {
	var event [1]byte
	if _, err := unix.Read(s.fd, event[:]); err != nil {
		return err
	}
	s.events <- event[0]
	return nil
}

func (s *source) next(n int) string {
	events := make([]byte, n)
	for i := range events {
		events[i] = <-s.events
	}
	return string(events)
}

func (s *source) blocks(t *testing.T) bool {
	flags, err := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
	require.NoError(t, err)
	return flags&unix.O_NONBLOCK == 0
}

func (s *source) watch(t *testing.T, read func() error) *Watcher {
	w, err := Watch(s.fd, read, func(err error) { t.Error("the watch failed:", err) })
	require.NoError(t, err)
	t.Cleanup(w.Stop)
	return w
}

func TestEveryEventBehindOneEdgeIsRead(t *testing.T) {
	s := newSource(t, 0)
	s.raise(t, "abc")
	s.watch(t, s.read)
	assert.Equal(t, "abc", s.next(3))
	for range 1000 {
		s.raise(t, "def")
		require.Equal(t, "def", s.next(3))
	}
}

func TestHarmlessErrorsLoseNoEvent(t *testing.T) {
	s := newSource(t, 0)
	errs := []error{unix.EINTR, unix.EAGAIN, os.NewSyscallError("read", unix.EINTR)}
	s.watch(t, func() (err error) {
		if len(errs) == 0 {
			return s.read()
		}
		err, errs = errs[0], errs[1:]
		return err
	})
	s.raise(t, "a")
	assert.Equal(t, "a", s.next(1))
}

func TestOtherErrorsEndTheWatch(t *testing.T) {
	s, reads, failed := newSource(t, 0), 0, make(chan error, 2)
	w, err := Watch(s.fd, func() error { reads++; return unix.EIO }, func(err error) { failed <- err })
	require.NoError(t, err)
	s.raise(t, "ab")
	assert.ErrorIs(t, <-failed, unix.EIO)
	w.Stop()
	assert.Equal(t, 1, reads)
	assert.Empty(t, failed)
}

func TestStopLeavesTheDescriptorAsItWas(t *testing.T) {
	for _, flags := range []int{0, unix.O_NONBLOCK} {
		s := newSource(t, flags)
		w := s.watch(t, s.read)
		assert.False(t, s.blocks(t))
		w.Stop()
		w.Stop()
		assert.Equal(t, flags == 0, s.blocks(t))
		assert.ErrorIs(t, w.file.Close(), os.ErrClosed, "the duplicate is closed")
		s.raise(t, "a")
		require.NoError(t, s.read())
		assert.Equal(t, "a", s.next(1))
	}
}

func TestStopWaitsForARead(t *testing.T) {
	s, reading := newSource(t, 0), make(chan *Watcher)
	var finished atomic.Bool
	w := s.watch(t, func() error {
		for w := <-reading; !w.stopping.Load(); {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 1e6}, nil)
		}
		assert.False(t, s.blocks(t), "a read could block")
		finished.Store(true)
		return nil // and the descriptor is still readable
	})
	s.raise(t, "a")
	reading <- w
	w.Stop()
	assert.True(t, finished.Load())
}

func TestBadDescriptor(t *testing.T) {
	_, err := Watch(-1, nil, nil)
	assert.ErrorIs(t, err, unix.EBADF)
	assert.ErrorContains(t, err, "descriptor -1")
}
