package ibverbs

import (
	"fmt"

	"github.com/genverbs/verbs/ibverbs/internal/diagnose"
)

// MemlockError is a registration that the kernel refused, most likely because
// the process may lock no more memory.
type MemlockError struct {
	// Size is what was to be registered, and Limit is RLIMIT_MEMLOCK, in bytes.
	Size  int
	Limit uint64
	Err   error
}

// Error names the limit and the remedy.
func (e *MemlockError) Error() string {
	return fmt.Sprintf("%v: cannot lock %d more bytes with RLIMIT_MEMLOCK at %d bytes; "+
		"raise it with `ulimit -l unlimited`, LimitMEMLOCK=infinity in a systemd unit, or --ulimit memlock=-1 for a container",
		e.Err, e.Size, e.Limit)
}

// Unwrap returns e.Err.
func (e *MemlockError) Unwrap() error { return e.Err }

func (d *Device) explainRegistration(memory []byte, access Access, err error) error {
	return diagnose.Registration(diagnose.Region{
		Memory: memory, Access: access, Writable: access.implied()&(LocalWrite|WindowBind) != 0, OnDemand: access&OnDemand != 0,
		Device: d.name, Limits: &d.attr.OrigAttr,
	}, err, func(limit uint64) error { return &MemlockError{Size: len(memory), Limit: limit, Err: err} })
}
