package pollfd

import (
	"context"
	"errors"
	"os"
	"time"
)

// Bell lets a goroutine park on an event descriptor itself. A goroutine that
// read for it would have to wake it, which costs as much again.
type Bell struct {
	descriptor
	// check is the callback of a read. It is made once, so that a wait allocates nothing.
	check  func(fd uintptr) bool
	parked bool

	contexts contexts
}

// NewBell makes fd non-blocking until Close. One that is owned, and so new and
// closed with the bell, has no mode to save and restore.
func NewBell(fd int, owned bool) (*Bell, error) {
	d, err := open(fd, owned)
	if err != nil {
		return nil, err
	}
	b := &Bell{descriptor: d}
	b.contexts.onDone = b.Interrupt
	// The netpoller reports edges, and forgets those before a read, so the read starts with a look.
	b.check = func(fd uintptr) bool {
		if b.parked {
			return true
		}
		b.parked = true
		return readable(fd)
	}
	return b, nil
}

// Wait blocks until the descriptor is readable, ctx is done or Interrupt is
// called, and reports whether to read. It may return early. One call runs at a time.
func (b *Bell) Wait(ctx context.Context) (bool, error) {
	if ctx.Err() != nil {
		return false, nil
	}
	if stop := b.contexts.watch(ctx); stop != nil {
		defer stop()
	}
	b.parked = false
	err := b.conn.Read(b.check)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, b.file.SetReadDeadline(time.Time{})
	}
	return err == nil, err
}

// Interrupt ends the Wait in progress, or else the next.
func (b *Bell) Interrupt() { _ = b.file.SetReadDeadline(longAgo) } // fails only after Close

// Pending reports whether to read. It must not be called during or after Close.
func (b *Bell) Pending() bool { return readable(uintptr(b.fd)) }

// Close ends any Wait with an error, and leaves a descriptor that is not owned as NewBell found it.
func (b *Bell) Close() {
	b.contexts.close()
	b.close()
}
