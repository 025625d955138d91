package librdmacm

import (
	"runtime"

	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

// opener is the thread that opened an event channel. The kernel takes a command
// only with the very credentials that opened the file (ib_safe_file_access), and
// after syscall.Setuid each thread has its own. Until then opener is nil, and
// any thread will do.
type opener chan func()

func newOpener() opener {
	if !errs.CredentialsChanged() {
		return nil
	}
	o := make(opener)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for f := range o {
			f()
		}
	}()
	return o
}

// call runs a function of librdmacm that uses the channel's file. f must take no lock.
func (o opener) call(f func() error) error {
	if o == nil {
		return errs.Explain(f())
	}
	result := make(chan error)
	o <- func() { result <- f() }
	return errs.Explain(<-result)
}

func (o opener) close() {
	if o != nil {
		close(o)
	}
}
