package ibverbs

import (
	"fmt"
	"sync"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/hostmem"
)

// readSink is a region's second registration, which reads fill on an iWARP adapter.
// That fills a read's buffer as it would for the peer's write, and so demands
// RemoteWrite. The right comes with the first read, under a key that Remote never gives out.
type readSink struct {
	register func() (*verbs.MR, error)
	mu       sync.Mutex
	raw      *verbs.MR
	closed   bool
}

// sinkAccess returns the access that a region needs for reads to fill it.
func (d *Device) sinkAccess(access Access) Access {
	if access.implied()&LocalWrite != 0 && d.transport == verbs.IBV_TRANSPORT_IWARP && d.quirks.ReadNeedsRemoteWrite {
		return access | RemoteWrite
	}
	return access
}

// keepForSink duplicates a dmabuf's descriptor if the first read will need it, since the user may close it sooner.
func (d *Device) keepForSink(fd int, access Access) (kept int, release func(), err error) {
	if d.sinkAccess(access) == access {
		return fd, func() {}, nil
	}
	return hostmem.Duplicate(fd)
}

// register registers a region's memory by a verb, which it keeps if reads will need it.
func (mr *MR) register(d *Device, access Access, verb func(verbs.AccessFlags) (*verbs.MR, error)) (*verbs.MR, error) {
	if needed := d.sinkAccess(access); needed != access {
		mr.sink = &readSink{register: func() (*verbs.MR, error) {
			return verb(verbs.AccessFlags(needed.implied() & (LocalWrite | RemoteWrite | OnDemand | RelaxedOrdering)))
		}}
	}
	return verb(verbs.AccessFlags(access.implied()))
}

// key returns the local key for a read's buffer.
func (s *readSink) key() (uint32, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, during("a buffer's region", ErrClosed)
	}
	if s.raw == nil {
		raw, err := s.register()
		if err != nil {
			return 0, fmt.Errorf("register a buffer's region again, for reads on iWARP: %w", err)
		}
		s.raw = raw
	}
	return s.raw.LKey, nil
}

// close does nothing for nil.
func (s *readSink) close(d *Device) (err error) {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.raw != nil {
		if err = d.destroyed(d.driver.DeregMR(s.raw)); err == nil {
			s.raw = nil
		}
	}
	return err
}
